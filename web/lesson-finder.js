// The dialog that finds a lesson by its symptom.

import { chooser } from './chooser.js';
import { button, el, field, fill, problemBox, prose, turns } from './dom.js';
import { counted } from './format.js';
import { byTopic, leadingSymptoms, search } from './lesson-search.js';

/** @typedef {import('./lesson-search.js').Summary} Summary */

const MAX_SUGGESTIONS = 20;

/** @param {string} name */
export const lessonLink = (name) => `#experiments/${encodeURIComponent(name)}`;

export function lessonFinder() {
  const { box, attempt } = problemBox();
  const begin = turns();
  /** It ends once the list fits the query. */
  let listing = Promise.resolve();
  const onkeydown = async (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== 'Enter' || event.isComposing) return;
    event.preventDefault();
    await listing;
    found.querySelector('a')?.click();
  };
  const query = el('input', { type: 'search', autofocus: true, placeholder: 'A symptom, an error or a function', oninput: list, onkeydown });
  const suggestions = el('div.row.symptoms', { role: 'group', 'aria-label': 'Common symptoms' });
  const count = el('p.muted', { role: 'status' });
  const found = el('div.stack');
  const root = chooser('Find a lesson', field('What do you see?', query), suggestions, box, count, found);
  /** @type {Summary[]} */
  let lessons = [];

  function list() {
    const isLatest = begin();
    for (const each of suggestions.children) each.ariaPressed = String(each.textContent === query.value);
    found.ariaBusy = 'true';
    listing = attempt(async () => {
      let matches = null;
      try {
        matches = query.value.trim() ? await search(query.value) : lessons;
      } finally {
        if (isLatest()) show(matches);
      }
    }, list);
  }

  /** @param {Summary[] | null} matches null if the server did not answer */
  function show(matches) {
    found.ariaBusy = null;
    if (!matches) return [count, found].forEach((each) => fill(each));
    fill(count, matches.length ? counted(matches.length, 'lesson')
      : ['No lesson has those words. ', el('a', { href: '#editor' }, 'Paste your program in the editor'), ' to have it checked.']);
    fill(found, byTopic(matches).map(([topic, members]) => el('section', {}, el('h3', {}, topic),
      el('ul.options', {}, members.map(({ name, title, symptoms = [] }) => el('li', {},
        el('a.option', { href: lessonLink(name) }, el('span', {}, prose(title)), ' ', el('span.muted', {}, prose(symptoms.join(' · '))))))))));
  }

  /** @param {string} symptom */
  function toggle(symptom) {
    query.value = query.value === symptom ? '' : symptom;
    list();
  }

  /** @param {Summary[]} all */
  function open(all) {
    lessons = all;
    fill(suggestions, leadingSymptoms(all).slice(0, MAX_SUGGESTIONS).map((symptom) => button(symptom, () => toggle(symptom))));
    list();
    root.showModal();
    query.select();
  }
  return { root, open };
}
