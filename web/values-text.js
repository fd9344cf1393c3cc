// Reads a typed list of values. What could mean two things is refused, never guessed at.

const TOKENS = /[[\]]|[^\s,[\]]+/g;
/** As in `1,000`, `123,456` and `12,345.6`. */
const GROUPED = /(?<![\w.,])[-+]?(\d{1,3}(,\d{3})+(?![\d,])|\d{1,3}([, ]\d{3})*[, ]0\d\d(?!\d))[\d,.]*?(?=,?(\s|\]|$))/;

/**
 * @param {string} text values with commas or spaces between, and brackets round any rows
 * @returns {any[]} the text of each value, nested as it was typed
 */
export function readValues(text) {
  const grouped = text.match(GROUPED)?.[0];
  if (grouped) {
    throw new Error(`Is \`${grouped}\` one number or several? Write \`${grouped.replace(/[, ]/g, '')}\` for one, `
      + 'or put a space after each comma.');
  }
  const tight = text.match(/[^\s,[\]]+,[^\s,[\]]+/)?.[0];
  if (tight && /[^\s,[\]],?\s+[^\s,[\]]/.test(text)) {
    throw new Error(`Is \`${tight}\` one number or two? A number cannot hold a comma: use a point for decimals, `
      + 'or put a space after each comma.');
  }
  if (/(^|[,[])\s*,/.test(text)) throw new Error('A value is missing before one of the commas.');
  const open = [[]];
  for (const token of text.match(TOKENS) ?? []) {
    if (token === '[') open.push([]);
    else if (token !== ']') open.at(-1).push(token);
    else if (open.length > 1) open.at(-2).push(open.pop());
    else throw new Error('A `]` has no `[` before it.');
  }
  if (open.length > 1) throw new Error('A `[` has no `]` after it.');
  const [values] = open;
  return values.length === 1 && Array.isArray(values[0]) ? values[0] : values;
}
