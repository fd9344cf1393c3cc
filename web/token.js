// Keeps the bearer token for this tab, and asks for one.

const KEY = 'gpumem-token';
/** Requests that are refused together share one question. @type {Promise<boolean> | null} */
let asking = null;

export const token = () => sessionStorage.getItem(KEY);

/** @returns {Promise<boolean>} whether the user gave one */
export function askForToken() {
  asking ??= new Promise((resolve) => {
    const dialog = document.querySelector('#token');
    const input = dialog.querySelector('input');
    dialog.querySelector('#token-refused').hidden = token() === null;
    sessionStorage.removeItem(KEY);
    dialog.querySelector('#token-cancel').onclick = () => dialog.close();
    dialog.querySelector('form').onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(KEY, input.value.trim());
      dialog.close();
    };
    dialog.onclose = () => {
      input.value = '';
      asking = null;
      resolve(token() !== null);
    };
    dialog.showModal();
  });
  return asking;
}
