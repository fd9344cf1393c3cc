// The modules that read and write the editor's text, loaded in the browser as the page loads them.

import assert from 'node:assert/strict';
import { stage } from './workbench.js';

const { scene } = stage();

const call = (page, module, name, ...args) =>
  page.evaluate(async ([path, exported, given]) => (await import(path))[exported](...given), [`/web/${module}.js`, name, args]);

scene('a program is told from a scenario, however either begins', '', {}, async (page) => {
  const cases = {
    program: [
      '', '#include <cstdio>\nint main() {}', '\ufeff// steps: 3\nint main() {}', '/*\nsteps:\n- one\n*/\nint main() {}',
      '#define LOOP \\\n  { x; }\nint main() {}', '[[nodiscard]] int f();', 'std::vector<int> v;', '1  #include <cstdio>',
      '#include <cstdio>\nint main() {\nsteps:\n  return 0;\n}', '__global__ void k() {}', '```cuda\nint main() {}\n```',
    ],
    scenario: [
      'steps: []', '# include the sync\n\nsteps:\n- op: sync', '#define two arrays\nsteps:\n  - op: sync', '---\ntitle: x',
      ' {"steps": []}', '{steps: [', 'source: |\n  #include <cstdio>\n  int main();', 'stpes:\n  - op: sync', '- op: sync',
      '// mine\n{"steps": []}', '/* a\n b */ // c\n{\n  "title": "x"', '```yaml\nsteps: []\n```',
    ],
  };
  for (const [kind, examples] of Object.entries(cases)) {
    for (const text of examples) assert.equal(await call(page, 'text-kind', 'kindOf', text), kind, text);
  }
});

scene('no beginning of a text loses a character to the highlighter', '', {}, async (page) => {
  const text = 'source: |\n  /* a\n  */ R"(b\n  )" \'c\' "d\\"" 1e-3f\nsteps: [{op: x, note: "\\n\'", a: \'\'\'\'}, *b]\n: ? - ! ]}\u2028#';
  const lost = await page.evaluate(async (whole) => {
    const { cpp, yaml } = await import('/web/highlight.js');
    return [...whole].flatMap((_, end) => [cpp, yaml].flatMap((language) => {
      let state = '';
      return whole.slice(0, end).split('\n').filter((line) => {
        const coloured = language(line, state);
        state = coloured.state;
        return coloured.pieces.map((piece) => piece.text).join('') !== line;
      });
    }));
  }, text);
  assert.deepEqual(lost, []);
});

scene('a link opens whole or not at all, wherever it is cut', '', {}, async (page) => {
  const work = { text: 'steps:\n- op: sync # größer → 大\n', args: '-n 3', stdin: '1 2\n', name: 'a.cu', options: '-DN=3' };
  const argument = (await call(page, 'share', 'editorLink', work)).split('/')[1];
  assert.deepEqual(await call(page, 'share', 'sharedWork', argument), { work, isChecked: true });
  for (let end = 1; end < argument.length; end += 1) {
    await assert.rejects(call(page, 'share', 'sharedWork', argument.slice(0, end)), /cut short/, `cut at ${end}`);
  }
});

scene('arguments are split as a shell splits them', '', {}, async (page) => {
  assert.deepEqual(await call(page, 'shell-words', 'shellWords', String.raw` -n  3 "a \"b\"" 'c\d' e\ f "" $HOME`),
    ['-n', '3', 'a "b"', 'c\\d', 'e f', '', '$HOME']);
  await assert.rejects(call(page, 'shell-words', 'shellWords', 'a "b'), /never closed/);
});

scene('only the lines that a fix brings count as changed', '', {}, async (page) => {
  assert.deepEqual(await call(page, 'changed-lines', 'changedLines', 'a\nb // old\nc\nd\n}', 'a\nnew\n  b\n\nC\nd\n}'), [2, 5]);
  assert.deepEqual(await call(page, 'changed-lines', 'changedLines', 'a\ngone\nb', 'a\nb'), []);
});

scene('a link opens with the punctuation of the sentence around it', '', {}, async (page) => {
  const work = { text: 'steps: []', args: '', stdin: '', name: '', options: '' };
  const argument = (await call(page, 'share', 'editorLink', work)).replace('#editor/', '');
  for (const after of ['.', ',', ').', '?']) assert.deepEqual((await call(page, 'share', 'sharedWork', argument + after)).work, work);
});
