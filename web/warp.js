// Draws one request of one warp: where its 32 lanes' addresses fall, on sectors of global memory or on banks of
// shared memory. The counts in the caption are the server's.

import { el, svg } from './dom.js';
import { counted, whole } from './format.js';

/** @typedef {import('./report.js').Warp} Warp */

const LANES = 32;
const BANKS = 32;
const SECTOR_BYTES = 32;
const WORD_BYTES = 4;
/** In pixels. Widths are fractions of the picture, so that its text keeps its size on any screen. */
const LANE = { top: 14, height: 9 };
const MEMORY_TOP = 54;
const SECTOR_HEIGHT = 16;
const TALLEST_STACK = 64;
const AXIS_HEIGHT = 15;
/** A run of untouched sectors is drawn as one gap, this wide in sectors. */
const GAP = 0.35;

/** @param {string} space @param {Warp} warp */
export function warpPicture(space, warp) {
  const { shapes, landing, bottom, summary } = (space === 'shared' ? banks : sectors)(warp);
  const picture = svg('svg', { class: `warp ${space}`, height: bottom + AXIS_HEIGHT, role: 'img', 'aria-label': summary });
  const lanes = warp.offsets.map((offset, lane) => {
    const group = svg('g', { class: offset === null ? 'lane idle' : 'lane' });
    const where = offset === null ? 'takes no part' : `byte ${offset}, ${landing(offset).name}`;
    group.append(words('title', {}, `Lane ${lane}: ${where}`), box('', (lane + 0.1) / LANES, 0.8 / LANES, LANE.top, LANE.height));
    if (offset === null) return group;
    const [x1, x2] = [(lane + 0.5) / LANES, landing(offset).x].map(percent);
    group.append(svg('line', { x1, y1: LANE.top + LANE.height, x2, y2: MEMORY_TOP }));
    return group;
  });
  picture.append(...axis('lane 0', 'one warp', `lane ${LANES - 1}`, LANE.top - 4), ...lanes, ...shapes);
  return el('figure', {}, picture, el('figcaption.muted', { 'aria-hidden': 'true' }, summary));
}

/** @param {Warp} warp */
function sectors({ offsets, element_bytes: bytes, transactions, ideal }) {
  const starts = [...new Set(offsets.filter((offset) => offset !== null))];
  const sectorOf = (/** @type {number} */ offset) => Math.floor(offset / SECTOR_BYTES);
  const touched = [...new Set(starts.flatMap((start) => [start, start + bytes - 1].map(sectorOf)))].sort((a, b) => a - b);
  const lefts = new Map();
  let width = 0;
  touched.forEach((sector, index) => {
    if (index > 0 && sector > touched[index - 1] + 1) width += GAP;
    lefts.set(sector, width);
    width += 1;
  });
  const x = (/** @type {number} */ offset) => (lefts.get(sectorOf(offset)) + offset / SECTOR_BYTES - sectorOf(offset)) / width;
  const bottom = MEMORY_TOP + SECTOR_HEIGHT;
  const [used, moved] = [starts.length * bytes, transactions * SECTOR_BYTES].map(whole);
  return {
    shapes: [
      ...touched.map((sector) => box('unused', lefts.get(sector) / width, 1 / width, MEMORY_TOP, SECTOR_HEIGHT)),
      ...starts.map((start) => box('used', x(start), bytes / SECTOR_BYTES / width, MEMORY_TOP, SECTOR_HEIGHT)),
      ...touched.map((sector) => box('sector', lefts.get(sector) / width, 1 / width, MEMORY_TOP, SECTOR_HEIGHT)),
      ...axis(`byte ${touched[0] * SECTOR_BYTES}`, 'sectors of 32 bytes', `byte ${(touched.at(-1) + 1) * SECTOR_BYTES - 1}`, bottom + 12),
    ],
    landing: (/** @type {number} */ offset) => ({ x: x(offset + bytes / 2), name: `sector ${sectorOf(offset)}` }),
    bottom,
    summary: `This warp uses ${used} of ${moved} bytes moved: ${cost(transactions, 'sector', ideal)}.`,
  };
}

/** Different words in one bank stack up, since a bank serves one at a time. @param {Warp} warp */
function banks({ offsets, element_bytes: bytes, transactions, ideal }) {
  const wordOf = (/** @type {number} */ offset) => Math.floor(offset / WORD_BYTES);
  const bankOf = (/** @type {number} */ word) => ((word % BANKS) + BANKS) % BANKS;
  const wanted = new Set(offsets.filter((offset) => offset !== null).flatMap((offset) =>
    Array.from({ length: Math.ceil(bytes / WORD_BYTES) }, (_, index) => wordOf(offset) + index)));
  const depths = Array.from({ length: BANKS }, (_, bank) => [...wanted].filter((word) => bankOf(word) === bank).length);
  const deepest = Math.max(...depths);
  const height = Math.min(SECTOR_HEIGHT, TALLEST_STACK / deepest);
  const bottom = MEMORY_TOP + deepest * height;
  const stack = (/** @type {number} */ depth, /** @type {number} */ bank) => [
    box('bank', (bank + 0.1) / BANKS, 0.8 / BANKS, MEMORY_TOP, deepest * height),
    ...Array.from({ length: depth }, (_, level) =>
      box(level < ideal ? 'word' : 'word waits', (bank + 0.1) / BANKS, 0.8 / BANKS, MEMORY_TOP + level * height, height - 0.6)),
  ];
  const crowding = deepest > ideal ? `Bank ${depths.indexOf(deepest)} serves ${deepest} words in turn` : 'The words are spread over the banks';
  return {
    shapes: [...depths.flatMap(stack), ...axis('bank 0', 'banks of 4 bytes', `bank ${BANKS - 1}`, bottom + 12)],
    landing: (/** @type {number} */ offset) => ({ x: (bankOf(wordOf(offset)) + 0.5) / BANKS, name: `bank ${bankOf(wordOf(offset))}` }),
    bottom,
    summary: `${crowding}: ${cost(transactions, 'wavefront', ideal)}.`,
  };
}

/** @param {number} count @param {string} unit @param {number} ideal */
const cost = (count, unit, ideal) => `${counted(count, unit)}, ${count > ideal ? `where ${ideal} would do` : 'the fewest possible'}`;

const percent = (/** @type {number} */ fraction) => `${(fraction * 100).toFixed(3)}%`;

/** @param {string} kind @param {number} left @param {number} width @param {number} y @param {number} height */
const box = (kind, left, width, y, height) => svg('rect', { class: kind, x: percent(left), width: percent(width), y, height });

/** @param {string} left @param {string} middle @param {string} right @param {number} y */
const axis = (left, middle, right, y) => [left, middle, right].map((text, index) =>
  words('text', { x: percent(index / 2), y, 'text-anchor': ['start', 'middle', 'end'][index] }, text));

/** @param {string} tag @param {Record<string, string | number>} attributes @param {string} text */
function words(tag, attributes, text) {
  const node = svg(tag, attributes);
  node.textContent = text;
  return node;
}
