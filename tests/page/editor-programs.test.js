// The editor on a server that compiles: programs, and scenarios with kernels of their own.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { assertInSight, editor, lines, press, run, SCREENS, stage, texts, TOOLKIT } from './workbench.js';

const { scene } = stage(TOOLKIT);

const USE_AFTER_FREE = `#include <cstdio>
__global__ void set(int *p) { *p = 7; }
int main() {
    int answer = 1, *on_gpu;
    cudaMalloc(&on_gpu, sizeof(int));
    set<<<1, 1>>>(on_gpu);
    cudaFree(on_gpu);
${'    // A long way down.\n'.repeat(200)}    cudaMemcpy(&answer, on_gpu, sizeof(int), cudaMemcpyDeviceToHost);
    printf("<b>%d</b>\\n", answer);
}
`;
const RACE = `__global__ void shift(int *a) {
  __shared__ int s[64];
  s[threadIdx.x] = threadIdx.x;
  a[threadIdx.x] = s[63 - threadIdx.x];
}
`;
const STEPS = [{ op: 'alloc', name: 'a', space: 'device', dtype: 'i32', len: 64 }, { op: 'launch', kernel: 'shift', block: 64, args: ['a'] }];
const asYaml = (source) => `# A race.\nsteps: ${JSON.stringify(STEPS)}\n\nsource: |\n${source.replace(/^(?=.)/gm, '  ')}`;
const caretLine = (page) => editor(page).evaluate(({ value, selectionStart }) => value.slice(0, selectionStart).split('\n').length);

for (const viewport of SCREENS) {
  scene(`a finding is on its line, with its related lines a click away, at ${viewport.width}x${viewport.height}`, '', { viewport }, async (page) => {
    await run(page, USE_AFTER_FREE);
    assert.deepEqual(await lines(page, '.tone-error'), [208]);
    for (const part of ['.line.tone-error', '.finding h4', '.output']) await assertInSight(page.locator(part));
    assert.equal(await page.getByLabel('Standard output').textContent(), '<b>1</b>\n');
    await press(page.locator('.related li', { hasText: 'freed here' }), 'line 7');
    await assertInSight(page.locator('.line.tone-related', { hasText: 'cudaFree' }));
    assert.equal(await caretLine(page), 7);
  });
}

scene('stepping goes through the calls, with the diagram in the program’s names', '', {}, async (page) => {
  await run(page, USE_AFTER_FREE);
  assert.match(await page.locator('.position').textContent(), /call 4 cudaMemcpy cudaErrorInvalidValue/);
  await press(page, 'Start');
  for (const line of [5, 6, 7, 208]) {
    assert.deepEqual(await lines(page, '[aria-current]'), [line]);
    await assertInSight(page.locator('.line[aria-current]'));
    assert.match(await page.locator('.allocation').allTextContents().then(String), /on_gpu/);
    assert.equal(await page.locator('.allocation.freed').count(), line < 7 ? 0 : 1);
    await page.keyboard.press('ArrowRight');
  }
});

scene('a program gets its arguments and input, and its ending is told', '', {}, async (page) => {
  await editor(page).fill(`#include <cstdio>
int main(int argc, char **argv) {
    int n;
    if (scanf("%d", &n) == 1) printf("%d|%s|%s", n, argv[1], argv[2]);
    fputs("oh", stderr);
    return argc;
}`);
  await page.getByText('Arguments and input').click();
  await page.getByLabel('Arguments', { exact: true }).fill('-v "two words"');
  await page.getByLabel('Standard input').fill('42');
  await run(page);
  assert.deepEqual(await texts(page, '.output pre'), ['42|-v|two words', 'oh']);
  assert.match(await page.locator('.output h3').textContent(), /predicted.*exit code 3/);
  await page.getByLabel('Standard input').fill('43');
  await page.getByText('Edited since this run').waitFor();
});

scene('compile errors are marked, and mending one leaves the other in its place', '', { refusals: [422] }, async (page) => {
  await run(page, 'int main() {\n    int a = first;\n    return a + second;\n}\n');
  assert.deepEqual(await lines(page, '.tone-error'), [2, 3]);
  assert.equal(await page.locator('.cause').count(), 0);
  await press(page, 'line 2');
  await page.keyboard.type('int first = 0;\n');
  assert.deepEqual(await lines(page, '.tone-error'), [4]);
  await run(page, '#include "mine.h"\nint main() {}');
  await page.getByText('The editor holds one file').waitFor();
});

scene('a race in a scenario’s source is marked on the editor’s lines, in YAML and in JSON', '', {}, async (page) => {
  await run(page, asYaml(RACE));
  assert.deepEqual([await lines(page, '.tone-error'), await lines(page, '.tone-related'), await lines(page, '[aria-current]')], [[8], [7], [2]]);
  const sides = await texts(page, '.race .side');
  assert.match(sides[0], /^Thread \d+ block 0 line 8loads$/);
  assert.match(sides[1], /^Thread \d+ block 0 line 7stores$/);
  assert.match(await page.locator('.contested').textContent(), /^element \d+ of s$/);

  await run(page, JSON.stringify({ steps: STEPS, source: RACE }, null, 1));
  assert.equal((await texts(page, '.line.tone-error .fault')).join(''), 'a[threadIdx.x] = s[63 - threadIdx.x];');
  await page.locator('.race .link').last().click();
  assert.ok(await editor(page).evaluate(({ value, selectionStart }) => value.startsWith('s[threadIdx.x] =', selectionStart)));
});

scene('a compile error in a scenario’s source is marked on the editor’s line', '', { refusals: [422] }, async (page) => {
  await run(page, asYaml(RACE.replace('= threadIdx.x', '= missing')));
  assert.deepEqual(await lines(page, '.tone-error'), [7]);
  assert.doesNotMatch(await page.getByRole('alert').textContent(), /line 3|`/);
});

scene('traffic is on its lines, with a warp’s addresses on sectors and on banks', '', {}, async (page) => {
  await run(page, asYaml(`__global__ void shift(int *a) {
  __shared__ int s[64][8];
  s[threadIdx.x][0] = threadIdx.x;
  __syncthreads();
  if (threadIdx.x < 8) a[threadIdx.x * 8] = s[0][0];
}`));
  assert.deepEqual(await lines(page, '.tone-traffic'), [7, 9]);
  const count = (space, shape) => page.locator(`.finding .warp.${space} ${shape}`).count();
  assert.deepEqual(await Promise.all(['.lane', '.lane.idle', '.sector', '.used'].map((shape) => count('global', shape))), [32, 24, 8, 8]);
  assert.deepEqual(await Promise.all(['.bank', '.word', '.word.waits'].map((shape) => count('shared', shape))), [32, 32, 28]);
  assert.equal(await page.locator('.warp.shared .lane title').nth(5).textContent(), 'Lane 5: byte 160, bank 8');
  await page.getByText('uses 32 of 256 bytes moved: 8 sectors, where 1 would do').waitFor();

  await page.locator('.traffic-row summary .muted').click();
  await page.locator('.traffic-row .warp').waitFor();
  assert.equal(await page.locator('.traffic-row .word').count(), 1);
  await page.locator('.line-label', { hasText: 'the wavefronts' }).click();
  assert.match(await page.locator('.picked h4').textContent(), /Shared store/);
});

scene('each starter gives what its title says, with no names of errors that did not happen', '', {}, async (page) => {
  const starters = [
    [/a mistake to find/, '1 finding'], [/takes an argument/, 'No findings'], [/but slow/, 'No findings,Wasted traffic'],
    [/any server/, 'No findings'], [/kernel of its own/, 'No findings'],
  ];
  for (const [title, verdict] of starters) {
    await press(page, 'Start from…');
    await press(page, title);
    await run(page);
    assert.equal(String(await texts(page, '.verdict .badge')), `${verdict},No CUDA error,◌ Predicted`);
    await press(page, 'Start');
    for (let step = 0; step < 5; step += 1) {
      assert.doesNotMatch(await page.locator('.result').innerText(), /CUDA_ERROR|may also|`/i);
      await page.keyboard.press('ArrowRight');
    }
  }
});

for (const viewport of SCREENS.slice(0, 2)) {
  scene(`a long output hides neither standard error nor a failed call at ${viewport.width}x${viewport.height}`, '', { viewport }, async (page) => {
    await run(page, String.raw`#include <cstdio>
int main() {
    for (int i = 0; i < 300; i++) printf("\033[1;32mrow\033[0m %d\n", i);
    fputs("gave up\n", stderr);
    cudaFree(stderr);
}`);
    assert.match(await page.getByLabel('Standard output').textContent(), /^row 0\nrow 1\n/);
    assert.match(await page.locator('.output h3').textContent(), /300 lines/);
    for (const part of [page.getByLabel('Standard error'), page.locator('.streams li'), page.locator('.finding h4')]) await assertInSight(part);
  });
}

scene('a missing header or function is met with what the editor can do about it', '', { refusals: [422] }, async (page) => {
  for (const text of ['#include "helper_cuda.h"\nint main() {}', 'void f();\nint main() { f(); }']) {
    await run(page, text);
    assert.match(await page.getByRole('alert').textContent(), /The editor holds one file\. Paste what is missing/);
  }
});

scene('the two threads of a race are named in the same dimensions', '', {}, async (page) => {
  await run(page, `__global__ void flip(int *a) {
    __shared__ int s[8][8];
    s[threadIdx.y][threadIdx.x] = 1;
    a[threadIdx.y * 8 + threadIdx.x] = s[threadIdx.x][threadIdx.y];
}
int main() { int *a; cudaMalloc(&a, 256); flip<<<1, dim3(8, 8)>>>(a); cudaFree(a); }`);
  assert.match(String((await texts(page, '.race .thread b')).sort()), /^Thread \(0, (\d)\),Thread \(\1, 0\)$/);
});

scene('a pointer with an arrow is not drawn as unknown', '', {}, async (page) => {
  await run(page, `int main() {
    float *rows[2], **table;
    for (int i = 0; i < 2; i++) cudaMalloc(&rows[i], 16);
    cudaMalloc(&table, sizeof rows);
    cudaMemcpy(table, rows, sizeof rows, cudaMemcpyHostToDevice);
}`);
  assert.deepEqual(await texts(page, '.device .has-pointers .cell'), ['ptr', 'ptr']);
});

scene('a failing exit code is shown, and a written file is saved byte for byte', '', {}, async (page) => {
  await run(page, `#include <cstdio>
int main() {
    cudaFree(nullptr);
    fwrite("\\0\\xff\\r\\n", 1, 4, fopen("<b>.bin", "wb"));
    return 2;
}`);
  await assertInSight(page.locator('.badge.bad', { hasText: 'Exit code 2' }));
  const [saved] = await Promise.all([page.waitForEvent('download'), press(page, '<b>.bin (4 bytes)')]);
  assert.deepEqual([...readFileSync(await saved.path())], [0, 255, 13, 10]);
});

const SLOW = `__global__ void spin(int *p) { for (int i = 0; i < 1 << 20; i++) atomicAdd(p, 1); }
int main() { int *p; cudaMalloc(&p, 4); cudaMemset(p, 0, 4); spin<<<4096, 32>>>(p); cudaDeviceSynchronize(); }`;
const badges = (page) => texts(page, '#view-editor .verdict .badge');

scene('a long run shows how far it is, and Stop gives what it has', '', {}, async (page) => {
  await editor(page).fill(SLOW);
  await press(page, 'Run');
  await page.getByText(/Running spin: launch 1, \d+ of 4,096 blocks/).waitFor({ timeout: 60_000 });
  await press(page, 'Stop');
  await page.locator('.result[data-state=done]').waitFor();
  const shown = await badges(page);
  assert.ok(shown.indexOf('Partly checked') < shown.indexOf('Nothing found in that part') && shown.includes('Partly checked'), String(shown));
});

scene('a second Run takes the place of the first, and a failure leads its verdict', '', {}, async (page) => {
  await editor(page).fill(SLOW);
  await press(page, 'Run');
  await page.getByRole('button', { name: 'Stop' }).waitFor();
  await run(page, 'int main() { cudaFree(0); return 3; }');
  assert.deepEqual((await badges(page)).slice(0, 2), ['Exit code 3', 'No cause found']);
});

scene('options reach nvcc and a link, and a finding has its call stack', '', {}, async (page) => {
  await editor(page).fill('void release(int *p) {\n  cudaFree(p + OFFSET);\n}\nint main() {\n  int *p; cudaMalloc(&p, 8);\n  release(p);\n}\n');
  await page.getByText('Arguments and input').click();
  await page.getByLabel('Options for nvcc').fill('-DOFFSET=1');
  await press(page, 'Share');
  const other = await page.context().newPage();
  await other.goto(await page.getByLabel(/^Link/).inputValue());
  assert.equal(await other.getByLabel('Options for nvcc').inputValue(), '-DOFFSET=1');
  await run(page);
  await page.getByText('Call stack').first().click();
  assert.deepEqual((await texts(page, '.call-stack li')).slice(0, 2), ['release line 2', 'main line 6']);
});
