// Steps through a report: the controls, and the model's memory after the chosen step.

import { diagram, legend } from './diagram.js';
import { button, el, fill, prose } from './dom.js';
import { stepsOf } from './report.js';
import { caption, mismatch, reading, remarks, status } from './steps.js';

/** The server lists no more of a program's calls. */
const MAX_CALLS = 200;

/**
 * @param {import('./report.js').Report} report with at least one step
 * @param {(step: number) => void} onmove hears of each move that the user makes
 */
export function player(report, onmove) {
  const steps = stepsOf(report);
  const last = steps.length - 1;
  // Findings speak of a scenario's steps by their index. Nothing speaks of a call by number.
  const nameOf = (/** @type {number} */ index) => (report.steps ? `step ${index}` : `call ${index + 1}`);
  const picture = diagram(steps.flatMap(({ state }) => state ?? []));
  const position = el('span.position', { 'aria-live': 'polite' });
  const title = el('h3');
  const lastRead = el('p.last-read');
  const detail = el('div.step-detail');
  const start = button('Start', () => move(0));
  const back = button('← Back', () => move(current - 1));
  const next = button('Next →', () => move(current + 1));
  let current = 0;

  /** @param {number} index */
  function go(index) {
    current = Math.max(0, Math.min(last, index));
    const step = steps[current];
    // Not `disabled`, which would drop the keyboard's focus at either end.
    for (const each of [start, back]) each.ariaDisabled = String(current === 0);
    next.ariaDisabled = String(current === last);
    fill(position, el('b', {}, nameOf(current)), ' ', caption(step), ' ', status(step));
    fill(title, `Memory after ${nameOf(current)}`, el('span.muted', {}, ' in the model'));
    const read = steps.findLast(({ values }, at) => values && at <= current);
    fill(lastRead, read && [el('span.muted', {}, 'Last read '), reading(read, report.evidence)]);

    const drawn = steps.findLastIndex(({ state }, at) => state && at <= current);
    if (drawn >= 0) picture.draw(steps[drawn].state, steps[drawn === current ? drawn - 1 : drawn]?.state);
    const limits = [
      drawn < 0 && 'The model has no picture of this.',
      drawn >= 0 && drawn < current && `The model’s picture ends at ${nameOf(drawn)}.`,
      report.calls && current === MAX_CALLS - 1 && `Only the first ${MAX_CALLS} calls are listed.`,
    ];
    fill(detail, step.note && el('p.note', {}, prose(step.note)), mismatch(step), remarks(report, current),
      limits.filter(Boolean).map((limit) => el('p.remark.muted', {}, limit)));
  }

  /** @param {number} index */
  function move(index) {
    go(index);
    onmove(current);
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey || event.defaultPrevented) return;
    const [before, after] = [current - 1, current + 1];
    const to = { ArrowLeft: before, ArrowUp: before, ArrowRight: after, ArrowDown: after, Home: 0, End: last }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    move(to);
  }

  return {
    controls: el('div.stepper', { role: 'group', 'aria-label': report.steps ? 'Steps' : 'Calls', onkeydown }, start, back, next, position),
    memory: el('section.memory', {}, title, picture.root, lastRead, detail),
    key: el('details.diagram-key', {}, el('summary.muted', {}, 'Key to the diagram'), legend()),
    go,
    move,
    onkeydown,
    current: () => current,
  };
}
