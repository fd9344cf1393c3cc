// Shows what a benchmark found: its outcome in a word, its sentences, any wrong words, and its plot.

import { getBlob } from './api.js';
import { button, download, el, prose } from './dom.js';
import { counted } from './format.js';
import { plot } from './plot.js';

const VERDICTS = {
  pass: { text: '✓ pass', tone: 'good' },
  inconclusive: { text: 'inconclusive', tone: 'warning' },
  fail: { text: '✗ fail', tone: 'bad' },
};

/**
 * A job is `done` whatever it found, so this is what tells a failed test from a clean one.
 * @param {any} result @returns {{text: string, tone: string}}
 */
export function outcome({ skipped, verdict, memtest, measurements, warnings }) {
  if (verdict) return VERDICTS[verdict];
  if (skipped) return { text: 'skipped', tone: 'warning' };
  if (memtest?.error_count > 0) {
    const arePlanted = memtest.errors.filter(({ planted }) => planted).length === memtest.error_count;
    return { text: `✗ ${counted(memtest.error_count, 'wrong word')}${arePlanted ? ', planted' : ''}`, tone: 'bad' };
  }
  if (measurements.some(({ verified }) => !verified)) return { text: '✗ wrong data', tone: 'bad' };
  if (memtest) return { text: '✓ no errors', tone: 'good' };
  return warnings.length ? { text: counted(warnings.length, 'warning'), tone: 'warning' } : { text: '', tone: 'plain' };
}

/**
 * @param {any} result
 * @param {object} card
 * @param {string} card.path the job's
 * @param {(action: () => unknown, retry?: () => unknown) => Promise<void>} card.attempt
 * @param {() => void} card.onDrawn
 */
export function resultBody(result, { path, attempt, onDrawn }) {
  const { suite, measures, device, skipped, summary, warnings, charts, reasons = [], memtest } = result;
  const save = (label, file) => button(label, () => attempt(async () => download(await getBlob(`${path}/${file}`), `${suite}-${file}`)));
  const hasPlot = !skipped && charts.length > 0;
  const reason = ({ test, verdict, detail }) =>
    el('li', {}, el('b', {}, `${test}: `, el(`span.${VERDICTS[verdict].tone}`, {}, VERDICTS[verdict].text)), '. ', prose(detail));
  return el('div.stack', {},
    el('p', {}, prose(skipped ?? `Measures ${measures}, on ${device.name}.`)),
    el('ul', { hidden: summary.length + reasons.length === 0 }, summary.map((line) => el('li', {}, prose(line))), reasons.map(reason)),
    memtest?.errors.length > 0 && wrongWords(memtest),
    warnings.map((line) => el('p.warning', {}, 'Warning: ', prose(line))),
    hasPlot && plot({ path: `${path}/plot.svg`, label: `Plot of the ${suite} benchmark`, attempt, onDrawn }),
    !skipped && el('div.row', {}, save('Download CSV', 'result.csv'), hasPlot && save('Download plot', 'plot.svg')));
}

/** @param {{error_count: number, errors: any[]}} memtest */
function wrongWords({ error_count: total, errors }) {
  const row = (tag, texts) => el('tr', {}, texts.map((text) => el(tag, {}, text)));
  return el('table.wrong-words', {},
    total > errors.length && el('caption', {}, `The first ${errors.length} of ${counted(total, 'wrong word')}`),
    row('th', ['Address', 'Bits', 'Found by']),
    errors.map(({ address, bits, pattern, planted }) =>
      row('td', [el('code', {}, address), bits.join(', '), planted ? `${pattern} (planted)` : pattern])));
}
