// A job's plot. The server draws it again for each width and theme, so its lettering matches the page's.

import { getBlob } from './api.js';
import { el, turns } from './dom.js';
import { theme } from './theme.js';

/** The root font size at which a plot's lettering suits the page's. */
const PLAIN_FONT_PX = 15;
const [LEAST_PX, MAX_PX] = [300, 2000];
/** So that dragging a window's edge does not ask for every width on the way. */
const STEP_PX = 20;

/**
 * @param {object} options
 * @param {string} options.path
 * @param {string} options.label
 * @param {(action: () => unknown, retry?: () => unknown) => Promise<void>} options.attempt
 * @param {() => void} options.onDrawn is called the first time
 */
export function plot({ path, label, attempt, onDrawn }) {
  const begin = turns();
  const root = el('div');
  let asked = '';

  async function draw() {
    if (!root.isConnected) removeEventListener('themechange', draw);
    if (root.clientWidth === 0) return;
    const zoom = parseFloat(getComputedStyle(document.documentElement).fontSize) / PLAIN_FONT_PX;
    const width = Math.max(LEAST_PX, Math.min(MAX_PX, Math.floor(root.clientWidth / zoom / STEP_PX) * STEP_PX));
    const url = `${path}?charts_only=true&theme=${theme()}&width=${width}`;
    if (url === asked) return;
    asked = url;
    const isLatest = begin();
    await attempt(async () => {
      const src = URL.createObjectURL(await getBlob(url));
      const image = el('img.plot', { src, alt: label });
      await image.decode();
      const old = root.firstChild;
      if (isLatest()) root.replaceChildren(image);
      URL.revokeObjectURL(isLatest() ? old?.src : src);
      if (!old) onDrawn();
    }, retry);
  }

  function retry() {
    asked = '';
    return draw();
  }

  new ResizeObserver(draw).observe(root);
  addEventListener('themechange', draw);
  return root;
}
