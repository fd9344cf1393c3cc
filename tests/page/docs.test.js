// The API's documentation at /docs, used through its own forms.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { after, before, test } from 'node:test';
import { startBrowser, startServer, visit } from './harness.js';
import { call } from './looking.js';

const nvcc = process.env.GPUMEM_TEST_NVCC;
/** They compile C++. */
const NEED_A_TOOLKIT = ['POST /programs', 'POST /kernels/custom'];
let browser;
before(async () => { browser = await startBrowser(); });
after(() => browser?.close());

const scene = (name, { flags = [], skip, ...options }, act) => test(name, { skip }, async (t) => {
  // The limit keeps the benchmarks' default sizes small.
  const server = await startServer('--max-memory', '256MiB', ...flags);
  t.after(server.stop);
  await visit(browser, `${server.url}/#buffers`, options, async (page) => {
    await page.locator('#view-buffers h2').first().waitFor();
    await act(page, server);
  });
});

/** @returns {Promise<string[]>} each operation, as in `GET /buffers` */
async function openDocs(page) {
  await page.getByRole('link', { name: 'API', exact: true }).click();
  await page.locator('.opblock').first().waitFor();
  return page.locator('.opblock').evaluateAll((blocks) => blocks.map((block) =>
    `${block.querySelector('.opblock-summary-method').textContent} ${block.querySelector('[data-path]').dataset.path}`));
}

/** Presses Execute for each type of body but files, and insists on success. @returns the last reply, as it is shown */
async function execute(page, operation, body) {
  const [method, path] = operation.split(' ');
  const block = page.locator(`.opblock-${method.toLowerCase()}:has([data-path="${path}"])`);
  await block.locator('.opblock-summary-control').click();
  await block.locator('.try-out__btn').first().waitFor();
  if (!(await block.locator('.execute').count())) await block.locator('.try-out__btn').click();
  const types = block.locator('.body-param-content-type select');
  const texts = (await types.locator('option').allTextContents()).filter((type) => !/octet-stream|npy/.test(type));
  let shown;
  for (const type of texts.length ? texts : [null]) {
    if (type) await types.selectOption(type);
    if (body) await block.locator('textarea').fill(body);
    const isReply = (response) => response.request().method() === method && response.request().resourceType() === 'fetch';
    const [reply] = await Promise.all([page.waitForResponse(isReply, { timeout: 90_000 }), block.locator('.execute').click()]);
    assert.ok(reply.ok(), `${operation} with ${reply.request().postData()}: ${reply.ok() || await reply.text()}`);
    shown = await block.locator('.live-responses-table').innerText();
  }
  await block.locator('.opblock-summary-control').click();
  return shown;
}

scene('64-bit integers go in and come back exactly', {}, async (page) => {
  await openDocs(page);
  await execute(page, 'POST /buffers', '{"dtype": "u64", "data": [18446744073709551615, 9007199254740993]}');
  assert.match(await execute(page, 'GET /buffers/{id}'), /18446744073709551615,\s+9007199254740993\s/);
});

scene('every example succeeds as it stands, and nothing comes from outside', {}, async (page, { url }) => {
  const origins = new Set();
  page.on('request', (request) => request.url().startsWith('http') && origins.add(new URL(request.url()).origin));
  const operations = await openDocs(page);
  const first = ['POST /buffers', 'POST /benchmarks/{name}'];
  const last = ['DELETE /symbols/{name}', 'DELETE /buffers/{id}', 'DELETE /owners/{name}/buffers'];
  const others = operations.filter((operation) => ![...first, ...last, ...NEED_A_TOOLKIT].includes(operation));
  assert.ok(others.length > 25);
  for (const operation of first) await execute(page, operation);
  while (/queued|running/.test((await call(`${url}/jobs`, 'GET')).jobs[0].state)) await page.waitForTimeout(200);
  for (const operation of [...others, ...last]) await execute(page, operation);
  assert.deepEqual([...origins], [url]);
});

scene('the examples in C++ succeed too', {
  flags: ['--allow-programs', '--nvcc', nvcc, '--nvrtc', process.env.GPUMEM_TEST_NVRTC],
  skip: !(nvcc && process.env.GPUMEM_TEST_NVRTC) && 'needs GPUMEM_TEST_NVCC and GPUMEM_TEST_NVRTC',
}, async (page) => {
  const operations = (await openDocs(page)).filter((operation) => NEED_A_TOOLKIT.includes(operation));
  for (const operation of ['POST /buffers', ...operations]) await execute(page, operation);
});

scene('it has the page’s token and theme', { flags: ['--token', 'secret'], refusals: [401], colorScheme: 'dark' }, async (page) => {
  await page.locator('#token input').fill('secret');
  await page.keyboard.press('Enter');
  await page.getByText('Token: shared').waitFor();
  await openDocs(page);
  await execute(page, 'GET /device');
  assert.equal(await page.locator('html.dark-mode').count(), 1);
});

scene('a .npy file is saved byte for byte', {}, async (page, server) => {
  await openDocs(page);
  await execute(page, 'POST /buffers', '{"dtype": "u8", "data": [0, 128, 255]}');
  const block = page.locator('.opblock-get:has([data-path="/buffers/{id}/data"])');
  await block.locator('.opblock-summary-control').click();
  await block.locator('.try-out__btn').click();
  await block.locator('.response-control-media-type--accept-controller select').selectOption('application/x-npy');
  await block.locator('.execute').click();
  const [download] = await Promise.all([page.waitForEvent('download'), block.getByRole('link', { name: 'Download file' }).click()]);
  const [{ id }] = (await call(`${server.url}/buffers`, 'GET')).buffers;
  const sent = await fetch(`${server.url}/buffers/${id}/data`, { headers: { Accept: 'application/x-npy' } });
  assert.deepEqual(await readFile(await download.path()), Buffer.from(await sent.arrayBuffer()));
});
