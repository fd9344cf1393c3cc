//! A scenario's report on the wire.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use utoipa::ToSchema;

use super::report_parts::{Checked, Evidence, Lines, MemoryState, Race, Related, SourceSpan, Traffic};
use crate::array::Literal;
use crate::backend::BackendName;
use crate::document::cut_short;
use crate::explain::{self, FindingKind, Severity};
use crate::scenario::plan::StepId;
use crate::scenario::{self, Doubt, Fields, Outcome, Shown, StepStatus};
use crate::toolchain::{self, FILE_NAME};

const MAX_NOTE_CHARS: usize = 1000;

#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
pub struct Report {
    backend: BackendName,
    evidence: Evidence,
    /// The first that applies of `timeout`, `host_crash`, `cuda_error` and `ok`.
    outcome: Outcome,
    /// Only when observed: whether every status and value of the compared steps is one that the model allows.
    matches_model: Option<bool>,
    /// Only when observed: how many steps, from the first, were held against the model. If not all, `notes` says why.
    compared_steps: Option<usize>,
    steps: Vec<StepReport>,
    findings: Vec<StepFinding>,
    /// Only with `source`.
    source: Option<SourceReport>,
    /// Only from `POST /scenarios?state=true`, with `source`: where each of its first 20,000 lines is written.
    pub source_spans: Option<Vec<SourceSpan>>,
    /// Only with `source`: `all` if the emulator ran every kernel to its end, or else `part`, and `notes` says why.
    checked: Option<Checked>,
    /// Only with `source`: what each line of the emulated kernels asked of global and shared memory.
    traffic: Option<Vec<Traffic>>,
    /// What the kernels printed, if anything. It is delivered when the host next waits.
    output: Option<String>,
    /// How this run differs from running the steps as written, and what was not compared.
    notes: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Finding)]
struct StepFinding {
    #[serde(flatten)]
    finding: Finding,
    /// The zero-based step that caused it, which is often not where it surfaced.
    step: usize,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
#[schema(as = Mistake)]
pub(super) struct Finding {
    kind: FindingKind,
    severity: Severity,
    message: String,
    fix: String,
    /// This and the rest are only for a mistake inside a kernel.
    file: Option<&'static str>,
    /// Within `source`, from 1.
    line: Option<u32>,
    /// That line of the source, unless it is over 400 bytes.
    text: Option<String>,
    /// The other places involved.
    related: Option<Vec<Related>>,
    /// The `threadIdx` of the first thread that made it, as `[x, y, z]`.
    thread: Option<Vec<u32>>,
    /// That thread's `blockIdx`.
    block: Option<Vec<u32>>,
    /// How many times it was made.
    count: Option<u64>,
    /// Only for a `data_race`.
    race: Option<Race>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct SourceReport {
    compiler: String,
    architecture: String,
    cached: bool,
    warnings: Vec<Diagnostic>,
    /// For each kernel that a step launches. Empty for a built-in experiment, whose kernels the driver compiles.
    kernels: BTreeMap<String, Resources>,
}

#[derive(Serialize, ToSchema)]
struct Diagnostic {
    /// From 1. Null for a message about no place in the source.
    line: Option<u32>,
    column: Option<u32>,
    /// `error` or `warning`.
    severity: String,
    message: String,
    /// That line of the source, unless it is over 400 bytes.
    text: Option<String>,
}

/// What one thread, or for shared memory one block, uses.
#[derive(Serialize, ToSchema)]
struct Resources {
    registers: u64,
    shared_bytes: u64,
    stack_bytes: u64,
    spill_store_bytes: u64,
    spill_load_bytes: u64,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
struct StepReport {
    op: &'static str,
    /// The step on one line, with long values cut short.
    text: String,
    /// Where the step starts in the submitted JSON or YAML, from 1. Absent for an experiment.
    line: Option<u32>,
    /// The step's own `note`, up to its first 1,000 characters.
    note: Option<String>,
    /// With `?state=true`: the step's other fields, in the order written, each as `text` shows it.
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    fields: Option<Fields>,
    /// `ok`, the driver's name for an error, a signal's name, or `not_run`.
    #[schema(value_type = String)]
    status: StepStatus,
    /// Why the step was not run.
    reason: Option<String>,
    /// What a `read` gave. Observed values are always real. Predicted ones are null where they could be anything.
    #[schema(value_type = Option<Vec<Option<Literal>>>)]
    values: Option<Vec<Option<Shown>>>,
    /// Predicted only: what hardware usually shows in place of those nulls, where the model can tell.
    #[schema(value_type = Option<Vec<Option<Literal>>>)]
    typical: Option<Vec<Option<Shown>>>,
    /// Predicted only: other statuses that CUDA allows here.
    may_also_be: Option<Vec<String>>,
    /// Predicted only: after an earlier mistake anything may happen here, and `status` is merely the usual result.
    undefined: Option<bool>,
    /// Predicted only: why `status` and `typical` are merely the usual result, though nothing is undefined.
    uncertain: Option<String>,
    /// Predicted only: a GPU may rightly give other `values`, by its rounding or the order of its threads.
    approximate: Option<bool>,
    /// Observed only: how this step differs from the model.
    mismatch: Option<String>,
    /// With `?state=true`, for the first 200 steps: the model's memory after this step.
    state: Option<MemoryState>,
}

impl Report {
    pub fn new(mut report: scenario::Report, with_state: bool) -> Self {
        let text = report.source.as_mut().map(|source| std::mem::take(&mut source.text)).unwrap_or_default();
        let lines = Lines::new(FILE_NAME, &text);
        report.notes.extend(report.emulated.iter_mut().flat_map(|emulated| emulated.notes.drain(..)));
        if !with_state {
            report.emulated.iter_mut().flat_map(|it| &mut it.traffic).for_each(|row| row.worst = None);
        }
        let (evidence, compared_steps) = match report.evidence {
            scenario::Evidence::Predicted => (Evidence::Predicted, None),
            scenario::Evidence::Observed { compared_steps } => (Evidence::Observed, Some(compared_steps)),
        };
        let in_step =
            |it: explain::Finding| StepFinding { step: StepId::from(it.at).0, finding: Finding::new(it, &lines) };
        Self {
            backend: report.backend,
            evidence,
            outcome: report.outcome,
            matches_model: compared_steps.map(|_| report.steps.iter().all(|step| step.mismatch.is_none())),
            compared_steps,
            steps: report.steps.into_iter().map(|step| StepReport::new(step, with_state)).collect(),
            findings: report.findings.into_iter().map(in_step).collect(),
            checked: report.emulated.as_ref().map(|it| Checked::new(it.is_wholly_checked)),
            traffic: report.emulated.map(|it| it.traffic.into_iter().map(|row| lines.traffic(row)).collect()),
            source: report.source.map(SourceReport::from),
            source_spans: None,
            output: Some(report.output).filter(|text| !text.is_empty()),
            notes: Some(report.notes).filter(|notes| !notes.is_empty()),
        }
    }
}

impl StepReport {
    fn new(step: scenario::StepReport, with_fields: bool) -> Self {
        let mut may_also_be = Vec::from_iter(step.may_also_be.iter().map(StepStatus::to_string));
        may_also_be.sort_unstable();
        let is_undefined = matches!(step.doubt, Some(Doubt::Mistake(_)));
        Self {
            op: step.op,
            text: step.quote.text(),
            line: step.quote.line,
            note: step.note.map(|note| cut_short(&note, MAX_NOTE_CHARS)),
            fields: with_fields.then(|| step.quote.operands()),
            status: step.status,
            reason: step.reason,
            values: step.values,
            typical: step.typical,
            may_also_be: Some(may_also_be).filter(|others| !others.is_empty()),
            undefined: is_undefined.then_some(true),
            uncertain: step.doubt.filter(|_| !is_undefined).map(|doubt| doubt.to_string()),
            approximate: step.is_approximate.then_some(true),
            mismatch: step.mismatch,
            state: step.state.map(MemoryState::from),
        }
    }
}

impl Finding {
    pub(super) fn new(
        explain::Finding { kind, severity, message, fix, source, .. }: explain::Finding,
        lines: &Lines,
    ) -> Self {
        let (source, line) = (source.as_ref(), source.as_ref().map(|source| source.line).filter(|&line| line != 0));
        let related = |(line, label): &(u32, String)| lines.related(*line, label.clone());
        let locate = |line| (line != 0).then(|| (FILE_NAME.to_owned(), line)).unzip();
        Self {
            kind,
            severity,
            message,
            fix,
            file: line.map(|_| FILE_NAME),
            line,
            text: line.and_then(|line| lines.quote(line)),
            related: source.map(|source| source.related.iter().map(related).collect()),
            thread: source.map(|source| source.thread.into()),
            block: source.map(|source| source.block.into()),
            count: source.map(|source| source.count),
            race: source.and_then(|source| source.race.clone()).map(|race| Race::new(race, locate)),
        }
    }
}

impl From<scenario::SourceReport> for SourceReport {
    fn from(scenario::SourceReport { compiled, architecture, was_cached, .. }: scenario::SourceReport) -> Self {
        Self {
            compiler: compiled.compiler.clone(),
            architecture,
            cached: was_cached,
            warnings: compiled.warnings.iter().cloned().map(Diagnostic::from).collect(),
            kernels: compiled
                .kernels
                .iter()
                .filter_map(|(name, kernel)| Some((name.clone(), Resources::from(kernel.resources.as_ref()?))))
                .collect(),
        }
    }
}

impl From<toolchain::Diagnostic> for Diagnostic {
    fn from(toolchain::Diagnostic { line, column, severity, message, text }: toolchain::Diagnostic) -> Self {
        Self { line, column, severity, message, text }
    }
}

impl From<&toolchain::Resources> for Resources {
    fn from(used: &toolchain::Resources) -> Self {
        let toolchain::Resources { registers, shared_bytes, stack_bytes, spill_store_bytes, spill_load_bytes } = *used;
        Self { registers, shared_bytes, stack_bytes, spill_store_bytes, spill_load_bytes }
    }
}

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Number(number) => number.serialize(serializer),
            Self::Pointer(text) => text.serialize(serializer),
        }
    }
}

impl Serialize for Fields {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}
