// Buffers: the list, and what can be done to the chosen one.

import { get, getBlob, post, request } from './api.js';
import { creationForm } from './buffer-form.js';
import { bufferValues } from './buffer-values.js';
import { button, download, el, fill, problemBox, reveal } from './dom.js';
import { shortId, size } from './format.js';
import { launchForm, SYMBOL, timingOf } from './launch-form.js';
import { live, perToken } from './live.js';

/** @typedef {{id: string, kind: string, dtype: string, shape: number[], len: number, bytes: number, version: number}} Buffer */

/** The list is out of date if a request meets one of these. */
const STALE = ['unknown_buffer', 'other_instance', 'symbol_unbound'];

const NPY = 'application/x-npy';
/** The page keeps a copy of the last buffer that it deleted, up to this size. */
const MAX_UNDO_BYTES = 64 * 2 ** 20;

export const buffersView = () => perToken('view-buffers', build);

/** @returns {import('./main.js').View} */
function build() {
  const source = live({ load, show });
  const problems = problemBox();
  const list = el('ul.choices', { 'aria-label': 'Buffers' });
  const symbol = el('p.symbol.muted', { hidden: true });
  const deleted = el('p.deleted.muted', { role: 'status' });
  const undoing = problemBox();
  const heading = el('h2', { tabindex: -1 });
  const handle = el('p.muted');
  const timing = el('p.timing', { role: 'status' });
  const contents = el('div');
  const results = el('div.stack', {}, timing, contents);
  const launcher = launchForm((kernel, fields) => attempt(() => launch(kernel, fields)));
  const bind = button('', () => attempt(toggleBinding));
  const creation = creationForm(async (id) => {
    await source.refresh();
    await choose(id);
  });
  const empty = el('p.card.empty', { role: 'status', hidden: true });
  const detail = el('div.card.stack', { hidden: true },
    el('div.row.spread', {}, el('div', {}, heading, handle), el('div.row.actions', {},
      button('Stats', () => attempt(values.showStats)), bind, button('Download .npy', () => attempt(save)),
      button('Delete', () => attempt(remove)))),
    launcher.root, problems.box, results);
  /** @type {import('./launch-form.js').Held} */
  let held = { kernels: [], buffers: [], bound: null };
  /** @type {Buffer | undefined} */
  let selected;
  let values;
  /** Whether the chosen buffer went by no doing of this page. No other takes its place, under a finger on Delete. */
  let isLost = false;

  /** @param {import('./api.js').Options} options */
  async function load(options) {
    const [{ kernels }, { buffers }, { buffer: bound }] = await Promise.all([
      held.kernels.length ? held : get('/kernels', options), get('/buffers', options), get(`/symbols/${SYMBOL}`, options)]);
    // An administrator's list has everyone's, with their owners, but it can only work on its own.
    const caller = buffers[0]?.owner && (await get('/device', options)).caller;
    return { kernels, buffers: buffers.filter(({ owner }) => owner === caller), bound };
  }

  /** @param {import('./launch-form.js').Held} now */
  function show(now) {
    const listed = (/** @type {object} */ all) => JSON.stringify(all, (key, value) => (key === 'version' ? undefined : value));
    const isSame = listed(now) === listed(held);
    held = now;
    const current = held.buffers.find(({ id }) => id === selected?.id);
    // After a failure, the next poll comes here again.
    if (current) values.follow(current.version).catch(() => {});
    if (isSame) return;
    fill(list, held.buffers.map((buffer) => el('li', {},
      button([el('b', {}, describe(buffer)), buffer.id === held.bound && el('span.badge.plain', {}, SYMBOL), handleOf(buffer)],
        () => { choose(buffer.id); }, { value: buffer.id }))));
    fill(symbol, 'The symbol ', el('code', {}, SYMBOL), held.bound ? [' points to ', el('code', {}, shortId(held.bound))] : ' is null', '.');
    symbol.hidden = held.buffers.length === 0;
    if (selected && !held.buffers.some(({ id }) => id === selected.id)) [selected, isLost] = [undefined, true];
    if (selected || isLost) showSelection();
    else select(held.buffers.at(-1));
  }

  function showSelection() {
    detail.hidden = !selected;
    empty.hidden = Boolean(selected);
    empty.textContent = (isLost ? 'That buffer is gone: it was deleted or expired, or the server restarted. ' : '')
      + `${held.buffers.length ? 'Choose' : 'Create'} a buffer to launch kernels on it.`;
    for (const each of list.querySelectorAll('button')) each.ariaPressed = String(each.value === selected?.id);
    if (!selected) return;
    bind.textContent = selected.id === held.bound ? 'Unbind' : `Bind to ${SYMBOL}`;
    launcher.aim(held, selected);
  }

  /** @param {Buffer | undefined} buffer */
  async function select(buffer) {
    [selected, isLost] = [buffer, false];
    showSelection();
    fill(timing);
    fill(contents);
    if (!buffer) return;
    keepInList(list.querySelector('[aria-pressed=true]'));
    heading.textContent = describe(buffer);
    fill(handle, handleOf(buffer), ` · ${size(buffer.bytes)}`);
    values = bufferValues(buffer, attempt);
    fill(contents, values.root);
    await attempt(values.reload);
  }

  /** Scrolls the list alone. @param {HTMLElement} item */
  function keepInList({ offsetTop, offsetHeight }) {
    list.scrollTop = Math.min(offsetTop, Math.max(list.scrollTop, offsetTop + offsetHeight - list.clientHeight));
  }

  /** @param {string} id */
  async function choose(id) {
    const buffer = held.buffers.find((each) => each.id === id);
    if (!buffer) return;
    await select(buffer);
    reveal(selected ? detail : empty);
  }

  /** @param {() => unknown} action */
  const attempt = (action) => problems.attempt(async () => {
    try {
      await action();
    } catch (error) {
      if (!STALE.includes(error.code)) throw error;
      await source.refresh();
      if (selected) throw new Error('Nothing was done: the other buffer is gone, or no longer bound.', { cause: error });
      reveal(empty);
    }
  });

  /** @param {string} kernel @param {Record<string, any>} fields */
  async function launch(kernel, fields) {
    const { id } = selected;
    fill(timing);
    const run = await post(`/kernels/${kernel}`, { buffer: id, ...fields });
    if (id !== selected?.id) return;
    fill(timing, timingOf(run));
    await values.reload(kernel === 'write' ? Number(fields.index ?? 0) : undefined);
    reveal(results);
  }

  async function toggleBinding() {
    if (selected.id === held.bound) await request('DELETE', `/symbols/${SYMBOL}`);
    else await request('PUT', `/symbols/${SYMBOL}`, { buffer: selected.id });
    await source.refresh();
  }

  async function save() {
    const { id } = selected;
    download(await asNpy(id), `${id}.npy`);
  }

  async function remove() {
    const [buffer, wasBound] = [selected, selected.id === held.bound];
    const { id } = buffer;
    const canUndo = buffer.bytes <= MAX_UNDO_BYTES;
    if (!canUndo && !confirm(`Delete ${describe(buffer)}? It is too large to be brought back.`)) return;
    const file = canUndo && await asNpy(id);
    await request('DELETE', `/buffers/${id}`);
    const undo = () => undoing.attempt(() => restore(buffer, file, wasBound));
    fill(deleted, file && [`Deleted ${describe(buffer)}. `, button('Undo', undo, { class: 'link' })]);
    await source.refresh();
    if (selected && selected.id !== id) return;
    await select(held.buffers.findLast((other) => other.id !== id));
    (selected ? heading : creation.querySelector('select')).focus();
  }

  /** It comes back under a new handle. @param {Buffer} buffer @param {Blob} file @param {boolean} wasBound */
  async function restore({ kind, dtype }, file, wasBound) {
    const query = new URLSearchParams({ kind, dtype });
    const { id } = await post(`/buffers?${query}`, file, { headers: { 'Content-Type': NPY } });
    fill(deleted);
    if (wasBound) await request('PUT', `/symbols/${SYMBOL}`, { buffer: id });
    await source.refresh();
    await choose(id);
  }

  async function open() {
    const before = selected;
    await source.refresh();
    if (selected && selected === before) await attempt(values.reload);
  }

  return {
    root: el('div.stack', {}, source.box, el('div.columns.narrow', {},
      el('div.card.stack', {}, creation, list, symbol, deleted, undoing.box), el('div', {}, empty, detail))),
    open,
  };
}

/** @param {string} id */
const asNpy = (id) => getBlob(`/buffers/${id}/data`, { headers: { Accept: NPY } });

/** @param {Buffer} buffer */
const describe = ({ kind, dtype, shape }) => `${kind} ${dtype}${shape.map((extent) => `[${extent}]`).join('')}`;

/** With the end that stands for it elsewhere picked out. @param {Buffer} buffer */
function handleOf({ id }) {
  const end = shortId(id).slice(1);
  return el('code.handle', {}, id.slice(0, -end.length), el('b', {}, end));
}
