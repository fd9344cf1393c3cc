// A listing is what a report is marked on: the editor's text, a lesson's program, or its steps. A report speaks of
// lines of source and of steps, and a listing knows where those are in it.

import { codeView } from './code-view.js';
import { el } from './dom.js';
import { cpp } from './highlight.js';

/**
 * @typedef {import('./code-view.js').Span} Span
 * @typedef {{file?: string, line?: number, step?: number}} Place its `line` if the listing has it, or else its `step`
 * @typedef {{at: Place, tone: import('./code-view.js').Tone, label?: string, pick?: () => void}} Mark
 *
 * @typedef {object} Listing
 * @property {(place: Place) => number | undefined} lineOf the number that the listing shows for it
 * @property {boolean} [hidesSteps] it is not a list of steps, so a step is better named by its line
 * @property {(marks: Mark[]) => void} mark
 * @property {(step: number) => void} light
 * @property {(places: Place[]) => void} show scrolls to the first, and to the others if there is room
 * @property {(place: Place) => void} point draws the eye to it
 */

/**
 * @param {ReturnType<typeof codeView>} view
 * @param {object} layout
 * @param {(place: Place) => Span | undefined} layout.sourceSpan where a line of the report's source is
 * @param {(step: number) => number[]} layout.stepLines
 * @returns {Listing}
 */
export function codeListing(view, { sourceSpan, stepLines }) {
  /** @param {Place} place @returns {Span | undefined} */
  function spanOf(place) {
    // A step's earlier lines prepare it, as a declaration does for an allocation.
    const line = place.step >= 0 ? stepLines(place.step).at(-1) : undefined;
    return (place.line ? sourceSpan(place) : undefined) ?? (line ? { line } : undefined);
  }
  return {
    lineOf: (place) => spanOf(place)?.line,
    mark: (marks) => view.mark(marks.filter(({ at }) => spanOf(at)).map(({ at, ...mark }) => ({ ...mark, ...spanOf(at) }))),
    light: (step) => view.light(stepLines(step)),
    show: (places) => view.show(places.map(spanOf).filter(Boolean)),
    point: (place) => spanOf(place) && view.point(spanOf(place)),
  };
}

/** C++ to read and not to change. @param {HTMLElement} scroller @param {string} text */
export function fixedCode(scroller, text) {
  const view = codeView(scroller);
  scroller.append(el('div', {}, view.root));
  view.setText(text.replace(/\n$/, ''), cpp);
  view.pin();
  return view;
}
