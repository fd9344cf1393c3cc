// A report in a row of badges.

import { el } from './dom.js';
import { counted } from './format.js';
import { wastefulTraffic } from './report.js';

/** @typedef {import('./report.js').Report} Report */

const OUTCOMES = { ok: 'No CUDA error', cuda_error: 'CUDA error', host_crash: 'Host crash', timeout: 'Timed out' };

/** @param {Report} report */
export function verdict(report) {
  const { evidence, outcome, checked, matches_model: matchesModel, exit_code: exitCode } = report;
  const found = [findingsBadge(report), report.hints?.length > 0 && el('span.badge.plain', {}, counted(report.hints.length, 'hint')), trafficBadge(report)];
  const ending = el(`span.badge.${outcome === 'ok' ? 'plain' : 'bad'}`, {}, OUTCOMES[outcome] ?? outcome);
  const doubts = [
    outcome !== 'ok' && ending,
    Boolean(exitCode) && el('span.badge.bad', {}, `Exit code ${exitCode}`),
    checked === 'part' && el('span.badge.warning', {}, 'Partly checked'),
  ];
  return [
    // With no finding, what went wrong or unchecked is the news.
    report.findings.length ? [found, doubts] : [doubts, found],
    outcome === 'ok' && ending,
    matchesModel === false && el('span.badge.warning', {}, 'Differs from the model'),
    el(`span.badge.evidence.${evidence}`, {}, evidence === 'observed' ? '● Observed on the GPU' : '◌ Predicted'),
  ].flat(2);
}

/** The one that says most. @param {Report} report */
export const leadingBadge = (report) => (!report.findings.length && trafficBadge(report)) || verdict(report).find(Boolean);

/** @param {Report} report */
function findingsBadge({ findings, checked, outcome, exit_code: exitCode }) {
  if (findings.length) {
    return el(`span.badge.${findings.some(({ severity }) => severity === 'error') ? 'bad' : 'warning'}`, {}, counted(findings.length, 'finding'));
  }
  if (checked === 'part') return el('span.badge.plain', {}, 'Nothing found in that part');
  return outcome !== 'ok' || exitCode ? el('span.badge.plain', {}, 'No cause found') : el('span.badge.good', {}, 'No findings');
}

/** @param {Report} report */
const trafficBadge = (report) => wastefulTraffic(report).length > 0 && el('span.badge.tone-traffic', {}, 'Wasted traffic');
