// The only module that talks to the server. It dispatches `reconnect` on `window` when the server answers again
// after it did not, or takes a new token.

import { parse, stringify } from './json.js';
import { askForToken } from './token-dialog.js';
import { isPageOutdated, noteAccepted, session, token } from './token.js';

/**
 * @typedef {object | string | Blob} Body a string is a scenario as it was typed, in YAML or JSON
 * @typedef {object} Options
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {(line: any) => void} [onLine] gets each line of a reply that is JSON lines, as it comes
 * @property {boolean} [background] the user did not ask for it, so it shows no progress and asks for no token
 */

/** A request that failed. Its `status` is 0 if the server did not answer. */
export class Refusal extends Error {
  /** @param {number} status @param {{detail?: string, code?: string, messages?: object[], line?: number, source_spans?: object[]}} problem */
  constructor(status, { detail, code, messages, line, source_spans: sourceSpans }) {
    super(detail ?? `The server answered ${status}.`);
    this.status = status;
    this.code = code;
    /** What the compiler said, with the code `compile_error`. */
    this.messages = messages;
    /** For a scenario: the line at fault, and where the lines of its `source` are. */
    this.line = line;
    this.sourceSpans = sourceSpans;
  }
}

let underWay = 0;
let isCutOff = false;
addEventListener('tokenchange', () => { isCutOff = true; });

/**
 * Rejects with a `Refusal`, or with an `AbortError` if the token was switched, forgotten or refused meanwhile. So a
 * request is sent again with a new token only if it was nobody's yet: it had no token, or one that never worked.
 * @param {string} method @param {string} path @param {Body} [body] @param {Options} [options]
 * @returns {Promise<Response>} with all of its body
 */
export async function request(method, path, body, options = {}) {
  const begunIn = session();
  const checkSession = () => {
    if (session() !== begunIn || isPageOutdated()) throw new DOMException('The token has changed.', 'AbortError');
  };
  for (;;) {
    checkSession();
    const sent = token();
    const response = await send(method, path, body, options);
    checkSession();
    const problem = response.ok ? {} : await response.json().catch(() => ({}));
    // A token that may only read the metrics is as useless here as a wrong one.
    if (response.status === 401 || problem.code === 'forbidden') {
      isCutOff = true;
      const hasNewToken = token() !== null && token() !== sent;
      if (hasNewToken || (!options.background && (await askForToken()))) continue;
      throw new Refusal(401, { code: 'unauthorized', detail: 'This server needs a token.' });
    }
    noteAnswered();
    if (response.ok) return response;
    throw new Refusal(response.status, problem);
  }
}

/** @param {string} path @param {Options} [options] */
export const get = async (path, options) => parse(await (await request('GET', path, undefined, options)).text());

/** @param {string} path @param {Body} [body] @param {Options} [options] */
export const post = async (path, body, options) => parse(await (await request('POST', path, body, options)).text());

/** A file. An `img` or a link could not send the token. @param {string} path @param {Options} [options] */
export const getBlob = async (path, options) => (await request('GET', path, undefined, options)).blob();

/** @param {object | string} scenario @returns {Promise<string>} */
export const exportCuda = async (scenario) => (await request('POST', '/scenarios/cuda', scenario)).text();

/** @param {string} method @param {string} path @param {Body | undefined} body @param {Options} options */
async function send(method, path, body, { headers: given, signal, background, onLine }) {
  const sent = typeof body === 'object' && !(body instanceof Blob) ? stringify(body) : body;
  const headers = new Headers(given);
  if (token()) headers.set('Authorization', `Bearer ${token()}`);
  if (typeof sent === 'string' && !headers.has('Content-Type')) {
    // Given plain text, the server tells YAML from JSON with a slip in it.
    headers.set('Content-Type', isJson(sent) ? 'application/json' : 'text/plain');
  }
  if (!background) countUnderWay(1);
  try {
    const response = await fetch(path, { method, headers, body: sent, signal });
    if (onLine && response.ok) {
      await readLines(response, onLine);
      return new Response(null, response);
    }
    // A reply that is cut off then fails here, like one that never came.
    const whole = await response.blob();
    return new Response(whole.size ? whole : null, response);
  } catch (error) {
    if (signal?.aborted) throw error;
    isCutOff = true;
    throw new Refusal(0, { detail: 'The server did not answer. Is it still running?' });
  } finally {
    if (!background) countUnderWay(-1);
  }
}

/** @param {Response} response @param {(line: any) => void} onLine */
async function readLines(response, onLine) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) onLine(parse(line));
  }
}

function noteAnswered() {
  noteAccepted();
  if (!isCutOff) return;
  isCutOff = false;
  dispatchEvent(new Event('reconnect'));
}

/** @param {number} change */
function countUnderWay(change) {
  underWay += change;
  document.documentElement.classList.toggle('waiting', underWay > 0);
}

/** @param {string} text */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
