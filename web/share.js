// A scenario's text in a link. It goes in the fragment, which browsers do not send to the server.

/** @param {string} text @returns {string} a fragment that opens the editor on it */
export function editorLink(text) {
  const bytes = Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join('');
  return `#editor/${btoa(bytes).replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '')}`;
}

/** @param {string} encoded what follows `#editor/` */
export function sharedText(encoded) {
  try {
    const bytes = atob(encoded.replaceAll('-', '+').replaceAll('_', '/'));
    return new TextDecoder('utf-8', { fatal: true }).decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)));
  } catch {
    throw new Error('This link is damaged. It may have been cut short.');
  }
}
