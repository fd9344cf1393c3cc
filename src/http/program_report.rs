//! A program's report on the wire.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::report_parts::{Checked, CheckedOn, CompilerMessage, Evidence, Lines, MemoryState, Race, Related, Traffic};
use crate::backend::BackendName;
use crate::document::Base64;
use crate::explain::{FindingKind, HintKind, Severity, TrafficRow};
use crate::program::{self, CallFrame, Ending, Line, Stopped, Verdict};
use crate::rules::Site;
use crate::runner::{Printed, signal_name};
use crate::scenario::Outcome;
use crate::service;
use crate::toolchain::program::DataFile;

#[derive(Serialize, ToSchema)]
pub struct ProgramReport {
    backend: BackendName,
    /// When `observed`, the outcome, the output, the files, the exit code and the signal are those of the run on the GPU.
    evidence: Evidence,
    /// The first that applies of `timeout`, `host_crash`, `cuda_error` and `ok`.
    outcome: Outcome,
    /// Only when observed, and the emulated run reached its end: whether the two runs ended alike, and printed the
    /// same where nothing allows a difference.
    #[serde(skip_serializing_if = "Option::is_none")]
    matches_model: Option<bool>,
    /// Whether the program came to its own end, by an exit or a crash. If not, it was stopped, `notes` says why, and
    /// its output and its files are only what it had made by then.
    ran_to_end: bool,
    /// Its first MiB, as text.
    stdout: String,
    /// All of it, byte for byte. Only where `stdout` is cut or was not UTF-8, and not after the limit on output.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    stdout_base64: Option<Base64>,
    /// As `stdout`.
    stderr: String,
    /// As `stdout_base64`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    stderr_base64: Option<Base64>,
    /// The files that it made or changed in its working folder, in order of name.
    written: Vec<WrittenFile>,
    /// The first few things that the sandbox did not let it do, as in `start another process`. After one, its output
    /// and its exit code may not be those of a run outside the sandbox.
    refused: Vec<String>,
    /// Null after a signal, or if the emulator stopped the program.
    #[schema(required)]
    exit_code: Option<i32>,
    /// As in `SIGSEGV`. It is `SIGKILL` after the deadline or a limit, and `notes` says which.
    #[schema(required)]
    signal: Option<String>,
    findings: Vec<ProgramFinding>,
    /// With `?patch=true`: the findings' patches as one unified diff, verified together. `notes` says if some are left
    /// out of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    /// What is legal, but seldom meant. These are no findings.
    hints: Vec<Hint>,
    /// How many further findings were silenced, by `ignore`, by `baseline` or by a comment.
    suppressed: usize,
    /// What each line asked of global and shared memory. Of a launch that was checked on the GPU, it is only a sample.
    traffic: Vec<Traffic>,
    /// `all` only if no check lapsed anywhere in the run. Otherwise `part`, and `notes` says what and where.
    checked: Checked,
    checked_on: CheckedOn,
    /// The first runtime calls of the emulated run.
    calls: Vec<RuntimeCall>,
    compiler: ProgramCompiler,
    /// How this run differs from running the program as written, and what was not checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    notes: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
struct WrittenFile {
    /// Its path from the working folder. One that ends in `/` is a new folder with nothing in it.
    name: String,
    /// Its length.
    bytes: u64,
    #[schema(value_type = String)]
    base64: Base64,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
struct ProgramFinding {
    kind: FindingKind,
    severity: Severity,
    message: String,
    fix: String,
    /// With `?patch=true`: a unified diff of the files as they were sent, from `a/NAME` to `b/NAME`. It is given only if
    /// the patched program was built and run, and had neither this finding nor anything new.
    patch: Option<String>,
    /// One of the program's own. Absent, with `line`, if the place is not known.
    file: Option<String>,
    /// The line that caused it, from 1, which is often not where it surfaced.
    line: Option<u32>,
    /// That line, unless it is over 400 bytes.
    text: Option<String>,
    /// The other places involved.
    related: Vec<Related>,
    /// The calls that led there, in the program's own code, innermost first. Inlined calls are among them, and a
    /// kernel's frames are followed by those of its launch.
    stack: Vec<StackFrame>,
    /// With `file`, it names this finding in a `baseline`. It stays the same when lines move.
    fingerprint: String,
    /// Those of other lines that make the same mistake. A `baseline` needs them too, each with this finding's `file`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    fingerprints_of_repeats: Vec<String>,
    /// This and the rest are only for a mistake inside a kernel: the `threadIdx` of a thread that made it.
    thread: Option<Vec<u32>>,
    /// That thread's `blockIdx`.
    block: Option<Vec<u32>>,
    /// How many times it was made.
    count: Option<u64>,
    /// Only for a `data_race`.
    race: Option<Race>,
}

#[derive(Serialize, ToSchema)]
struct Hint {
    kind: HintKind,
    message: String,
    /// Null, with `line`, if the place is not known.
    file: Option<String>,
    line: Option<u32>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
struct StackFrame {
    function: String,
    /// Absent, with `line`, for code that has no line information.
    file: Option<String>,
    line: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct RuntimeCall {
    /// The runtime's function, or for a launch the kernel's name and `<<<>>>`.
    name: String,
    /// Null, with `line`, if the place is not known.
    file: Option<String>,
    line: Option<u32>,
    /// The runtime's name for it, as in `cudaSuccess` or `cudaErrorInvalidValue`.
    status: String,
    /// With `?state=true`: the model's memory after this call.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<MemoryState>,
}

#[derive(Serialize, ToSchema)]
struct ProgramCompiler {
    /// Of nvcc.
    version: String,
    cached: bool,
    /// Those about memory are findings instead.
    warnings: Vec<CompilerMessage>,
}

impl From<service::ProgramReport> for ProgramReport {
    fn from(report: service::ProgramReport) -> Self {
        let files = Files(report.files.iter().map(|file| Some(Lines::new(&file.name, &file.text))).collect());
        let (findings, suppressed) = files.findings(report.findings, report.patches);
        let [(stdout, stdout_base64), (stderr, stderr_base64)] = [report.stdout, report.stderr].map(text_and_bytes);
        let written = |DataFile { name, bytes }| WrittenFile { name, bytes: bytes.len() as u64, base64: Base64(bytes) };
        Self {
            backend: report.backend,
            evidence: if report.is_observed { Evidence::Observed } else { Evidence::Predicted },
            outcome: report.outcome,
            matches_model: report.matches_model,
            ran_to_end: report.has_run_to_end,
            stdout,
            stdout_base64,
            stderr,
            stderr_base64,
            written: report.written.into_iter().map(written).collect(),
            refused: report.refused,
            exit_code: report.exit_code,
            signal: report.signal,
            findings,
            patch: report.patch,
            hints: files.hints(report.hints),
            suppressed,
            traffic: report.traffic.into_iter().filter_map(|row| files.traffic(row)).collect(),
            checked: Checked::new(report.is_wholly_checked),
            checked_on: CheckedOn::new(report.has_used_gpu),
            calls: report.calls.into_iter().map(|call| files.call(call)).collect(),
            compiler: ProgramCompiler {
                version: report.compiler_version,
                cached: report.was_cached,
                warnings: report.warnings.into_iter().map(CompilerMessage::from).collect(),
            },
            notes: Some(report.notes).filter(|notes| !notes.is_empty()),
        }
    }
}

/// The bytes come only where the text does not tell all.
fn text_and_bytes(printed: Printed) -> (String, Option<Base64>) {
    (printed.text(), printed.needs_bytes().then_some(Base64(printed.bytes)))
}

/// One process that `gpumem exec` has checked. Its output and its files are its own affair.
#[derive(Serialize)]
pub struct ProcessReport {
    command: Vec<String>,
    backend: BackendName,
    evidence: Evidence,
    outcome: Outcome,
    ran_to_end: bool,
    /// As the program chose it, though an error finding then turns 0 into 1.
    exit_code: Option<i32>,
    signal: Option<String>,
    findings: Vec<ProgramFinding>,
    hints: Vec<Hint>,
    suppressed: usize,
    traffic: Vec<Traffic>,
    checked: Checked,
    checked_on: CheckedOn,
    calls: Vec<RuntimeCall>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

impl ProcessReport {
    /// `files` has the name and the text of each, by number, or `None` for a function that stands for one.
    pub fn new(
        command: Vec<String>,
        report: program::Checked,
        verdicts: Vec<Verdict>,
        files: &[Option<(&str, &str)>],
    ) -> Self {
        let files = Files(files.iter().map(|file| file.map(|(name, text)| Lines::new(name, text))).collect());
        let (findings, suppressed) =
            files.findings(report.findings.into_iter().zip(verdicts).collect(), BTreeMap::new());
        let (ending, mut notes) = (report.ending.filter(|_| report.stopped.is_none()), report.notes);
        if !report.has_ended {
            notes.push(
                "The process was killed, or replaced by another program, or is still running. The rest is unchecked."
                    .into(),
            );
        }
        Self {
            command,
            backend: BackendName::Cpu,
            evidence: Evidence::Predicted,
            outcome: match (report.stopped, ending) {
                (Some(Stopped::Timeout), _) => Outcome::Timeout,
                (_, Some(Ending::Signal(_))) => Outcome::HostCrash,
                _ if report.has_failed_call => Outcome::CudaError,
                _ => Outcome::Ok,
            },
            ran_to_end: ending.is_some(),
            exit_code: if let Some(Ending::Exit(code)) = ending { Some(code) } else { None },
            signal: if let Some(Ending::Signal(signal)) = ending { Some(signal_name(signal)) } else { None },
            findings,
            hints: files.hints(report.hints),
            suppressed,
            traffic: report.traffic.into_iter().filter_map(|row| files.traffic(row)).collect(),
            checked: Checked::new(report.is_wholly_checked && report.has_ended),
            checked_on: CheckedOn::new(report.has_used_gpu),
            calls: report.calls.into_iter().map(|call| files.call(call)).collect(),
            notes,
        }
    }
}

/// By number. A function that stands for a file has no lines.
struct Files<'a>(Vec<Option<Lines<'a>>>);

impl Files<'_> {
    fn lines(&self, line: Option<Line>) -> Option<(&Lines<'_>, u32)> {
        Some((self.0.get(line?.file)?.as_ref()?, line?.number))
    }

    fn place(&self, line: Option<Line>) -> (Option<String>, Option<u32>) {
        self.lines(line).map(|(lines, number)| (lines.file.to_owned(), number)).unzip()
    }

    /// Those that are shown, and the number of the others.
    fn findings(
        &self,
        all: Vec<(program::ProgramFinding, Verdict)>,
        mut patches: BTreeMap<usize, String>,
    ) -> (Vec<ProgramFinding>, usize) {
        let (silenced, shown): (Vec<_>, Vec<_>) =
            all.into_iter().enumerate().partition(|(_, (_, verdict))| verdict.is_silenced);
        let shown =
            shown.into_iter().map(|(index, (finding, verdict))| self.finding(finding, verdict, patches.remove(&index)));
        (shown.collect(), silenced.len())
    }

    fn hints(&self, hints: Vec<program::Hint>) -> Vec<Hint> {
        let hint = |program::Hint { kind, line, message }| {
            let (file, line) = self.place(line);
            Hint { kind, message, file, line }
        };
        hints.into_iter().map(hint).collect()
    }

    fn finding(&self, mut finding: program::ProgramFinding, verdict: Verdict, patch: Option<String>) -> ProgramFinding {
        let Verdict { fingerprint, fingerprints_of_repeats, unsilenced_repeats, .. } = verdict;
        finding.related.retain(|(line, _)| !unsilenced_repeats.contains(line));
        finding.related.extend(
            unsilenced_repeats.into_iter().map(|line| (line, "and again here, where it is not silenced".into())),
        );
        let (file, line) = self.place(finding.line);
        let related = |(line, label)| self.lines(Some(line)).map(|(lines, number)| lines.related(number, label));
        let frame = |CallFrame { function, line }| {
            let (file, line) = self.place(Some(line));
            StackFrame { function, file, line }
        };
        ProgramFinding {
            kind: finding.kind,
            severity: finding.severity,
            message: finding.message,
            fix: finding.fix,
            patch,
            file,
            line,
            text: self.lines(finding.line).and_then(|(lines, number)| lines.quote(number)),
            related: finding.related.into_iter().filter_map(related).collect(),
            stack: finding.stack.into_iter().map(frame).collect(),
            fingerprint,
            fingerprints_of_repeats,
            thread: finding.thread.map(Vec::from),
            block: finding.block.map(Vec::from),
            count: finding.count,
            race: finding.race.map(|race| Race::new(race, |site| self.place(Line::of(Site(site as usize))))),
        }
    }

    fn traffic(&self, row: TrafficRow) -> Option<Traffic> {
        let (lines, line) = self.lines(Line::of(Site::at_line(row.line)))?;
        Some(lines.traffic(TrafficRow { line, ..row }))
    }

    fn call(&self, call: program::CallRow) -> RuntimeCall {
        let (file, line) = self.place(call.line);
        RuntimeCall { name: call.name, file, line, status: call.status, state: call.state.map(MemoryState::from) }
    }
}
