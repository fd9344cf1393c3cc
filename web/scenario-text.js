// Writes a scenario as YAML, for the editor.

import { stringify } from './json.js';

/** @param {{steps: object[]}} scenario */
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
