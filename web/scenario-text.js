// Scenarios as text: writes YAML for the editor, and finds captions for the steps in what was typed.
// Only the server's reading of the text decides what runs.

import { parse, stringify } from './json.js';

/** A scenario's step: `op`, perhaps `note`, and the fields of that op. @typedef {Record<string, any>} Step */

/** @param {{steps: Step[]}} scenario */
export function toYaml({ steps, ...rest }) {
  const head = Object.entries(rest).map(([key, value]) => `${key}: ${flow(value)}`);
  return [...head, 'steps:', ...steps.map((step) => `  - ${flow(step)}`), ''].join('\n');
}

/** @param {any} value @returns {string} */
function flow(value) {
  if (Array.isArray(value)) return `[${value.map(flow).join(', ')}]`;
  if (value !== null && typeof value === 'object') {
    return `{${Object.entries(value).map(([key, item]) => `${key}: ${flow(item)}`).join(', ')}}`;
  }
  const isWord = typeof value === 'string' && /^[a-z_][\w+-]*$/i.test(value);
  return isWord && !/^(null|true|false|yes|no|on|off|y|n|nan|inf|infinity)$/i.test(value) ? value : stringify(value);
}

/**
 * The steps of a scenario that the server has run. Where the YAML is beyond this reader, each has only its `op`.
 * @param {string} text
 * @param {import('./steps.js').Report} report
 * @returns {Step[]}
 */
export function outline(text, report) {
  let steps;
  try {
    steps = parse(text).steps;
  } catch {
    steps = yamlItems(text).map(yamlFields);
  }
  const agrees = steps?.length === report.steps.length
    && steps.every((step, index) => step.op?.toLowerCase() === report.steps[index].op);
  return agrees ? steps : report.steps.map(({ op }) => ({ op }));
}

/** @param {string} text */
function yamlItems(text) {
  const list = text.split(/^steps:.*$/m)[1]?.split(/^\w/m)[0] ?? '';
  const indent = list.match(/^ *(?=-\s)/m)?.[0] ?? '';
  return list.split(new RegExp(`^${indent}-\\s`, 'm')).slice(1);
}

const FLOW_FIELD = /(\w+):\s+("(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|\[[^\]]*\]|[^,}]*)/g;
const BLOCK_FIELD = /^ *(\w+): +("(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|.*?(?= #|$))/gm;

/** @param {string} item @returns {Step} */
function yamlFields(item) {
  const code = item.replace(/^\s*#.*$|(?<=\})\s+#.*$/gm, '').trim();
  const fields = [...code.matchAll(code.startsWith('{') ? FLOW_FIELD : BLOCK_FIELD)];
  return Object.fromEntries(fields.map(([, key, value]) => [key, unquoted(value.trim())]));
}

/** @param {string} value */
function unquoted(value) {
  return value.startsWith('[') ? value.replace(/["']/g, '') : value.replace(/^(["'])(.*)\1$/s, '$2');
}
