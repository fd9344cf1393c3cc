// Buffers: create one, launch a kernel on it, see its values and the time, and delete it.

import { get, post, request } from './api.js';
import { button, el, field, fill, form, option, problemBox, turns } from './dom.js';
import { show, typed } from './json.js';

const KINDS = ['device', 'managed', 'pinned', 'heap'];
const DTYPES = ['i32', 'u32', 'i64', 'u64', 'i8', 'u8', 'i16', 'u16', 'f16', 'bf16', 'f32', 'f64'];
const PAGE = 128;

/** @returns {import('./main.js').View} */
export function buffersView() {
  const { box, attempt } = problemBox();
  const begin = turns();
  const list = el('ul.choices');
  const heading = el('h2', { tabindex: -1 });
  const values = el('div.stack');
  const timing = el('p.timing', { role: 'status' });
  const kernel = el('select', { onchange: showFields });
  const fields = el('div.row.fields');
  const effect = el('code.muted');
  const empty = el('p.card.empty', {}, 'Create a buffer to launch kernels on it.');
  const detail = el('div.card.stack', { hidden: true },
    el('div.row', {}, heading, button('Delete', () => attempt(remove), { class: 'end' })),
    form(() => attempt(launch),
      el('div.row.fields', {}, field('Kernel', kernel), fields, el('button.primary', {}, 'Launch')), effect),
    timing, values);
  let kernels = [];
  let buffers = [];
  let selected = '';
  /** The values on show, to mark those that a kernel changes. */
  let page = { offset: 0, data: [] };

  async function refresh(prefer = selected) {
    ({ buffers } = await get('/buffers'));
    fill(list, buffers.map(({ id, kind, dtype, len }) => el('li', {},
      el('button', { type: 'button', value: id, onclick: () => attempt(() => select(id)) },
        el('code', {}, id), el('span.muted', {}, `${kind} ${dtype}[${len}]`)))));
    await select((buffers.find(({ id }) => id === prefer) ?? buffers.at(-1))?.id ?? '');
  }

  /** @param {string} id */
  async function select(id) {
    selected = id;
    detail.hidden = !id;
    empty.hidden = Boolean(id);
    for (const each of list.querySelectorAll('button')) each.ariaPressed = String(each.value === id);
    fill(timing);
    fill(values);
    if (!id) return;
    heading.textContent = `Buffer ${id}`;
    showFields();
    await read(0);
  }

  /** @param {number} offset @param {any[]} [before] */
  async function read(offset, before) {
    const isLatest = begin();
    const { data, len, next_offset: next } = await get(`/buffers/${selected}?offset=${offset}&limit=${PAGE}`);
    if (!isLatest()) return;
    page = { offset, data };
    const turn = (label, to, possible) => button(label, () => attempt(async () => {
      await read(to);
      values.querySelector(to > offset ? 'button:last-of-type' : 'button').focus();
    }), { 'aria-disabled': String(!possible) });
    const cell = (value, index) => el(`span.cell.${before && !Object.is(before[index], value) ? 'changed' : ''}`,
      { title: `index ${offset + index}` }, show(value));
    fill(values, el('div.cells.large', {}, data.map(cell)), len > PAGE && el('div.row', {},
      turn('Earlier', Math.max(0, offset - PAGE), offset > 0), turn('Later', next ?? offset, next !== null),
      el('span.muted', {}, `${offset} to ${offset + data.length - 1} of ${len}`)));
  }

  function showFields() {
    const chosen = kernels.find(({ name }) => name === kernel.value);
    effect.textContent = chosen.effect;
    // A symbol has to be bound first, which this view does not offer.
    fill(fields, chosen.fields.filter((name) => name !== 'symbol').map((name) => field(name, name === 'by'
      ? el('select', { name }, buffers.map(({ id }) => option(id)))
      : el('input', { name, size: 10, required: chosen.required.includes(name) }))));
  }

  async function launch() {
    const buffer = selected;
    const given = [...fields.querySelectorAll('[name]')].filter(({ value }) => value.trim())
      .map(({ name, value }) => [name, name === 'by' ? value : typed(value)]);
    const run = await post(`/kernels/${kernel.value}`, { buffer, ...Object.fromEntries(given) });
    if (buffer !== selected) return;
    const figure = (/** @type {number} */ value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });
    fill(timing, `${run.kernel} took `, el('b', {}, `${figure(run.elapsed_us)} µs`),
      run.launch ? ` on the GPU, as <<<${show(run.launch.grid)}, ${show(run.launch.block)}>>>` : ' on the CPU',
      `: ${run.bytes_moved.toLocaleString('en')} bytes moved`, run.gb_per_s != null && `, ${figure(run.gb_per_s)} GB/s`);
    await read(page.offset, page.data);
  }

  async function remove() {
    await request('DELETE', `/buffers/${selected}`);
    await refresh();
    (selected ? heading : creation.querySelector('select')).focus();
  }

  async function open() {
    if (!kernels.length) {
      ({ kernels } = await get('/kernels'));
      fill(kernel, kernels.map(({ name }) => option(name)));
    }
    await refresh();
  }

  const creation = creationForm((body) => attempt(async () => refresh((await post('/buffers', body)).id)));
  return {
    root: el('section.stack', { id: 'view-buffers' }, box,
      el('div.columns.narrow', {}, el('div.card.stack', {}, creation, list), el('div', {}, empty, detail))),
    open: () => attempt(open),
  };
}

/** @param {(body: object) => void} create */
function creationForm(create) {
  const kind = el('select', {}, KINDS.map((name) => option(name)));
  const dtype = el('select', {}, DTYPES.map((name) => option(name)));
  const data = el('input', { value: '1, 2, 3, 4', required: true });
  const len = el('input', { inputmode: 'numeric', placeholder: 'optional', oninput: () => data.setCustomValidity('') });
  data.addEventListener('input', () => data.setCustomValidity(''));
  function submit() {
    const items = data.value.split(/[\s,[\]]+/).filter(Boolean).map(typed);
    const repeats = len.value.trim() !== '';
    if (repeats && items.length !== 1) {
      data.setCustomValidity('With a length, give one value to fill it with.');
      data.reportValidity();
      return;
    }
    create({ kind: kind.value, dtype: dtype.value, ...(repeats ? { len: typed(len.value), fill: items[0] } : { data: items }) });
  }
  return form(submit,
    el('h2', {}, 'New buffer'),
    el('div.row', {}, field('Kind', kind), field('Type', dtype)),
    field('Values', data), field('Length, to repeat one value', len),
    el('div', {}, el('button.primary', {}, 'Create')));
}
