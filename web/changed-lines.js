// Which lines of a text are new.

/** Beyond this many pairs of lines, nothing is compared. */
const MAX_PAIRS = 1_000_000;

/**
 * The lines outside a longest common subsequence. Comments and indents do not count.
 * @param {string} before @param {string} after @returns {number[]} lines of `after`, from 1
 */
export function changedLines(before, after) {
  const [old, now] = [before, after].map((text) => text.split('\n').map((line) => line.replace(/\/\/.*/, '').trim()));
  if (old.length * now.length > MAX_PAIRS) return [];
  // common[i][j] is how many lines `old` from i and `now` from j share.
  const common = Array.from({ length: old.length + 1 }, () => new Uint32Array(now.length + 1));
  for (let i = old.length - 1; i >= 0; i -= 1) {
    for (let j = now.length - 1; j >= 0; j -= 1) {
      common[i][j] = old[i] === now[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const changed = [];
  let i = 0;
  now.forEach((line, j) => {
    while (i < old.length && old[i] !== line && common[i + 1][j] > common[i][j + 1]) i += 1;
    if (old[i] === line) i += 1;
    else if (line) changed.push(j + 1);
  });
  return changed;
}
