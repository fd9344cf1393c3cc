// The only module that talks to the server. A refusal becomes an Error that carries the problem's detail.

import { parse, stringify } from './json.js';
import { askForToken, token } from './token.js';

/**
 * @param {string} method
 * @param {string} path
 * @param {object | string} [body] a string is a scenario as it was typed, in YAML or JSON
 * @returns {Promise<Response>}
 */
export async function request(method, path, body) {
  const text = typeof body === 'object' ? stringify(body) : body;
  for (;;) {
    const sent = token();
    const headers = new Headers();
    if (sent) headers.set('Authorization', `Bearer ${sent}`);
    if (text !== undefined) headers.set('Content-Type', isJson(text) ? 'application/json' : 'application/yaml');
    const response = await fetch(path, { method, headers, body: text }).catch(() => {
      throw new Error('The server did not answer. Is it still running?');
    });
    if (response.ok) return response;
    const problem = await response.json().catch(() => ({}));
    const hasNewToken = token() !== null && token() !== sent;
    if (response.status === 401 && (hasNewToken || (await askForToken()))) continue;
    throw new Error(problem.detail ?? `The server answered ${response.status}.`);
  }
}

/** @param {string} path */
export const get = async (path) => parse(await (await request('GET', path)).text());

/** @param {string} path @param {object | string} [body] */
export const post = async (path, body) => parse(await (await request('POST', path, body)).text());

/** A file. An `img` or a link could not send the token. @param {string} path */
export const getBlob = async (path) => (await request('GET', path)).blob();

/** @param {object | string} scenario @returns {Promise<string>} */
export const exportCuda = async (scenario) => (await request('POST', '/scenarios/cuda', scenario)).text();

/** @param {string} text */
function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
