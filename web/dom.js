// Builds elements. Strings always become text nodes, so nothing that a user wrote is ever read as markup.

import { once } from './busy.js';
import { capitalised } from './wording.js';

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */

/**
 * @param {string} selector a tag and its classes, as in `p.muted.small`
 * @param {Record<string, any>} [attributes] functions are listeners (`onclick`); false and null are left out
 * @param {...Child} children
 * @returns {any}
 */
export function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  // Or the browser fills in what the last user typed, after Back and as a suggestion.
  if (node.matches('input, select, textarea')) node.autocomplete = 'off';
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? '' : value);
  }
  return fill(node, children);
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
export function svg(tag, attributes) {
  const node = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** Replaces a node's children. @param {Element} node @param {...Child} children */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

/** Sets what lies between backticks as code. @param {string} text @returns {Child[]} */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? el('code', {}, part) : part));

/**
 * If `action` returns a promise, the button is busy until it settles, and a double click acts once.
 * @param {Child} label @param {() => unknown} action @param {Record<string, any>} [attributes]
 */
export function button(label, action, attributes) {
  const node = el('button', { type: 'button', onclick: () => once(node, action), ...attributes }, label);
  return node;
}

/** @param {string} label @param {Element} control */
export const field = (label, control) => el('label.field', {}, el('span', {}, label), control);

/** @param {string} value @param {string} [label] */
export const option = (value, label = value) => el('option', { value }, label);

/**
 * A form that calls `submit` and never navigates. Its submit button is busy as a `button` is, also after
 * `requestSubmit()`.
 * @param {() => unknown} submit @param {...Child} children
 */
export function form(submit, ...children) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    once(event.submitter ?? node.querySelector('button:not([type=button])') ?? node, submit);
  };
  const node = el('form.stack', { onsubmit }, children);
  return node;
}

/** Scrolls no more than it takes to bring a result into sight. @param {Element} node */
export const reveal = (node) => node.scrollIntoView({ block: 'nearest' });

/**
 * A place for errors. `attempt` runs an action and shows its failure there, in sight.
 * @param {(message: string) => string} [reword]
 */
export function problemBox(reword = (message) => message) {
  const box = el('p.problem', { role: 'alert', hidden: true });

  /** @param {Error} error @param {() => unknown} [retry] is offered beside it */
  function report(error, retry) {
    // Nobody is waiting for a request that was called off.
    if (error.name === 'AbortError') return;
    fill(box, el('span', {}, prose(capitalised(reword(error.message)))), retry && button('Try again', retry));
    box.hidden = false;
    reveal(box);
    if (error.status !== 0) return;
    // The server did not answer, which is no longer so once it does.
    const message = box.firstChild;
    addEventListener('reconnect', () => {
      if (box.hidden || !box.isConnected || box.firstChild !== message) return;
      box.hidden = true;
      retry?.();
    }, { once: true });
  }

  /** @param {() => unknown} action @param {() => unknown} [retry] */
  async function attempt(action, retry) {
    box.hidden = true;
    try {
      await action();
    } catch (error) {
      report(error, retry);
    }
  }
  return { box, attempt, report };
}

/** Lets a slow reply find out that a newer request has replaced it: `const isLatest = begin()`. */
export function turns() {
  let latest = 0;
  return () => {
    const mine = ++latest;
    return () => mine === latest;
  };
}

/** @param {Blob} blob @param {string} name */
export function download(blob, name) {
  const href = URL.createObjectURL(blob);
  el('a', { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
