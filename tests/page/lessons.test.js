// The Experiments view, on a server with no flags but a folder of a teacher's lessons.

import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { assertInSight, editor, hold, lines, openLesson, press, run, SCREENS, stage, texts, view } from './workbench.js';

const shared = stage({ flags: ['--experiments', fileURLToPath(new URL('lessons', import.meta.url))] });
const { scene } = shared;

const RAW = /`|not_run|CUDA_ERROR_|undefined,|\[object|\bNaN%/;
const litText = (page) => texts(view(page), '.line[aria-current] .text');

async function catalogue() {
  const { experiments } = await shared.get('/experiments');
  return Promise.all(experiments.map(async (summary) => ({ ...summary, ...await shared.get(`/experiments/${summary.name}`) })));
}

scene('the keyboard steps through a lesson’s program', '#experiments/managed-is-a-new-allocation', {}, async (page) => {
  assert.match(await page.locator('.finding').textContent(), /Pointer re-pointed/);
  assert.match(String(await litText(page)), /cudaMallocManaged/);
  assert.deepEqual(await texts(page, '.last-read code'), []);
  await page.keyboard.press('ArrowLeft');
  await page.keyboard.press('ArrowLeft');
  assert.match(String(await litText(page)), /number = 123/);
  assert.deepEqual(await texts(page, '.host .cell.changed'), ['123']);
  await page.getByRole('group', { name: 'CUDA C++' }).press('End');
  assert.deepEqual(await texts(page, '.managed .cell'), ['555']);
  assert.deepEqual(await texts(page, '.last-read .predicted code'), ['123']);

  await press(page, 'Steps');
  assert.deepEqual(await lines(page, '[aria-current]'), [6]);
  await page.locator('.steps .caption').nth(2).click();
  assert.match(await page.locator('.position').textContent(), /^step 2 let/);
  await press(page, /^Fixed/);
  assert.deepEqual(await texts(page, '.last-read code'), ['555']);
  await press(page, 'Start');
  await press(page, 'Next →');
  await press(page, 'Next →');
  assert.deepEqual(await texts(page, '.last-read code'), ['123']);
});

for (const viewport of SCREENS) {
  const isPhone = viewport.width < 600;
  scene(`every lesson is in sight, whole and steady at ${viewport.width}x${viewport.height}`, '#experiments', { viewport }, async (page) => {
    for (const lesson of await catalogue()) {
      await page.evaluate(() => scrollTo(0, 0));
      await openLesson(page, lesson);
      const parts = ['.line:is(.tone-error, .tone-warning, .tone-traffic)', '.position', ...isPhone ? ['.finding h4'] : ['.finding', '.explanation']];
      for (const part of parts) await assertInSight(view(page).locator(part), `${lesson.name} ${part}`);
      for (const side of [/^Broken/, /^Fixed/]) {
        await press(page, side);
        const faults = await view(page).evaluate(walkThrough, RAW.source);
        assert.deepEqual(faults, [], `${lesson.name} ${side}`);
      }
    }
  });
}

/** Runs in the page. Takes every step, and lists what went wrong. */
function walkThrough(root, raw) {
  const faults = new Set();
  const [start, , next] = root.querySelectorAll('.stepper button');
  const code = root.querySelector('.code');
  const layout = () => [code.clientHeight, code.scrollHeight, root.querySelector('.diagram').offsetHeight].join();
  const race = [...root.querySelectorAll('.race :is(.thread, .access, .contested)')].map((part) => part.getBoundingClientRect())
    .sort((a, b) => a.left - b.left);
  if (race.some((box, index) => box.left < race[index - 1]?.right - 1 || box.right > innerWidth)) faults.add('the race overlaps');
  start.click();
  const first = layout();
  for (let isLast = false; !isLast; next.click()) {
    isLast = next.ariaDisabled === 'true';
    const lit = [...code.querySelectorAll('[aria-current]')].at(-1)?.getBoundingClientRect();
    const pane = code.getBoundingClientRect();
    if (lit && (lit.top < pane.top || lit.bottom > pane.bottom)) faults.add('the current line is out of sight');
    if (layout() !== first) faults.add('the layout jumps');
    if (code.scrollWidth > code.clientWidth || document.documentElement.scrollWidth > innerWidth) faults.add('it is cut off');
    faults.add(root.innerText.match(raw)?.[0]);
  }
  return [...faults].filter(Boolean);
}

scene('every lesson opens in the editor as the scenario that it is, and runs with no flag', '#experiments', {}, async (page) => {
  await press(page, 'Steps');
  for (const lesson of await catalogue()) {
    await openLesson(page, lesson);
    const found = await texts(view(page), '.finding h4');
    await page.getByRole('link', { name: 'Edit broken' }).click();
    await run(page);
    assert.deepEqual(await texts(view(page), '.finding h4'), found, lesson.name);
    await page.goBack();
  }
});

scene('a lesson’s program opens in the editor', '#experiments/double-free', {}, async (page) => {
  await press(page, /^Fixed/);
  await page.getByRole('link', { name: 'Edit fixed' }).click();
  await editor(page).waitFor();
  assert.equal(await editor(page).inputValue(), (await shared.get('/experiments/double-free/programs')).fixed.text);
});

scene('a kernel’s race is on its lines in both listings, and the fix is marked', '#experiments/missing-barrier', {}, async (page) => {
  for (const form of ['CUDA C++', 'Steps']) {
    await press(page, form);
    await press(page, /^Broken/);
    assert.match(String(await texts(page, '.lesson .line.tone-error .text')), /= s\[/);
    assert.deepEqual((await texts(page, '.race .access')).sort(), ['loads', 'stores']);
    assert.doesNotMatch(await page.locator('.memory').textContent(), /may also/);
    await page.locator('.race .side:has(.store) .link').click();
    assert.match(String(await texts(page, '.pointed .text')), /s\[\w+\] =/);
    await press(page, /^Fixed/);
    assert.match(String(await texts(page, '.line.tone-changed .text')), /^\s*__syncthreads\(\);[^,]*$/);
  }
});

scene('a lesson on traffic pictures the warp before and after', '#experiments/transpose-bank-conflicts', {}, async (page) => {
  await page.getByText('32 wavefronts, where 1 would do').waitFor();
  assert.equal(await page.locator('.warp .waits').count(), 31);
  await press(page, /^Fixed/);
  await page.getByText('1 wavefront, the fewest possible').waitFor();
  assert.equal(await page.locator('.warp .waits').count(), 0);
});

scene('a teacher’s lesson with no program shows the export, with the current step lit', '#experiments/freed-twice', {}, async (page) => {
  await press(page, 'Start');
  for (const expected of [/cudaMalloc\(/, /malloc\(/, /check\(2, cudaFree/, /check\(3, cudaFree/]) {
    assert.match(String(await litText(page)), expected);
    await page.keyboard.press('ArrowRight');
  }
  const listed = await texts(page, '.lesson .line .text');
  const exported = await fetch(`${shared.server.url}/scenarios/cuda`, {
    method: 'POST', body: JSON.stringify((await shared.get('/experiments/freed-twice')).broken) });
  assert.equal(`${listed.join('\n')}\n`, await exported.text());
  assert.equal(await page.locator('optgroup[label=Other] option').count(), 1);
  assert.equal(await page.locator('main img').count(), 0);
});

scene('a teacher’s explanation keeps its paragraphs and its list', '#experiments/freed-twice', {}, async (page) => {
  await page.locator('.explanation').waitFor();
  assert.deepEqual(await page.locator('.explanation p').allInnerTexts(),
    ['Why. The first one gave a back.', 'Either:', '- free it once, or', '- set it to null.']);
});

scene('lessons are found by symptom, under their topics', '#experiments', {}, async (page) => {
  await press(page, 'Find by symptom');
  const finder = page.getByRole('dialog', { name: 'Find a lesson' });
  assert.equal(await finder.getByRole('link').count(), (await shared.get('/experiments')).experiments.length);
  const answered = () => finder.locator('[aria-busy]').waitFor({ state: 'detached' });
  await press(finder, 'slow');
  await answered();
  assert.deepEqual(await texts(finder, 'h3'), ['Memory traffic']);
  const query = finder.getByLabel('What do you see?');
  await query.fill('zzz');
  await finder.getByText('No lesson has those words').waitFor();
  await query.fill('CUDA error: an illegal memory access was encountered');
  await answered();
  assert.ok(await finder.locator('[href$=global-device-pointer]').count());
  await query.fill('my program hangs');
  await answered();
  assert.ok(await finder.locator('[href$=barrier-in-a-branch]').count());
  await query.fill('Segmentation fault (core dumped)');
  await query.press('Enter');
  await page.waitForURL(/host-loop-over-device-memory$/);
  await finder.waitFor({ state: 'hidden' });
});

scene('lessons are found by a learner’s own words, and by the telling ones', '#experiments', {}, async (page) => {
  await press(page, 'Find by symptom');
  const finder = page.getByRole('dialog', { name: 'Find a lesson' });
  const cases = [
    ['segfault', ['host-loop-over-device-memory'], 'strided-access'],
    ['my kernel is slow', ['strided-access', 'array-of-structs', 'transpose-bank-conflicts'], 'host-memory-in-a-kernel'],
    ['different every time', ['lost-updates', 'missing-barrier'], 'memset-takes-bytes'],
    ['all zeros', ['elements-for-bytes', 'too-many-threads'], 'double-free'],
    ['much slower than I expected', ['strided-access'], 'double-free'],
    ['nan in my output', ['fresh-memory-is-not-zero'], 'double-free'],
    ['forgot to synchronize', ['managed-read-too-early'], 'double-free'],
    ['it freezes', ['barrier-in-a-branch'], 'use-after-free'],
    ['out of memory', ['wrong-deallocator'], 'array-of-structs'],
    ['cp.async', ['async-copy-needs-a-wait'], 'double-free'],
    ['works without the graph', ['graph-after-a-free', 'graph-missing-dependency'], 'use-after-free'],
    ['my cublas result is transposed', ['cublas-is-column-major'], 'double-free'],
  ];
  for (const [query, wanted, unwanted] of cases) {
    await finder.getByLabel('What do you see?').fill(query);
    await finder.locator('[aria-busy]').waitFor({ state: 'detached' });
    const found = await finder.locator('a.option').evaluateAll((links) => links.map(({ hash }) => hash.split('/')[1]));
    assert.deepEqual([...wanted, unwanted].filter((name) => found.includes(name)), wanted, `${query}: ${found}`);
  }
});

scene('Back and Forward change the lesson, even while one is loading', '#experiments', {}, async (page) => {
  const [first, second, third] = await catalogue();
  const shows = ({ question }) => page.locator('.lesson:not([aria-busy]) h2', { hasText: question.replaceAll('`', '') }).waitFor();
  await shows(first);
  await press(page, 'Next question');
  await shows(second);
  await page.goBack();
  await shows(first);
  await page.goForward();
  await shows(second);
  const held = await hold(page, `**/${third.name}/run?*`);
  await Promise.all([page.waitForRequest(`**/${third.name}/run?*`), press(page, 'Next question')]);
  await page.goBack();
  await shows(second);
  await Promise.all([page.waitForResponse(`**/${third.name}/run?*`), held.release()]);
  await shows(second);
  assert.equal(await page.getByLabel('Experiment', { exact: true }).inputValue(), second.name);
});

scene('a failed first load breaks neither view', '', { refusals: [503, 404] }, async (page) => {
  await page.route('**/experiments', (route) => route.fulfill({ status: 503, json: { detail: 'not now' } }));
  await press(page, 'Start from…');
  await page.getByRole('alert').filter({ hasText: 'Not now' }).waitFor();
  await press(page, /any server/);
  await run(page);
  await page.getByRole('link', { name: 'Experiments', exact: true }).click();
  for (const name of ['Steps', 'Next question', 'Find by symptom']) {
    await press(page, name);
    await page.getByRole('alert').filter({ hasText: 'Not now' }).waitFor();
  }
  await page.unroute('**/experiments');
  await press(page, 'Try again');
  await page.locator('.explanation').waitFor();

  await page.goto(`${shared.server.url}/#experiments/no-such-%-lesson`);
  await page.getByRole('alert').filter({ hasText: 'no-such' }).waitFor();
  await press(page, 'Next question');
  await page.locator('.explanation').waitFor();
});
