// Cards for findings, for hints and for what a compiler said, and the marks that go with them.

import { el } from './dom.js';
import { counted } from './format.js';
import { capitalised, indexName, kindName } from './wording.js';

/**
 * @typedef {import('./places.js').Places} Places
 * @typedef {import('./report.js').Finding} Finding
 * @typedef {{root: HTMLElement, marks: import('./listing.js').Mark[]}} Card the first mark is where it is about
 */

const VERBS = { load: 'loads', store: 'stores', atomic: 'atomic' };

/** @param {Finding} finding @param {Places} places @returns {Card} */
export function findingCard(finding, places) {
  const { kind, severity, step, file, line, text, thread, block, count, race } = finding;
  const at = { file, line, step };
  const related = (finding.related ?? []).filter((other) => other.line);
  // The picture of a race has its other side.
  const listed = related.filter((other) => !(race?.accesses.some((access) => access.line === other.line) && /thread/.test(other.label)));
  const who = [thread && !race && `thread ${indexName(thread)} of block ${indexName(block)}`, count > 1 && counted(count, 'time')];
  return {
    root: el(`article.finding.tone-${severity}`, {},
      heading(capitalised(kindName(kind)), places.link(at), [severity, ...who]),
      !race && quoted(text),
      el('p', {}, places.words(finding.message)),
      race && racePicture(race, places),
      listed.length > 0 && el('ul.related', {}, listed.map((other) => el('li', {}, places.link(other), ' ', places.words(other.label)))),
      finding.stack?.length > 1 && callStack(finding.stack, places),
      el('p', {}, el('b', {}, 'Fix: '), places.words(finding.fix))),
    marks: [
      { at, tone: severity, label: kindName(kind) },
      ...related.map((other) => ({ at: other, tone: 'related', label: other.label.replaceAll('`', '') })),
    ],
  };
}

/** @param {import('./report.js').Hint} hint @param {Places} places @returns {Card} */
export function hintCard({ kind, message, file, line }, places) {
  return {
    root: el('article.finding.tone-hint', {},
      heading(capitalised(kindName(kind)), places.link({ file, line }), ['hint']),
      el('p', {}, places.words(message))),
    marks: [{ at: { file, line }, tone: 'hint', label: kindName(kind) }],
  };
}

/** @param {import('./report.js').CompilerMessage} said @param {Places} places @returns {Card} */
export function compilerCard({ severity, message, file, line, text, kind, explanation, fix }, places) {
  const tone = severity === 'error' ? 'error' : 'warning';
  const title = kind ? kindName(kind) : { error: 'compile error', warning: 'compiler warning' }[tone];
  return {
    root: el(`article.finding.tone-${tone}`, {},
      heading(capitalised(title), places.link({ file, line }), [kind && 'from the compiler']),
      quoted(text),
      el('p.said', {}, places.words(capitalised(message))),
      explanation && el('p', {}, places.words(explanation)),
      fix && el('p', {}, el('b', {}, 'Fix: '), places.words(fix))),
    marks: [{ at: { file, line }, tone, label: title }],
  };
}

/** @param {string} title @param {Node | null} link @param {(string | false | undefined)[]} details */
export const heading = (title, link, details = []) =>
  el('header', {}, el('h4', {}, title), ' ', link, ' ', el('span.muted', {}, details.filter(Boolean).join(' · ')));

/** @param {Finding['stack']} frames the innermost first @param {Places} places */
const callStack = (frames, places) => el('details.call-stack', {}, el('summary.muted', {}, 'Call stack'),
  el('ol', {}, frames.map((frame) => el('li', {}, el('code', {}, frame.function ?? '?'), ' ', places.link(frame)))));

/** @param {string | undefined} text */
const quoted = (text) => (text?.trim() ? el('pre.quoted', {}, text.trim()) : null);

/** Two threads, and between them the place that both touch. @param {Finding['race']} race @param {Places} places */
function racePicture({ place, accesses }, places) {
  const [threads, blocks] = ['thread', 'block'].map((part) => accesses.map((each) => each[part]));
  const [first, second] = accesses.map(({ access, thread, block, file, line }) => [
    el('div.thread', {}, el('b', {}, `Thread ${indexName(thread, threads)}`), ' ',
      el('span.muted', {}, `block ${indexName(block, blocks)}`), ' ', places.link({ file, line })),
    el(`div.access.${access}`, {}, VERBS[access] ?? access),
  ]);
  return el('div.race', { role: 'group', 'aria-label': 'The race' },
    el('div.side', {}, first), el('div.contested', {}, places.words(place)), el('div.side', {}, second));
}
