// Puts a report beside a listing, and ties the two together: cards to marks, and the player to the lit line.

import { el } from './dom.js';
import { compilerCard, findingCard, hintCard } from './findings.js';
import { places } from './places.js';
import { player } from './player.js';
import { compilerWarnings, hasFailed, launchOf, stepOf, stepsOf, wastefulTraffic } from './report.js';
import { valueList } from './steps.js';
import { trafficCard, trafficRow } from './traffic.js';
import { verdict } from './verdict.js';
import { capitalised, statusName } from './wording.js';

/**
 * @typedef {import('./listing.js').Listing} Listing
 * @typedef {import('./listing.js').Mark} Mark
 * @typedef {import('./report.js').Report} Report
 *
 * @typedef {object} Result
 * @property {import('./dom.js').Child} badges
 * @property {HTMLElement} body
 * @property {{finding: import('./report.js').Finding, root: HTMLElement}[]} [findings] each with its card
 * @property {ReturnType<typeof player>} [player]
 * @property {() => void} mark puts its marks on the listing
 * @property {() => void} focus scrolls the listing to what matters most, once both are in the page
 */

const VALUES_IN_A_LABEL = 4;

/**
 * @param {Report} report
 * @param {Listing} listing
 * @param {object} options
 * @param {typeof import('./output.js').output} options.output
 * @param {import('./report.js').Traffic[]} [options.featured] rows that get a card though they waste little
 * @param {number} [options.step] to begin at
 * @returns {Result}
 */
export function result(report, listing, { output, featured = [], step }) {
  const steps = stepsOf(report);
  const playing = steps.length ? player(report, follow) : undefined;
  const links = places(listing, (index) => {
    playing.go(index);
    listing.light(playing.current());
  });
  const pictured = [...wastefulTraffic(report), ...featured];
  const findings = report.findings.map((finding) => ({ finding, ...findingCard(finding, links) }));
  const cards = [...findings, ...(report.hints ?? []).map((hint) => hintCard(hint, links)), ...pictured.map((row) => trafficCard(row, links))];
  const warnings = compilerWarnings(report).map((each) => compilerCard(each, links));
  const rows = (report.traffic ?? []).filter((row) => !pictured.includes(row)).map((row) => trafficRow(row, links));
  const first = report.findings.length ? stepOf(report, report.findings[0]) : pictured.length ? launchOf(report, pictured[0]) : -1;
  playing?.go(step ?? (first < 0 ? steps.length - 1 : first));

  /** @param {number} index */
  function follow(index) {
    listing.light(index);
    listing.show([{ step: index }]);
    playing.memory.scrollIntoView({ block: 'nearest' });
  }

  function mark() {
    const ofSteps = steps.flatMap((each, index) => stepMarks(each).map((own) => ({ ...own, at: { step: index }, pick: () => playing.move(index) })));
    listing.mark([...marksOf([...cards, ...warnings]), ...ofSteps, ...marksOf(rows)]);
    if (playing) listing.light(playing.current());
  }

  function focus() {
    const here = { step: playing?.current() };
    const about = cards[0]?.marks.map(({ at }) => at) ?? [];
    if (step !== undefined || !about.length) listing.show([here]);
    else listing.show([about[0], here, ...about.slice(1)]);
  }

  // The notes then say why, so they come first.
  const isInDoubt = report.checked === 'part' || report.matches_model === false;
  const notes = report.notes?.length > 0
    && el(`ul.notes.${isInDoubt ? 'warning' : 'muted'}`, {}, report.notes.map((note) => el('li', {}, links.words(capitalised(note)))));
  const body = el('div.result-body', {},
    isInDoubt && notes,
    output(report, links),
    cards.map(({ root }) => root),
    playing?.memory,
    playing?.key,
    rows.length > 0 && el('section', {},
      el('h3', {}, pictured.length ? 'Other traffic ' : 'Traffic ', el('span.muted', {}, 'counted by the emulator')),
      rows.map(({ root }) => root)),
    warnings.map(({ root }) => root),
    !isInDoubt && notes);
  return { badges: verdict(report), body, findings, player: playing, mark, focus };
}

/** Their marks, each of which leads back to its card. @param {import('./findings.js').Card[]} cards @returns {Mark[]} */
export function marksOf(cards) {
  return cards.flatMap(({ root, marks }) => marks.map((mark) => ({ ...mark, pick: () => pickCard(root) })));
}

/** @param {HTMLElement} card */
function pickCard(card) {
  card.closest('.result-body').querySelector('.picked')?.classList.remove('picked');
  card.classList.add('picked');
  if (card instanceof HTMLDetailsElement) card.open = true;
  // By then an opened row has its picture.
  requestAnimationFrame(() => card.scrollIntoView({ block: 'nearest' }));
}

/** @param {import('./report.js').Step} step @returns {Omit<Mark, 'at'>[]} */
function stepMarks(step) {
  return [
    step.values && { tone: 'value', label: readLabel(step) },
    hasFailed(step) && { tone: 'failed', label: statusName(step.status) },
    step.status === 'not_run' && { tone: 'failed', label: 'not run' },
    step.mismatch && { tone: 'warning', label: 'differs from the model' },
    { tone: 'quiet' },
  ].filter(Boolean);
}

/** @param {import('./report.js').Step} step */
function readLabel({ values, typical }) {
  const isKnown = (/** @type {unknown} */ value) => value !== null;
  if (!values.every(isKnown) && typical?.some(isKnown)) return `usually ${valueList(typical, VALUES_IN_A_LABEL)}`;
  return values.some(isKnown) ? `reads ${valueList(values, VALUES_IN_A_LABEL)}` : 'may read anything';
}
