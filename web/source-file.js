// Reads a file of the user's as text.

const MAX_MIB = 2;

/** @param {File} file @returns {Promise<string>} */
export async function readSource(file) {
  if (file.size > MAX_MIB * 2 ** 20) throw new Error(`\`${file.name}\` is over ${MAX_MIB} MiB, which is too large for the editor.`);
  const text = await new Promise((resolve, reject) => {
    // Unlike `file.text()`, it follows a byte-order mark to UTF-16.
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
  if (text.includes('\0')) throw new Error(`\`${file.name}\` is not text.`);
  return text;
}
