// Keeps the editor's work in the browser. Each tab remembers its own, and every text that a user wrote is also a
// draft with a key of its own, so that neither another tab nor another text ever writes over it.

import { checksum } from './checksum.js';

/**
 * @typedef {{text: string, args: string, stdin: string, name: string, options?: string}} Work
 * @typedef {{key: string, work: Work, savedAt: number}} Draft
 */

const MAX_DRAFTS = 40;
const OWNER_KEY = 'gpumem-editor-owner';
export const ANYONE = 'anyone';

/** @param {Work} a @param {Work} b */
export const isSameWork = (a, b) => ['text', 'args', 'stdin', 'options'].every((field) => (a[field] ?? '') === (b[field] ?? ''));

/** @param {string | null} token */
export const ownerOf = (token) => (token === null ? ANYONE : checksum(token));

/** At a reload. A tab whose token was refused has none, yet its work is still that token's. @param {string | null} token */
export const tabOwner = (token) => (token === null && sessionStorage.getItem(OWNER_KEY)) || ownerOf(token);

/** One user's drafts, which this tab now works on. @param {string} owner */
export function draftsOf(owner) {
  try {
    sessionStorage.setItem(OWNER_KEY, owner);
  } catch {
    // `save` tells of a full storage.
  }
  const tabKey = `gpumem-editor.${owner}`;
  const prefix = `${tabKey}.`;
  /** The draft that this tab writes to, as it last wrote it. @type {Draft | null} */
  let current = null;

  /** The newest first. @returns {Draft[]} */
  function all() {
    const stored = [localStorage, sessionStorage].flatMap((storage) =>
      Object.keys(storage).filter((key) => key.startsWith(prefix)).map((key) => read(storage, key)));
    return stored.filter(Boolean).sort((a, b) => b.savedAt - a.savedAt);
  }

  /** What this tab had, or else the newest draft. `isOwn` is whether the user wrote any of it. */
  function resume() {
    const last = read(sessionStorage, tabKey);
    current = last?.key ? last : null;
    const work = (last ?? all()[0])?.work;
    return work && { work, isOwn: !last || current !== null };
  }

  /** Notes a text that is not the user's own yet, such as a starter. @param {Work} work */
  function show(work) {
    current = null;
    write(sessionStorage, tabKey, { work });
  }

  /** @param {Work} work @returns {boolean} whether the browser had room for it */
  function save(work) {
    if (!work.text.trim()) {
      show(work);
      return true;
    }
    const stored = current && read(localStorage, current.key);
    const isMine = stored && isSameWork(stored.work, current.work);
    const key = isMine ? current.key : keyFor(work);
    const draft = { key, work, savedAt: Date.now() };
    const isSaved = write(localStorage, key, draft);
    if (isSaved) current = draft;
    if (!write(sessionStorage, tabKey, draft)) sessionStorage.removeItem(tabKey);
    return isSaved;
  }

  /** @param {Work} work */
  function keyFor(work) {
    const drafts = all();
    const twin = drafts.find((draft) => isSameWork(draft.work, work));
    if (twin) sessionStorage.removeItem(twin.key);
    else drafts.slice(MAX_DRAFTS - 1).forEach(remove);
    return twin?.key ?? prefix + crypto.getRandomValues(new Uint32Array(2)).join('-');
  }

  /** Leaves the present draft as it is. The next `save` begins another. */
  function setAside() {
    current = null;
  }

  /** @param {Draft} draft */
  function remove({ key }) {
    for (const storage of [localStorage, sessionStorage]) storage.removeItem(key);
  }

  /** Files every draft under another token. @param {{adopt: (draft: Draft) => boolean}} heir */
  function handOver(heir) {
    for (const draft of all().reverse()) if (heir.adopt(draft)) remove(draft);
    sessionStorage.removeItem(tabKey);
  }

  /** @param {Draft} draft */
  function adopt(draft) {
    const key = keyFor(draft.work);
    return write(localStorage, key, { ...draft, key });
  }

  /** For a user who leaves a shared browser: the drafts now last only as long as this tab. */
  function retire() {
    for (const draft of all()) if (write(sessionStorage, draft.key, draft)) localStorage.removeItem(draft.key);
  }

  return { owner, all, resume, show, save, setAside, remove, handOver, adopt, retire };
}

/** @param {Storage} storage @param {string} key @returns {Draft | null} */
function read(storage, key) {
  try {
    const draft = JSON.parse(storage.getItem(key));
    return typeof draft?.work?.text === 'string' ? draft : null;
  } catch {
    return null;
  }
}

/** @param {Storage} storage @param {string} key @param {object} value @returns {boolean} false if the storage is full */
function write(storage, key, value) {
  try {
    storage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}
