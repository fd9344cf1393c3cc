// What a run gave: what it printed and read, and which of its steps failed.

import { button, download, el } from './dom.js';
import { counted, whole } from './format.js';
import { hasFailed, stepsOf } from './report.js';
import { caption, mismatch, reading, status } from './steps.js';
import { statusName } from './wording.js';

/** @typedef {import('./report.js').Report} Report @typedef {import('./places.js').Places} Places */

const MAX_ROWS = 100;
const MAX_CHARACTERS = 100_000;
/** Colours and the like, which only a terminal can show. */
const TERMINAL_CODES = new RegExp(`${String.fromCharCode(27)}\\[[\\d;?]*[A-Za-z]`, 'g');

/** All of it. @param {Report} report @param {Places} places */
export function output(report, places) {
  const parts = [
    printed(report.stdout ?? report.output, 'Standard output'),
    printed(report.stderr, 'Standard error'),
    writtenFiles(report.written),
    stepRows(report, places, (step) => step.values || step.mismatch || hasFailed(step)),
  ].filter(Boolean);
  if (!parts.length && report.steps) return null;
  return section(report, parts.length ? parts : el('p.muted', {}, 'It printed nothing.'));
}

/** Only what a lesson's listing cannot show. @param {Report} report @param {Places} places */
export function lessonOutput(report, places) {
  const parts = [printed(report.output, 'Standard output'), stepRows(report, places, (step) => step.mismatch)].filter(Boolean);
  return parts.length ? section(report, parts) : null;
}

/** @param {Report} report @param {import('./dom.js').Child} parts */
function section({ evidence, calls, signal, exit_code: exitCode, stdout, output: fromKernels }, parts) {
  // Nothing else need show that there is more to scroll to.
  const lines = (stdout ?? fromKernels ?? '').trimEnd().split('\n').length;
  const stopped = signal ? `ended by ${signal}${statusName(signal) === signal ? '' : ` (${statusName(signal)})`}` : 'stopped by the emulator';
  const ending = calls && (exitCode === null ? stopped : `exit code ${exitCode}`);
  const source = evidence === 'observed' ? 'from the GPU' : 'predicted, with no GPU';
  return el('section.output', { 'aria-label': 'Output' },
    el('h3', {}, 'Output ', el('span.muted', {}, source, lines > 2 && ` · ${counted(lines, 'line')}`, ending && ` · ${ending}`)),
    el('div.streams', {}, parts));
}

/** @param {string | undefined} text @param {string} name */
function printed(text, name) {
  if (!text) return null;
  const left = text.length - MAX_CHARACTERS;
  return [
    name === 'Standard error' && el('p.muted', {}, name),
    el('pre', { 'aria-label': name, tabindex: 0 }, text.slice(0, MAX_CHARACTERS).replace(TERMINAL_CODES, '')),
    left > 0 && el('p.muted', {}, `${counted(left, 'more character')} not shown`),
  ];
}

/** @param {Report['written']} files */
function writtenFiles(files) {
  if (!files?.length) return null;
  const save = ({ name, base64 }) => download(new Blob([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))]), name);
  return el('p', { 'aria-label': 'Written files' }, el('span.muted', {}, 'It wrote '),
    files.map((file) => [button(`${file.name} (${counted(file.bytes, 'byte')})`, () => save(file)), ' ']));
}

/** @param {Report} report @param {Places} places @param {(step: import('./report.js').Step) => unknown} isShown */
function stepRows(report, places, isShown) {
  const shown = stepsOf(report).map((step, index) => ({ step, index })).filter(({ step }) => isShown(step));
  if (!shown.length) return null;
  return el('ul', { tabindex: 0 },
    shown.slice(0, MAX_ROWS).map(({ step, index }) => el('li', {},
      places.link({ step: index }), ' ', caption(step), ' ',
      step.values ? reading(step, report.evidence) : status(step),
      // A program's calls are listed from its emulated run, even when there is a GPU.
      report.calls && report.evidence === 'observed' && el('span.muted', {}, ' in the model'),
      mismatch(step))),
    shown.length > MAX_ROWS && el('li.muted', {}, `and ${whole(shown.length - MAX_ROWS)} more`));
}
