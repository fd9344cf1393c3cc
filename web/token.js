// Keeps the bearer token for this tab, for the page and for /docs alike, and sees that nothing outlasts it.
//
// A session lasts until somebody's token is given up. Whatever is left from an earlier session, be it a request, an
// entry of the history or a whole page that Back restores, may be another person's.
//
// Three events on `window` tell the views:
// - `tokengiven`: the user has entered a token, which may still be wrong.
// - `tokenaccepted`: the server has taken it.
// - `tokenchange`: a session has ended, so what it saw must go. `detail.ended` was its token, and `detail.wasRefused`
//   says whether the server ended it.

const TOKEN_KEY = 'gpumem-token';
const SESSION_KEY = 'gpumem-session';
const otherTabs = new BroadcastChannel('gpumem-forget');

export const token = () => sessionStorage.getItem(TOKEN_KEY);

/** How many sessions this tab has ended. */
export const session = () => Number(sessionStorage.getItem(SESSION_KEY));

/** The token whose work is on show. One that an earlier page of this tab kept is taken to be somebody's. */
let accepted = token();
/** The token and the session, as they were when the user last left this page. @type {string | undefined} */
let whenLeft;
let isOutdated = false;

/** Whether this page has come back from the back/forward cache to another token, and so is about to reload. */
export const isPageOutdated = () => isOutdated;

/** The server has answered a request that carried the present token. */
export function noteAccepted() {
  if (token() === null || token() === accepted) return;
  accepted = token();
  dispatchEvent(new Event('tokenaccepted'));
}

/** The server has answered 401. */
export function noteRefused() {
  sessionStorage.removeItem(TOKEN_KEY);
  if (accepted !== null) endSession({ wasRefused: true });
}

/** @param {string} chosen */
export function useToken(chosen) {
  if (chosen === token()) return;
  sessionStorage.setItem(TOKEN_KEY, chosen);
  if (accepted !== null) endSession({ wasRefused: false });
  dispatchEvent(new Event('tokengiven'));
}

/** Whoever forgets a token is leaving the browser, so it also goes from the other tabs that have it. */
export function forgetToken() {
  if (token() !== null) otherTabs.postMessage(token());
  forgetInThisTab();
}

function forgetInThisTab() {
  sessionStorage.removeItem(TOKEN_KEY);
  endSession({ wasRefused: false });
}

/** @param {{wasRefused: boolean}} cause */
function endSession({ wasRefused }) {
  const detail = { ended: accepted, wasRefused };
  accepted = null;
  sessionStorage.setItem(SESSION_KEY, session() + 1);
  dispatchEvent(new CustomEvent('tokenchange', { detail }));
}

const tokenAndSession = () => JSON.stringify([token(), session()]);

otherTabs.onmessage = ({ data: forgotten }) => {
  if (forgotten === token()) forgetInThisTab();
};
addEventListener('pagehide', () => { whenLeft = tokenAndSession(); });
addEventListener('pageshow', ({ persisted }) => {
  if (!persisted || (whenLeft === tokenAndSession() && !isOutdated)) return;
  isOutdated = true;
  // A reload leaves the old page in sight for as long as the server takes to answer.
  document.body.replaceChildren();
  location.reload();
});
