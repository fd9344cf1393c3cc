// The editor: a CUDA program or a scenario, and the ways a text comes and goes. Nothing that replaces the text loses
// it, and opening a link runs nothing.

import { exportCuda } from './api.js';
import { codeInput } from './code-input.js';
import { button, download, el, field, fill, problemBox } from './dom.js';
import { ANYONE, draftsOf, isSameWork, ownerOf, tabOwner } from './drafts.js';
import { editorRun } from './editor-run.js';
import { cpp, yaml } from './highlight.js';
import { editorLink, sharedWork } from './share.js';
import { readSource } from './source-file.js';
import { startFrom } from './start-from.js';
import { STARTERS } from './starters.js';
import { kindOf } from './text-kind.js';
import { isPageOutdated, session, token } from './token.js';

/** @typedef {import('./drafts.js').Work} Work */

/** So many are too many to type again, however long the text is. */
const MANY_CHARACTERS = 2000;

/** @returns {import('./main.js').View} */
export function editorView() {
  const { box, attempt } = problemBox();
  const code = codeInput({ 'aria-label': 'Program or scenario', 'aria-describedby': 'editor-keys', placeholder: 'Paste a CUDA program here.' });
  const args = el('input', { spellcheck: 'false', autocapitalize: 'off', oninput: edited });
  const options = el('input', { spellcheck: 'false', autocapitalize: 'off', placeholder: '-DN=64', oninput: edited });
  const stdin = el('textarea', { rows: 2, spellcheck: 'false', autocapitalize: 'off', oninput: edited });
  const inputs = el('details.inputs', {}, el('summary', {}, 'Arguments and input'),
    el('div', {}, field('Arguments', args), field('Options for nvcc', options), field('Standard input', stdin)));
  const kind = el('span.kind.muted');
  const asProgram = button('Turn into CUDA C++', () => attempt(convert), { class: 'link' });
  const notice = el('div.notice', { role: 'status' });
  const picker = el('input', { type: 'file', hidden: true, accept: '.cu,.cuh,.cpp,.cc,.c,.txt,.yaml,.yml,.json', onchange: openPicked });
  let name = '';
  let drafts = draftsOf(tabOwner(token()));
  /** Whether the user wrote any of the text, and whether the browser then had room for it. */
  let isOwn = false;
  let isSaved = true;
  /** The user's own work that the present text took the place of, until that is edited. @type {Work | null} */
  let displaced = null;

  /** @returns {Work} */
  const work = () => ({ text: code.area.value, args: args.value, stdin: stdin.value, name, options: options.value });
  const running = editorRun(code.view, { work, rewrite: code.rewrite, tryScenario: () => replace(STARTERS.find(({ needsNoFlag }) => needsNoFlag)) });
  const runButton = button('Run', running.run, { class: 'primary', title: 'Ctrl+Enter' });
  const starts = startFrom({
    drafts: () => drafts.all().filter((draft) => !isSameWork(draft.work, work())),
    remove: (draft) => drafts.remove(draft),
    restore: (draft) => drafts.adopt(draft),
    replace,
  });

  function redraw() {
    const isProgram = kindOf(code.area.value) === 'program';
    code.view.setText(code.area.value, isProgram ? cpp : yaml);
    kind.textContent = [name, isProgram ? 'CUDA program' : 'Scenario'].filter(Boolean).join(' · ');
    inputs.hidden = !isProgram;
    asProgram.hidden = isProgram;
  }

  /** @param {Partial<Work>} next @param {boolean} isUsers */
  function load(next, isUsers) {
    code.area.value = next.text;
    code.area.setSelectionRange(0, 0);
    args.value = next.args ?? '';
    stdin.value = next.stdin ?? '';
    options.value = next.options ?? '';
    name = next.name ?? '';
    inputs.open = Boolean(args.value || options.value || stdin.value);
    [isOwn, isSaved, displaced] = [isUsers, true, null];
    code.root.scrollTop = 0;
    box.hidden = true;
    fill(notice);
    running.clear();
    redraw();
  }

  /** @param {Partial<Work>} next @param {boolean} [isUsers] */
  function replace(next, isUsers = false) {
    keep();
    if (!isSaved && !confirm('Your text could not be kept in this browser. Replace it anyway?')) return;
    const before = isOwn && code.area.value.trim() ? work() : displaced;
    leaveLink();
    load(next, isUsers);
    drafts.show(work());
    keep();
    if (!before || isSameWork(before, work())) return;
    displaced = before;
    fill(notice, el('p', {}, 'Your earlier text is kept under “Start from…”. ', button('Bring it back', bringBack, { class: 'link' })));
  }

  function bringBack() {
    replace(displaced, true);
    code.area.focus({ preventScroll: true });
  }

  function keep() {
    if (!isOwn || isPageOutdated()) return;
    isSaved = drafts.save(work());
    if (!isSaved) fill(notice, el('p.warning', {}, 'This browser has no room to keep your text. Press Save, or delete earlier texts under “Start from…”.'));
  }

  function edited() {
    [isOwn, displaced] = [true, null];
    box.hidden = true;
    fill(notice);
    leaveLink();
    keep();
    running.edited();
  }

  /** The address must not go on naming a text that the editor no longer has. */
  function leaveLink() {
    if (location.hash.startsWith('#editor/')) history.replaceState(null, '', '#editor');
  }

  /** @param {string} fragment */
  const holdLink = (fragment) => history.replaceState({ isOpened: true, session: session() }, '', fragment);

  /** @param {string} argument */
  function openLink(argument) {
    // Back and reload come to a link again, and must not undo what was written since.
    const isRevisit = history.state?.isOpened;
    // Nor may they show the next user what the last one shared or opened.
    if (isRevisit && (history.state.session ?? 0) !== session()) return leaveLink();
    const { work: shared, isChecked } = sharedWork(argument);
    if (isSameWork(shared, work())) return holdLink(location.hash);
    if (isRevisit && isOwn) return leaveLink();
    const { hash } = location;
    replace(shared);
    holdLink(hash);
    if (!isChecked) notice.append(el('p.warning', {}, 'This older link cannot show whether it was cut short. Check that the text ends where it should.'));
  }

  async function share() {
    const shared = work();
    holdLink(editorLink(shared));
    const link = el('input', { readonly: true, value: location.href });
    // There is no clipboard over plain HTTP beyond localhost.
    const isCopied = await navigator.clipboard?.writeText(link.value).then(() => true, () => false);
    if (!isSameWork(shared, work())) return;
    fill(notice, field(isCopied ? 'Link (copied)' : 'Link', link));
    link.select();
  }

  async function convert() {
    const scenario = work();
    const text = await exportCuda(scenario.text);
    if (!isSameWork(scenario, work())) return;
    // Even a starter is worth coming back to from its translation.
    isOwn = true;
    replace({ text });
  }

  /** @param {File} file */
  const openFile = (file) => attempt(async () => {
    replace({ text: await readSource(file), name: file.name }, true);
    if (code.area.value.includes('\ufffd')) {
      notice.append(el('p.warning', {}, 'Bytes that are not UTF-8 show as \ufffd, and Save would write them so. In comments they do no harm.'));
    }
  });

  function openPicked() {
    if (picker.files.length) openFile(picker.files[0]);
    picker.value = '';
  }

  function save() {
    const { text } = work();
    const scenarioName = text.trimStart().startsWith('{') ? 'scenario.json' : 'scenario.yaml';
    download(new Blob([text]), name || (kindOf(text) === 'program' ? 'main.cu' : scenarioName));
  }

  function resume() {
    const last = drafts.resume();
    load(last?.work ?? STARTERS[0], last?.isOwn ?? false);
  }

  /** @param {CustomEvent} event */
  function onTokenGivenUp({ detail }) {
    // The server no longer takes the token. That was not the user's doing, so the text on show is not taken away.
    if (detail.wasRefused) {
      running.clear();
      return;
    }
    // A token that never worked has no texts.
    if (drafts.owner === ANYONE) return;
    keep();
    drafts.retire();
    drafts = draftsOf(ANYONE);
    leaveLink();
    resume();
  }

  /** What was written before the token was given is its owner's. */
  function onTokenAccepted() {
    if (ownerOf(token()) === drafts.owner) return;
    const previous = drafts;
    drafts = draftsOf(ownerOf(token()));
    const isIdle = !isOwn && running.state() === 'empty' && !location.hash.startsWith('#editor/');
    if (isIdle && drafts.all().length) resume();
    else drafts.show(work());
    keep();
    // Another token's drafts stay its own, even if it was refused.
    if (previous.owner === ANYONE) previous.handOver(drafts);
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (!(event.ctrlKey || event.metaKey) || event.target.closest('dialog')) return;
    if (event.key === 'Enter') runButton.click();
    else if (event.key === 'z' && displaced && event.target === code.area) bringBack();
    else return;
    event.preventDefault();
  }

  /** @param {DragEvent} event */
  function ondrop(event) {
    if (!event.dataTransfer.types.includes('Files')) return;
    event.preventDefault();
    if (event.type === 'drop') openFile(event.dataTransfer.files[0]);
  }

  code.area.addEventListener('beforeinput', ({ target: { selectionStart, selectionEnd, value } }) => {
    // Writing over most of a text begins another.
    const selected = selectionEnd - selectionStart;
    if (selected === value.length) name = '';
    if (selected === value.length || selected > Math.min(value.length / 2, MANY_CHARACTERS)) drafts.setAside();
  });
  code.area.addEventListener('input', () => {
    redraw();
    edited();
  });
  addEventListener('tokenchange', onTokenGivenUp);
  addEventListener('tokenaccepted', onTokenAccepted);
  // A copy of this tab may have gone on writing to the same draft.
  addEventListener('pagehide', keep);
  addEventListener('beforeunload', (event) => isSaved || isPageOutdated() || event.preventDefault());
  resume();

  return {
    root: el('section.workspace', { id: 'view-editor', 'aria-label': 'Editor', onkeydown, ondrop, ondragover: ondrop },
      el('div.workbench', {},
        el('div.card.source', {},
          el('div.bar', {}, runButton, button('Start from…', starts.open), button('Open', () => picker.click(), { title: 'Open a file' }),
            button('Save', save, { title: 'Save as a file' }), button('Share', () => attempt(share))),
          box, notice, code.root,
          el('div.foot', {}, inputs, asProgram, kind),
          running.controls),
        running.root),
      el('p.spoken', { id: 'editor-keys' }, 'Control and Enter runs it. While you type, Tab indents; press Escape first to leave.'),
      picker, starts.root),
    open: (argument) => argument && attempt(() => openLink(argument)),
  };
}
