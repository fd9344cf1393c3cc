// What the next person at a browser can get back of the last one's: by Back, from /docs, in another tab, or by a retry.

import assert from 'node:assert/strict';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, before, test } from 'node:test';
import { startBrowser, startServer, visit } from './harness.js';
import { call, holdRequests, press, shows } from './looking.js';
import { editor } from './workbench.js';

const TOKENS = { ada: 'token-of-ada', bob: 'token-of-bob' };
/** Ada's token, what she types, and what her buffer holds. */
const ADAS = /token-of-ada|private|424242/;
const CELLS = '.elements .cell';
const browsers = {};
before(async () => {
  browsers.keeping = await startBrowser({ keepsPages: true });
  browsers.reloading = await startBrowser();
});
after(() => Promise.all(Object.values(browsers).map((browser) => browser.close())));

/** It begins on Buffers, with Ada's token and her one buffer on show. */
const scene = (name, act, browser = 'keeping') => test(name, async (t) => {
  const folder = await mkdtemp(join(tmpdir(), 'gpumem-page-'));
  t.after(() => rm(folder, { recursive: true }));
  const allow = (...names) => writeFile(join(folder, 'tokens'), names.map((each) => `${each}:${TOKENS[each]}\n`).join(''));
  await allow('ada', 'bob');
  const { url, stop, hangUp } = await startServer('--token-file', join(folder, 'tokens'));
  t.after(stop);
  async function revokeAda() {
    await allow('bob');
    hangUp();
    while ((await fetch(`${url}/device`, { headers: { Authorization: `Bearer ${TOKENS.ada}` } })).ok);
  }
  await call(`${url}/buffers`, 'POST', { data: [424242] }, TOKENS.ada);
  await visit(browsers[browser], `${url}/#buffers`, { refusals: [401] }, async (page) => {
    await give(page, 'ada');
    await shows(page, CELLS, ['424242']);
    await act(page, { url, revokeAda });
  });
});

const go = (page, name) => page.getByRole('link', { name }).click();

async function give(page, name) {
  await page.locator('#token input').fill(TOKENS[name]);
  await page.keyboard.press('Enter');
  await shows(page, '#identity', [`Token: ${name}`]);
}

const LEAVINGS = {
  async Forget(page) {
    await press(page, 'Token: ada');
    await press(page, 'Forget');
  },
  async 'a switch'(page) {
    await press(page, 'Token: ada');
    await give(page, 'bob');
  },
};

/** All that is on the page, in its fields, or kept beyond the tab. */
const everything = (page) => page.evaluate(() => JSON.stringify(
  [document.body.textContent, [...document.querySelectorAll('input, textarea')].map(({ value }) => value), localStorage]));

/** Playwright's `goBack` waits for a load, which a restored page does not have. @param {string} selector of what is then shown */
async function goBackTo(page, selector) {
  await page.evaluate(() => history.back());
  await page.locator(selector).first().waitFor();
}

/** In /docs. @returns {Promise<string>} the Curl box and the reply */
async function listBuffers(page) {
  const block = page.locator('.opblock-get:has([data-path="/buffers"])');
  await block.waitFor();
  if (!(await block.evaluate((node) => node.matches('.is-open')))) await block.locator('.opblock-summary-control').click();
  await block.locator('.try-out__btn').click();
  await block.locator('.execute').click();
  await block.locator('.live-responses-table').waitFor();
  return block.locator('.responses-inner').innerText();
}

scene('Back restores the page as it was while the token is the same', async (page) => {
  await page.evaluate(() => { window.isKept = true; });
  await go(page, 'API');
  await page.locator('.opblock').first().waitFor();
  await goBackTo(page, CELLS);
  assert.equal(await page.evaluate(() => window.isKept), true, 'the back/forward cache is off');
});

for (const browser of ['keeping', 'reloading']) {
  for (const [leaving, leave] of Object.entries(LEAVINGS)) {
    scene(`after ${leaving}, Back shows nothing of the old token in a browser that is ${browser} pages`, async (page) => {
      await page.reload();
      await page.getByLabel('Values').fill('private');
      await go(page, 'Editor');
      await editor(page).fill('int main() { return private; }');
      await page.getByText('Arguments and input').click();
      await page.getByLabel('Standard input').fill('private');
      await go(page, 'Buffers');
      await go(page, 'API');
      assert.match(await listBuffers(page), ADAS);
      await go(page, 'Back to the page');
      await leave(page);

      await goBackTo(page, '.opblock');
      assert.doesNotMatch(await everything(page), ADAS);
      assert.doesNotMatch(await listBuffers(page), /token-of-ada|buf-/);
      while (page.url().includes('/docs#')) {
        const from = page.url();
        await page.evaluate(() => history.back());
        await page.waitForFunction((old) => location.href !== old, from);
      }
      if (page.url().includes('/docs')) await goBackTo(page, '#identity');
      await shows(page, '#identity', [leaving === 'Forget' ? 'Enter token' : 'Token: bob']);
      await page.locator(leaving === 'Forget' ? '#token input' : '#view-buffers .empty').waitFor();
      assert.doesNotMatch(await everything(page), ADAS);
    }, browser);
  }
}

scene('Back does not open what the last user shared', async (page) => {
  await go(page, 'Editor');
  await editor(page).fill('int main() { return private; }');
  await press(page, 'Share');
  await go(page, 'Buffers');
  await LEAVINGS['a switch'](page);
  await goBackTo(page, '#view-editor');
  assert.doesNotMatch(await everything(page), ADAS);
  assert.equal(new URL(page.url()).hash, '#editor');
});

scene('Logout and Authorize in /docs hold for the whole tab', async (page) => {
  const dialog = page.locator('.dialog-ux');
  await go(page, 'Editor');
  await editor(page).fill('int main() { return private; }');
  await go(page, 'API');
  await listBuffers(page);
  await page.locator('.btn.authorize').click();
  await dialog.getByText('Logout').click();
  await dialog.getByText('Close').click();
  assert.doesNotMatch(await everything(page), ADAS);
  await page.reload();
  assert.match(await listBuffers(page), /needs the header/);
  await go(page, 'Back to the page');
  await shows(page, '#identity', ['Enter token']);
  assert.doesNotMatch(await everything(page), ADAS);

  await go(page, 'API');
  await page.locator('.btn.authorize').click();
  await dialog.locator('input').fill(TOKENS.ada);
  await dialog.getByText('Authorize', { exact: true }).click();
  await dialog.getByText('Close').click();
  await go(page, 'Back to the page');
  await shows(page, '#identity', ['Token: ada']);
  assert.match(await editor(page).inputValue(), /private/);
});

scene('Forget reaches the other tabs that have that token, and no others', async (page, { url }) => {
  const [adas, bobs] = [await page.context().newPage(), await page.context().newPage()];
  for (const [tab, name] of [[adas, 'ada'], [bobs, 'bob']]) {
    await tab.goto(`${url}/#buffers`);
    await give(tab, name);
  }
  await go(adas, 'Editor');
  await editor(adas).fill('int main() { return private; }');
  await LEAVINGS.Forget(page);
  await shows(adas, '#identity', ['Enter token']);
  assert.doesNotMatch(await everything(adas), ADAS);
  await bobs.reload();
  await shows(bobs, '#identity', ['Token: bob']);
});

/** Once the page has settled with Bob's token, he still has no buffer. */
async function assertNotReplayed(page, url) {
  await shows(page, '#identity', ['Token: bob']);
  await page.locator('html:not(.waiting) #view-buffers .empty').waitFor();
  assert.deepEqual((await call(`${url}/buffers`, 'GET', undefined, TOKENS.bob)).buffers, []);
}

scene('a request that was refused is not sent again with the next token', async (page, { url, revokeAda }) => {
  await revokeAda();
  await press(page, 'Create');
  await give(page, 'bob');
  await assertNotReplayed(page, url);
});

scene('nor is one whose refusal comes after a switch', async (page, { url, revokeAda }) => {
  const release = await holdRequests(page, '**/buffers');
  await press(page, 'Create');
  await revokeAda();
  await LEAVINGS['a switch'](page);
  release();
  await assertNotReplayed(page, url);
});

scene('nor is one from a page that was loaded with a token that no longer holds', async (page, { revokeAda }) => {
  await go(page, 'Editor');
  await editor(page).fill('steps: [{op: sync}]');
  await revokeAda();
  await page.reload();
  await press(page, 'Run');
  await give(page, 'bob');
  assert.equal(await page.locator('.result').getAttribute('data-state'), 'empty');
});

scene('the texts of a token that was refused can still be put away', async (page, { revokeAda }) => {
  await go(page, 'Editor');
  await editor(page).fill('int main() { return private; }');
  await revokeAda();
  await press(page, 'Run');
  await press(page, 'Forget');
  assert.doesNotMatch(await everything(page), ADAS);
});
