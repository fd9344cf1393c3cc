//! Reports: the model's prediction alone, or what a runner observed, held against it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::finding::Finding;
use super::model::{Analysis, Cell, MemoryState, Prediction};
use super::plan::{Action, Plan, Type};
use super::quote::Fields;
use super::syntax;
use crate::array::{Literal, Scalar};
use crate::backend::BackendName;
use crate::document::cut_short;
use crate::toolchain::{Compiled, Diagnostic, Resources};

pub const OK: &str = "ok";
pub const NOT_RUN: &str = "not_run";
/// The status of the step that was running at the deadline.
const KILLED: &str = "SIGKILL";

#[derive(Debug, Serialize, ToSchema)]
pub struct Report {
    pub backend: BackendName,
    pub evidence: Evidence,
    pub outcome: Outcome,
    /// Only when observed: whether every status and value is one that the model allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches_model: Option<bool>,
    pub steps: Vec<StepReport>,
    pub findings: Vec<Finding>,
    /// Only with `source`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceReport>,
    /// What the kernels printed, if anything. It is delivered when the host next waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// How this run differs from running the steps as written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notes: Option<Vec<&'static str>>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SourceReport {
    pub compiler: String,
    pub architecture: String,
    pub cached: bool,
    pub warnings: Vec<Diagnostic>,
    /// For each kernel that a step launches.
    pub kernels: BTreeMap<String, Resources>,
}

impl SourceReport {
    pub fn new(compiled: &Compiled, architecture: String, cached: bool) -> Self {
        let kernels = compiled.kernels.iter().map(|(name, kernel)| (name.clone(), kernel.resources.clone())).collect();
        Self { compiler: compiled.compiler.clone(), architecture, cached, warnings: compiled.warnings.clone(), kernels }
    }
}

#[derive(Debug, Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    Observed,
    Predicted,
}

/// The first of these that applies.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Timeout,
    HostCrash,
    CudaError,
    Ok,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct StepReport {
    pub op: &'static str,
    /// The step on one line, with long values cut short.
    pub text: String,
    /// Where the step starts in the submitted JSON or YAML, from 1. Absent for an experiment.
    pub line: Option<u32>,
    /// The step's own `note`, up to its first 1,000 characters.
    pub note: Option<String>,
    /// With `?state=true`: the step's other fields, in the order written, each as `text` shows it.
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub fields: Option<Fields>,
    /// `ok`, the driver's name for an error, a signal's name, or `not_run`.
    pub status: String,
    /// Why the step was not run.
    pub reason: Option<String>,
    /// What a `read` gave. Observed values are always real. Predicted ones are null where CUDA promises nothing.
    #[schema(value_type = Option<Vec<Option<Literal>>>)]
    pub values: Option<Vec<Option<Shown>>>,
    /// Predicted only: what hardware usually shows in place of those nulls, where the model can tell.
    #[schema(value_type = Option<Vec<Option<Literal>>>)]
    pub typical: Option<Vec<Option<Shown>>>,
    /// Predicted only: other statuses that CUDA allows here.
    pub may_also_be: Option<Vec<&'static str>>,
    /// Predicted only: after an earlier mistake anything may happen here, and `status` is merely the usual result.
    pub undefined: Option<bool>,
    /// Observed only: how this step differs from the model.
    pub mismatch: Option<String>,
    /// With `?state=true`, for the first 200 steps: the model's memory after this step.
    pub state: Option<MemoryState>,
}

/// A number, or a pointer as a scenario would write it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Shown {
    Number(Scalar),
    Pointer(String),
}

/// What a runner says as a step ends.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StepResult {
    pub status: String,
    /// The bits of each element that a `read` loaded.
    pub elements: Vec<u64>,
    /// Where an `alloc` landed.
    pub address: u64,
    pub output: String,
    pub overruns: Vec<Overrun>,
}

/// A changed byte of guard pattern, `offset` bytes from the start of what step `allocation` made.
#[derive(Debug, Serialize, Deserialize)]
pub struct Overrun {
    pub allocation: usize,
    pub offset: i64,
}

#[derive(Debug)]
pub struct Observation {
    pub steps: Vec<StepResult>,
    pub ending: Ending,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Finished,
    Signal(String),
    Deadline,
}

impl Report {
    /// Gives each step its own words, so that no client has to read the scenario.
    pub fn quote(&mut self, written: &[syntax::Step], with_fields: bool) {
        const MOST_NOTE_CHARS: usize = 1000;
        for (step, written) in self.steps.iter_mut().zip(written) {
            step.text = written.quote.text();
            step.line = written.quote.line;
            step.note = written.note.as_deref().map(|note| cut_short(note, MOST_NOTE_CHARS));
            step.fields = with_fields.then(|| written.quote.operands());
        }
    }

    pub fn predicted(analysis: Analysis, backend: BackendName) -> Self {
        let report = |prediction: Prediction| {
            let Prediction { op, status, reason, may_also_be, undefined, cells, state } = prediction;
            let column = |pick: fn(&Cell) -> Option<Shown>| {
                cells.as_ref().map(|cells| cells.iter().map(pick).collect::<Vec<_>>())
            };
            let has_typical = cells.iter().flatten().any(|cell| !cell.is_promised && cell.usual.is_some());
            StepReport {
                op,
                status: status.into(),
                reason,
                values: column(|cell| cell.usual.clone().filter(|_| cell.is_promised)),
                typical: column(|cell| cell.usual.clone()).filter(|_| has_typical),
                may_also_be: Some(may_also_be).filter(|others| !others.is_empty()),
                undefined: undefined.then_some(true),
                state,
                ..StepReport::default()
            }
        };
        let mut steps: Vec<StepReport> = analysis.predictions.into_iter().map(report).collect();
        for (step, planned) in steps.iter_mut().zip(&analysis.plan.steps) {
            if matches!(planned.action, Action::LaunchSource(_)) && step.status == OK {
                (step.status, step.reason) = (NOT_RUN.into(), Some("only a GPU can run a kernel of the source".into()));
                step.may_also_be.get_or_insert_default().push(OK);
            }
        }
        let notes = notes(&analysis.plan, Evidence::Predicted);
        Self {
            backend,
            evidence: Evidence::Predicted,
            outcome: outcome(&steps),
            matches_model: None,
            steps,
            findings: analysis.findings,
            source: None,
            output: None,
            notes,
        }
    }

    pub fn observed(analysis: Analysis, observation: Observation) -> Self {
        let places = Places::new(&analysis, &observation.steps);
        let ran = observation.steps.len();
        let (mut steps, mut comparing) = (Vec::new(), true);
        for (index, (prediction, planned)) in analysis.predictions.iter().zip(&analysis.plan.steps).enumerate() {
            let mut step = StepReport { op: prediction.op, state: prediction.state.clone(), ..StepReport::default() };
            match (observation.steps.get(index), &observation.ending) {
                (Some(result), _) => {
                    step.status = result.status.clone();
                    match planned.action {
                        _ if step.status == NOT_RUN => {
                            step.reason = Some(withheld_reason(prediction, planned.withheld))
                        }
                        Action::Read { dtype, .. } => {
                            step.values = Some(places.show(dtype, &result.elements, prediction))
                        }
                        _ => {}
                    }
                }
                (None, Ending::Signal(name)) if index == ran => step.status = name.clone(),
                (None, Ending::Deadline) if index == ran => step.status = KILLED.into(),
                (None, _) => {
                    (step.status, step.reason) = (NOT_RUN.into(), Some(format!("the process ended at step {ran}")))
                }
            }
            comparing &= !prediction.undefined;
            if comparing {
                step.mismatch = mismatch(prediction, &step);
                // The model followed its usual branch, so it says nothing of what comes after another one.
                comparing = step.status == prediction.status || analysis.certain_fault == Some(&step.status);
            }
            steps.push(step);
        }
        let outcome = if observation.ending == Ending::Deadline { Outcome::Timeout } else { outcome(&steps) };
        let matches_model = Some(steps.iter().all(|step| step.mismatch.is_none()));
        let mut findings = analysis.findings;
        if analysis.plan.guard_allocations {
            super::overruns::add_findings(&analysis.plan, &observation.steps, &mut findings);
        }
        let output = Some(observation.steps.iter().map(|step| step.output.as_str()).collect::<String>())
            .filter(|text| !text.is_empty());
        let (backend, evidence) = (BackendName::Cuda, Evidence::Observed);
        Self {
            backend,
            evidence,
            outcome,
            matches_model,
            steps,
            findings,
            source: None,
            output,
            notes: notes(&analysis.plan, evidence),
        }
    }
}

fn notes(plan: &Plan, evidence: Evidence) -> Option<Vec<&'static str>> {
    let unrun = "The source was compiled and its arguments were checked, but it was not run. What its kernels could write is null.";
    let guarded = "guard_allocations waits for the device after each launch, so a missing sync will not show.";
    let notes = [
        (plan.source.is_some() && matches!(evidence, Evidence::Predicted)).then_some(unrun),
        plan.guard_allocations.then_some(guarded),
    ];
    Some(Vec::from_iter(notes.into_iter().flatten())).filter(|notes| !notes.is_empty())
}

fn outcome(steps: &[StepReport]) -> Outcome {
    let any = |prefix: &str| steps.iter().any(|step| step.status.starts_with(prefix));
    match (any("SIG"), any("CUDA_ERROR")) {
        (true, _) => Outcome::HostCrash,
        (_, true) => Outcome::CudaError,
        _ => Outcome::Ok,
    }
}

fn withheld_reason(prediction: &Prediction, by_model: bool) -> String {
    let by_runner = || "at the addresses it got in this run, it would have reached the runner's own memory".to_owned();
    prediction.reason.clone().filter(|_| by_model).unwrap_or_else(by_runner)
}

fn mismatch(prediction: &Prediction, step: &StepReport) -> Option<String> {
    if step.status != prediction.status {
        let allowed = prediction.may_also_be.contains(&step.status.as_str());
        return (!allowed).then(|| format!("the model expected {}", prediction.status));
    }
    let pairs = prediction.cells.iter().flatten().zip(step.values.iter().flatten());
    // By text, so that all NaNs are alike.
    let text = |value: &Option<Shown>| serde_json::json!(value).to_string();
    let differs =
        |cell: &Cell, seen: &Option<Shown>| cell.is_promised && cell.usual != *seen && text(&cell.usual) != text(seen);
    let (index, (cell, _)) = pairs.enumerate().find(|(_, (cell, seen))| differs(cell, seen))?;
    Some(format!("the model expected {} at element {index}", text(&cell.usual)))
}

/// Where the allocations landed, to turn addresses back into the scenario's own names.
struct Places<'a> {
    results: &'a [StepResult],
    by_address: rangemap::RangeMap<u64, (&'a str, u64)>,
}

impl<'a> Places<'a> {
    fn new(analysis: &'a Analysis, results: &'a [StepResult]) -> Self {
        let places = analysis.plan.steps.iter().zip(results).filter_map(|(step, &StepResult { address, .. })| {
            match &step.action {
                Action::Alloc { name, bytes, .. } if address != 0 => {
                    Some((address..address.checked_add(*bytes + 1)?, (name.as_str(), address)))
                }
                _ => None,
            }
        });
        Self { results, by_address: places.collect() }
    }

    fn show(&self, dtype: Type, elements: &[u64], prediction: &Prediction) -> Vec<Option<Shown>> {
        let cells = prediction.cells.iter().flatten().map(Some).chain(std::iter::repeat(None));
        let show = |(&bits, cell)| match dtype {
            Type::Number(dtype) => Shown::Number(Scalar { dtype, bits }),
            Type::Ptr => self.show_pointer(bits, cell),
        };
        elements.iter().zip(cells).map(show).map(Some).collect()
    }

    /// An address can have several spellings (freed and reused, or past an end), so the model's is tried first.
    fn show_pointer(&self, address: u64, cell: Option<&Cell>) -> Shown {
        if let Some(Cell { usual: Some(text), points_to: Some((step, offset)), .. }) = cell
            && self.results.get(*step).is_some_and(|result| result.address.wrapping_add_signed(*offset) == address)
        {
            return text.clone();
        }
        Shown::Pointer(match self.by_address.get(&address) {
            Some(&(name, base)) if address == base => name.to_owned(),
            Some(&(name, base)) => format!("{name}+{}", address - base),
            None if address == 0 => "null".into(),
            None if address <= super::limits::REACH.most => format!("null+{address}"),
            None => format!("{address:#x}"),
        })
    }
}
