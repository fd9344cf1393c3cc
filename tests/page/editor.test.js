// The editor on a server with no flags: typing, scenarios, refusals and what is said of a run.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';
import { startServer, visit } from './harness.js';
import { assertInSight, editor, hold, lines, press, run, SCREENS, stage, texts, view } from './workbench.js';

const shared = stage();
const { scene } = shared;

const TWO_READS = `# Comments and flow style must not shift the captions.
steps:
  # - {op: sync}
  - {op: alloc, name: a, space: host, dtype: i32, len: 1}
  - op: write
    to: a
    values: [1]
  - {op: read, from: a}
  - {op: write, to: a,
     values: [2]}
  - {op: read, from: a}
`;
const DOUBLE_FREE = `steps:
  - {op: alloc, name: a, space: device, dtype: i32, len: 4}
  - {op: free, pointer: a}
  - {op: free, pointer: a}
`;

scene('the page opens on the editor, which tells what it holds and colours it', '', {}, async (page) => {
  assert.equal(await page.locator('nav a').first().getAttribute('aria-current'), 'page');
  assert.equal(await page.locator('.kind').textContent(), 'CUDA program');
  assert.ok((await texts(page, '.code-cuda')).includes('cudaMalloc'));
  await editor(page).fill('source: |\n  /* one\n  two */ __shared__\nsteps: [] # int');
  assert.equal(await page.locator('.kind').textContent(), 'Scenario');
  assert.deepEqual(await lines(page, ''), [1, 2, 3, 4]);
  assert.deepEqual(await texts(page, '.code-comment'), ['/* one', '  two */', '# int']);
  assert.deepEqual(await texts(page, '.code-cuda'), ['__shared__']);
});

scene('indenting can be undone, and Tab never traps the keyboard', '', {}, async (page) => {
  await editor(page).fill('{\n  a;');
  await page.keyboard.press('Enter');
  await page.keyboard.press('Tab');
  assert.equal(await editor(page).inputValue(), '{\n  a;\n    ');
  await page.keyboard.press('Control+a');
  await page.keyboard.press('Shift+Tab');
  assert.equal(await editor(page).inputValue(), '{\na;\n  ');
  await page.keyboard.press('Control+z');
  assert.deepEqual(await texts(page, '.editable .line'), ['{', '  a;', '    ']);
  await page.keyboard.press('Escape');
  await page.keyboard.press('Tab');
  await page.keyboard.press('Shift+Tab');
  await page.keyboard.press('Shift+Tab');
  assert.equal(await page.evaluate(() => document.activeElement.textContent), 'Share');
});

scene('text that an input method is composing shows at once', '', {}, async (page) => {
  await editor(page).fill('// ');
  const devtools = await page.context().newCDPSession(page);
  await devtools.send('Input.imeSetComposition', { text: 'だい', selectionStart: 2, selectionEnd: 2 });
  assert.deepEqual(await texts(page, '.editable .line'), ['// だい']);
  await devtools.send('Input.insertText', { text: '大' });
  assert.deepEqual(await texts(page, '.editable .line'), ['// 大']);
});

scene('the coloured text wraps exactly as the textarea does, at any width', '', {}, async (page) => {
  const long = (index) => `${'\t'.repeat(index % 3)}if (a[${index}] <= 1.5f) f("${'x'.repeat(index)}", -n); // ${'大 word '.repeat(index % 9)}`;
  await editor(page).fill(Array.from({ length: 70 }, (_, index) => long(index)).join('\n'));
  for (let width = 340; width < 1500; width += 53) {
    await page.setViewportSize({ width, height: 720 });
    const [typed, coloured] = await editor(page).evaluate((area) => {
      area.style.height = '0';
      const height = area.scrollHeight;
      area.style.height = '';
      return [height, area.previousSibling.lastChild.getBoundingClientRect().bottom - area.getBoundingClientRect().top];
    });
    assert.ok(Math.abs(typed - coloured) < 2, `${typed} and ${coloured} at ${width}`);
  }
});

scene('a keystroke in 3,000 lines redraws only its own, and the caret stays in sight', '', { permissions: ['clipboard-read', 'clipboard-write'] }, async (page) => {
  const text = Array.from({ length: 3000 }, (_, index) => `__device__ int f${index}(int x) { return x * ${index}; }`).join('\n');
  await page.evaluate((copied) => navigator.clipboard.writeText(copied), text);
  await editor(page).press('Control+a');
  await page.keyboard.press('Control+v');
  await page.locator('.line[data-number="3000"] .code-keyword').first().waitFor();
  await assertInSight(page.locator('.line[data-number="3000"]'));
  assert.ok(await page.locator('.line:has(.text)').count() < 500);
  await page.keyboard.press('Control+Home');
  await page.evaluate(() => {
    window.redrawn = new Set();
    new MutationObserver((records) => records.forEach(({ target }) => window.redrawn.add(target)))
      .observe(document.querySelector('.lines'), { childList: true, subtree: true });
  });
  await page.keyboard.type('int a;');
  assert.equal(await page.evaluate(() => window.redrawn.size), 1);
  await page.keyboard.press('Enter');
  await page.keyboard.press('Control+End');
  await page.locator('.line[data-number="3001"]', { hasText: 'f2999' }).waitFor();
});

scene('stepping lights the step’s own line, and "Last read" follows it', '', {}, async (page) => {
  await run(page, TWO_READS);
  const seen = [];
  await page.getByRole('button', { name: 'Start', exact: true }).click();
  for (let step = 0; step < 5; step += 1) {
    seen.push([...await lines(page, '[aria-current]'), (await texts(page, '.position .caption'))[0].trim(), ...await texts(page, '.last-read code')]);
    await page.keyboard.press('ArrowRight');
  }
  assert.deepEqual(seen, [
    [4, 'alloc a in host i32 len=1'], [5, 'write a = [1]'], [8, 'read a', '1'], [9, 'write a = [2]', '1'], [11, 'read a', '2']]);
});

scene('JSON keeps its integers, and notes stay text', '', {}, async (page) => {
  await run(page, `{"steps": [
    {"op": "alloc", "name": "a", "space": "host", "dtype": "u64", "len": 1},
    {"op": "write", "to": "a", "values": [18446744073709551615]}, {"op": "read", "from": "a", "note": "<img src=x>"}]}`);
  assert.equal(await page.locator('.last-read code').textContent(), '18446744073709551615');
  assert.equal(await page.locator('.note').textContent(), '<img src=x>');
  assert.equal(await page.locator('main img').count(), 0);
});

scene('the diagram says where the model stops, in words', '', {}, async (page) => {
  await run(page, 'steps:\n  - {op: alloc, name: a, space: device, dtype: i32, len: 4}\n  - {op: write, to: a, fill: 1}\n  - {op: sync}');
  await press(page, 'Next →');
  await page.getByText('picture ends at step').waitFor();
  assert.equal(await page.locator('.position .status').textContent(), 'not run');
  await run(page, `steps:\n${'- op: sync\n'.repeat(250)}`);
  await page.getByText('picture ends at step 199').waitFor();
});

scene('a scenario that is not valid is marked on the line at fault', '', { refusals: [400, 422] }, async (page) => {
  const cases = [
    [TWO_READS.replace('to: a\n', 'to: b\n'), 5, /Step 1, to: unknown name b/],
    [TWO_READS.replace('[2]', '[2, x]'), 9, /Step 3/],
    [`${DOUBLE_FREE}titel: x\n`, 5, /titel/],
    [DOUBLE_FREE.replace('len: 4}', 'len: 4]'), 2, /Not valid YAML/],
    ['{\n "steps": [\n  // First.\n  {"op": "sync"}\n ]\n}', 3, /JSON has no comments/],
    ['/* Mine. */\n{"steps": []}', 1, /JSON has no comments/],
    ['{"steps": [\n {"op": "sync"}\n {"op": "sync"}\n]}', 3, /Not valid JSON/],
    ['steps:\n  - op: sync\n\u00a0\u00a0  note: x', 3, /no-break space/],
    ['steps:\n  - op: sync\n    at line 1: a\n    at line 1: b', 4, /given again/],
    ['steps:\n  - op: sync\n    note: first: wait', 3, /out of place/],
  ];
  for (const [text, line, message] of cases) {
    await run(page, text);
    const said = await page.getByRole('alert').textContent();
    assert.match(said, message);
    assert.doesNotMatch(said, /`|\w\[\d/);
    assert.deepEqual(await lines(page, '.tone-error'), [line], said);
  }
});

scene('an edit takes the verdict and the link away, moves the marks, and undo brings the verdict back', '', {}, async (page) => {
  await run(page, DOUBLE_FREE);
  await press(page, 'Share');
  await page.getByLabel(/^Link/).waitFor();
  await editor(page).press('Control+Home');
  await page.keyboard.press('Enter');
  assert.deepEqual(await texts(page, '.verdict .badge'), ['Edited since this run']);
  assert.equal(await page.getByLabel(/^Link/).count(), 0);
  assert.equal(new URL(page.url()).hash, '#editor');
  assert.deepEqual(await lines(page, '.tone-error'), [5]);
  await page.keyboard.press('Control+z');
  assert.equal((await texts(page, '.verdict .badge'))[0], '1 finding');
  assert.deepEqual(await lines(page, '.tone-error'), [4]);
});

scene('a run under way shows, happens once, and is not taken for a later text’s', '', {}, async (page) => {
  const held = await hold(page, '**/scenarios?*');
  await editor(page).fill(TWO_READS);
  await page.getByRole('button', { name: 'Run', exact: true }).dblclick();
  await page.getByText('Running…').waitFor();
  await editor(page).press('Control+Enter');
  await editor(page).fill(DOUBLE_FREE);
  held.release();
  await page.getByText('Edited since this run').waitFor();
  assert.equal(await page.getByText('No findings').count(), 0);
  assert.equal(held.count, 1);
});

scene('where programs or kernels are off, the page names the command', '', { refusals: [403] }, async (page) => {
  await run(page, 'source: "__global__ void k() {}"\nsteps: [{op: launch, kernel: k}]');
  assert.equal(await page.locator('.command').textContent(), 'gpumem --allow-kernel-source');
  await run(page, 'int main() {}');
  assert.equal(await page.locator('.command').textContent(), 'gpumem --allow-programs');
  await press(page, 'a scenario');
  await run(page);
  assert.equal(await page.locator('.last-read code').textContent(), '2, 4, 6, 8');
});

test('where nvcc is missing, the page names the command that fetches it', async (t) => {
  const server = await startServer('--allow-programs', '--nvcc', '/no/such/nvcc');
  t.after(server.stop);
  await visit(shared.browser, server.url, { refusals: [409] }, async (page) => {
    await run(page);
    assert.equal(await page.locator('.command').textContent(), 'gpumem --allow-programs --fetch-toolkit');
  });
});

scene('a file is opened in its encoding and saved, and one that is not text is refused', '', {}, async (page) => {
  const text = '// größer\nint main() {}\n';
  const crlf = text.replaceAll('\n', '\r\n');
  for (const [encoding, written] of [['latin1', text], ['utf8', `\ufeff${crlf}`], ['utf16le', `\ufeff${crlf}`]]) {
    const [chooser] = await Promise.all([page.waitForEvent('filechooser'), press(page, 'Open')]);
    await chooser.setFiles({ name: `${encoding}.cu`, mimeType: 'text/plain', buffer: Buffer.from(written, encoding) });
    await page.getByText(`${encoding}.cu · CUDA program`).waitFor();
    const isUnicode = encoding !== 'latin1';
    assert.equal(await editor(page).inputValue(), isUnicode ? text : '// gr\ufffd\ufffder\nint main() {}\n');
    assert.equal(await page.getByText('Bytes that are not UTF-8').count(), isUnicode ? 0 : 1);
  }
  await view(page).locator('input[type=file]').setInputFiles({ name: 'a.out', mimeType: 'text/plain', buffer: Buffer.from([127, 0, 1]) });
  await page.getByText('a.out is not text').waitFor();
  const [file] = await Promise.all([page.waitForEvent('download'), press(page, 'Save')]);
  assert.deepEqual([file.suggestedFilename(), await readFile(await file.path(), 'utf8')], ['utf16le.cu', text]);
});

scene('a scenario turns into CUDA C++, and back again', '', {}, async (page) => {
  await editor(page).fill(DOUBLE_FREE);
  await press(page, 'Turn into CUDA C++');
  await page.locator('.editable .code-cuda', { hasText: 'cudaMalloc' }).waitFor();
  await press(page, 'Bring it back');
  assert.equal(await editor(page).inputValue(), DOUBLE_FREE);
});

for (const viewport of SCREENS) {
  scene(`what Run gives is in sight at ${viewport.width}x${viewport.height}`, '', { viewport, refusals: [403, 422] }, async (page) => {
    await run(page);
    await assertInSight(page.locator('.command'));
    await run(page, `${'# padding\n'.repeat(90)}${DOUBLE_FREE}${'# padding\n'.repeat(90)}`);
    for (const part of ['.verdict', '.finding', '.line.tone-error', '.stepper', '.bar']) await assertInSight(view(page).locator(part));
    await press(page, '← Back');
    for (const part of ['.memory', '.line[aria-current]']) await assertInSight(view(page).locator(part));
    await run(page, 'steps: [{op: nothing}]');
    await assertInSight(page.locator('.finding'));
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  });
}
