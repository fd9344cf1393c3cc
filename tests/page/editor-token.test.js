// Two people at one browser, on a server that gives each a token.

import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after } from 'node:test';
import { editor, press, run, stage, texts } from './workbench.js';

const TOKENS = { ada: 'a-token-that-belongs-to-ada', bob: 'a-token-that-belongs-to-bob' };
const folder = mkdtempSync(join(tmpdir(), 'gpumem-page-'));
writeFileSync(join(folder, 'tokens'), `${Object.entries(TOKENS).map((pair) => pair.join(':')).join('\n')}\nscraper:a-token-for-the-metrics metrics\nroot:a-token-for-the-operator admin`);
after(() => rmSync(folder, { recursive: true }));

const shared = stage({ flags: ['--token-file', join(folder, 'tokens')] });
const scene = (name, fragment, act) => shared.scene(name, fragment, { refusals: [401] }, act);

const ADAS = 'steps: [{op: alloc, name: secret, space: host, len: 1}]';

async function giveToken(page, name) {
  await page.locator('#token input').fill(TOKENS[name]);
  await page.keyboard.press('Enter');
  await page.getByRole('button', { name: `Token: ${name}` }).waitFor();
}

async function switchTo(page, name) {
  await page.locator('#identity').click();
  await giveToken(page, name);
}

scene('text written before the token was given runs, and a new tab finds it only with that token', '', async (page) => {
  await editor(page).fill(ADAS);
  await press(page, 'Run');
  await press(page, 'Cancel');
  await page.getByRole('alert').filter({ hasText: 'needs a token' }).waitFor();
  await press(page, 'Run');
  await giveToken(page, 'ada');
  await page.getByText('No findings').waitFor();

  const later = await page.context().newPage();
  await later.goto(shared.server.url);
  assert.notEqual(await editor(later).inputValue(), ADAS);
  await switchTo(later, 'ada');
  assert.equal(await editor(later).inputValue(), ADAS);
});

scene('switching the token clears the text and the report, and switching back restores the text', '', async (page) => {
  await switchTo(page, 'ada');
  await run(page, ADAS);
  await press(page, 'Share');
  await switchTo(page, 'bob');
  assert.equal(new URL(page.url()).hash, '#editor');
  assert.doesNotMatch(await page.content() + await editor(page).inputValue(), /secret/);
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify(localStorage)), /secret/);
  await editor(page).press('Control+z');
  assert.doesNotMatch(await editor(page).inputValue(), /secret/);
  await press(page, 'Start from…');
  assert.deepEqual(await texts(page, '.drafts code'), []);
  await press(page, 'Close');
  await switchTo(page, 'ada');
  assert.equal(await editor(page).inputValue(), ADAS);
});

scene('a token that the server no longer takes does not cost the text', '', async (page) => {
  await switchTo(page, 'ada');
  await editor(page).fill(ADAS);
  await page.route('**/scenarios?*', (route) => route.fulfill({ status: 401, json: {} }), { times: 1 });
  await press(page, 'Run');
  await giveToken(page, 'bob');
  assert.equal(await page.locator('.result').getAttribute('data-state'), 'empty');
  await run(page);
  await page.reload();
  assert.equal(await editor(page).inputValue(), ADAS);
});

async function runAndBeRefused(page) {
  await page.route('**/scenarios?*', (route) => route.fulfill({ status: 401, json: {} }), { times: 1 });
  await press(page, 'Run');
}

scene('a refused token’s earlier texts are not handed to the next token', '', async (page) => {
  await switchTo(page, 'ada');
  await editor(page).fill(ADAS);
  await editor(page).fill('steps: [{op: sync}]');
  await runAndBeRefused(page);
  await giveToken(page, 'bob');
  await press(page, 'Start from…');
  assert.deepEqual(await texts(page, '.drafts code'), []);
  await press(page, 'Close');
  await switchTo(page, 'ada');
  await press(page, 'Start from…');
  assert.match(String(await texts(page, '.drafts code')), /secret/);
});

scene('the text outlasts a reload between a refused token and the next, but not a forgotten token', '', async (page) => {
  await switchTo(page, 'ada');
  await editor(page).fill(ADAS);
  await runAndBeRefused(page);
  await press(page, 'Cancel');
  await page.reload();
  assert.equal(await editor(page).inputValue(), ADAS);
  await switchTo(page, 'ada');
  await page.locator('#identity').click();
  await press(page, 'Forget');
  await page.reload();
  assert.doesNotMatch(await editor(page).inputValue(), /secret/);
});

scene('a lesson comes after a cancelled prompt, and goes when the token is forgotten', '#experiments', async (page) => {
  await press(page, 'Cancel');
  await press(page, 'Try again');
  await giveToken(page, 'ada');
  await page.locator('.lesson .finding').waitFor();
  await page.locator('#identity').click();
  await press(page, 'Forget');
  assert.equal(await page.locator('.lesson .finding').count(), 0);
});

shared.scene('a mistyped token, or one for the metrics, is asked for again', '', { refusals: [401, 403] }, async (page) => {
  await switchTo(page, 'ada');
  await page.locator('#identity').click();
  for (const wrong of ['a-token-that-belongs-to-adda', 'a-token-for-the-metrics']) {
    await page.locator('#token input').fill(wrong);
    await Promise.all([page.waitForResponse('**/device'), page.keyboard.press('Enter')]);
    await page.getByText('The server refused that token').waitFor();
  }
  await giveToken(page, 'bob');
});

scene('an administrator sees whose job it is', '#benchmarks', async (page) => {
  const headers = { Authorization: `Bearer ${TOKENS.bob}` };
  assert.ok((await fetch(`${shared.server.url}/benchmarks/memtest`, { method: 'POST', headers, body: '{"bytes": "1MiB", "seconds": 0.1}' })).ok);
  await page.locator('#token input').fill('a-token-for-the-operator');
  await page.keyboard.press('Enter');
  await page.locator('.job', { hasText: 'owner bob' }).waitFor();
});
