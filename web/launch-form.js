// Chooses a built-in kernel and its arguments, and words the time that it took.

import { el, field, fill, form, option } from './dom.js';
import { counted, figure, shortId, size } from './format.js';
import { show, typed } from './json.js';

/**
 * @typedef {{name: string, effect: string, fields: string[], required: string[]}} Kernel
 * @typedef {import('./buffers.js').Buffer} Buffer
 * @typedef {{kernels: Kernel[], buffers: Buffer[], bound: string | null}} Held
 */

export const SYMBOL = 'multiplier';

/** @param {(kernel: string, fields: Record<string, any>) => Promise<void>} launch */
export function launchForm(launch) {
  const kernel = el('select', { onchange: showFields });
  const by = el('select', { name: 'by', required: true, onchange: pick });
  const fields = el('div.contents');
  const effect = el('code');
  const hint = el('span');
  /** @type {Held} */
  let held;
  /** @type {Buffer} */
  let buffer;
  /** The operand on show, be it the user's choice or the first that was offered. If it goes, none takes its place. */
  let operand = '';
  /** The user's last choice, which other buffers start with if it fits them, and the last for each buffer by its id. */
  let lastPick = '';
  const picks = new Map();
  const chosen = () => held.kernels.find(({ name }) => name === kernel.value);

  function pick() {
    [operand, lastPick] = [by.value, by.value];
    picks.set(buffer.id, operand);
    showOperands();
  }

  function showFields() {
    const { fields: names, required } = chosen();
    const input = (name) => el('input', { name, size: 8, required: required.includes(name) });
    fill(fields, names.filter((name) => name !== 'symbol').map((name) => field(name, name === 'by' ? by : input(name))));
    effect.textContent = chosen().effect;
    showOperands();
  }

  /** Offers only what the server would take: buffers of the same type and length. */
  function showOperands() {
    const fitting = held.buffers.filter(({ dtype, len }) => dtype === buffer.dtype && len === buffer.len);
    const takesSymbol = chosen().fields.includes('symbol');
    const symbolFits = takesSymbol && fitting.some(({ id }) => id === held.bound);
    const options = [
      ...symbolFits ? [option(SYMBOL, `${SYMBOL} (the symbol)`)] : [],
      ...fitting.filter(({ id }) => id !== buffer.id).map(({ id, kind }) => option(id, `${shortId(id)} (${kind})`)),
      option(buffer.id, 'itself'),
    ];
    const isOffered = (/** @type {string} */ wanted) => options.some(({ value }) => value === wanted);
    if (!operand && fields.contains(by)) operand = isOffered(lastPick) ? lastPick : options[0].value;
    if (operand && !isOffered(operand)) {
      // With no value, so that the form cannot be sent.
      options.unshift(option('', operand === SYMBOL ? `${SYMBOL} no longer fits: choose` : `${shortId(operand)} is gone: choose`));
      options[0].disabled = true;
    }
    // A poll must not disturb a list that is open.
    if (options.length !== by.length || options.some((each, index) => !each.isEqualNode(by[index]))) fill(by, options);
    const index = Math.max(0, options.findIndex(({ value }) => value === operand));
    if (by.selectedIndex !== index) by.selectedIndex = index;
    hint.textContent = takesSymbol && !symbolFits
      ? `. To go through the symbol, first bind it to a buffer of ${buffer.dtype}[${buffer.len}].` : '';
  }

  function submit() {
    const given = [...fields.querySelectorAll('[name]')].filter(({ value }) => value.trim()).map(({ name, value }) => {
      if (name !== 'by') return [name, typed(value)];
      return [value === SYMBOL ? 'symbol' : 'by', value];
    });
    return launch(kernel.value, Object.fromEntries(given));
  }

  return {
    root: form(submit,
      el('div.row.fields.launch', {}, field('Kernel', kernel), fields, el('button.primary', {}, 'Launch')),
      el('p.muted', {}, effect, hint)),
    /** @param {Held} now @param {Buffer} target */
    aim(now, target) {
      if (target.id !== buffer?.id) operand = picks.get(target.id) ?? '';
      [held, buffer] = [now, target];
      if (kernel.length > 0) return showOperands();
      fill(kernel, held.kernels.filter(({ required }) => required.includes('buffer')).map(({ name }) => option(name)));
      return showFields();
    },
  };
}

/** @param {any} run the reply to a launch @returns {import('./dom.js').Child} */
export const timingOf = ({ kernel, elapsed_us: elapsed, samples_us: samples, launch, backend, bytes_moved: bytes, gb_per_s: rate }) => [
  `${kernel} took `, el('b', {}, `${figure(elapsed)} µs`), backend === 'cuda' ? ' on the GPU' : ' on the CPU',
  launch && `, as <<<${show(launch.grid)}, ${show(launch.block)}>>>`,
  samples?.length > 1 && ` (the median of ${counted(samples.length, 'run')})`,
  `: ${size(bytes)} moved`, rate >= 0.01 && `, ${figure(rate)} GB/s`,
];
