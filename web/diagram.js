// Draws the model's memory after one step. Everything shown comes from the report: no rule of CUDA lives here.

import { drawArrows } from './arrows.js';
import { plan } from './diagram-plan.js';
import { el, fill, svg } from './dom.js';

/**
 * @typedef {{allocation: number | null, offset: number} | null} Target
 * @typedef {{text: string | null, certainty: string, target: Target,
 *   until_then?: {text: string | null, certainty: string}}} Value
 * @typedef {{id: number, name: string, space: string, dtype: string | null, bytes: number, len: number,
 *   is_symbol: boolean, is_constant?: boolean, freed: boolean, registered: boolean, pending: boolean,
 *   values: Value[]}} Allocation
 * @typedef {{name: string, target: Target}} Variable
 * @typedef {{variables: Variable[], allocations: Allocation[]}} State
 */

/** More arrows than this from one allocation share the room under its cells more tightly. */
const MAX_TRACKS = 4;

/**
 * @param {State[]} states every step's, so that what comes later has its place kept and nothing jumps
 * @returns {{root: HTMLElement, draw: (state: State, before?: State) => void}}
 */
export function diagram(states) {
  const { bands, variables } = plan(states);
  const rooms = new Map(bands.flatMap(({ rows }) => rows).map((row) => [row, roomFor(row.versions)]));
  const chips = variables.map((versions) => ({ name: versions[0].name, room: longest(versions.map(variableText)) }));
  const root = el('div.diagram', { role: 'group', 'aria-label': 'The model’s memory' });
  root.classList.toggle('has-lanes', [...rooms.values()].some(({ tracks }) => tracks > 0));
  const layer = svg('svg', { 'aria-hidden': 'true' });
  let arrows = [];
  const redrawArrows = () => drawArrows(layer, arrows, [...root.querySelectorAll('.allocation')]);
  new ResizeObserver(redrawArrows).observe(root);

  /** @param {State} state @param {State} [before] */
  function draw(state, before) {
    const boxes = new Map();
    const pointers = [];
    const find = (/** @type {State | undefined} */ within, id) => within?.allocations.find((each) => each.id === id);

    const variable = ({ name, room }) => {
      const [now, old] = [state, before].map((each) => each?.variables.find((other) => other.name === name));
      const target = now?.target;
      const changed = differs(now, old);
      const chip = steady('div.variable', room, name, now && el('span.muted', {}, suffix(target)));
      chip.classList.toggle('absent', !now);
      chip.classList.toggle('changed', changed);
      const pointee = find(state, target?.allocation);
      if (pointee) chip.append(el('span.spoken', {}, ` points to ${pointee.name} in ${pointee.space} memory`));
      pointers.push({ from: chip, target, changed, side: 'left' });
      return chip;
    };

    const allocation = (/** @type {import('./diagram-plan.js').Row} */ row) => {
      const now = state.allocations.find(({ id }) => row.ids.has(id));
      const old = find(before, now?.id);
      const cells = rooms.get(row).cells.map((room, index) => {
        const value = now?.values[index];
        if (!value) return steady('span.place-kept.absent', room);
        const changed = Boolean(old) && differs(value, old.values[index]);
        const node = cell(value, changed, room);
        if (!now.freed) pointers.push({ from: node, target: value.target, changed, side: 'right' });
        return node;
      });
      const box = allocationBox(now, cells, rooms.get(row));
      if (now) boxes.set(now.id, box);
      return box;
    };

    const band = ({ label, rows }) => el(`div.band.${label.toLowerCase()}`, {},
      el('span.label', {}, label), el('div.allocations', {}, rows.map(allocation)));
    fill(root, el('div.variables', {}, chips.map(variable)), el('div.bands', {}, bands.map(band)), layer);
    arrows = pointers.filter(({ target }) => boxes.has(target?.allocation)).map(({ from, target, changed, side }) => ({
      from,
      side,
      to: boxes.get(target.allocation),
      classes: [changed && 'changed', find(state, target.allocation)?.freed && 'dangling'].filter(Boolean),
    }));
    redrawArrows();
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

/** The longest text that each part of a row ever has, and the most arrows that leave it. @param {Allocation[]} versions */
function roomFor(versions) {
  const most = (count) => Math.max(...versions.map(count));
  const textsAt = (index) => versions.flatMap(({ values }) => values[index] ?? []).map(valueText);
  return {
    title: longest(versions.map((version) => titleParts(version).join(''))),
    tags: longest(versions.map(tagText)),
    cells: Array.from({ length: most(({ values }) => values.length) }, (_, index) => longest(textsAt(index))),
    more: longest(versions.map(moreText)),
    tracks: Math.min(MAX_TRACKS, most(({ values }) => values.filter(({ target }) => target?.allocation != null).length)),
  };
}

/** @param {Allocation | undefined} allocation @param {HTMLElement[]} cells @param {ReturnType<typeof roomFor>} room */
function allocationBox(allocation, cells, room) {
  const [qualifier, name, size] = allocation ? titleParts(allocation) : [];
  const box = el('div.allocation', {},
    steady('span.title', room.title, qualifier, el('b', {}, name), el('span.muted', {}, size)),
    room.tags ? steady('span.tag', room.tags, allocation && tagText(allocation)) : null,
    el('span.cells', {}, cells, room.more ? steady('span.muted', room.more, allocation && moreText(allocation)) : null));
  box.classList.toggle('absent', !allocation);
  box.classList.toggle('freed', Boolean(allocation?.freed));
  box.classList.toggle('has-pointers', room.tracks > 0);
  box.style.setProperty('--tracks', room.tracks);
  return box;
}

/** @param {Value} value @param {boolean} changed @param {string} [room] */
function cell(value, changed, room = '') {
  const node = steady(`span.cell.${value.certainty}.${changed ? 'changed' : ''}`, room, valueText(value));
  node.title = value.until_then ? 'queued' : value.certainty;
  return node;
}

/** An element as large as the text `room` would make it, in a font of fixed width. */
const steady = (selector, room, ...children) => el(`${selector}.steady`, { 'data-room': room }, el('span', {}, children));

/** @param {string[]} texts */
const longest = (texts) => texts.reduce((most, text) => (text.length > most.length ? text : most), '');

/** @param {Allocation} allocation */
const titleParts = ({ is_symbol: isSymbol, is_constant: isConstant, space, name, dtype, len, bytes }) =>
  [isSymbol ? `__${isConstant ? 'constant' : space}__ ` : '', name, dtype ? ` ${dtype}[${len}]` : ` ${bytes} bytes`];

/** @param {Allocation} allocation */
const tagText = ({ space, registered, freed, pending }) =>
  Object.entries({ pinned: space === 'pinned', registered, freed, pending }).flatMap(([tag, is]) => (is ? tag : [])).join(' ');

/** @param {Allocation} allocation */
const moreText = ({ len, values }) => (values.length > 0 && len > values.length ? '…' : '');

/** @param {Variable} variable */
const variableText = ({ name, target }) => name + suffix(target);

/** @param {Value} value */
function valueText(value) {
  // A program's pointer has no text, but it is not unknown: its arrow says where it leads.
  const plain = ({ text, certainty, target }) =>
    (certainty === 'uninitialized' ? '·' : text ?? (target?.allocation != null ? 'ptr' : '?'));
  if (value.until_then) return `${plain(value.until_then)}→${plain(value)}`;
  return `${value.certainty === 'typical' ? '~' : ''}${plain(value)}`;
}

/** What an arrow cannot say about a pointer. @param {Target | undefined} target */
function suffix(target) {
  if (!target) return ' = ?';
  const offset = target.offset ? `${target.offset > 0 ? '+' : ''}${target.offset}` : '';
  return target.allocation === null ? ` = null${offset}` : offset && ` (${offset} B)`;
}

/** @param {unknown} a @param {unknown} b */
function differs(a, b) {
  const exact = (_, value) => (typeof value === 'bigint' ? String(value) : value);
  return JSON.stringify(a, exact) !== JSON.stringify(b, exact);
}
