// A report in a row of badges.

import { el } from './dom.js';
import { counted } from './format.js';
import { wastefulTraffic } from './report.js';

/** @typedef {import('./report.js').Report} Report */

const OUTCOMES = { ok: 'No CUDA error', cuda_error: 'CUDA error', host_crash: 'Host crash', timeout: 'Timed out' };

/** @param {Report} report */
export function verdict(report) {
  const { evidence, outcome, checked, matches_model: matchesModel, exit_code: exitCode } = report;
  return [
    findingsBadge(report),
    report.hints?.length > 0 && el('span.badge.plain', {}, counted(report.hints.length, 'hint')),
    trafficBadge(report),
    el(`span.badge.${outcome === 'ok' ? 'plain' : 'bad'}`, {}, OUTCOMES[outcome] ?? outcome),
    Boolean(exitCode) && el('span.badge.bad', {}, `Exit code ${exitCode}`),
    checked === 'part' && el('span.badge.warning', {}, 'Partly checked'),
    matchesModel === false && el('span.badge.warning', {}, 'Differs from the model'),
    el(`span.badge.evidence.${evidence}`, {}, evidence === 'observed' ? '● Observed on the GPU' : '◌ Predicted'),
  ];
}

/** The one that says most. @param {Report} report */
export const leadingBadge = (report) => (!report.findings.length && trafficBadge(report)) || findingsBadge(report);

/** @param {Report} report */
function findingsBadge({ findings, checked, exit_code: exitCode }) {
  if (!findings.length) return el(`span.badge.${checked === 'part' || exitCode ? 'plain' : 'good'}`, {}, 'No findings');
  return el(`span.badge.${findings.some(({ severity }) => severity === 'error') ? 'bad' : 'warning'}`, {}, counted(findings.length, 'finding'));
}

/** @param {Report} report */
const trafficBadge = (report) => wastefulTraffic(report).length > 0 && el('span.badge.tone-traffic', {}, 'Wasted traffic');
