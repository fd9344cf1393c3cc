// The dialog that asks for a token, switches it or forgets it.

import { ANYONE, tabOwner } from './drafts.js';
import { forgetToken, noteRefused, token, useToken } from './token.js';

/** Requests that are refused together share one question. @type {Promise<boolean> | null} */
let asking = null;

/** After a 401. @returns {Promise<boolean>} whether the user gave one */
export function askForToken() {
  if (asking) return asking;
  const wasRefused = token() !== null;
  noteRefused();
  return ask({ title: 'This server needs a token', wasRefused });
}

/** @param {string} title says whose token is in use @returns {Promise<boolean>} whether the user gave another */
export const offerSwitch = (title) => asking ?? ask({ title, wasRefused: false });

/** @param {{title: string, wasRefused: boolean}} question */
function ask({ title, wasRefused }) {
  const dialog = document.querySelector('#token');
  const part = (/** @type {string} */ name) => dialog.querySelector(`#token-${name}`);
  const input = dialog.querySelector('input');
  part('title').textContent = title;
  part('refused').hidden = !wasRefused;
  part('clears').hidden = token() === null;
  // A token that was refused is gone already, but its texts are still here.
  part('forget').hidden = tabOwner(token()) === ANYONE;
  asking = new Promise((resolve) => {
    const close = (isNew = false) => {
      input.value = '';
      asking = null;
      dialog.close();
      resolve(isNew);
    };
    dialog.querySelector('form').onsubmit = (event) => {
      event.preventDefault();
      const chosen = input.value.trim();
      close(chosen !== token());
      useToken(chosen);
    };
    part('forget').onclick = () => {
      close();
      forgetToken();
    };
    part('cancel').onclick = () => close();
    dialog.oncancel = () => close();
    // A browser may close it without `cancel`.
    dialog.onclose = () => !dialog.open && asking && close();
  });
  dialog.showModal();
  return asking;
}
