// The catalogue: a question, with its broken and fixed scenarios side by side.

import { get, post } from './api.js';
import { legend } from './diagram.js';
import { button, el, fill, option, problemBox, turns } from './dom.js';
import { listingSwitch, player } from './player.js';
import { toYaml } from './scenario-text.js';
import { editorLink } from './share.js';

/** @returns {import('./main.js').View} */
export function experimentsView() {
  const { box, attempt } = problemBox();
  const begin = turns();
  const picker = el('select', { 'aria-label': 'Experiment', onchange: () => visit(picker.value) });
  const listing = listingSwitch();
  const question = el('h2.question');
  const body = el('div.stack');
  let shown = '';

  const visit = (/** @type {string} */ name) => { location.hash = `experiments/${name}`; };

  /** @param {string} asked */
  async function load(asked) {
    const isLatest = begin();
    if (!picker.length) {
      const { experiments } = await get('/experiments');
      fill(picker, experiments.map(({ name, title }, index) => option(name, `${index + 1}. ${title}`)));
    }
    const name = asked || shown || picker.options[0].value;
    picker.value = name;
    shown = '';
    body.ariaBusy = 'true';
    try {
      const path = `/experiments/${encodeURIComponent(name)}`;
      const experiment = await get(path);
      if (!isLatest()) return;
      question.textContent = experiment.question;
      const reports = await post(`${path}/run?state=true`);
      if (!isLatest()) return;
      present(experiment, reports);
      shown = name;
    } catch (error) {
      if (!isLatest()) return;
      fill(question);
      fill(body, el('div', {}, button('Try again', () => attempt(() => load(picker.value)))));
      throw error;
    } finally {
      if (isLatest()) body.ariaBusy = null;
    }
  }

  /** @param {any} experiment @param {Record<string, import('./steps.js').Report>} reports */
  function present(experiment, reports) {
    const players = ['Broken', 'Fixed'].map((title) => {
      const scenario = experiment[title.toLowerCase()];
      const action = el('a.end', { href: editorLink(toYaml(scenario)) }, `Edit ${title.toLowerCase()}`);
      return player({ title, scenario, report: reports[title.toLowerCase()], action });
    });
    fill(body,
      el('div.pair', {}, players.map(({ root }) => root)),
      legend(),
      el('p.explanation', {}, el('b', {}, 'Why. '), experiment.explanation));
    listing.control(players);
  }

  const following = () => picker.length && visit(picker.options[(picker.selectedIndex + 1) % picker.length].value);
  return {
    root: el('section.stack', { id: 'view-experiments' },
      el('div.row', {}, picker, button('Next question', following), listing.root), box, question, body),
    open: (name) => (shown && [shown, ''].includes(name) ? undefined : attempt(() => load(name))),
  };
}
