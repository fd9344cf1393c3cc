// The Buffers view.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { after, before, test } from 'node:test';
import { startBrowser, startRestartable, visit } from './harness.js';
import { alertWith, buttonNamed, call, holdRequests, inSight, LAPTOP, PHONE, press, shows } from './looking.js';

const CELLS = '.elements .cell';
let browser;
before(async () => { browser = await startBrowser(); });
after(() => browser?.close());

/** On a server of its own, which holds `buffers` when the page opens. */
const scene = (name, { buffers = [], ...options }, act) => test(name, async (t) => {
  const server = await startRestartable();
  t.after(server.stop);
  const ids = [];
  for (const body of buffers) ids.push((await call(`${server.url}/buffers`, 'POST', body)).id);
  await visit(browser, `${server.url}/#buffers`, options, async (page) => {
    await page.locator(buffers.length ? CELLS : '#view-buffers .empty').first().waitFor();
    await act(page, { server, ids });
  });
});
const ints = (...data) => ({ dtype: 'i32', data });
const listed = async ({ url }) => (await call(`${url}/buffers`, 'GET')).buffers;
const operands = (page) => page.locator('[name=by] option').evaluateAll((options) => options.map(({ value }) => value));
const select = (page, id) => page.locator(`.choices [value=${id}]`).click();

scene('a buffer is created, scaled exactly and deleted', { refusals: [422] }, async (page) => {
  await page.getByLabel('Values').fill('0, 9007199254740993');
  await press(page, 'Create');
  assert.match(await page.getByRole('alert').textContent(), /^Value 2: 9007199254740993 is out of range for i32/);
  await page.getByLabel('Type').selectOption('i64');
  await press(page, 'Create');
  await page.getByLabel('factor').fill('3');
  await page.keyboard.press('Enter');
  await shows(page, `${CELLS}.changed`, ['27021597764222979']);
  assert.match(await page.locator('.timing').textContent(), /scale took .* µs on the CPU/);
  await press(page, 'Delete');
  await page.getByText('Create a buffer to launch').waitFor();
});

scene('problems are in the words of the form', { refusals: [422] }, async (page, { server }) => {
  const cases = [
    ['1,000, 2,000', '', 'Is 1,000 one number or several?'],
    ['[[1, 2], [3, x]]', '', 'Item 2 of row 2: x is not a number'],
    ['[[1, 2], [3]]', '', 'alue 2'],
    ['0.5', '3', 'Values: 0.5 is not a whole number'],
    ['1', 'many', 'Length: expected a whole number'],
    ['1, 2', '3', 'give one value'],
  ];
  for (const [values, length, expected] of cases) {
    await page.getByLabel('Values').fill(values);
    await page.getByLabel('Length').fill(length);
    await press(page, 'Create');
    assert.doesNotMatch(await alertWith(page, expected).textContent(), /`|data\[/);
  }
  assert.deepEqual(await listed(server), []);
});

scene('`by` offers only what fits, and the symbol once it is bound', {
  buffers: [ints(10, 100), ints(1, 2, 3), { dtype: 'f32', data: [1, 2] }, ints(2, 3)],
}, async (page, { server, ids: [factors, longer, , target] }) => {
  await page.getByLabel('Kernel').selectOption('multiply');
  assert.deepEqual(await operands(page), [factors, target]);
  await press(page, 'Launch');
  await shows(page, CELLS, ['20', '300']);
  for (const [bound, offered] of [[longer, [factors, target]], [factors, ['multiplier', factors, target]]]) {
    await select(page, bound);
    await press(page, 'Bind to multiplier');
    await buttonNamed(page, 'Unbind').waitFor();
    await select(page, target);
    assert.deepEqual(await operands(page), offered);
  }
  const [launch] = await Promise.all([page.waitForRequest('**/kernels/multiply'), press(page, 'Launch')]);
  assert.deepEqual(launch.postDataJSON(), { buffer: target, symbol: 'multiplier' });
  await shows(page, CELLS, ['200', '30000']);
  await select(page, factors);
  await press(page, 'Unbind');
  await page.getByText('multiplier is null').waitFor();
  assert.equal((await call(`${server.url}/symbols/multiplier`, 'GET')).buffer, null);
});

for (const isPicked of [true, false]) {
  scene(`no other takes the place of a deleted operand that was ${isPicked ? 'chosen' : 'offered first'}`, {
    buffers: [ints(10), ints(100), ints(2)],
  }, async (page, { server, ids: [first, second] }) => {
    const [deleted, other, product] = isPicked ? [second, first, '20'] : [first, second, '200'];
    await page.getByLabel('Kernel').selectOption('multiply');
    if (isPicked) await page.locator('[name=by]').selectOption(deleted);
    await call(`${server.url}/buffers/${deleted}`, 'DELETE');
    await page.locator(`.choices [value=${deleted}]`).waitFor({ state: 'detached' });
    assert.match(await page.locator('[name=by] :checked').textContent(), /is gone/);
    await press(page, 'Launch');
    await page.locator('[name=by]').selectOption(other);
    await press(page, 'Launch');
    await shows(page, CELLS, [product]);
  });
}

scene('an operand stays when others come, and is missed after it was deleted or unbound here', {
  buffers: [ints(10), ints(100), ints(2)],
}, async (page, { server, ids: [first, second, target] }) => {
  const by = page.locator('[name=by]');
  await page.getByLabel('Kernel').selectOption('multiply');
  await call(`${server.url}/symbols/multiplier`, 'PUT', { buffer: second });
  await page.getByText('multiplier points to').waitFor();
  assert.equal(await by.inputValue(), first);
  for (const [operand, buffer, action] of [['multiplier', second, 'Unbind'], [first, first, 'Delete']]) {
    await by.selectOption(operand);
    await select(page, buffer);
    await press(page, action);
    await page.locator('[aria-busy]').waitFor({ state: 'detached' });
    await select(page, target);
    assert.equal(await by.inputValue(), '');
  }
});

scene('any index is a step away, and stats follow a launch', { buffers: [{ dtype: 'i64', len: 100_000 }] }, async (page) => {
  await press(page, 'Stats');
  await shows(page, '.stats dd', ['0', '0', '0', '0']);
  await page.getByLabel('Kernel').selectOption('iota');
  await press(page, 'Launch');
  await shows(page, '.stats dd', ['0', '99999', '4999950000', '49999.5']);
  await buttonNamed(page, 'Later').dblclick();
  await page.getByText('200 to 299 of 100,000').waitFor();
  for (const [index, value] of [['54,321', '54321'], ['99999', '99999']]) {
    await page.getByLabel('Go to index').fill(index);
    await press(page, 'Go');
    await shows(page, `${CELLS}[aria-current]`, [value]);
  }
  await page.getByLabel('Go to index').fill('100000');
  await press(page, 'Go');
  await alertWith(page, 'from 0 to 99,999').waitFor();
  await page.getByLabel('Kernel').selectOption('write');
  await page.getByLabel('value', { exact: true }).fill('-7');
  await page.getByLabel('index', { exact: true }).fill('777');
  await press(page, 'Launch');
  await shows(page, `${CELLS}[aria-current][data-index="777"]`, ['-7']);
});

scene('a .npy file goes down and comes back up', {
  buffers: [{ dtype: 'bf16', data: [[1.5, 2], [3, 4]] }], refusals: [422],
}, async (page, { server }) => {
  const upload = (name, buffer) => page.locator('#view-buffers [type=file]').setInputFiles({ name, buffer, mimeType: 'text/plain' });
  const [file] = await Promise.all([page.waitForEvent('download'), press(page, 'Download .npy')]);
  const bytes = await readFile(await file.path());
  assert.match(file.suggestedFilename(), /\.npy$/);
  await upload('notes.npy', Buffer.from('1, 2, 3'));
  await alertWith(page, 'notes.npy is not a .npy file').waitFor();
  await upload('a.npy', bytes);
  await alertWith(page, 'choose bf16 as the Type').waitFor();
  await page.getByLabel('Kind').selectOption('pinned');
  await page.getByLabel('Type').selectOption('bf16');
  await upload('a.npy', bytes);
  await page.getByRole('heading', { name: 'pinned bf16[2][2]' }).waitFor();
  await shows(page, CELLS, ['1.5', '2', '3', '4']);
  assert.equal((await listed(server)).length, 2);
});

for (const delay of [0, 200]) {
  scene(`a double click acts once, with ${delay} ms between its clicks`, { buffers: [ints(1), ints(2)] }, async (page, { server }) => {
    const twice = async (name) => {
      await buttonNamed(page, name).dblclick({ delay });
      await page.locator('[aria-busy]').waitFor({ state: 'detached' });
    };
    await twice('Create');
    assert.equal((await listed(server)).length, 3);
    await page.getByLabel('factor').fill('10');
    await twice('Launch');
    await shows(page, CELLS, ['10', '20', '30', '40']);
    await twice('Bind to multiplier');
    await buttonNamed(page, 'Unbind').waitFor();
    await twice('Delete');
    assert.equal((await listed(server)).length, 2);
  });
}

scene('a request under way shows, and is not sent again', { buffers: [ints(1)] }, async (page) => {
  const release = await holdRequests(page, '**/kernels/scale');
  await page.getByLabel('factor').fill('2');
  for (let presses = 0; presses < 3; presses++) await page.keyboard.press('Enter');
  assert.equal(await buttonNamed(page, 'Launch').getAttribute('aria-busy'), 'true');
  await page.locator('html.waiting').waitFor();
  release();
  await page.locator('html:not(.waiting):not(:has([aria-busy]))').waitFor();
  await shows(page, CELLS, ['2']);
});

scene('a restart empties the list by itself', { buffers: [ints(1), ints(2)], outages: true }, async (page, { server }) => {
  server.down();
  await server.up();
  await page.getByText('That buffer is gone').waitFor();
  assert.equal(await page.locator('.choices li').count(), 0);
});

scene('no buffer takes the place of one that went', { buffers: [ints(1), ints(2)], refusals: [404] }, async (page, { server, ids }) => {
  const release = await holdRequests(page, '**/stats');
  await press(page, 'Stats');
  await call(`${server.url}/buffers/${ids[1]}`, 'DELETE');
  release();
  await page.getByText(/That buffer is gone.*Choose a buffer/).waitFor();
  assert.equal(await page.locator('.choices li').count(), 1);
  assert.equal(await buttonNamed(page, 'Delete').count(), 0);
});

for (const viewport of [PHONE, LAPTOP]) {
  const buffers = Array(12).fill({ dtype: 'f64', len: 1000, fill: 1 / 3 });
  scene(`errors and results are in sight at ${viewport.width} pixels`, { buffers, viewport, refusals: [422] }, async (page) => {
    await page.getByLabel('factor').fill('x');
    await page.keyboard.press('Enter');
    await inSight(alertWith(page, 'factor'));
    await page.getByLabel('factor').fill('2');
    await page.keyboard.press('Enter');
    await inSight(page.locator(`${CELLS}.changed`).first());
    await inSight(page.locator('.timing'));
    await page.getByLabel('Values').fill('x');
    await press(page, 'Create');
    await inSight(alertWith(page, 'Value 1'));
    await page.getByLabel('Values').fill('41');
    await press(page, 'Create');
    await inSight(page.locator(CELLS, { hasText: '41' }));
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  });
}

scene('a length and an index are taken as the page writes them', {}, async (page, { server }) => {
  await page.getByLabel('Values').fill('7');
  await page.getByLabel('Length').fill('12,000');
  await press(page, 'Create');
  await page.getByPlaceholder('index').fill('11,950');
  await press(page, 'Go');
  await page.getByText('to 11,999 of 12,000').waitFor();
  assert.equal((await listed(server))[0].len, 12000);
});

scene('values and statistics follow another client’s change', { buffers: [ints(1, 2)] }, async (page, { server, ids }) => {
  await press(page, 'Stats');
  await shows(page, '.stats dd', ['1', '2', '3', '1.5']);
  await call(`${server.url}/kernels/write`, 'POST', { buffer: ids[0], index: 1, value: 5 });
  await shows(page, `${CELLS}.changed`, ['5']);
  await shows(page, '.stats dd', ['1', '5', '6', '3']);
});

scene('a launch whose reply is lost shows its result, and the outage ends', { buffers: [ints(1, 2)], outages: true }, async (page) => {
  await page.route('**/kernels/scale', async (route) => {
    await route.fetch();
    await route.abort();
  });
  await page.getByLabel('factor').fill('10');
  await press(page, 'Launch');
  await alertWith(page, 'did not answer').waitFor();
  await shows(page, CELLS, ['10', '20']);
  await alertWith(page, 'did not answer').waitFor({ state: 'hidden' });
});

for (const dtype of ['i64', 'bf16']) {
  const buffer = { kind: 'pinned', dtype, data: [[1, 2], [3, 4]] };
  scene(`a deleted ${dtype} buffer comes back whole`, { buffers: [buffer] }, async (page, { server }) => {
    await press(page, 'Bind to multiplier');
    await buttonNamed(page, 'Unbind').waitFor();
    await press(page, 'Delete');
    await page.getByText('Create a buffer to launch').waitFor();
    assert.deepEqual(await listed(server), []);
    await press(page, 'Undo');
    await buttonNamed(page, 'Unbind').waitFor();
    const [{ id, kind, shape }] = await listed(server);
    assert.deepEqual([kind, shape, (await call(`${server.url}/buffers/${id}`, 'GET')).data], ['pinned', [2, 2], [1, 2, 3, 4]]);
  });
}
