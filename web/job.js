// One benchmark job's card: when and how it ran, how far it has got, and how it came out.

import { get, request } from './api.js';
import { button, el, fill, problemBox, prose, reveal } from './dom.js';
import { figure, size, whole } from './format.js';
import { outcome, resultBody } from './job-result.js';

/**
 * @typedef {{id: string, benchmark: string, options: Record<string, number>, submitted_at: string,
 *   elapsed_seconds: number | null, state: string, progress: number, error: string | null, owner?: string}} Job
 */

const ENDED = { done: 'plain', failed: 'bad', cancelled: 'warning' };

/** @param {string} name @param {number} value */
export const optionText = (name, value) => (name === 'bytes' ? size(value) : whole(value));

/**
 * @param {Job} first
 * @param {{isExpanded: boolean, refresh: () => Promise<void>}} list `refresh` has the list call `update`
 */
export function jobCard(first, { isExpanded, refresh }) {
  const { box, attempt } = problemBox();
  const path = `/jobs/${first.id}`;
  const heading = el('h2', { tabindex: -1 }, first.benchmark);
  const state = el('span');
  const verdict = el('span', { hidden: true });
  const elapsed = el('span');
  const progress = el('progress', { max: 1, 'aria-label': 'Progress' });
  const cancel = button('Cancel', () => attempt(() => request('DELETE', path).then(refresh)));
  const toggle = button('', () => expand(!isExpanded), { class: 'end', hidden: true });
  const failure = el('p.problem', { hidden: true });
  const body = el('div', { hidden: true });
  const options = Object.entries(first.options).map(([name, value]) =>
    el('span', {}, `${name.replaceAll('_', ' ')} `, el('b', {}, optionText(name, value))));
  const root = el('article.card.stack.job', {},
    el('div.row', {}, heading, el('span.row', { role: 'status' }, state, verdict), progress, cancel, toggle),
    el('p.facts.muted', {}, el('time', { datetime: first.submitted_at }, clockTime(first.submitted_at)), elapsed, options,
      first.owner && el('span', {}, 'owner ', el('b', {}, first.owner))),
    box, failure, body);
  let job = first;
  let result;
  let isFetching = false;

  /** @param {Job} now */
  function update(now) {
    job = now;
    const isOver = job.state in ENDED;
    setBadge(state, job.state, ENDED[job.state] ?? 'plain');
    elapsed.hidden = job.elapsed_seconds === null;
    if (!elapsed.hidden) elapsed.textContent = isOver ? `took ${figure(job.elapsed_seconds)} s` : `${Math.floor(job.elapsed_seconds)} s so far`;
    progress.value = job.progress;
    if (isOver && document.activeElement === cancel) heading.focus({ preventScroll: true });
    progress.hidden = isOver;
    cancel.hidden = isOver;
    if (job.error && failure.hidden) {
      fill(failure, prose(job.error)).hidden = false;
      root.dataset.tone = 'bad';
    }
    // Even for a closed card, since only the result says whether the memory was sound.
    if (job.state === 'done' && !result && !isFetching) fetchResult();
  }

  async function fetchResult() {
    isFetching = true;
    setBadge(verdict, 'fetching the result', 'plain');
    // After a failure, the list's next poll comes here again.
    result = (await get(path, { background: true }).catch(() => null))?.result;
    isFetching = false;
    if (!result) return;
    const { text, tone } = outcome(result);
    setBadge(verdict, text, tone);
    root.dataset.tone = tone;
    toggle.hidden = false;
    expand(isExpanded);
  }

  /** @param {boolean} wanted */
  function expand(wanted) {
    isExpanded = wanted;
    toggle.textContent = isExpanded ? 'Hide result' : 'Show result';
    body.hidden = !isExpanded;
    if (!isExpanded || body.hasChildNodes()) return;
    fill(body, resultBody(result, { path, attempt, onDrawn: keepInSight }));
    keepInSight();
  }

  /** Follows the card as it grows, unless the user has gone on to something else. */
  function keepInSight() {
    const { top } = root.getBoundingClientRect();
    if (top > 0 && top < innerHeight && !document.activeElement.matches('input, select')) reveal(root);
  }

  return {
    root,
    update,
    /** Whether there is nothing more to learn of it. */
    isSettled: () => (job.state === 'done' ? Boolean(result) : job.state in ENDED),
    /** While the server does not answer, nobody knows that the job is still running. */
    showUnknown: () => job.state in ENDED || setBadge(state, 'no answer', 'warning'),
  };
}

/** Leaves the same text alone, which a screen reader would repeat. */
function setBadge(/** @type {HTMLElement} */ badge, /** @type {string} */ text, /** @type {string} */ tone) {
  badge.className = `badge ${tone}`;
  badge.hidden = !text;
  if (badge.textContent !== text) badge.textContent = text;
}

/** @param {string} moment as in RFC 3339 */
const clockTime = (moment) => new Date(moment).toLocaleString([], { dateStyle: 'medium', timeStyle: 'medium' });
