// Verified patches, on their findings' cards. They are asked for once the report is on show, since each costs a build
// and a run. A patch applies only to the text that it was verified on.

import { hunksOf, patched } from './diff.js';
import { button, el, fill } from './dom.js';

/** @typedef {import('./report.js').Report} Report */

const TAGS = { '+': 'ins', '-': 'del', ' ': 'span' };

/**
 * @param {import('./result.js').Result['findings']} cards
 * @param {Promise<Report>} reply of the same program, with patches
 * @param {object} editor
 * @param {string} editor.original the text that ran
 * @param {() => string} editor.text what it has now
 * @param {(text: string) => void} editor.rewrite
 * @returns {() => void} to be called after each edit
 */
export function offerPatches(cards, reply, { original, text, rewrite }) {
  const slots = cards.map(({ root }) => root.appendChild(el('div.patch', {}, el('p.muted', {}, 'Looking for a patch…'))));
  /** @type {(() => void)[]} */
  const updates = [];
  const update = () => updates.forEach((each) => each());

  /** It turns into Undo for as long as the text is what it made. @param {string} label @param {string} diff */
  function applyButton(label, diff) {
    const result = patched(diff, original);
    const node = button(label, () => {
      rewrite(text() === result ? original : result);
      node.focus({ preventScroll: true });
    });
    updates.push(() => {
      node.textContent = text() === result ? 'Undo' : label;
      node.disabled = text() !== result && text() !== original;
    });
    return node;
  }

  /** @param {Report} report */
  function show({ findings, patch: all }) {
    cards.forEach(({ finding }, index) => {
      const { patch } = findings.find(({ fingerprint }) => fingerprint === finding.fingerprint) ?? {};
      if (!patch) return slots[index].remove();
      const buttons = [applyButton('Apply patch', patch), ...(all && all !== patch ? [applyButton('Apply all patches', all)] : [])];
      const outdated = el('span.muted', {}, 'The text has changed. Run it again for a patch that fits.');
      updates.push(() => { outdated.hidden = buttons.some(({ disabled }) => !disabled); });
      fill(slots[index],
        el('p', {}, el('b', {}, 'Verified patch: '), 'with it, the program was built and run again, and this finding was gone.'),
        hunksOf(patch).map(hunkView),
        el('div.actions', {}, buttons, outdated));
    });
    update();
  }

  reply.then(show, () => slots.forEach((slot) => fill(slot, el('p.muted', {}, 'The search for a patch failed.'))));
  return update;
}

/** With one line of context on each side of a change. @param {import('./diff.js').Hunk} hunk */
function hunkView({ lines }) {
  const near = lines.filter((_, index) => lines.slice(Math.max(0, index - 1), index + 2).some(({ sign }) => sign !== ' '));
  return el('pre.quoted', {}, near.map(({ sign, text }) => el(TAGS[sign], {}, `${sign}${text.trimEnd()}`)));
}
