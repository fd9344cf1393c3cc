// Write a scenario, run it and share it. Opening a link only fills in the text.

import { get, post } from './api.js';
import { legend } from './diagram.js';
import { button, el, field, fill, form, option, problemBox, turns } from './dom.js';
import { listingSwitch, player } from './player.js';
import { toYaml } from './scenario-text.js';
import { editorLink, sharedText } from './share.js';

const STARTER = `steps:
  - {op: alloc, name: h, space: host, dtype: i32, len: 4}
  - {op: alloc, name: d, space: device, dtype: i32, len: 4}
  - {op: write, to: h, values: [1, 2, 3, 4]}
  - {op: copy, to: d, from: h}
  - {op: launch, kernel: scale, buffer: d, factor: 2}
  - {op: copy, to: h, from: d, note: Waits for the kernel.}
  - {op: read, from: h}
`;

/** @returns {import('./main.js').View} */
export function editorView() {
  const { box, attempt } = problemBox();
  const begin = turns();
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) attempt(run);
  };
  const text = el('textarea', { rows: 20, spellcheck: 'false', autocapitalize: 'off', wrap: 'off', onkeydown });
  const source = el('select', { 'aria-label': 'Start from', onchange: () => attempt(startFrom) });
  const notice = el('div.stack', { role: 'status' });
  const result = el('div.stack');
  const listing = listingSwitch();

  /** @param {string} scenario */
  function edit(scenario) {
    begin();
    text.value = scenario;
    fill(notice);
    fill(result, el('p.card.empty', {}, 'Nothing has run yet. Read the scenario, then press Run.'));
  }

  async function startFrom() {
    const [name, side] = source.value.split('/');
    if (name) edit(side ? toYaml((await get(`/experiments/${name}`))[side]) : STARTER);
  }

  async function run() {
    const isLatest = begin();
    const scenario = text.value;
    fill(notice);
    result.ariaBusy = 'true';
    try {
      const report = await post('/scenarios?state=true', scenario);
      if (!isLatest()) return;
      const shown = player({ title: 'Result', scenario, report, action: listing.root });
      fill(result, shown.root, legend());
      listing.control([shown]);
    } catch (error) {
      if (!isLatest()) return;
      fill(result);
      throw error;
    } finally {
      result.ariaBusy = null;
    }
  }

  async function share() {
    history.replaceState(null, '', editorLink(text.value));
    const link = el('input', { readonly: true, value: location.href });
    // There is no clipboard over plain HTTP beyond localhost.
    const copied = await navigator.clipboard?.writeText(location.href).then(() => true, () => false);
    fill(notice, field(copied ? 'Link (copied)' : 'Link', link));
    link.select();
  }

  /** @param {string} shared */
  async function open(shared) {
    if (shared) edit(sharedText(shared));
    if (source.length) return;
    const { experiments } = await get('/experiments');
    fill(source, option('', 'Start from…'), option('new', 'A new scenario'),
      ['broken', 'fixed'].map((side) => el('optgroup', { label: `Experiments, ${side}` },
        experiments.map(({ name, title }) => option(`${name}/${side}`, `${title} (${side})`)))));
  }

  edit(STARTER);
  return {
    root: el('section.columns', { id: 'view-editor' },
      el('div.card', {}, form(() => attempt(run),
        el('h2', {}, 'Write a scenario'), source, field('Scenario, as YAML or JSON', text),
        el('div.row', {}, el('button.primary', {}, 'Run'), button('Share', () => attempt(share)),
          el('span.muted', {}, 'Ctrl+Enter runs it.')),
        box, notice)),
      result),
    open: (shared) => attempt(() => open(shared)),
  };
}
