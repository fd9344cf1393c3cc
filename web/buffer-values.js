// One buffer's values, a page at a time, and its statistics.

import { get } from './api.js';
import { button, el, fill, form, reveal, turns } from './dom.js';
import { whole } from './format.js';
import { show, ungrouped } from './json.js';

/** @typedef {import('./api.js').Options} Options */

const PAGE = 100;

/**
 * @param {import('./buffers.js').Buffer} buffer
 * @param {(action: () => unknown) => Promise<void>} attempt
 */
export function bufferValues({ id, len, version: firstVersion }, attempt) {
  const begin = turns();
  const cells = el('div.elements', { tabindex: 0, role: 'group', 'aria-label': 'Elements' });
  const stats = el('dl.stats', { hidden: true });
  const range = el('span.muted');
  const index = el('input', { size: 6, inputmode: 'numeric', required: true, placeholder: 'index', 'aria-label': 'Go to index' });
  // These return no promise, so that pages can be turned in quick succession.
  const earlier = button('Earlier', () => { if (wanted > 0) attempt(() => read(wanted - PAGE)); });
  const later = button('Later', () => { if (wanted + PAGE < len) attempt(() => read(wanted + PAGE)); });
  const root = el('div.stack', {}, stats, cells, el('div.row.paging', {},
    len > PAGE && [earlier, later], range,
    len > 1 && el('div.end', {}, form(() => attempt(goToIndex), el('div.row', {}, index, el('button', {}, 'Go'))))));
  let wanted = 0;
  /** What is on show, to mark the values that a kernel changes. */
  let page = { offset: 0, data: [], version: undefined, before: [] };
  /** The version that the values and the statistics are known to have reached. */
  let loadedVersion = firstVersion;

  /** @param {number} offset @param {number} [target] an index to point out @param {Options} [options] */
  async function read(offset, target, options) {
    const isLatest = begin();
    wanted = offset;
    const { data, version } = await get(`/buffers/${id}?offset=${offset}&limit=${PAGE}`, options).catch((error) => {
      wanted = page.offset;
      throw error;
    });
    if (!isLatest()) return;
    // A poll and a launch may both read one change, whose marks must stay.
    const isKnown = page.offset === offset && page.version === version;
    const before = isKnown ? page.before : page.offset === offset ? page.data : [];
    page = { offset, data, version, before };
    const texts = data.map(show);
    fill(cells, texts.map((text, at) => el(`span.cell.${at in before && show(before[at]) !== text ? 'changed' : ''}`,
      { 'data-index': offset + at, title: `index ${offset + at}`, 'aria-current': offset + at === target && 'true' }, text)));
    cells.style.setProperty('--characters', Math.max(String(offset + PAGE).length * 0.7, ...texts.map(({ length }) => length)));
    range.textContent = len > PAGE ? `${whole(offset)} to ${whole(offset + data.length - 1)} of ${whole(len)}` : '';
    if (len === 0) range.textContent = 'It has no elements.';
    earlier.ariaDisabled = String(offset === 0);
    later.ariaDisabled = String(offset + PAGE >= len);
    if (before.length === 0 && !isKnown) cells.scrollTop = 0;
    if (target !== undefined) reveal(cells.children[target - offset]);
  }

  const readAround = (/** @type {number} */ target) => read(target - (target % PAGE), target);

  function goToIndex() {
    const text = ungrouped(index.value.trim());
    const target = /^\d+$/.test(text) ? Number(text) : NaN;
    if (!(target < len)) throw new Error(`An index is a whole number from 0 to ${whole(len - 1)}.`);
    return readAround(target);
  }

  /** @param {Options} [options] */
  async function showStats(options) {
    const { min, max, sum, mean, nan_count: nans } = await get(`/buffers/${id}/stats`, options);
    const shown = Object.entries({ Min: min, Max: max, Sum: sum, Mean: mean, ...(nans > 0 && { 'NaNs skipped': nans }) });
    fill(stats, shown.map(([name, value]) => el('div', {}, el('dt', {}, name), el('dd', {}, show(value ?? 'none')))));
    stats.hidden = false;
    if (!options?.background) reveal(stats);
  }

  /** Reads again what is on show. @param {number} [target] an index to turn to */
  async function reload(target) {
    await Promise.all([target === undefined ? read(wanted) : readAround(target), stats.hidden || showStats()]);
  }

  /** Catches up, quietly, with a change that another client or a lost reply has made. @param {number} version */
  async function follow(version) {
    if (version <= loadedVersion) return;
    const options = { background: true };
    await Promise.all([read(wanted, undefined, options), stats.hidden || showStats(options)]);
    loadedVersion = version;
  }
  return { root, reload, follow, showStats };
}
