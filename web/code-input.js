// A real textarea, transparent, over a code view of the same text. Undo, paste, input methods and screen readers
// are the browser's own.

import { codeView } from './code-view.js';
import { el } from './dom.js';

/** @param {Record<string, any>} attributes of the textarea */
export function codeInput(attributes) {
  const root = el('div.code.editable');
  const view = codeView(root);
  const area = el('textarea', { spellcheck: 'false', autocapitalize: 'off', autocorrect: 'off', ...attributes });
  view.root.ariaHidden = 'true';
  root.append(el('div.sheet', {}, view.root, area));

  // The textarea is as tall as its text. If the browser scrolls it before it has grown, the pane must move instead.
  area.addEventListener('scroll', () => {
    root.scrollTop += area.scrollTop;
    area.scrollTop = 0;
  });
  helpIndenting(area);

  /** @param {import('./code-view.js').Span} span */
  function point(span) {
    const offset = view.point(span);
    if (offset === undefined) return;
    area.setSelectionRange(offset, offset);
    // On a touch screen, the keyboard would cover the line.
    if (!matchMedia('(pointer: coarse)').matches) area.focus({ preventScroll: true });
  }

  /** Replaces only the part that differs, as one edit that the browser can undo. @param {string} text */
  function rewrite(text) {
    const [old, next] = [[...area.value], [...text]];
    const most = Math.min(old.length, next.length);
    let [head, tail] = [0, 0];
    while (head < most && old[head] === next[head]) head += 1;
    while (head + tail < most && old.at(-1 - tail) === next.at(-1 - tail)) tail += 1;
    area.focus({ preventScroll: true });
    area.setSelectionRange(old.slice(0, head).join('').length, old.slice(0, old.length - tail).join('').length);
    type(next.slice(head, next.length - tail).join(''));
  }
  return { root, area, rewrite, view: { ...view, point } };
}

/** Enter keeps the indent. Tab indents, except after Escape or while one is only tabbing past. @param {HTMLTextAreaElement} area */
function helpIndenting(area) {
  let isWriting = false;
  for (const type of ['input', 'pointerup']) area.addEventListener(type, () => { isWriting = true; });
  area.addEventListener('blur', () => { isWriting = false; });
  area.addEventListener('keydown', (event) => {
    if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === 'Escape') isWriting = false;
    const isHandled = (event.key === 'Enter' && breakLine(area)) || (event.key === 'Tab' && isWriting && indent(area, event.shiftKey));
    if (isHandled) event.preventDefault();
  });
}

/** No other way of changing a textarea can be undone. @param {string} text */
const type = (text) => document.execCommand('insertText', false, text);

/** @param {HTMLTextAreaElement} area */
const lineStart = ({ value, selectionStart }) => value.slice(0, selectionStart).lastIndexOf('\n') + 1;

/** @param {HTMLTextAreaElement} area */
function breakLine(area) {
  const [margin] = area.value.slice(lineStart(area), area.selectionStart).match(/^[ \t]*/);
  return margin !== '' && type(`\n${margin}`);
}

/** @param {HTMLTextAreaElement} area @param {boolean} isOutward */
function indent(area, isOutward) {
  const { value, selectionStart, selectionEnd } = area;
  const unit = value.match(/^(\t| {4}| {2})(?=\S)/m)?.[1] ?? '    ';
  if (selectionStart === selectionEnd && !isOutward) return type(unit);
  const start = lineStart(area);
  const breakAfter = value.indexOf('\n', Math.max(selectionStart, selectionEnd - 1));
  const old = value.slice(start, breakAfter < 0 ? value.length : breakAfter);
  const moved = isOutward ? old.replace(new RegExp(`^(\\t| {1,${unit.length}})`, 'gm'), '') : old.replace(/^(?=.)/gm, unit);
  if (moved === old) return true;
  area.setSelectionRange(start, start + old.length);
  type(moved);
  const caret = Math.max(start, selectionStart + moved.length - old.length);
  if (selectionStart === selectionEnd) area.setSelectionRange(caret, caret);
  else area.setSelectionRange(start, start + moved.length);
  return true;
}
