// Nothing that a user wrote is lost, and a link gives the whole text or says that it cannot.

import assert from 'node:assert/strict';
import { editor, press, run, stage, texts } from './workbench.js';

const shared = stage();
const { scene } = shared;

const MINE = '// my own work\nint main() {}\n';
const THEIRS = 'steps:\n  - op: sync\n    note: größer → 大\n';

async function earlierTexts(page) {
  await press(page, 'Start from…');
  const listed = await texts(page, '.drafts code');
  await press(page, 'Close');
  return listed;
}

async function linkTo(page, text) {
  await editor(page).fill(text);
  await press(page, 'Share');
  return page.getByLabel(/^Link/).inputValue();
}

const holds = (page, text) => page.waitForFunction((wanted) => document.querySelector('.editable textarea')?.value === wanted, text);

scene('the text and its arguments survive a reload, leaving the site, and closing the tab', '', {}, async (page) => {
  await editor(page).fill(MINE);
  await page.getByText('Arguments and input').click();
  await page.getByLabel('Arguments', { exact: true }).fill('-n 3');
  await page.reload();
  await holds(page, MINE);
  await page.goto('about:blank');
  await page.goBack();
  await holds(page, MINE);
  assert.deepEqual(await earlierTexts(page), []);
  const later = await page.context().newPage();
  await page.close();
  await later.goto(shared.server.url);
  await holds(later, MINE);
  assert.equal(await later.getByLabel('Arguments', { exact: true }).inputValue(), '-n 3');
});

scene('"Start from…" chooses nothing on an arrow key, and keeps what it replaces', '', {}, async (page) => {
  await editor(page).fill(MINE);
  await page.getByRole('button', { name: 'Start from…' }).press('ArrowDown');
  await page.keyboard.press('Enter');
  await page.keyboard.press('ArrowDown');
  assert.equal(await editor(page).inputValue(), MINE);
  await press(page, /any server/);
  await editor(page).press('Control+z');
  await holds(page, MINE);

  await press(page, 'Start from…');
  await press(page, 'Memory is freed once, broken');
  await page.getByRole('button', { name: 'Bring it back' }).waitFor();
  await editor(page).pressSequentially('# edited\n');
  await page.reload();
  await press(page, 'Start from…');
  await press(page, /my own work/);
  await holds(page, MINE);
  assert.deepEqual(await earlierTexts(page), ['# edited']);
});

scene('pasting over everything keeps the old text, until it is deleted', '', {}, async (page) => {
  await editor(page).fill(MINE);
  await editor(page).fill(THEIRS);
  assert.deepEqual(await earlierTexts(page), ['// my own work']);
  await press(page, 'Start from…');
  await press(page, 'Delete');
  await page.reload();
  assert.deepEqual(await earlierTexts(page), []);
});

scene('"Edit broken" keeps the user’s text, and Back keeps their edits to the lesson', '#editor', {}, async (page) => {
  await editor(page).fill(MINE);
  await page.getByRole('link', { name: 'Experiments', exact: true }).click();
  await page.getByRole('link', { name: 'Edit broken' }).click();
  await page.getByRole('button', { name: 'Bring it back' }).waitFor();
  await editor(page).pressSequentially('// edited\n');
  const edited = await editor(page).inputValue();
  await page.getByRole('link', { name: 'Buffers' }).click();
  for (const move of ['goBack', 'reload', 'goBack', 'goBack', 'goForward', 'goForward']) {
    await page[move]();
    assert.equal(await editor(page).inputValue(), edited, move);
  }
  assert.deepEqual(await earlierTexts(page), ['// my own work']);
});

scene('Back to a link that was opened before does not undo later edits', '', {}, async (page) => {
  await linkTo(page, THEIRS);
  await page.getByRole('link', { name: 'Editor', exact: true }).click();
  await editor(page).fill(MINE);
  await page.goBack();
  await page.waitForURL(/#editor$/);
  assert.equal(await editor(page).inputValue(), MINE);
});

scene('a shared link fills the editor, runs nothing, and keeps what was there', '', {}, async (page) => {
  const link = await linkTo(page, THEIRS);
  await editor(page).fill(MINE);
  await page.goto('about:blank');
  const methods = new Set();
  page.on('request', (request) => methods.add(request.method()));
  await page.goto(link, { waitUntil: 'networkidle' });
  assert.equal(await editor(page).inputValue(), THEIRS);
  assert.deepEqual([...methods], ['GET']);
  await press(page, 'Bring it back');
  await holds(page, MINE);
});

scene('a link that was cut short opens nothing, and a link of the first form still opens', '', {}, async (page) => {
  const link = await linkTo(page, `${THEIRS}  - op: sync\n`);
  await editor(page).fill(MINE);
  await page.goto(link.slice(0, -16));
  await page.getByRole('alert').filter({ hasText: 'cut short' }).waitFor();
  assert.equal(await editor(page).inputValue(), MINE);

  await page.goto(`${shared.server.url}/#editor/${Buffer.from(THEIRS).toString('base64url')}`);
  await holds(page, THEIRS);
  await run(page);
  await page.getByText('cannot show whether it was cut short').waitFor();
});

scene('two tabs each keep their own text, even when one is a copy of the other', '', {}, async (page) => {
  await editor(page).fill('int main() {}');
  // A window that a page opens starts with a copy of its session, as a duplicated tab does.
  const [copy] = await Promise.all([page.waitForEvent('popup'), page.evaluate(() => { open(location.href); })]);
  await holds(copy, 'int main() {}');
  for (const [tab, comment] of [[copy, '// second\n'], [page, '// first\n']]) {
    await editor(tab).press('Control+Home');
    await editor(tab).pressSequentially(comment);
  }
  await Promise.all([page.reload(), copy.reload()]);
  await holds(page, '// first\nint main() {}');
  await holds(copy, '// second\nint main() {}');
  await copy.close();
  assert.deepEqual(await earlierTexts(page), ['// second']);
});

scene('a browser with no room says so, and asks before the text is replaced', '', {}, async (page) => {
  await page.evaluate(() => {
    for (let size = 2 ** 23; size >= 1; size /= 2) {
      try {
        localStorage.setItem(String(size), 'x'.repeat(size));
      } catch {
        // A smaller one may still fit.
      }
    }
  });
  await editor(page).fill(MINE);
  await page.getByText('no room to keep your text').waitFor();
  page.once('dialog', (dialog) => dialog.dismiss());
  await press(page, 'Start from…');
  await press(page, /any server/);
  assert.equal(await editor(page).inputValue(), MINE);
});

scene('writing over most of a text keeps it, and a deleted one can be brought back', '', {}, async (page) => {
  await editor(page).fill(MINE);
  await editor(page).evaluate((area) => area.setSelectionRange(1, area.value.length - 1));
  await page.keyboard.insertText('/ other');
  await press(page, 'Start from…');
  await press(page, 'Delete');
  await page.locator('.drafts').waitFor({ state: 'detached' });
  await press(page, 'Undo');
  await page.reload();
  assert.deepEqual(await earlierTexts(page), ['// my own work']);
});
