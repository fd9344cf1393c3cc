// What each line of the kernels asked of memory: a card for a line that wastes much, and a row for each other.

import { el } from './dom.js';
import { counted, whole } from './format.js';
import { heading } from './findings.js';
import { warpPicture } from './warp.js';
import { capitalised } from './wording.js';

/** @typedef {import('./report.js').Traffic} Traffic @typedef {import('./places.js').Places} Places */

const unit = (/** @type {Traffic} */ { space }) => (space === 'shared' ? 'wavefront' : 'sector');

/** @param {Traffic} row */
function totals(row) {
  const cost = `${counted(row.requests, 'request')}: ${counted(row.transactions, unit(row))}`;
  return `${cost}, ${row.transactions > row.ideal ? `where ${whole(row.ideal)} would do` : 'none wasted'}`;
}

/** @param {Traffic} row */
const label = (row) => (row.transactions > row.ideal
  ? `${row.access}: ${Number((row.transactions / row.ideal).toFixed(1))}× the ${unit(row)}s`
  : `${row.access}: ${counted(row.transactions, unit(row))}`);

/** @param {Traffic} row @param {Places} places @returns {import('./findings.js').Card} */
export function trafficCard(row, places) {
  const tone = row.advice ? 'traffic' : 'quiet';
  return {
    root: el(`article.finding.traffic.tone-${tone}`, {},
      heading(capitalised(`${row.space} ${row.access}`), places.link(row), [totals(row)]),
      row.warp && warpPicture(row.space, row.warp),
      row.advice && el('p', {}, places.words(row.advice))),
    marks: [{ at: row, tone, label: label(row) }],
  };
}

/** Its picture is drawn when it is first opened. @param {Traffic} row @param {Places} places @returns {import('./findings.js').Card} */
export function trafficRow(row, places) {
  const draw = () => {
    if (row.warp && !root.querySelector('figure')) root.append(warpPicture(row.space, row.warp));
  };
  const root = el('details.traffic-row', { ontoggle: draw },
    el('summary', {}, places.link(row), ` ${row.space} ${row.access} `, el('span.muted', {}, totals(row))));
  return { root, marks: [{ at: row, tone: 'quiet', label: label(row) }] };
}
