// Verified patches and hints in the editor.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { patched } from '../../web/diff.js';
import { editor, hold, lines, press, run, stage, texts, TOOLKIT } from './workbench.js';

const { scene } = stage(TOOLKIT);

const program = (wait, free) => `#include <cstdio>
__global__ void set(int *p) { *p = 7; }
int main() {
    int *answer, *pinned;
    cudaMallocManaged(&answer, sizeof(int));
    set<<<1, 1>>>(answer);
${wait}    printf("<b>%d</b>\\n", *answer);

    cudaMallocHost(&pinned, sizeof(int));
    ${free}(pinned);
}`;
const WAIT = '    cudaDeviceSynchronize();\n';
const BROKEN = program('', 'cudaFreeHost');
const FIXED = program(WAIT, 'cudaFreeHost');
const patchShown = (page) => page.locator('.patch pre').first().waitFor({ timeout: 120_000 });

test('a diff applies to a text with no last line break', () => {
  const diff = '--- a/m\n+++ b/m\n@@ -1,3 +1,4 @@\n+z\n a\n\n-b\n\\ No newline at end of file\n+c\n\\ No newline at end of file\n';
  assert.equal(patched(diff, 'a\n\nb'), 'z\na\n\nc');
});

scene('a finding does not wait for its patch, which applies, and is undone by the button or by the keyboard', '', {}, async (page) => {
  const held = await hold(page, '**/programs?patch=true');
  await run(page, BROKEN);
  assert.deepEqual(await texts(page, '.finding .patch'), ['Looking for a patch…']);
  held.release();
  await patchShown(page);
  assert.deepEqual(await texts(page, '.patch ins'), [`+${WAIT.trimEnd()}`]);
  assert.equal(await editor(page).inputValue(), BROKEN);

  await press(page, 'Apply patch');
  assert.equal(await editor(page).inputValue(), FIXED);
  await press(page, 'Undo');
  assert.equal(await editor(page).inputValue(), BROKEN);
  assert.deepEqual(await lines(page, '.tone-error'), [7]);
  await press(page, 'Apply patch');
  await editor(page).press('Control+z');
  assert.equal(await editor(page).inputValue(), BROKEN);

  await press(page, 'Apply patch');
  await run(page);
  assert.match(await page.locator('.verdict').first().textContent(), /No findings/);
  assert.equal(held.count, 1);
});

scene('a patch does not apply to a text that has changed, even while it was on its way', '', {}, async (page) => {
  const held = await hold(page, '**/programs?patch=true');
  await run(page, BROKEN);
  await editor(page).fill(`// Mine.\n${BROKEN}`);
  held.release();
  await patchShown(page);
  assert.ok(await page.getByRole('button', { name: 'Apply patch' }).isDisabled());
  assert.ok(await page.getByText('The text has changed.').isVisible());
  await editor(page).fill(BROKEN);
  await press(page, 'Apply patch');
  await editor(page).fill(`// Mine.\n${FIXED}`);
  assert.equal(await page.getByRole('button', { name: 'Undo' }).count(), 0);
});

scene('several patches apply at once', '', {}, async (page) => {
  await run(page, program('', 'cudaFree'));
  await patchShown(page);
  await page.getByRole('button', { name: 'Apply all patches' }).first().click();
  assert.equal(await editor(page).inputValue(), FIXED);
});

scene('a hint has a card and a mark, and is no finding', '', {}, async (page) => {
  await page.route('**/programs?*', async (route) => {
    const { report } = JSON.parse((await (await route.fetch({ timeout: 60_000 })).text()).trim().split('\n').at(-1));
    report.hints = [{ kind: 'unused_result', message: 'Nothing reads `answer`.', file: 'main.cu', line: 6 }];
    await route.fulfill({ body: `${JSON.stringify({ report })}\n` });
  });
  await run(page, FIXED);
  assert.match(await page.locator('.finding.tone-hint').textContent(), /Unused result line 6 hint.*Nothing reads answer/);
  assert.deepEqual(await lines(page, '.tone-hint'), [6]);
  assert.match(await page.locator('.verdict').first().textContent(), /No findings1 hint/);
});
