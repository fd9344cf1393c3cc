// Makes a buffer, from typed values or from a .npy file.

import { post } from './api.js';
import { once } from './busy.js';
import { button, el, field, form, option, problemBox } from './dom.js';
import { counted } from './format.js';
import { typed, ungrouped } from './json.js';
import { readValues } from './values-text.js';

const KINDS = ['device', 'managed', 'pinned', 'heap'];
const DTYPES = ['i32', 'u32', 'i64', 'u64', 'i8', 'u8', 'i16', 'u16', 'f16', 'bf16', 'f32', 'f64'];

/** @param {(id: string) => Promise<void>} onCreated */
export function creationForm(onCreated) {
  const { box, attempt } = problemBox(inFormWords);
  const kind = el('select', {}, KINDS.map((name) => option(name)));
  const dtype = el('select', {}, DTYPES.map((name) => option(name)));
  const data = el('input', { value: '1, 2, 3, 4', required: true, spellcheck: 'false', oninput: countValues });
  const len = el('input', { inputmode: 'numeric', placeholder: 'optional', title: 'Repeats one value', oninput: countValues });
  const tally = el('span.muted.end');
  const file = el('input', { type: 'file', accept: '.npy', hidden: true, onchange: () => once(choose, () => attempt(upload)) });
  const choose = button('Upload .npy', () => file.click());

  /** Says how the text will be read, before it is sent. */
  function countValues() {
    try {
      tally.textContent = len.value.trim() ? '' : counted(readValues(data.value).flat(Infinity).length, 'value');
    } catch {
      tally.textContent = '';
    }
  }

  async function create() {
    const exact = (item) => (Array.isArray(item) ? item.map(exact) : typed(item));
    const values = exact(readValues(data.value));
    const repeats = len.value.trim() !== '';
    if (repeats && (values.length !== 1 || Array.isArray(values[0]))) {
      throw new Error('With a length, give one value to fill it with.');
    }
    const contents = repeats ? { len: typed(ungrouped(len.value)), fill: values[0] } : { data: values };
    await onCreated((await post('/buffers', { kind: kind.value, dtype: dtype.value, ...contents })).id);
  }

  async function upload() {
    const [chosen] = file.files;
    // Or choosing the same file again would be no change.
    file.value = '';
    if (!chosen) return;
    const header = await chosen.slice(0, 256).text();
    if (header.slice(1, 6) !== 'NUMPY') throw new Error(`\`${chosen.name}\` is not a .npy file, as \`numpy.save\` writes.`);
    const query = new URLSearchParams({ kind: kind.value });
    // A file names its own type, but NumPy has no name for bfloat16.
    if (dtype.value === 'bf16' && header.includes('V2')) query.set('dtype', 'bf16');
    await onCreated((await post(`/buffers?${query}`, chosen, { headers: { 'Content-Type': 'application/x-npy' } })).id);
  }

  countValues();
  return form(() => attempt(create),
    el('h2', {}, 'New buffer'),
    el('div.new-buffer', {}, field('Kind', kind), field('Type', dtype), field('Length', len), field('Values', data)),
    el('div.row', {}, el('button.primary', {}, 'Create'), choose, file, tally),
    box);
}

/** The server names the fields of its request, which the user never saw. @param {string} detail */
function inFormWords(detail) {
  const place = (_, indices) => {
    const ordinals = indices.match(/\d+/g).map((index) => Number(index) + 1);
    return ordinals.length === 1 ? `value ${ordinals[0]}` : `item ${ordinals.pop()} of row ${ordinals.join('.')}`;
  };
  return detail.replace(/`data((?:\[\d+\])+)`/g, place).replace(/^`(data|fill)`/, 'Values').replace(/^`len`/, 'Length')
    .replace('add ?dtype=bf16', 'choose bf16 as the Type and upload it again').replace(/\bdtype\b/g, 'type');
}
