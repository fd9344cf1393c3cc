// Why a text did not run: compile errors and a scenario's faults on their lines, or the command that the server lacks.

import { button, el, prose } from './dom.js';
import { compilerCard, heading } from './findings.js';
import { codeListing } from './listing.js';
import { places } from './places.js';
import { marksOf } from './result.js';
import { capitalised } from './wording.js';

/** @typedef {import('./result.js').Result} Result @typedef {import('./api.js').Refusal} Refusal */

/**
 * @param {Refusal} error
 * @param {object} context
 * @param {import('./listing.js').Listing} context.listing
 * @param {ReturnType<import('./code-view.js').codeView>} context.view
 * @param {boolean} context.isScenario
 * @param {() => void} context.tryScenario opens a text that needs nothing of the server
 * @returns {Result}
 */
export function refusal(error, { listing, view, isScenario, tryScenario }) {
  const setup = setupFor(error, isScenario);
  if (setup) return shown('Not run', [{ root: setupCard(setup, tryScenario), marks: [] }], listing);
  if (error.messages?.length) {
    const cards = error.messages.map((said) => compilerCard(said, places(listing)));
    return shown('Does not compile', [...causeOf(error, listing), ...cards, ...oneFileHint(error)], listing);
  }
  const wholeText = codeListing(view, { sourceSpan: ({ line }) => ({ line }), stepLines: () => [] });
  const isInvalid = isScenario && [400, 422].includes(error.status);
  const { line } = error;
  const root = el('article.finding.tone-error', {},
    heading(isInvalid ? 'The scenario is not valid' : 'It could not be run', places(wholeText).link({ line })),
    el('p.said', {}, prose(capitalised(withStepInWords(error.message)))));
  return shown('Not run', [{ root, marks: [{ at: { line }, tone: 'error', label: 'not valid' }] }], wholeText);
}

/** @param {string} badge @param {import('./findings.js').Card[]} cards @param {import('./listing.js').Listing} listing */
function shown(badge, cards, listing) {
  return {
    badges: el('span.badge.bad', {}, badge),
    body: el('div.result-body', { role: 'alert' }, cards.map(({ root }) => root)),
    mark: () => listing.mark(marksOf(cards)),
    focus: () => listing.show(cards.flatMap(({ marks }) => marks.map(({ at }) => at))),
  };
}

/** The detail repeats the first message, unless it names a cause, such as a bad paste. @param {Refusal} error */
function causeOf({ message, messages }, listing) {
  const said = messages.find((each) => message.includes(each.message))?.message;
  const cause = said ? message.slice(message.lastIndexOf(said) + said.length).replace(/^[\s.;,:]+/, '') : message;
  return cause && !/^\(?and \d+ more/.test(cause) ? [{ root: el('p.cause', {}, places(listing).words(capitalised(cause))), marks: [] }] : [];
}

/** The server's cure for a missing header or function is another file, which the editor cannot send. @param {Refusal} error */
function oneFileHint({ messages }) {
  const hint = 'The editor holds one file. Paste what is missing into it, or check the program with `gpumem run`.';
  return messages.some(({ message }) => /`files`|send it with the program/.test(message)) ? [{ root: el('p', {}, prose(hint)), marks: [] }] : [];
}

/** "`steps[2].args[0]`" becomes "step 2, item 0 of `args`". @param {string} detail */
function withStepInWords(detail) {
  return detail.replace(/`steps\[(\d+)\]\.?([^`]*)`/g, (_, step, rest) => (rest ? `step ${step}, \`${rest}\`` : `step ${step}`))
    .replace(/`(\w+)\[(\d+)\]`(?=:)/, 'item $2 of `$1`');
}

/** @param {Refusal} error @param {boolean} isScenario */
function setupFor({ code, message }, isScenario) {
  const flag = isScenario ? '--allow-kernel-source' : '--allow-programs';
  if (code === 'programs_not_allowed' || code === 'source_not_allowed') {
    const [what, compiler] = isScenario ? ['Kernels of your own', 'NVRTC'] : ['Programs', 'nvcc'];
    return {
      title: `${what} are off on this server`,
      command: `gpumem ${flag}`,
      more: `If it has no CUDA toolkit, add \`--fetch-toolkit\`, which downloads ${compiler}. No GPU is needed.`,
    };
  }
  if (code !== 'unsupported' || !message.includes('--fetch-toolkit')) return undefined;
  return { title: `This server has no ${isScenario ? 'NVRTC' : 'nvcc'}`, command: `gpumem ${flag} --fetch-toolkit`, more: capitalised(message) };
}

/** @param {{title: string, command: string, more: string}} setup @param {() => void} tryScenario */
function setupCard({ title, command, more }, tryScenario) {
  return el('article.finding.setup.tone-value', {},
    heading(title, null),
    el('p', {}, 'Start it again with this command, and then press Run. Your text stays here.'),
    el('pre.command', {}, command),
    el('p.muted', {}, prose(more)),
    el('p', {}, 'Meanwhile, ', el('a', { href: '#experiments' }, 'the experiments'), ' run on any server, and so does ',
      button('a scenario', tryScenario, { class: 'link' }), '.'));
}
