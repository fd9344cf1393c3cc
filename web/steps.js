// Shows what a report says: its verdict, and each step with its status, values and findings.

import { el } from './dom.js';
import { show } from './json.js';

/**
 * @typedef {{file?: string, line?: number, text?: string, label?: string}} Place
 * @typedef {Place & {kind: string, severity: string, step: number, message: string, fix: string,
 *   related?: Place[]}} Finding
 * @typedef {{op: string, note?: string, fields: Record<string, string>, status: string, reason?: string,
 *   values?: any[], typical?: any[], may_also_be?: string[], approximate?: boolean,
 *   undefined?: boolean, uncertain?: string, mismatch?: string, state?: import('./diagram.js').State}} StepReport
 * @typedef {{evidence: 'observed' | 'predicted', outcome: string, matches_model?: boolean, steps: StepReport[],
 *   findings: Finding[], notes?: string[], output?: string, checked?: 'all' | 'part',
 *   source?: {warnings: {line?: number, message: string}[]}}} Report
 */

const VALUES_SHOWN = 32;
const OUTCOMES = { ok: 'No CUDA error', cuda_error: 'CUDA error', host_crash: 'Host crash', timeout: 'Timed out' };
/** The fields that read well without their names, in order, each with the word that leads it. */
const LEADING = {
  alloc: { name: '', space: 'in' },
  let: { name: '', value: '=' },
  write: { to: '', values: '=' },
  read: { from: '' },
  copy: { to: '', from: '←' },
  memset: { to: '' },
  bind: { symbol: '', value: '=' },
  launch: { kernel: '', buffer: 'on' },
  stream: { name: '' },
};

/** @param {Report} report */
export function verdict({ evidence, outcome, findings, checked, matches_model: matchesModel }) {
  const count = `${findings.length || 'No'} finding${findings.length === 1 ? '' : 's'}`;
  const isPartlyChecked = checked === 'part';
  const clean = isPartlyChecked ? 'plain' : 'good';
  return [
    el(`span.badge.${outcome === 'ok' ? 'plain' : 'bad'}`, {}, OUTCOMES[outcome] ?? outcome),
    el(`span.badge.${findings.length ? 'bad' : clean}`, {}, count),
    isPartlyChecked && el('span.badge.warning', {}, 'Partly checked'),
    matchesModel === false && el('span.badge.warning', {}, 'Differs from the model'),
    el(`span.badge.evidence.${evidence}`, {}, evidence === 'observed' ? '● Observed on the GPU' : '◌ Predicted'),
  ];
}

/** A list comes as JSON, and reads better without its quotes. @param {string} value */
const plain = (value) => (value.startsWith('[') ? value.replaceAll('"', '').replace(/([,:]) ?/g, '$1 ') : value);

/** @param {StepReport} step */
export function caption({ op, fields }) {
  const leading = LEADING[op] ?? { pointer: '' };
  const first = Object.entries(leading).filter(([key]) => key in fields)
    .map(([key, word]) => `${word} ${plain(fields[key])}`.trim());
  const others = Object.entries(fields).filter(([key]) => !(key in leading))
    .map(([key, value]) => (key === 'dtype' ? value : `${key}=${plain(value)}`));
  return el('code.caption', {}, el('b', {}, op), ` ${first.join(' ')} `, el('span.muted', {}, others.join(' ')));
}

/** @param {Report} report @param {number} index */
export function stepItem(report, index) {
  const result = report.steps[index];
  const tone = { ok: 'muted', not_run: 'warning' }[result.status] ?? 'bad';
  const remarks = [
    result.reason,
    result.may_also_be?.length && `May also be ${result.may_also_be.join(' or ')}.`,
    result.undefined && 'Undefined: this is only the usual result.',
    result.uncertain && `This is only the usual result: ${result.uncertain}.`,
    result.approximate && 'This is one possible result: a GPU may round differently, or order its threads differently.',
    result.mismatch && `Differs from the model: ${result.mismatch}`,
  ];
  return el('li', {},
    el('button.step', { type: 'button', tabindex: -1 },
      el('span.number', {}, index),
      el('span', {}, caption(result), ' ', result.note && el('span.note', {}, result.note)),
      el(`span.status.${tone}`, {}, result.status.replace('not_run', 'not run'))),
    result.values && el('p.detail', {}, reading(result, report.evidence)),
    remarks.filter(Boolean).map((remark) => el('p.detail.muted', {}, remark)),
    report.findings.filter((finding) => finding.step === index).map(findingCard));
}

/** What a `read` gave. @param {StepReport} result @param {string} evidence */
export function reading({ values, typical }, evidence) {
  const list = (/** @type {any[]} */ items) =>
    items.slice(0, VALUES_SHOWN).map((value) => show(value ?? '?')).join(', ')
    + (items.length > VALUES_SHOWN ? `, … ${items.length} in all` : '');
  return [
    el(`span.values.${evidence}`, {}, el('small', {}, evidence), ' ', el('code', {}, list(values))),
    values.includes(null) && el('span.muted', {}, ' not promised'),
    typical?.some((value) => value !== null) && el('span.muted', {}, '; usually ', el('code', {}, list(typical))),
  ];
}

/** A line of the user's source. @param {Place} place */
function sourceLine({ file, line, text, label }) {
  return el('div.place', {},
    el('p.muted', {}, el('code', {}, `${file}:${line}`), label ? [' ', prose(label)] : null),
    text ? el('pre', {}, text.trim()) : null);
}

/** @param {Finding} finding */
export function findingCard({ kind, severity, step, message, fix, file, line, text, related = [] }) {
  return el(`div.finding.${severity}`, {},
    el('p', {}, el('strong', {}, `${severity} at step ${step}: ${kind.replaceAll('_', ' ')}`)),
    el('p', {}, prose(message)),
    [{ file, line, text }, ...related].filter((place) => place.line).map(sourceLine),
    el('p', {}, el('b', {}, 'Fix: '), prose(fix)));
}

/** Sets what lies between backticks as code. @param {string} text */
export const prose = (text) => text.split('`').map((part, index) => (index % 2 ? el('code', {}, part) : part));
