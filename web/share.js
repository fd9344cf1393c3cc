// The editor's work in a link. It goes in the fragment, which browsers do not send to the server.
// A link is `#editor/2.CHECKSUM.FIELD.FIELD…`. The first form, `#editor/TEXT`, has no checksum and still opens.

import { checksum } from './checksum.js';

/** @typedef {import('./drafts.js').Work} Work */

const VERSION = '2';

/** @param {Partial<Work>} work @returns {string} a fragment that opens the editor on it */
export function editorLink({ text, args = '', stdin = '', name = '', options = '' }) {
  const fields = [text, args, stdin, name, options].map(encode).join('.').replace(/\.+$/, '');
  return `#editor/${VERSION}.${checksum(fields)}.${fields}`;
}

/**
 * @param {string} argument what follows `#editor/`
 * @returns {{work: Work, isChecked: boolean}} `isChecked` is false if the link cannot show that it is whole
 */
export function sharedWork(argument) {
  try {
    const isChecked = argument.includes('.');
    const [text, args = '', stdin = '', name = '', options = ''] = (isChecked ? checkedFields(argument) : [argument]).map(decode);
    return { work: { text, args, stdin, name, options }, isChecked };
  } catch {
    throw new Error('This link is damaged, so nothing was opened. It may have been cut short: ask for it again.');
  }
}

/** @param {string} argument */
function checkedFields(argument) {
  // The punctuation after a link often gets into it.
  const [version, sum, ...fields] = argument.replace(/[.,;:!?)\]']+$/, '').split('.');
  const isWhole = version === VERSION && fields.length > 0 && sum === checksum(fields.join('.'));
  if (!isWhole) throw new Error('The checksum differs.');
  return fields;
}

/** @param {string} text */
function encode(text) {
  const bytes = Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join('');
  return btoa(bytes).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '');
}

/** @param {string} field */
function decode(field) {
  const bytes = Uint8Array.from(atob(field.replaceAll('-', '+').replaceAll('_', '/')), (byte) => byte.charCodeAt(0));
  const text = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes);
  if (encode(text) !== field) throw new Error('It ends within a character.');
  return text;
}
