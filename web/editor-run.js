// Runs the editor's text, and shows what comes of it beside the text and on its lines.

import { post } from './api.js';
import { el, fill } from './dom.js';
import { isSameWork } from './drafts.js';
import { codeListing } from './listing.js';
import { output } from './output.js';
import { offerPatches } from './patches.js';
import { refusal } from './refusal.js';
import { result } from './result.js';
import { shellWords } from './shell-words.js';
import { kindOf } from './text-kind.js';

/** @typedef {import('./drafts.js').Work} Work @typedef {import('./code-view.js').Span} Span */

const PROGRAM_NAME = 'main.cu';
/** What the server calls a scenario's `source`. */
const SOURCE_NAME = 'source.cu';

/**
 * @param {ReturnType<import('./code-input.js').codeInput>['view']} view
 * @param {object} editor
 * @param {() => Work} editor.work what it has now
 * @param {(text: string) => void} editor.rewrite
 * @param {() => void} editor.tryScenario
 */
export function editorRun(view, { work, rewrite, tryScenario }) {
  const badges = el('div.verdict', { role: 'status' });
  const pane = el('div.pane', { tabindex: 0, role: 'group', 'aria-label': 'Details' });
  const root = el('section.card.result', { 'aria-label': 'Result' }, badges, pane);
  const controls = el('div');
  /** @type {{ran: Work, shown: import('./result.js').Result, isStale: boolean, updatePatches?: () => void} | null} */
  let last = null;
  let running = new AbortController();

  /** @param {string} state @param {...import('./dom.js').Child} message */
  function empty(state, ...message) {
    running.abort();
    last = null;
    view.pin();
    root.dataset.state = state;
    fill(badges);
    fill(controls);
    fill(pane, el('div.placeholder.muted', {}, message));
  }

  function clear() {
    empty('empty',
      el('p', {}, el('b', {}, 'Paste a CUDA program, and press Run.')),
      el('p', {}, 'Its memory mistakes are marked on their lines, and you can step through its calls. A scenario in YAML or JSON works too.'));
  }

  async function run() {
    const ran = work();
    const isScenario = kindOf(ran.text) === 'scenario';
    const spansOf = (/** @type {Span[]} */ spans = []) => (isScenario ? (line) => inUtf16(spans[line - 1], ran.text) : (line) => ({ line }));
    empty('running', el('p', { role: 'status' }, isScenario ? 'Running…' : 'Compiling and running…'));
    running = new AbortController();
    const { signal } = running;
    let report;
    let shown;
    try {
      report = await send(ran, isScenario, signal);
      shown = result(report, listingOf(spansOf(report.source_spans), report.steps ?? report.calls), { output });
    } catch (error) {
      if (signal.aborted) return;
      if (error.name === 'AbortError') return clear();
      shown = refusal(error, { listing: listingOf(spansOf(error.sourceSpans), []), view, isScenario, tryScenario });
    }
    if (signal.aborted) return;
    last = { ran, shown, isStale: false };
    // A program that ran out of time would only do so again.
    if (!isScenario && shown.findings?.length && report.outcome !== 'timeout') {
      const reply = post('/programs?patch=true', programRequest(ran), { signal, background: true });
      last.updatePatches = offerPatches(shown.findings, reply, { original: ran.text, text: () => work().text, rewrite });
    }
    fill(pane, shown.body);
    fill(controls, shown.player?.controls);
    pane.scrollTop = 0;
    shown.mark();
    showVerdict(!isSameWork(ran, work()));
    if (!last.isStale) shown.focus();
    root.parentElement.scrollIntoView({ block: 'nearest' });
  }

  /** @param {(line: number) => Span | undefined} spanOfLine @param {import('./report.js').Step[]} steps */
  function listingOf(spanOfLine, steps) {
    const isOwn = ({ file }) => !file || file === PROGRAM_NAME || file === SOURCE_NAME;
    return codeListing(view, {
      sourceSpan: (place) => (isOwn(place) ? spanOfLine(place.line) : undefined),
      stepLines: (index) => (steps[index]?.line && isOwn(steps[index]) ? [steps[index].line] : []),
    });
  }

  /** A verdict is about the text that ran. Its marks stay after an edit, for mending the next mistake. */
  function edited() {
    if (!last) return;
    last.updatePatches?.();
    const isStale = !isSameWork(last.ran, work());
    if (isStale === last.isStale) return;
    showVerdict(isStale);
    if (isStale) return;
    view.pin();
    last.shown.mark();
  }

  /** @param {boolean} isStale */
  function showVerdict(isStale) {
    last.isStale = isStale;
    root.dataset.state = isStale ? 'stale' : 'done';
    fill(badges, isStale ? [el('span.badge.warning', {}, 'Edited since this run'), el('span.muted', {}, 'Run it again.')] : last.shown.badges);
  }

  clear();
  return { root, controls, run, edited, clear, state: () => root.dataset.state };
}

/** The server counts columns in characters, and a string counts UTF-16 units. @param {Span | undefined} span @param {string} text */
function inUtf16(span, text) {
  if (!span || !/[\u{10000}-\u{10ffff}]/u.test(text)) return span;
  const characters = [...text.split('\n')[span.line - 1]];
  return { line: span.line, columns: span.columns.map((column) => characters.slice(0, column).join('').length) };
}

/** @param {Work} work @param {boolean} isScenario @param {AbortSignal} signal @returns {Promise<import('./report.js').Report>} */
function send(work, isScenario, signal) {
  const { text } = work;
  if (!text.trim()) throw new Error('The editor is empty. Paste a program, or choose one with “Start from…”.');
  if (isScenario) return post('/scenarios?state=true', text, { signal });
  return post('/programs?state=true', programRequest(work), { signal });
}

/** @param {Work} work */
const programRequest = ({ text, args, stdin }) => ({ source: text, name: PROGRAM_NAME, args: shellWords(args), stdin });
