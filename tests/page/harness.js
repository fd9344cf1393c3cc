// Starts the server and Chromium. A visit fails on any console error, uncaught exception or CSP violation.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { chromium } from 'playwright-core';

const CSP = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
  + "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

/** @param {...string} flags @returns {Promise<{url: string, stop: () => void, hangUp: () => void}>} */
export function startServer(...flags) {
  const binary = process.env.GPUMEM_TEST_BINARY ?? inRepository('target/debug/gpumem');
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('GPUMEM_')));
  const child = spawn(binary, ['--listen', '127.0.0.1:0', '--backend', 'cpu', ...flags], { env });
  return new Promise((resolve, reject) => {
    let log = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream.on('data', (chunk) => {
        log += chunk;
        const url = log.match(/listening on (http:\/\/[\d.:]+)\s/)?.[1];
        if (url) resolve({ url, stop: () => child.kill(), hangUp: () => child.kill('SIGHUP') });
      });
    }
    child.on('error', reject).on('exit', () => reject(new Error(`The server ended:\n${log}`)));
  });
}

/**
 * A server that can go down and come back as a new process, behind an address that stays the same.
 * @param {...string} flags
 */
export async function startRestartable(...flags) {
  let server = await startServer(...flags);
  const sockets = new Set();
  const front = createServer((socket) => {
    if (!server) return socket.destroy();
    const behind = connect(new URL(server.url).port, '127.0.0.1');
    sockets.add(socket);
    for (const [one, other] of [[socket, behind], [behind, socket]]) {
      one.on('error', () => other.destroy()).on('close', () => other.end()).pipe(other);
    }
  });
  await new Promise((resolve) => { front.listen(0, '127.0.0.1', resolve); });
  const down = () => {
    server?.stop();
    server = null;
    for (const socket of sockets) socket.destroy();
  };
  const up = async () => { server = await startServer(...flags); };
  const stop = () => {
    down();
    front.close();
  };
  return { url: `http://127.0.0.1:${front.address().port}`, down, up, stop };
}

/** @param {{keepsPages?: boolean}} [options] `keepsPages` leaves on the back/forward cache, which Playwright turns off */
export function startBrowser({ keepsPages = false } = {}) {
  const executablePath = ['chromium', 'chromium-browser', 'google-chrome']
    .flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name))).find(existsSync);
  assert.ok(executablePath, 'These tests need chromium on PATH.');
  return chromium.launch({ executablePath, ignoreDefaultArgs: keepsPages ? ['--disable-back-forward-cache'] : [] });
}

/**
 * @param {import('playwright-core').Browser} browser
 * @param {string} url
 * @param {object} options for the browser's context; `refusals`, the HTTP statuses that this visit provokes; and
 *   `outages`, whether it makes requests that get no answer
 * @param {(page: import('playwright-core').Page) => Promise<void>} act
 */
export async function visit(browser, url, { refusals = [], outages = false, ...options }, act) {
  const context = await browser.newContext({ viewport: { width: 1400, height: 900 }, ...options });
  const errors = [];
  try {
    if (process.env.GPUMEM_TEST_WEB_FROM_DISK === '1') {
      await context.route(({ pathname }) => pathname === '/' || pathname.startsWith('/web/'), (route) => {
        const path = new URL(route.request().url()).pathname.slice(1) || 'web/index.html';
        return route.fulfill({ path: inRepository(path), headers: { 'Content-Security-Policy': CSP } });
      });
    }
    await context.addInitScript(() => addEventListener('securitypolicyviolation',
      (event) => console.error(`CSP: ${event.violatedDirective}`)));
    const page = await context.newPage();
    page.setDefaultTimeout(20_000);
    page.on('pageerror', (error) => errors.push(error.stack));
    page.on('console', (message) => {
      const expected = refusals.some((status) => message.text().includes(`responded with a status of ${status}`))
        || (outages && message.text().includes('net::ERR_'));
      if (message.type() === 'error' && !expected) errors.push(message.text());
    });
    const response = await page.goto(url);
    assert.equal(response.headers()['content-security-policy'], CSP);
    await act(page);
  } finally {
    await context.close();
    assert.deepEqual(errors, []);
  }
}
