// Paths are relative to the repository's root, where `npm run lint` runs eslint.

import js from '@eslint/js';
import globals from 'globals';

const markup = ['innerHTML', 'outerHTML', 'insertAdjacentHTML'];

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: ['error', 'always', { null: 'ignore' }],
      'max-lines': ['error', 300],
      'no-restricted-properties': ['error', ...markup.map((property) => ({ property, message: 'Use dom.js.' }))],
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
  { files: ['tests/page/*.js'], languageOptions: { globals: globals.node } },
];
