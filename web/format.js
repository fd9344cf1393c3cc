// Numbers as people read them. A buffer's own values are exact, and go through json.js instead.

/** @param {number | bigint} value */
export const whole = (value) => value.toLocaleString('en', { maximumFractionDigits: 9 });

/** To three digits. @param {number} value */
export const figure = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

/** @param {number} amount @param {string} noun */
export const counted = (amount, noun) => `${whole(amount)} ${noun}${amount === 1 ? '' : 's'}`;

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return counted(bytes, 'byte');
  const power = Math.floor(Math.log2(bytes) / 10);
  const amount = (bytes / 1024 ** power).toLocaleString('en', { maximumFractionDigits: 2, useGrouping: false });
  return `${amount} ${' KMGTPE'[power]}iB`;
}

/** Enough of a handle to tell it from its neighbours. @param {string} id */
export const shortId = (id) => `…${id.slice(-6)}`;
