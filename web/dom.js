// Builds elements. Strings always become text nodes, so nothing that a user wrote is ever read as markup.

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
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? '' : value);
  }
  return fill(node, children);
}

/** Replaces a node's children. @param {Element} node @param {...Child} children */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

/** @param {string} label @param {() => unknown} onclick @param {Record<string, any>} [attributes] */
export const button = (label, onclick, attributes) => el('button', { type: 'button', onclick, ...attributes }, label);

/** @param {string} label @param {Element} control */
export const field = (label, control) => el('label.field', {}, el('span', {}, label), control);

/** @param {string} value @param {string} [label] */
export const option = (value, label = value) => el('option', { value }, label);

/** A form that calls `submit` and never navigates. @param {() => unknown} submit @param {...Child} children */
export function form(submit, ...children) {
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    submit();
  };
  return el('form.stack', { onsubmit }, children);
}

/** A place for errors, and `attempt`, which runs an action and shows its failure there. */
export function problemBox() {
  const box = el('p.problem', { role: 'alert', hidden: true });
  /** @param {() => unknown} action */
  async function attempt(action) {
    box.hidden = true;
    try {
      await action();
    } catch (error) {
      box.textContent = error.message;
      box.hidden = false;
    }
  }
  return { box, attempt };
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
