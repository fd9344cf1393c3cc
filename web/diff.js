// Reads a unified diff of one file, and applies it.

/** @typedef {{start: number, lines: {sign: string, text: string}[]}} Hunk `start` counts from 0, and a text has its line break */

/** @param {string} diff @returns {Hunk[]} */
export function hunksOf(diff) {
  const hunks = [];
  for (const line of linesOf(diff).slice(2)) {
    const header = line.match(/^@@ -(\d+)/);
    const { lines } = hunks.at(-1) ?? {};
    if (header) hunks.push({ start: Number(header[1]) - 1, lines: [] });
    else if (line.startsWith('\\')) lines.at(-1).text = lines.at(-1).text.slice(0, -1);
    // An empty line of context may have lost its space.
    else lines.push(line === '\n' ? { sign: ' ', text: line } : { sign: line[0], text: line.slice(1) });
  }
  return hunks;
}

/** @param {string} diff @param {string} text the very one that the diff was made from */
export function patched(diff, text) {
  const result = linesOf(text);
  for (const { start, lines } of hunksOf(diff).reverse()) {
    const without = (/** @type {string} */ sign) => lines.filter((line) => line.sign !== sign).map((line) => line.text);
    result.splice(start, without('+').length, ...without('-'));
  }
  return result.join('');
}

/** @param {string} text */
const linesOf = (text) => text.split(/(?<=\n)/);
