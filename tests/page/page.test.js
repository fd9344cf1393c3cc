// The page as a user meets it, in Chromium against the real server.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { after, before, test } from 'node:test';
import { startBrowser, startServer, visit } from './harness.js';

let browser;
let server;
before(async () => {
  server = await startServer();
  browser = await startBrowser();
});
after(async () => {
  server?.stop();
  await browser?.close();
});

const scene = (name, fragment, options, act) => test(name, () => visit(browser, `${server.url}/${fragment}`, options, act));
const press = (within, name) => within.getByRole('button', { name, exact: true }).click();
const texts = (within, selector) => within.locator(selector).allTextContents();
const fits = (page) => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);

async function run(page, scenario) {
  await page.getByLabel('Scenario, as YAML').fill(scenario);
  await page.keyboard.press('Control+Enter');
}

scene('the keyboard steps through an experiment', '', {}, async (page) => {
  const broken = page.getByRole('region', { name: 'Broken' });
  assert.match(await broken.locator('[aria-current] .finding').textContent(), /step 3: pointer repointed/);
  assert.equal(await broken.locator('.last-read .values.predicted code').textContent(), '123');
  assert.equal(await page.locator('.fixed .last-read code').textContent(), '555');
  await broken.locator('[aria-current=step] .step').focus();
  await page.keyboard.press('Home');
  assert.equal(await broken.locator('.arrow').count(), 1);
  await page.keyboard.press('ArrowRight');
  assert.deepEqual(await texts(broken, '.host .cell.changed'), ['123']);
  await page.keyboard.press('End');
  assert.equal(await broken.locator('.arrow').count(), 2);
  assert.deepEqual(await texts(broken, '.managed .cell'), ['555']);
  await press(page, 'CUDA C++');
  await broken.locator('.cuda', { hasText: 'cudaMallocManaged' }).waitFor();
});

scene('every experiment draws each step at phone width', '', { viewport: { width: 375, height: 740 } }, async (page) => {
  const { experiments } = await (await fetch(`${server.url}/experiments`)).json();
  for (const { name } of experiments) {
    await page.getByLabel('Experiment', { exact: true }).selectOption(name);
    const { explanation } = await (await fetch(`${server.url}/experiments/${name}`)).json();
    await page.getByText(explanation).waitFor();
    await page.locator('.step').evaluateAll((steps) => steps.forEach((step) => step.click()));
    assert.ok(await page.locator('.broken .steps .finding').count(), name);
    assert.ok(await page.locator('.fixed .arrow').count(), name);
    assert.ok(await fits(page), name);
  }
  for (const view of ['Editor', 'Buffers', 'Benchmarks']) {
    await page.getByRole('link', { name: view }).click();
    await page.locator(`#view-${view.toLowerCase()} select option`).first().waitFor({ state: 'attached' });
    assert.ok(await fits(page), view);
  }
});

scene('an observed report looks different', '#editor', {}, async (page) => {
  await page.route('**/scenarios?*', async (route) => {
    const report = await (await route.fetch()).json();
    await route.fulfill({ json: { ...report, evidence: 'observed', matches_model: false } });
  });
  await press(page, 'Run');
  await page.getByText('Observed on the GPU').waitFor();
  await page.getByText('Differs from the model').waitFor();
  assert.equal(await page.locator('.player .predicted').count(), 0);
});

scene('an experiment can be edited', '#experiments/device-heap-object', {}, async (page) => {
  await page.getByRole('link', { name: 'Edit broken' }).click();
  await press(page, 'Run');
  await page.locator('#view-editor .steps .finding', { hasText: 'heap pointer in copy' }).waitFor();
  assert.deepEqual(await texts(page, '#view-editor .steps .caption'), await texts(page, '.broken .steps .caption'));
});

scene('JSON keeps its integers, and notes stay text', '#editor', { refusals: [422] }, async (page) => {
  await run(page, `{"steps": [
    {"op": "alloc", "name": "a", "space": "host", "dtype": "u64", "len": 1, "note": "<img src=x>"},
    {"op": "write", "to": "a", "values": [18446744073709551615]}, {"op": "read", "from": "a"}]}`);
  assert.equal(await page.locator('.last-read code').textContent(), '18446744073709551615');
  assert.match((await texts(page, '.steps .caption'))[1], /18446744073709551615/);
  assert.equal((await page.locator('.note').first().textContent()).trim(), '<img src=x>');
  assert.equal(await page.locator('main img').count(), 0);
  await run(page, 'steps: [{op: read, from: nowhere}]');
  await page.getByRole('alert').filter({ hasText: 'nowhere' }).waitFor();
});

scene('the diagram says where the model stops', '#editor', {}, async (page) => {
  await run(page, `steps:
  - {op: alloc, name: a, space: device, dtype: i32, len: 4}
  - {op: write, to: a, fill: 1}
  - {op: sync}`);
  await page.getByRole('button', { name: 'not run' }).click();
  await page.getByText('picture ends at step').waitFor();
  await run(page, `steps:\n${'- op: sync\n'.repeat(250)}`);
  await page.getByText('picture ends at step 199').waitFor();
});

scene('a shared link fills the editor and does not run', '#editor', {}, async (page) => {
  const scenario = 'steps:\n  - op: sync\n    note: größer → 大\n';
  await page.getByLabel('Scenario, as YAML').fill(scenario);
  await press(page, 'Share');
  const link = await page.getByLabel('Link').inputValue();
  await page.goto('about:blank');
  const methods = new Set();
  page.on('request', (request) => methods.add(request.method()));
  await page.goto(link, { waitUntil: 'networkidle' });
  assert.equal(await page.getByLabel('Scenario, as YAML').inputValue(), scenario);
  assert.deepEqual([...methods], ['GET']);
  await press(page, 'Run');
  await page.locator('.note:visible', { hasText: 'größer → 大' }).waitFor();
  await page.goto(`${server.url}/#editor/!`);
  await page.getByText('This link is damaged').waitFor();
});

scene('a buffer is created, scaled exactly and deleted', '#buffers', { refusals: [422] }, async (page) => {
  await page.getByLabel('Values').fill('9007199254740993, 0');
  await press(page, 'Create');
  await page.getByRole('alert').filter({ hasText: 'i32' }).waitFor();
  await page.getByLabel('Type').selectOption('i64');
  await press(page, 'Create');
  await page.getByLabel('factor').fill('3');
  await page.keyboard.press('Enter');
  assert.equal(await page.locator('.cell.changed').textContent(), '27021597764222979');
  assert.match(await page.locator('.timing').textContent(), /scale took .* µs on the CPU/);
  await press(page, 'Delete');
  await page.getByText('Create a buffer to launch').waitFor();
});

scene('a benchmark can be cancelled', '#benchmarks', {}, async (page) => {
  await page.getByLabel('Suite').selectOption('memtest');
  await page.getByLabel('bytes').fill('1MiB');
  await page.getByLabel('seconds').fill('30.5');
  await press(page, 'Start');
  await page.waitForFunction(() => document.querySelector('progress')?.value > 0);
  await press(page, 'Cancel');
  await page.getByText('cancelled', { exact: true }).waitFor();
});

scene('the theme follows the system until it is switched', '#editor', { colorScheme: 'dark' }, async (page) => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.equal(await background(), 'rgb(16, 20, 27)');
  await press(page, 'Dark');
  await page.reload();
  assert.equal(await background(), 'rgb(243, 245, 248)');
});

test('a token is asked for, and fetches the plot and the CSV', async (t) => {
  const token = 'a-token-for-the-page-test';
  const guarded = await startServer('--token', token);
  t.after(guarded.stop);
  await visit(browser, `${guarded.url}/#benchmarks`, { refusals: [401] }, async (page) => {
    await page.locator('#token input').fill('wrong');
    await page.keyboard.press('Enter');
    await page.getByText('refused that token').waitFor();
    await page.locator('#token input').fill(token);
    await page.keyboard.press('Enter');
    await page.getByLabel('len', { exact: true }).fill('4096');
    await page.getByLabel('rounds').fill('3');
    await press(page, 'Start');
    await page.locator('.plot').evaluate((image) => image.decode());
    await page.reload();
    const [file] = await Promise.all([page.waitForEvent('download'), press(page, 'Download CSV')]);
    assert.match(await readFile(await file.path(), 'utf8'), /triad/i);
    assert.equal(await page.evaluate(() => localStorage.length), 0);
  });
});
