// Sets up Swagger UI at /docs, with the tab's token, exact integers, and examples that run as they stand.

import { ANYONE, draftsOf, ownerOf } from './drafts.js';
import { indent } from './json.js';
import { theme } from './theme.js';
import { forgetToken, noteAccepted, token, useToken } from './token.js';

const STAND_INS = { buffers: 'BUFFER_ID', jobs: 'JOB_ID' };

/** Swagger UI's hooks that make the examples' stand-ins mean the last buffer and job that were made here. */
function standIns() {
  /** @type {Map<string, string>} */
  const handles = new Map();
  return {
    requestInterceptor(request) {
      for (const [standIn, id] of handles) {
        request.url = request.url.replace(`/${standIn}`, `/${id}`);
        if (typeof request.body === 'string') request.body = request.body.replaceAll(`"${standIn}"`, `"${id}"`);
      }
      return request;
    },
    responseInterceptor(response) {
      const [, collection, id] = String(response.headers.location ?? '').split('/');
      if (collection in STAND_INS) handles.set(STAND_INS[collection], id);
      return response;
    },
  };
}

/** Swagger UI indents a reply by parsing it, which rounds every integer past 2^53. */
const exactReplies = () => ({
  wrapComponents: {
    responseBody: (Original, { React }) => (props) => {
      if (typeof props.content !== 'string' || !/json/i.test(props.contentType)) return React.createElement(Original, props);
      const shown = { language: 'json', canCopy: true, downloadable: true, fileName: 'response.json' };
      return React.createElement('div', null,
        React.createElement('h5', null, 'Response body'),
        React.createElement(props.getComponent('HighlightCode', true), shown, indent(props.content)));
    },
  },
});

/** Makes Authorize and Logout act on the tab's token. Swagger UI alone would forget them at the next reload. */
const tabsToken = () => ({
  statePlugins: {
    auth: {
      wrapActions: {
        authorize: (original) => (given) => {
          original(given);
          const chosen = given.token?.value?.trim() ?? '';
          // Anything else cannot go in a header, and the page could then not even be refused.
          if (!/^[ -~]+$/.test(chosen)) return;
          useToken(chosen);
          // Swagger UI sends its own requests, so no reply will tell of it.
          noteAccepted();
        },
        logout: (original) => (names) => {
          original(names);
          if (token()) forgetToken();
        },
      },
    },
  },
});

/** Starts afresh, since Swagger UI keeps every reply, every body that was typed, and the token in each Curl box. */
function start() {
  const wasAsking = document.querySelector('.dialog-ux') !== null;
  const old = document.querySelector('#swagger-ui');
  const domNode = old.cloneNode();
  old.replaceWith(domNode);
  const ui = window.SwaggerUIBundle({
    url: '/openapi.yaml',
    domNode,
    deepLinking: true,
    // The default validator is a web service.
    validatorUrl: 'none',
    // Buffers come first, since the other examples need one.
    tagsSorter: (a, b) => Number(b === 'buffers') - Number(a === 'buffers'),
    plugins: [exactReplies, tabsToken],
    ...standIns(),
    onComplete() {
      if (token()) ui.preauthorizeApiKey('token', token());
      if (wasAsking) ui.authActions.showDefinitions(ui.authSelectors.definitionsToAuthorize());
    },
  });
}

document.documentElement.classList.toggle('dark-mode', theme() === 'dark');
addEventListener('tokenchange', ({ detail }) => {
  // The editor is not here to put away the texts of the user who is leaving.
  draftsOf(ownerOf(detail.ended)).retire();
  draftsOf(ANYONE);
  start();
});
start();
