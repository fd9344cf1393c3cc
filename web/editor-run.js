// Runs the editor's text, and shows what comes of it beside the text and on its lines.

import { post } from './api.js';
import { button, el, fill } from './dom.js';
import { isSameWork } from './drafts.js';
import { codeListing } from './listing.js';
import { output } from './output.js';
import { offerPatches } from './patches.js';
import { PROGRAM_NAME, programRequest, runProgram } from './program-run.js';
import { refusal } from './refusal.js';
import { result } from './result.js';
import { kindOf } from './text-kind.js';

/** @typedef {import('./drafts.js').Work} Work @typedef {import('./code-view.js').Span} Span */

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
  /** What is being run. @type {Work | null} */
  let underWay = null;

  /** @param {string} state @param {...import('./dom.js').Child} message */
  function empty(state, ...message) {
    running.abort();
    [last, underWay] = [null, null];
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

  /** An edited text takes the place of the one that is running. The same one is not sent twice. */
  function run() {
    if (!underWay || !isSameWork(underWay, work())) runAndShow(work());
  }

  /** @param {Work} ran */
  async function runAndShow(ran) {
    const isScenario = kindOf(ran.text) === 'scenario';
    const spansOf = (/** @type {Span[]} */ spans = []) => (isScenario ? (line) => inUtf16(spans[line - 1], ran.text) : (line) => ({ line }));
    const progress = el('p', {}, isScenario ? 'Running…' : 'Compiling…');
    let [stop, isStopped] = [clear, false];
    const onStop = () => {
      isStopped = true;
      return Promise.resolve(stop()).catch(clear);
    };
    empty('running', el('p.spoken', { role: 'status' }, 'Running'), progress, button('Stop', onStop));
    [running, underWay] = [new AbortController(), ran];
    const { signal } = running;
    let report;
    let shown;
    try {
      if (!ran.text.trim()) throw new Error('The editor is empty. Paste a program, or choose one with “Start from…”.');
      report = await (isScenario ? post('/scenarios?state=true', ran.text, { signal })
        : runProgram(ran, { signal, onStart: (given) => { stop = given; }, onProgress: (words) => { progress.textContent = words; } }));
      shown = result(report, listingOf(spansOf(report.source_spans), report.steps ?? report.calls), { output });
    } catch (error) {
      if (signal.aborted) return;
      if (error.name === 'AbortError' || error.code === 'stopped') return clear();
      shown = refusal(error, { listing: listingOf(spansOf(error.sourceSpans), []), view, isScenario, tryScenario });
    }
    if (signal.aborted) return;
    [last, underWay] = [{ ran, shown, isStale: false }, null];
    // A program that ran out of time, or was stopped, would only run as long again.
    if (!isScenario && shown.findings?.length && report.outcome !== 'timeout' && !isStopped) {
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
