// Numbered, coloured lines of code with marks on them. Long lines wrap. Only the lines near the window are coloured
// and numbered, and an edit replaces only the lines that it changed, so a long file stays quick.

import { el, fill } from './dom.js';
import { scrollWithin } from './scroll.js';

/**
 * @typedef {{line: number, columns?: [number, number]}} Span a line from 1, and the part of it that is meant
 * @typedef {Span & {tone: Tone, label?: string, pick?: () => void}} LineMark
 * @typedef {'error' | 'warning' | 'traffic' | 'hint' | 'related' | 'value' | 'failed' | 'changed' | 'quiet'} Tone
 * @typedef {object} Line
 * @property {string} text
 * @property {HTMLElement} node
 * @property {LineMark[]} marks
 * @property {string} [before] the highlighter's state at its start
 * @property {string} [after]
 * @property {boolean} [isPainted]
 */

/** A line takes the first of these that it has. */
const TONES = ['error', 'warning', 'traffic', 'hint', 'related', 'changed'];
const LINES_BEYOND_WINDOW = 80;
const LONGEST_COLOURED_LINE = 5000;
const MAX_LABELS = 4;
const MAX_HANG = 12;

/** @param {HTMLElement} scroller the element that the lines scroll in */
export function codeView(scroller) {
  const root = el('div.lines');
  /** @type {Line[]} */
  let lines = [];
  /** The lines as they were at the last `pin`. @type {Line[]} */
  let pinned = [];
  /** @type {Line[]} */
  let lit = [];
  let language;

  /** @param {string} text @param {import('./highlight.js').Language} textLanguage */
  function setText(text, textLanguage) {
    if (textLanguage !== language) for (const line of lines) line.before = undefined;
    language = textLanguage;
    const texts = text.split('\n');
    const most = Math.min(texts.length, lines.length);
    let head = 0;
    let tail = 0;
    while (head < most && lines[head].text === texts[head]) head += 1;
    while (head + tail < most && lines.at(-1 - tail).text === texts.at(-1 - tail)) tail += 1;
    replace(head, lines.length - tail, texts.slice(head, texts.length - tail));
    scroller.style.setProperty('--digits', String(Math.max(2, String(lines.length).length)));
    paint();
  }

  /** @param {number} from @param {number} to @param {string[]} texts */
  function replace(from, to, texts) {
    if (to - from === 1 && texts.length === 1) {
      // Links still lead to a line that is being edited, but its marks may no longer be true.
      Object.assign(lines[from], { text: texts[0], marks: [], before: undefined });
      fill(lines[from].node, texts[0]);
      return;
    }
    const added = texts.map((text) => ({ text, node: el('div.line', {}, text), marks: [] }));
    const nodes = new DocumentFragment();
    for (const { node } of added) nodes.append(node);
    for (const { node } of lines.slice(from, to)) node.remove();
    root.insertBefore(nodes, lines[to]?.node ?? null);
    lines = lines.slice(0, from).concat(added, lines.slice(to));
  }

  function paint() {
    const { top, bottom } = scroller.getBoundingClientRect();
    const first = Math.max(0, indexAt(top) - LINES_BEYOND_WINDOW);
    const end = Math.min(lines.length, indexAt(bottom) + LINES_BEYOND_WINDOW);
    let state = '';
    for (let index = 0; index < end; index += 1) {
      const line = lines[index];
      if (line.before !== state) Object.assign(line, { before: state, after: colour(line.text, state).state, isPainted: false });
      state = line.after;
      if (index < first) continue;
      if (line.node.dataset.number !== String(index + 1)) line.node.dataset.number = index + 1;
      if (!line.isPainted) paintLine(line, colour(line.text, line.before).pieces);
    }
    fitLabels();
  }

  /** @type {import('./highlight.js').Language} */
  const colour = (text, state) => (text.length > LONGEST_COLOURED_LINE ? { pieces: [{ text }], state } : language(text, state));

  /** The first line that ends at or below `y`. @param {number} y */
  function indexAt(y) {
    let [low, high] = [0, lines.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (lines[middle].node.getBoundingClientRect().bottom < y) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** Under a textarea, labels may not move the text, so one with no room is left out. */
  function fitLabels() {
    const edge = root.getBoundingClientRect().right;
    const labels = [...root.querySelectorAll('.labels > *')];
    const fits = labels.map((label) => label.getBoundingClientRect().right <= edge);
    labels.forEach((label, index) => label.classList.toggle('crowded', !fits[index]));
  }

  /** Replaces all marks. @param {LineMark[]} marks */
  function mark(marks) {
    for (const line of lines) if (line.marks.length) Object.assign(line, { marks: [], isPainted: false });
    for (const each of marks) {
      const line = pinned[each.line - 1];
      if (!line) continue;
      line.marks.push(each);
      line.isPainted = false;
    }
    paint();
  }

  /** @param {number[]} numbers */
  function light(numbers) {
    for (const { node } of lit) node.ariaCurrent = null;
    lit = numbers.map((number) => pinned[number - 1]).filter(Boolean);
    for (const { node } of lit) node.ariaCurrent = 'step';
  }

  /** Brings the first of these lines into sight, and the others too if there is room. @param {Span[]} spans */
  function show(spans) {
    scrollWithin(scroller, spans.map(({ line }) => pinned[line - 1]?.node).filter((node) => node?.isConnected));
    paint();
  }

  /** Draws the eye to a line. @param {Span} span @returns {number | undefined} the offset in the text where it now is */
  function point({ line: number, columns }) {
    const line = pinned[number - 1];
    if (!line?.node.isConnected) return undefined;
    show([{ line: number }]);
    root.querySelector('.pointed')?.classList.remove('pointed');
    line.node.classList.add('pointed');
    const before = lines.slice(0, lines.indexOf(line)).reduce((sum, { text }) => sum + text.length + 1, 0);
    return before + written(line.text, columns)[0];
  }

  /** From now on a line's number means the line that has it now, wherever edits move it. */
  function pin() {
    mark([]);
    light([]);
    root.querySelector('.pointed')?.classList.remove('pointed');
    pinned = lines;
  }

  root.addEventListener('click', ({ target }) => {
    if (target.closest('button') || !getSelection().isCollapsed) return;
    const marks = lines.find(({ node }) => node.contains(target))?.marks ?? [];
    marks.find(({ pick }) => pick)?.pick();
  });
  scroller.addEventListener('scroll', paint, { passive: true });
  new ResizeObserver(paint).observe(scroller);
  return { root, setText, pin, mark, light, show, point };
}

/** @param {Line} line @param {import('./highlight.js').Piece[]} pieces */
function paintLine(line, pieces) {
  const { text, node, marks } = line;
  const tone = TONES.find((each) => marks.some((mark) => mark.tone === each));
  const faults = marks.filter((mark) => ['error', 'warning'].includes(mark.tone)).map(({ columns }) => written(text, columns));
  const labelled = [...new Map(marks.filter(({ label }) => label).map((mark) => [mark.label, mark])).values()];
  // Beside a mistake, figures that are in order would only distract.
  const shown = labelled.filter((mark) => mark.tone !== 'quiet' || !['error', 'warning', 'related'].includes(tone));
  const labels = shown.slice(0, MAX_LABELS).map(({ tone: own, label, pick }) =>
    el(`button.line-label.tone-${own}`, { type: 'button', tabindex: -1, onclick: pick }, label));
  node.className = ['line', tone && `tone-${tone}`, marks.some(({ pick }) => pick) && 'pickable'].filter(Boolean).join(' ');
  node.style.setProperty('--hang', String(Math.min(MAX_HANG, text.search(/[^ ]|$/) + 4)));
  node.title = labelled.map(({ label }) => label).join('\n');
  fill(node, el('span.text', {}, underlined(pieces, faults)), labels.length > 0 && el('span.labels', {}, labels));
  line.isPainted = true;
}

/** @param {import('./highlight.js').Piece[]} pieces @param {[number, number][]} ranges */
function underlined(pieces, ranges) {
  let end = 0;
  return pieces.map(({ text, style }) => {
    const start = end;
    end += text.length;
    const cuts = [...new Set([start, ...ranges.flat().filter((at) => at > start && at < end), end])].sort((a, b) => a - b);
    return cuts.slice(1).map((to, index) => {
      const from = cuts[index];
      const classes = [style && `code-${style}`, ranges.some(([low, high]) => low <= from && to <= high) && 'fault'].filter(Boolean);
      const part = text.slice(from - start, to - start);
      return classes.length ? el(`span.${classes.join('.')}`, {}, part) : part;
    });
  });
}

/** Those columns of a line, less the space around them. @param {string} text @returns {[number, number]} */
function written(text, [from, to] = [0, text.length]) {
  const part = text.slice(from, to);
  const start = Math.min(text.length, from + part.length - part.trimStart().length);
  return [start, start + part.trim().length];
}
