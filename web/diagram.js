// Draws the model's memory after one step. Everything shown comes from the report: no rule of CUDA lives here.

import { drawArrows, svg } from './arrows.js';
import { el, fill } from './dom.js';

/**
 * @typedef {{allocation: number | null, offset: number} | null} Target
 * @typedef {{text: string | null, certainty: string, target: Target,
 *   until_then?: {text: string | null, certainty: string}}} Value
 * @typedef {{id: number, name: string, space: string, dtype: string | null, bytes: number, len: number,
 *   is_symbol: boolean, freed: boolean, registered: boolean, pending: boolean, values: Value[]}} Allocation
 * @typedef {{variables: {name: string, target: Target}[], allocations: Allocation[]}} State
 */

const BANDS = { Host: ['host', 'pinned'], Managed: ['managed'], Device: ['device'], Heap: ['heap'] };

/**
 * @param {State[]} states every step's, so that what comes later has its place kept and nothing jumps
 * @returns {{root: HTMLElement, draw: (state: State, before?: State) => void}}
 */
export function diagram(states) {
  const everything = latest(states.flatMap((state) => state.allocations), 'id');
  const rows = Object.values(BANDS).flatMap((spaces) => everything.filter(({ space }) => spaces.includes(space)));
  // In the order of what they end up pointing to, arrows seldom cross.
  const rank = ({ target }) => rows.findIndex(({ id }) => id === target?.allocation);
  const names = latest(states.flatMap((state) => state.variables), 'name')
    .sort((a, b) => rank(a) - rank(b)).map(({ name }) => name);
  const root = el('div.diagram', { role: 'group', 'aria-label': 'The model’s memory' });
  const layer = svg('svg', { 'aria-hidden': 'true' });
  let arrows = [];
  new ResizeObserver(() => drawArrows(layer, arrows)).observe(root);

  /** @param {State} state @param {State} [before] */
  function draw(state, before) {
    const boxes = new Map();
    const pointers = [];
    const find = (/** @type {State | undefined} */ within, id) => within?.allocations.find((each) => each.id === id);

    const variable = (/** @type {string} */ name) => {
      const [now, old] = [state, before].map((each) => each?.variables.find((other) => other.name === name));
      const target = now?.target;
      const changed = differs(now, old);
      const chip = el('div.variable', {}, name, el('span.muted', {}, suffix(target)));
      chip.classList.toggle('absent', !now);
      chip.classList.toggle('changed', changed);
      const pointee = find(state, target?.allocation);
      if (pointee) chip.append(el('span.spoken', {}, ` points to ${pointee.name} in ${pointee.space} memory`));
      pointers.push({ from: chip, target, changed, side: 'left' });
      return chip;
    };

    const allocation = (/** @type {Allocation} */ last) => {
      const now = find(state, last.id);
      const old = find(before, last.id);
      const cells = (now ?? last).values.map((value, index) => {
        const changed = Boolean(old) && differs(value, old.values[index]);
        const node = cell(value, changed);
        if (now && !now.freed) pointers.push({ from: node, target: value.target, changed, side: 'right' });
        return node;
      });
      const box = allocationBox(now ?? last, cells);
      box.classList.toggle('absent', !now);
      boxes.set(last.id, box);
      return box;
    };

    const bands = Object.entries(BANDS).map(([label, spaces]) => el(`div.band.${label.toLowerCase()}`, {},
      el('span.label', {}, label),
      el('div.allocations', {}, rows.filter(({ space }) => spaces.includes(space)).map(allocation))));
    fill(root, el('div.variables', {}, names.map(variable)), el('div.bands', {}, bands), layer);
    arrows = pointers.filter(({ target }) => boxes.has(target?.allocation)).map(({ from, target, changed, side }) => ({
      from,
      side,
      to: boxes.get(target.allocation),
      classes: [changed && 'changed', find(state, target.allocation)?.freed && 'dangling'].filter(Boolean),
    }));
    drawArrows(layer, arrows);
  }
  return { root, draw };
}

/** The key to the diagram, and where its contents come from. */
export function legend() {
  const sample = (text, certainty, meaning, changed = false) =>
    el('span.key', {}, cell({ text, certainty, target: null }, changed), meaning);
  return el('div.legend.muted', {},
    sample('7', 'known', 'changed', true),
    sample('7', 'typical', 'usual, not promised'),
    el('span.key', {}, cell({ text: '7', certainty: 'typical', target: null, until_then: { text: '1', certainty: 'known' } }, false),
      'once queued work has run'),
    sample(null, 'unknown', 'unknown'),
    sample(null, 'uninitialized', 'uninitialised'),
    el('span.key', {}, el('span.tag', {}, 'pending'), 'queued GPU work may touch it'),
    el('span', {}, 'The diagram is the model’s. Statuses and reads are ',
      el('span.badge.observed', {}, '● observed'), ' or ', el('span.badge.predicted', {}, '◌ predicted'), '.'));
}

/** @param {Allocation} allocation @param {HTMLElement[]} cells */
function allocationBox(allocation, cells) {
  const { name, dtype, len, bytes } = allocation;
  const tags = [
    allocation.space === 'pinned' && 'pinned',
    allocation.registered && 'registered',
    allocation.freed && 'freed',
    allocation.pending && 'pending',
  ];
  return el(`div.allocation.${allocation.freed ? 'freed' : ''}`, {},
    el('span.title', {}, allocation.is_symbol && '__device__ ', el('b', {}, name),
      el('span.muted', {}, dtype ? ` ${dtype}[${len}]` : ` ${bytes} bytes`)),
    el('span.cells', {}, cells, cells.length > 0 && len > cells.length && el('span.muted', {}, '…')),
    tags.filter(Boolean).map((tag) => el('span.tag', {}, tag)));
}

/** @param {Value} value @param {boolean} changed */
function cell(value, changed) {
  const { certainty, until_then: old } = value;
  const plain = ({ text, certainty }) => (certainty === 'uninitialized' ? '·' : text ?? '?');
  const shown = old ? `${plain(old)}→${plain(value)}` : `${certainty === 'typical' ? '~' : ''}${plain(value)}`;
  return el(`span.cell.${certainty}.${changed ? 'changed' : ''}`, { title: old ? 'queued' : certainty }, shown);
}

/** What an arrow cannot say about a pointer. @param {Target | undefined} target */
function suffix(target) {
  if (!target) return ' = ?';
  const offset = target.offset ? `${target.offset > 0 ? '+' : ''}${target.offset}` : '';
  return target.allocation === null ? ` = null${offset}` : offset && ` (${offset} B)`;
}

/** The last of each, in order of first appearance. @template T @param {T[]} items @param {keyof T} key */
function latest(items, key) {
  return [...new Map(items.map((item) => [item[key], item])).values()];
}

/** @param {unknown} a @param {unknown} b */
function differs(a, b) {
  const exact = (_, value) => (typeof value === 'bigint' ? String(value) : value);
  return JSON.stringify(a, exact) !== JSON.stringify(b, exact);
}
