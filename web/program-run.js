// One run of a program on the server: its request, its progress in words, and stopping it.

import { Refusal, request } from './api.js';
import { whole } from './format.js';
import { shellWords } from './shell-words.js';

/** @typedef {import('./drafts.js').Work} Work */

export const PROGRAM_NAME = 'main.cu';
const STAGES = { building: 'Compiling…', waiting: 'Waiting for a turn…', running: 'Running…' };

/** @param {Work} work */
export const programRequest = ({ text, args, stdin, options = '' }) =>
  ({ source: text, name: PROGRAM_NAME, args: shellWords(args), stdin, options: shellWords(options) });

/**
 * @param {Work} work
 * @param {object} listeners
 * @param {AbortSignal} listeners.signal ends the run, with no report
 * @param {(stop: () => Promise<unknown>) => void} listeners.onStart `stop` ends it, with the findings so far
 * @param {(words: string) => void} listeners.onProgress
 * @returns {Promise<import('./report.js').Report>}
 */
export async function runProgram(work, { signal, onStart, onProgress }) {
  let last = {};
  const onLine = (/** @type {Record<string, any>} */ line) => {
    last = line;
    if (line.run) onStart(() => request('DELETE', `/programs/runs/${encodeURIComponent(line.run)}`));
    if (line.progress) onProgress(inWords(line.progress));
  };
  await request('POST', '/programs?state=true&progress=true', programRequest(work), { signal, onLine });
  if (last.report) return last.report;
  throw new Refusal(last.problem?.status ?? 0, last.problem ?? { detail: 'The server ended the run with no report.' });
}

/** @param {{stage: string, kernel?: string, launches?: number, blocks_done?: number, blocks?: number}} progress */
function inWords({ stage, kernel, launches, blocks_done: done, blocks }) {
  return kernel ? `Running ${kernel}: launch ${whole(launches)}, ${whole(done)} of ${whole(blocks)} blocks` : STAGES[stage] ?? STAGES.running;
}
