// The choice of a text for the editor: a starter, an earlier draft, or half of an experiment.

import { get } from './api.js';
import { chooser } from './chooser.js';
import { button, el, fill, problemBox, prose } from './dom.js';
import { counted } from './format.js';
import { toYaml } from './scenario-text.js';
import { STARTERS } from './starters.js';
import { kindOf } from './text-kind.js';

/** @typedef {import('./drafts.js').Work} Work @typedef {import('./drafts.js').Draft} Draft */

/**
 * @param {object} editor
 * @param {() => Draft[]} editor.drafts those that it is not showing
 * @param {(draft: Draft) => void} editor.remove
 * @param {(draft: Draft) => void} editor.restore
 * @param {(work: Partial<Work>, isOwn: boolean) => void} editor.replace
 */
export function startFrom({ drafts, remove, restore, replace }) {
  const { box, attempt } = problemBox();
  const earlier = el('section');
  const lessons = el('ul.options');
  const root = chooser('Start from',
    el('p.muted', {}, 'Whatever you have written is kept, and is listed here.'),
    el('section', {}, el('h3', {}, 'Starters'),
      el('ul.options', {}, STARTERS.map((starter) => el('li', {}, button(starter.title, () => choose(starter), { class: 'option' }))))),
    earlier,
    el('section', {}, el('h3', {}, 'Experiments, as scenarios'), box, lessons));

  /** @param {Partial<Work>} work */
  function choose(work, isOwn = false) {
    root.close();
    replace(work, isOwn);
  }

  /** @param {Draft[]} [deleted] since the dialog opened, the latest last */
  function listDrafts(deleted = []) {
    const items = drafts().map((draft) => el('li', {},
      button(describe(draft), () => choose(draft.work, true), { class: 'option' }),
      // As a promise, so that a double click does not go on to delete the next.
      button('Delete', async () => {
        remove(draft);
        listDrafts([...deleted, draft]);
      })));
    const undo = () => {
      restore(deleted.at(-1));
      listDrafts(deleted.slice(0, -1));
    };
    fill(earlier, items.length > 0 && [el('h3', {}, 'Your earlier texts'), el('ul.options.drafts', {}, items)],
      deleted.length > 0 && el('p', { role: 'status' }, `${counted(deleted.length, 'text')} deleted. `, button('Undo', undo, { class: 'link' })));
  }

  const listLessons = () => attempt(async () => {
    const { experiments } = await get('/experiments');
    fill(lessons, experiments.map(({ name, title }) => el('li', {}, el('span', {}, prose(title)),
      ['broken', 'fixed'].map((side) => button(side, () => attempt(async () => {
        const scenario = (await get(`/experiments/${encodeURIComponent(name)}`))[side];
        if (root.open) choose({ text: toYaml(scenario) });
      }), { 'aria-label': `${title}, ${side}` })))));
  }, listLessons);

  function open() {
    listDrafts();
    root.showModal();
    listLessons();
  }

  root.addEventListener('close', () => root.open || fill(earlier));
  return { root, open };
}

/** @param {Draft} draft */
function describe({ work: { text, name }, savedAt }) {
  const lines = text.trim().split('\n');
  const telling = lines.find((line) => line.includes('__global__')) ?? lines.find((line) => !/^\s*(#include|steps:|\{?$)/.test(line));
  const when = new Date(savedAt).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'short' });
  return [
    el('code', {}, name || (telling ?? lines[0]).trim().slice(0, 70)),
    el('span.muted', {}, `${kindOf(text)}, ${counted(lines.length, 'line')}, ${when}`),
  ];
}
