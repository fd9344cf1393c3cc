// Reports that an H100 really gave, played back unchanged in answer to the requests that they were recorded for.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { assertInSight, editor, lines, openLesson, press, run, SCREENS, stage, texts, view } from './workbench.js';

const shared = stage();
const { scene } = shared;

const recorded = (file) => readFileSync(new URL(`../fixtures/${file}`, import.meta.url), 'utf8').trim().split('\n').map((line) => JSON.parse(line));
const LESSONS = recorded('h100-reports.jsonl');
const RUNS = recorded('h100-differing.jsonl');
const badges = (page) => texts(view(page), '.verdict .badge');

async function replay(page, name) {
  const { route: path, request, report } = RUNS.find((each) => each.name === name);
  let asked;
  await page.route(`**${path}?*`, (route) => {
    asked = route.request().postDataJSON();
    return route.fulfill(route.request().url().includes('progress=true') ? { body: `${JSON.stringify({ report })}\n` } : { json: report });
  });
  await run(page, path === '/programs' ? request.source : JSON.stringify(request));
  assert.equal(asked.source, request.source);
}

scene('every lesson shows an H100’s report as observed', '#experiments', {}, async (page) => {
  await page.route('**/run?*', (route) => {
    const { broken, fixed } = LESSONS.find(({ name }) => route.request().url().includes(`/${name}/`));
    return route.fulfill({ json: { broken, fixed } });
  });
  await page.reload();
  for (const { name, ...reports } of LESSONS) {
    await openLesson(page, { ...await shared.get(`/experiments/${name}`), name });
    for (const side of ['broken', 'fixed']) {
      await press(page, new RegExp(`^${side}`, 'i'));
      await page.getByRole('group', { name: 'CUDA C++' }).press('End');
      assert.equal((await badges(page)).at(-1), '● Observed on the GPU', name);
      const read = reports[side].steps.findLast(({ values }) => values);
      const shown = await texts(page, '.last-read .observed code');
      assert.deepEqual(shown.map((values) => values.split(', ')[0]), read ? [String(read.values[0])] : [], name);
      assert.doesNotMatch(await page.locator('.lesson .result').innerText(), /predicted|differs from the model|CUDA_ERROR/i, name);
    }
  }
});

for (const viewport of SCREENS) {
  scene(`a scenario that differs from the model says where, at ${viewport.width}x${viewport.height}`, '', { viewport }, async (page) => {
    await replay(page, 'scenario-differs');
    assert.deepEqual((await badges(page)).slice(-2), ['Differs from the model', '● Observed on the GPU']);
    assert.match(await page.locator('.output .observed code').textContent(), /^\d{3}$/);
    await assertInSight(page.locator('.output').getByText('The model expected 6986168'));
    assert.deepEqual(await lines(page, '.tone-warning'), [1]);
    assert.match(await page.locator('.memory').innerText(), /in the model[^]*6986168/);
  });
}

scene('a program that differs from the model shows the GPU’s output, and why', '', {}, async (page) => {
  await replay(page, 'program-differs');
  assert.deepEqual((await badges(page)).slice(-2), ['Differs from the model', '● Observed on the GPU']);
  assert.match(await page.getByLabel('Standard output').textContent(), /^\d{3}\n$/);
  assert.match(await page.locator('.output h3').textContent(), /from the GPU/);
  await assertInSight(page.getByText('The emulated run printed something else'));
});

scene('a program that agrees has its finding on its line, and its calls are called the model’s', '', {}, async (page) => {
  await replay(page, 'program-agrees');
  assert.deepEqual(await badges(page), ['1 finding', 'CUDA error', '● Observed on the GPU']);
  const [line] = await lines(page, '.tone-error');
  assert.match((await editor(page).inputValue()).split('\n')[line - 1], /multipl/);
  assert.match(await page.locator('.output li').first().textContent(), /cudaErrorIllegalAddress in the model/);
});
