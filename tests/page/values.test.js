// Reading typed values, and laying out JSON, which need no browser.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';

// Node would read web/*.js as CommonJS, there being no package.json above it.
const load = async (name) =>
  import(`data:text/javascript,${encodeURIComponent(await readFile(new URL(`../../web/${name}`, import.meta.url), 'utf8'))}`);
const { readValues } = await load('values-text.js');
const { indent } = await load('json.js');

test('a list is read however it is plainly written', () => {
  const lists = {
    '1, 2, 3': ['1', '2', '3'],
    '1,2,3,': ['1', '2', '3'],
    ' 1 2\t-3e2 ': ['1', '2', '-3e2'],
    '100,200,30': ['100', '200', '30'],
    '1,100,2': ['1', '100', '2'],
    '0.5,100,0': ['0.5', '100', '0'],
    '1, 100, 0.05': ['1', '100', '0.05'],
    '[NaN, -Infinity]': ['NaN', '-Infinity'],
    '[[1,2], [3,4]]': [['1', '2'], ['3', '4']],
    '[[1 2] [3 4]]': [['1', '2'], ['3', '4']],
    '[]': [],
  };
  for (const [text, values] of Object.entries(lists)) assert.deepEqual(readValues(text), values, text);
});

test('what could be one number or several is refused', () => {
  const texts = ['1,000, 2,000', '1,000', '1,234', '-12,345.6', '250,000', '123,456', '100,200,300', '1,000,2,000', '100,200, 300,400', '1 000', '1,5 2,5', '[1,000]'];
  for (const text of texts) assert.throws(() => readValues(text), /one number or/, text);
});

test('a gap or a stray bracket is refused', () => {
  for (const text of ['1,,2', ', 1', '[1, 2', '1]']) assert.throws(() => readValues(text), /missing|has no/, text);
});

test('indenting JSON changes only its spaces', () => {
  const value = { a: [1, { b: 'x, "[y]": {z}\\' }], c: [], d: {}, e: null };
  assert.equal(indent(JSON.stringify(value)), JSON.stringify(value, null, 2));
  assert.equal(indent('[18446744073709551615, -0.0, 2.0]'), '[\n  18446744073709551615,\n  -0.0,\n  2.0\n]');
});
