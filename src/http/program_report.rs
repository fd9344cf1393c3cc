//! A program's report on the wire.

use serde::Serialize;
use utoipa::ToSchema;

use super::report_parts::{Checked, CompilerMessage, Evidence, Lines, MemoryState, Race, Related, Traffic};
use crate::backend::BackendName;
use crate::document::Base64;
use crate::explain::{FindingKind, Severity, TrafficRow};
use crate::program::{self, Line};
use crate::ptx::file_and_line;
use crate::rules::Site;
use crate::runner::Printed;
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
    /// What each line of the emulated kernels asked of global and shared memory.
    traffic: Vec<Traffic>,
    /// `all` only if no check lapsed anywhere in the run. Otherwise `part`, and `notes` says what and where.
    checked: Checked,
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
    /// One of the program's own. Absent, with `line`, if the place is not known.
    file: Option<String>,
    /// The line that caused it, from 1, which is often not where it surfaced.
    line: Option<u32>,
    /// That line, unless it is over 400 bytes.
    text: Option<String>,
    /// The other places involved.
    related: Vec<Related>,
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
        let files = Files(report.files.iter().map(|file| Lines::new(&file.name, &file.text)).collect());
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
            findings: report.findings.into_iter().map(|finding| files.finding(finding)).collect(),
            traffic: report.traffic.into_iter().map(|row| files.traffic(row)).collect(),
            checked: Checked::new(report.is_wholly_checked),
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

struct Files<'a>(Vec<Lines<'a>>);

impl Files<'_> {
    fn place(&self, line: Option<Line>) -> (Option<String>, Option<u32>) {
        line.map(|line| (self.0[line.file].file.to_owned(), line.number)).unzip()
    }

    fn finding(&self, finding: program::ProgramFinding) -> ProgramFinding {
        let (file, line) = self.place(finding.line);
        let related = |(line, label): (Line, String)| self.0[line.file].related(line.number, label);
        ProgramFinding {
            kind: finding.kind,
            severity: finding.severity,
            message: finding.message,
            fix: finding.fix,
            file,
            line,
            text: finding.line.and_then(|line| self.0[line.file].quote(line.number)),
            related: finding.related.into_iter().map(related).collect(),
            thread: finding.thread.map(Vec::from),
            block: finding.block.map(Vec::from),
            count: finding.count,
            race: finding.race.map(|race| Race::new(race, |site| self.place(Line::of(Site(site as usize))))),
        }
    }

    fn traffic(&self, row: TrafficRow) -> Traffic {
        let (file, line) = file_and_line(row.line);
        self.0[file].traffic(TrafficRow { line, ..row })
    }

    fn call(&self, call: program::CallRow) -> RuntimeCall {
        let (file, line) = self.place(call.line);
        RuntimeCall { name: call.name, file, line, status: call.status, state: call.state.map(MemoryState::from) }
    }
}
