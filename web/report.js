// What the server reports of a scenario or a program, and the few questions that the page asks of either.

/**
 * @typedef {{file?: string, line?: number, text?: string, label?: string}} Quote a line of the user's source
 * @typedef {Quote & {access: string, thread: number[], block: number[]}} Access
 * @typedef {Quote & {kind: string, severity: string, step?: number, message: string, fix: string, related?: Quote[],
 *   fingerprint?: string, patch?: string, stack?: (Quote & {function?: string})[],
 *   thread?: number[], block?: number[], count?: number, race?: {place: string, accesses: Access[]}}} Finding
 * @typedef {Quote & {severity: string, message: string, kind?: string, explanation?: string, fix?: string}} CompilerMessage
 * @typedef {Quote & {kind: string, message: string}} Hint
 * @typedef {{element_bytes: number, offsets: (number | null)[], transactions: number, ideal: number}} Warp
 * @typedef {Quote & {kernel: string, space: string, access: string, requests: number, transactions: number,
 *   ideal: number, advice?: string, warp?: Warp}} Traffic
 *
 * @typedef {object} Step a scenario's step, or with `name` a program's call
 * @property {string} status
 * @property {string} [name]
 * @property {string} [file]
 * @property {number} [line]
 * @property {string} [op]
 * @property {Record<string, string>} [fields]
 * @property {string} [note]
 * @property {string} [reason]
 * @property {any[]} [values]
 * @property {any[]} [typical]
 * @property {string[]} [may_also_be]
 * @property {boolean} [approximate]
 * @property {boolean} [undefined]
 * @property {string} [uncertain]
 * @property {string} [mismatch]
 * @property {import('./diagram.js').State} [state]
 *
 * @typedef {{evidence: 'observed' | 'predicted', outcome: string, matches_model?: boolean, checked?: 'all' | 'part',
 *   findings: Finding[], patch?: string, hints?: Hint[], traffic?: Traffic[], notes?: string[],
 *   written?: {name: string, bytes: number, base64: string}[],
 *   steps?: Step[], output?: string, source?: {warnings: CompilerMessage[]}, source_spans?: import('./code-view.js').Span[],
 *   calls?: Step[], stdout?: string, stderr?: string, exit_code?: number | null, signal?: string | null,
 *   compiler?: {warnings: CompilerMessage[]}}} Report
 */

/** @param {Report} report */
export const stepsOf = (report) => report.steps ?? report.calls;

/** @param {Report} report */
export const compilerWarnings = (report) => (report.source ?? report.compiler)?.warnings ?? [];

/** @param {Report} report */
export const wastefulTraffic = (report) => report.traffic?.filter(({ advice }) => advice) ?? [];

/** @param {Step} step */
export const hasFailed = ({ status }) => !['ok', 'cudaSuccess', 'cudaErrorNotReady', 'CUBLAS_STATUS_SUCCESS', 'not_run'].includes(status);

/**
 * The step that a finding belongs to. A program's finding has only lines: for one in a kernel this is the launch,
 * and for one in host code the call before it.
 * @param {Report} report @param {Finding} finding @returns {number} -1 if there is none
 */
export function stepOf(report, finding) {
  if (report.steps) return finding.step;
  const { calls } = report;
  const related = (finding.related ?? []).map(({ line }) => line);
  const choices = [
    calls.findIndex((call) => call.line === finding.line && hasFailed(call)),
    calls.findIndex((call) => call.line === finding.line),
    finding.thread ? calls.findIndex(({ line, name }) => related.includes(line) && name.endsWith('<<<>>>')) : -1,
    calls.findLastIndex(({ line }) => line && line < finding.line),
  ];
  return choices.find((index) => index >= 0) ?? -1;
}

/** The step that launched a row's kernel. @param {Report} report @param {Traffic} row @returns {number} -1 if there is none */
export const launchOf = (report, { kernel }) =>
  stepsOf(report).findIndex(({ name, fields }) => fields?.kernel === kernel || name === `${kernel}<<<>>>`);
