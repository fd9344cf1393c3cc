// Draws arrows between elements that are already laid out, through the room that diagram.css leaves free of text.
// It knows nothing of memory.

import { svg } from './dom.js';

/**
 * An arrow from a column on the left crosses the gutter, and enters its box on the left. One from a cell within a box
 * drops into the gap under the cell's row, follows it out to a lane beyond the boxes, and enters on the right.
 * @typedef {{from: Element, to: Element, side: 'left' | 'right', classes: string[]}} Arrow
 * @typedef {{left: number, right: number, top: number, bottom: number, middle: number}} Box
 */

const HEAD_PX = 7;
const CORNER_PX = 5;
const LANE_PX = 8;

/**
 * @param {SVGElement} layer
 * @param {Arrow[]} arrows
 * @param {Element[]} boxes all that an arrow must go round. Each one's parent ends where the room for lanes does.
 */
export function drawArrows(layer, arrows, boxes) {
  const origin = layer.getBoundingClientRect();
  // It is not on show, so nothing has a place.
  if (origin.width === 0) return;
  /** @param {Element} node @returns {Box} */
  const measure = (node) => {
    const { x, y, width, height } = node.getBoundingClientRect();
    const [left, top] = [x - origin.x, y - origin.y];
    return { left, top, right: left + width, bottom: top + height, middle: top + height / 2 };
  };
  const fromCells = arrows.filter(({ side }) => side === 'right');
  const [trackOf, laneOf] = [tracks(fromCells, measure), lanes(fromCells, boxes, measure)];
  layer.replaceChildren(...arrows.map((arrow) => {
    const [from, to] = [measure(arrow.from), measure(arrow.to)];
    if (arrow.side === 'left') {
      const [end, bend] = [to.left - HEAD_PX, (from.right + to.left - HEAD_PX) / 2];
      const path = `M${from.right} ${from.middle} C${bend} ${from.middle} ${bend} ${to.middle} ${end} ${to.middle}`;
      return shape(arrow, path, [from.right, from.middle], [end, to.left, to.middle]);
    }
    const [x, track, lane, end] = [(from.left + from.right) / 2, trackOf(arrow), laneOf(arrow), to.right + HEAD_PX];
    const path = rounded([[x, from.bottom], [x, track], [lane, track], [lane, to.middle], [end, to.middle]]);
    return shape(arrow, path, [x, from.bottom + 1], [end, to.right, to.middle]);
  }));
}

/**
 * Shares out the gap under each row of cells. The leftmost goes deepest, so that it passes under the others.
 * @param {Arrow[]} arrows @param {(node: Element) => Box} measure @returns {(arrow: Arrow) => number} its y
 */
function tracks(arrows, measure) {
  const bottoms = new Map(arrows.map((arrow) => [arrow, measure(arrow.from).bottom]));
  return (arrow) => {
    const row = arrows.filter((other) => Math.abs(bottoms.get(other) - bottoms.get(arrow)) < 1);
    const gap = parseFloat(getComputedStyle(arrow.from.parentElement).rowGap);
    return bottoms.get(arrow) + 2 + (gap - 2) * (row.length - row.indexOf(arrow)) / (row.length + 1);
  };
}

/**
 * Gives each box that is pointed to a lane, clear of every box that an arrow passes. Short arrows keep to the inside.
 * @param {Arrow[]} arrows @param {Element[]} boxes @param {(node: Element) => Box} measure
 * @returns {(arrow: Arrow) => number} its x
 */
function lanes(arrows, boxes, measure) {
  const spans = arrows.map(({ from, to }) => {
    const ends = [measure(from).middle, measure(to).middle];
    return { to, top: Math.min(...ends), bottom: Math.max(...ends) };
  }).sort((a, b) => (a.bottom - a.top) - (b.bottom - b.top));
  const targets = [...new Set(spans.map(({ to }) => to))];
  const passed = boxes.map(measure).filter((box) => spans.some(({ top, bottom }) => box.top <= bottom && top <= box.bottom));
  const first = Math.max(...passed.map(({ right }) => right)) + HEAD_PX + CORNER_PX;
  const last = Math.min(...boxes.map((box) => measure(box.parentElement).right)) - 2;
  const spacing = Math.min(LANE_PX, (last - first) / targets.length);
  return ({ to }) => first + spacing * targets.indexOf(to);
}

/** A path along lines that meet at right angles. @param {number[][]} points */
function rounded(points) {
  const near = ([x, y], [toX, toY]) => {
    const share = Math.min(0.5, CORNER_PX / Math.hypot(toX - x, toY - y));
    return [x + (toX - x) * share, y + (toY - y) * share];
  };
  const corners = points.slice(1, -1).map((at, index) => `L${near(at, points[index])} Q${at} ${near(at, points[index + 2])}`);
  return `M${points[0]} ${corners.join(' ')} L${points.at(-1)}`;
}

/** @param {Arrow} arrow @param {string} path @param {number[]} dot @param {number[]} head its base's x, its tip's, and y */
function shape({ classes }, path, [cx, cy], [base, tip, y]) {
  const group = svg('g', { class: ['arrow', ...classes].join(' ') });
  group.append(
    svg('path', { d: path }),
    svg('circle', { cx, cy, r: 2.5 }),
    svg('polygon', { points: `${tip},${y} ${base},${y - 4} ${base},${y + 4}` }));
  return group;
}
