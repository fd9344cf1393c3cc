// Steps through one report: the controls, the diagram, and the listing as steps or as CUDA C++.

import { exportCuda } from './api.js';
import { diagram } from './diagram.js';
import { button, download, el, fill, problemBox } from './dom.js';
import { caption, findingCard, prose, reading, stepItem, verdict } from './steps.js';

/** @typedef {{root: HTMLElement, list: (asCuda: boolean) => void}} Player */

/**
 * @param {object} run
 * @param {string} run.title
 * @param {object | string} run.scenario as it was sent
 * @param {import('./steps.js').Report} run.report
 * @param {Node} [run.action] goes beside the controls
 * @returns {Player}
 */
export function player({ title, scenario, report, action }) {
  const last = report.steps.length - 1;
  const memory = diagram(report.steps.flatMap(({ state }) => state ?? []));
  const items = report.steps.map((_, index) => stepItem(report, index));
  const stepList = el('ol.steps', {}, items);
  const cuda = cudaListing(scenario, report);
  const position = el('span.position', { 'aria-live': 'polite' });
  const stepBesideCuda = el('ol.steps', { inert: true });
  const stale = el('p.stale.muted');
  const back = button('← Back', () => go(current - 1));
  const next = button('Next →', () => go(current + 1), { class: 'primary' });
  const lastRead = report.steps.findLast(({ values }) => values);
  let current = 0;

  /** @param {number} index */
  function go(index) {
    if (last < 0) return;
    const hadFocus = stepList.contains(document.activeElement);
    items[current].ariaCurrent = null;
    items[current].firstChild.tabIndex = -1;
    current = Math.max(0, Math.min(last, index));
    items[current].ariaCurrent = 'step';
    items[current].firstChild.tabIndex = 0;
    if (hadFocus) items[current].firstChild.focus({ preventScroll: true });
    // Not `disabled`, which would drop the keyboard's focus at either end.
    back.ariaDisabled = String(current === 0);
    next.ariaDisabled = String(current === last);
    fill(position, `After step ${current}`, el('span.spoken', {}, ': ', caption(report.steps[current])));
    fill(stepBesideCuda, el('li', { 'aria-current': 'true' }, items[current].firstChild.cloneNode(true)));
    const drawn = report.steps.findLastIndex(({ state }, at) => state && at <= current);
    if (drawn >= 0) memory.draw(report.steps[drawn].state, report.steps[drawn === current ? drawn - 1 : drawn]?.state);
    stale.hidden = drawn === current;
    stale.textContent = drawn < 0 ? 'The model has no picture of this run.' : `The model’s picture ends at step ${drawn}.`;
    reveal();
  }

  /** Scrolls the list alone, so that the diagram stays where it is. */
  function reveal() {
    if (last < 0) return;
    const { offsetTop, offsetHeight } = items[current];
    stepList.scrollTop = offsetTop - Math.max(0, (stepList.clientHeight - offsetHeight) / 2);
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || cuda.root.contains(event.target)) return;
    const [before, after] = [current - 1, current + 1];
    const to = { ArrowLeft: before, ArrowUp: before, ArrowRight: after, ArrowDown: after, Home: 0, End: last }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    go(to);
  }

  items.forEach((item, index) => item.firstChild.addEventListener('click', () => go(index)));
  new ResizeObserver(reveal).observe(stepList);
  const root = el(`section.card.player.${title.toLowerCase()}`, { 'aria-label': title, onkeydown },
    el('header.row', {}, el('h3', {}, title), verdict(report)),
    el('p.last-read', {}, lastRead && [el('span.muted', {}, 'Last read '), reading(lastRead, report.evidence)]),
    el('div.row', {}, button('Start', () => go(0)), back, next, position, action),
    el('div.picture', {}, memory.root, stale),
    el('div.listing', {}, stepList, stepBesideCuda, cuda.root,
      report.source?.warnings.map(({ line, message }) => el('p.warning', {}, line && `Line ${line}: `, message)),
      report.notes?.map((note) => el('p.muted', {}, prose(note))),
      report.output && el('pre', { 'aria-label': 'What the kernels printed' }, report.output)));
  go(report.findings[0]?.step ?? last);

  /** @param {boolean} asCuda */
  function list(asCuda) {
    stepList.hidden = asCuda;
    stepBesideCuda.hidden = !asCuda;
    cuda.root.hidden = !asCuda;
    if (asCuda) cuda.load();
  }
  return { root, list };
}

/** The choice between steps and CUDA C++, for whichever players it was last given. */
export function listingSwitch() {
  let players = [];
  let asCuda = false;
  const buttons = [button('Steps', () => choose(false)), button('CUDA C++', () => choose(true))];
  /** @param {boolean} choice */
  function choose(choice) {
    asCuda = choice;
    buttons.forEach((each, index) => { each.ariaPressed = String(Boolean(index) === asCuda); });
    for (const each of players) each.list(asCuda);
  }
  choose(false);
  return {
    root: el('div.switch', { role: 'group', 'aria-label': 'Show as' }, buttons),
    /** @param {Player[]} shown */
    control(shown) {
      players = shown;
      choose(asCuda);
    },
  };
}

/** @param {object | string} scenario @param {import('./steps.js').Report} report */
function cudaListing(scenario, report) {
  const { box, attempt } = problemBox();
  const code = el('pre.cuda', { tabindex: 0, 'aria-label': 'CUDA C++' });
  const save = button('Download .cu', () => download(new Blob([code.textContent]), 'scenario.cu'), { hidden: true });
  const load = () => attempt(async () => {
    if (code.hasChildNodes()) return;
    const lines = (await exportCuda(scenario)).split(/(?<=\n)/)
      .map((line) => el(line.trimStart().startsWith('//') ? 'span.comment' : 'span', {}, line));
    fill(code, lines);
    save.hidden = false;
    code.scrollTop = lines.find((line) => line.textContent.startsWith('int main'))?.offsetTop ?? 0;
  });
  return { root: el('div.stack', {}, box, code, report.findings.map(findingCard), el('div', {}, save)), load };
}
