// The right of the header: the device, and whose token is in use.

import { get } from './api.js';
import { offerSwitch } from './token-dialog.js';
import { token } from './token.js';

/** @param {() => void} reopen is called once a token has been given where there was none */
export function showConnection(reopen) {
  const [device, identity] = ['#device', '#identity'].map((id) => document.querySelector(id));
  /** The server's name for the token in use. @type {string | null} */
  let caller = null;

  /** @param {string | null} name @param {boolean} needsToken */
  function showCaller(name, needsToken) {
    caller = name === '--token' ? 'shared' : name;
    identity.hidden = !needsToken;
    identity.textContent = caller ? `Token: ${caller}` : 'Enter token';
  }

  /** @param {boolean} background if not, a refused token is asked for again */
  async function describe(background) {
    try {
      const about = await get('/device', { background });
      device.textContent = about.backend === 'cuda' ? about.name : 'CPU back end, no GPU';
      showCaller(about.caller ?? null, Boolean(about.caller));
    } catch (error) {
      // The open view reports any other failure, since its own requests meet it too.
      if (error.status === 401) showCaller(null, true);
    }
  }

  identity.addEventListener('click', async () => {
    const hadToken = token() !== null;
    const title = caller ? `The token in use is “${caller}”` : 'This server needs a token';
    if ((await offerSwitch(title)) && !hadToken) reopen();
  });
  addEventListener('tokenchange', () => showCaller(null, true));
  addEventListener('tokengiven', () => describe(false));
  addEventListener('reconnect', () => describe(true));
  describe(true);
}
