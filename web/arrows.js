// Draws arrows between elements that are already laid out. It knows nothing of memory.

/** @typedef {{from: Element, to: Element, side: 'left' | 'right', classes: string[]}} Arrow */

const HEAD_PX = 8;
const LOOP_PX = 34;

/** @param {string} tag @param {Record<string, string | number>} attributes */
export function svg(tag, attributes) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Each leaves the right edge of `from` and enters `to` on `side`. @param {SVGElement} layer @param {Arrow[]} arrows */
export function drawArrows(layer, arrows) {
  const origin = layer.getBoundingClientRect();
  const edge = (/** @type {Element} */ node, /** @type {'left' | 'right'} */ side) => {
    const box = node.getBoundingClientRect();
    return [box[side] - origin.left, box.top + box.height / 2 - origin.top];
  };
  layer.replaceChildren(...arrows.map(({ from, to, side, classes }) => {
    const [x0, y0] = edge(from, 'right');
    const [tip, y1] = edge(to, side);
    const x1 = side === 'left' ? tip - HEAD_PX : tip + HEAD_PX;
    const bend = side === 'left' ? (x0 + x1) / 2 : Math.min(Math.max(x0, x1) + LOOP_PX, origin.width);
    const arrow = svg('g', { class: ['arrow', ...classes].join(' ') });
    arrow.append(
      svg('path', { d: `M${x0} ${y0} C${bend} ${y0} ${bend} ${y1} ${x1} ${y1}` }),
      svg('circle', { cx: x0, cy: y0, r: 3 }),
      svg('polygon', { points: `${tip},${y1} ${x1},${y1 - HEAD_PX / 2} ${x1},${y1 + HEAD_PX / 2}` }));
    return arrow;
  }));
}
