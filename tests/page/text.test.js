// The page's readers and writers of text, which need no browser.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';

// Node would read web/*.js as CommonJS, there being no package.json above it.
const source = await readFile(new URL('../../web/json.js', import.meta.url), 'utf8');
const { parse, stringify, typed } = await import(`data:text/javascript,${encodeURIComponent(source)}`);

test('JSON comes back as it went in', () => {
  const text = '{"a": [18446744073709551615, -9223372036854775808, 0.1, 1e+300, -0.0], "b": "\\" 9007199254740993"}';
  assert.equal(stringify(parse(text)), text);
});

test('typed numbers never pass through a float', () => {
  assert.equal(stringify([' 9007199254740993', '0.1', '-0', 'NaN'].map(typed)), '[9007199254740993, "0.1", "-0", "NaN"]');
});
