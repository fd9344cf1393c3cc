//! Reports: the model's prediction alone, or what a runner observed, held against it.

use std::sync::Arc;

use super::comparison::{Addresses, mismatch};
use super::model::{Analysis, Cell, Doubt, Emulated, Prediction, Shown};
use super::observation::{Ending, Observation};
use super::overruns::seen_by_guards;
use super::plan::{self, Action, Plan, StepId};
use super::quote::Quote;
use super::status::StepStatus;
use super::syntax;
use crate::backend::BackendName;
use crate::explain::{Finding, FindingKind, MemoryState};
use crate::rules::USUAL_SHARED_BYTES;
use crate::toolchain::Compiled;

pub struct Report {
    pub backend: BackendName,
    pub evidence: Evidence,
    pub outcome: Outcome,
    pub steps: Vec<StepReport>,
    pub findings: Vec<Finding>,
    pub source: Option<SourceReport>,
    /// What the kernels printed.
    pub output: String,
    /// How this run differs from running the steps as written, and what was not compared.
    pub notes: Vec<String>,
    /// Only with a source.
    pub emulated: Option<Emulated>,
}

pub struct SourceReport {
    pub compiled: Arc<Compiled>,
    pub architecture: String,
    pub was_cached: bool,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Evidence {
    Predicted,
    /// Only the first `compared_steps` were held against the model.
    Observed {
        compared_steps: usize,
    },
}

/// The first of these that applies.
#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, strum::IntoStaticStr, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Timeout,
    HostCrash,
    CudaError,
    Ok,
}

#[derive(Default)]
pub struct StepReport {
    pub op: &'static str,
    pub quote: Quote,
    pub note: Option<String>,
    pub status: StepStatus,
    /// Why the step was not run.
    pub reason: Option<String>,
    pub values: Option<Vec<Option<Shown>>>,
    pub state: Option<MemoryState>,

    // Predicted only.
    pub typical: Option<Vec<Option<Shown>>>,
    pub may_also_be: Vec<StepStatus>,
    pub doubt: Option<Doubt>,
    pub is_approximate: bool,

    // Observed only.
    pub mismatch: Option<String>,
}

impl Report {
    pub fn predicted(written: &[syntax::Step], analysis: Analysis, backend: BackendName) -> Self {
        let Analysis { plan, predictions, findings, emulated, .. } = analysis;
        let steps = Vec::from_iter(written.iter().zip(predictions).map(|(step, it)| StepReport::predicted(step, it)));
        let hangs = emulated.as_ref().is_some_and(|emulated| emulated.hangs);
        let (outcome, notes) = (if hangs { Outcome::Timeout } else { outcome(&steps) }, differences(&plan, &steps));
        let output = emulated.as_ref().map(|emulated| emulated.output.clone()).unwrap_or_default();
        Self { backend, evidence: Evidence::Predicted, outcome, steps, findings, source: None, output, notes, emulated }
    }

    pub fn observed(written: &[syntax::Step], analysis: Analysis, observation: Observation) -> Self {
        let mut steps = observed_steps(written, &analysis, &observation);
        let (compared_steps, why_not_all) = compare(&analysis, &mut steps);
        let Analysis { plan, mut findings, emulated, .. } = analysis;
        if plan.guard_allocations {
            findings.extend(seen_by_guards(&plan, &findings, &observation.steps));
            findings.sort_by_key(|finding| StepId::from(finding.at));
        }
        // A loop or a wait that the GPU finished was only long.
        let has_timed_out = observation.ending == Ending::Deadline;
        findings
            .retain(|finding| has_timed_out || !matches!(finding.kind, FindingKind::Timeout | FindingKind::Deadlock));
        Self {
            backend: BackendName::Cuda,
            evidence: Evidence::Observed { compared_steps },
            outcome: if has_timed_out { Outcome::Timeout } else { outcome(&steps) },
            findings,
            source: None,
            output: observation.steps.iter().map(|step| step.output.as_str()).collect(),
            notes: differences(&plan, &steps).into_iter().chain(why_not_all).collect(),
            steps,
            emulated,
        }
    }
}

impl StepReport {
    fn of(written: &syntax::Step) -> Self {
        Self { op: (&written.op).into(), quote: written.quote.clone(), note: written.note.clone(), ..Self::default() }
    }

    fn predicted(written: &syntax::Step, Prediction { mut expected, cells, state, why_unchecked }: Prediction) -> Self {
        if why_unchecked.is_some() && expected.status == StepStatus::OK {
            (expected.status, expected.reason) = (StepStatus::NotRun, why_unchecked);
            expected.may_also_be.push(StepStatus::OK);
        }
        let column = |pick: fn(&Cell) -> Option<Shown>| cells.as_ref().map(|cells| cells.iter().map(pick).collect());
        let has_typical = cells.iter().flatten().any(|cell| !cell.is_promised && cell.usual.is_some());
        Self {
            status: expected.status,
            reason: expected.reason,
            values: column(|cell| cell.usual.clone().filter(|_| cell.is_promised)),
            typical: column(|cell| cell.usual.clone()).filter(|_| has_typical),
            may_also_be: expected.may_also_be,
            doubt: expected.doubt,
            is_approximate: cells.iter().flatten().any(|cell| cell.is_promised && cell.is_approximate),
            state,
            ..Self::of(written)
        }
    }
}

fn observed_steps(written: &[syntax::Step], analysis: &Analysis, observation: &Observation) -> Vec<StepReport> {
    let (addresses, ran) = (Addresses::new(analysis, &observation.steps), observation.steps.len());
    let mut steps = Vec::new();
    for (index, (prediction, planned)) in analysis.predictions.iter().zip(&analysis.plan.steps).enumerate() {
        let mut step = StepReport { state: prediction.state.clone(), ..StepReport::of(&written[index]) };
        match (observation.steps.get(index), &observation.ending) {
            (Some(result), _) if result.status == StepStatus::NotRun => {
                let by_runner = "at the addresses it got in this run, it would have reached the runner's own memory";
                let by_model = prediction.expected.reason.clone().filter(|_| planned.withheld);
                step.reason = Some(by_model.unwrap_or_else(|| by_runner.into()));
            }
            (Some(result), _) => {
                step.status = result.status.clone();
                if let Action::Read { dtype, .. } = planned.action {
                    step.values = Some(addresses.show(dtype, &result.elements, prediction));
                }
            }
            (None, Ending::Crash(signal)) if index == ran => step.status = signal.clone(),
            (None, Ending::Deadline) if index == ran => step.status = StepStatus::Killed,
            (None, _) => step.reason = Some(format!("the process ended at step {ran}")),
        }
        steps.push(step);
    }
    steps
}

/// Fills in each `mismatch`. Gives the number of steps compared, and a note if that is not all of them.
fn compare(analysis: &Analysis, steps: &mut [StepReport]) -> (usize, Option<String>) {
    let stop = |at: usize, why: String| {
        (at, Some(format!("From step {at} on, the run was not held against the model: {why}.")))
    };
    let (count, sticky_error) = (steps.len(), &analysis.sticky_error);
    for (index, (step, prediction)) in steps.iter_mut().zip(&analysis.predictions).enumerate() {
        if let Some(doubt) = prediction.expected.doubt {
            return stop(index, doubt.to_string());
        }
        step.mismatch = mismatch(prediction, &step.status, step.values.as_deref().unwrap_or_default());
        // The model followed its usual branch, so it says nothing of what comes after another one.
        let is_on_path = step.status == prediction.expected.status || Some(&step.status) == sticky_error.as_ref();
        if !is_on_path && index + 1 < count {
            let why =
                format!("step {index} gave {}, and the model went on from {}", step.status, prediction.expected.status);
            return stop(index + 1, why);
        }
    }
    (count, None)
}

/// How the run differs from running the steps as written.
fn differences(plan: &Plan, steps: &[StepReport]) -> Vec<String> {
    let mut notes = Vec::new();
    if plan.guard_allocations {
        notes.push("guard_allocations waits for the device after each launch, so a missing sync will not show.".into());
    }
    let opted_in =
        plan.steps.iter().zip(steps).enumerate().find_map(|(index, (planned, step))| match &planned.action {
            Action::LaunchSource(launch) if launch.shape().needs_shared_opt_in() && is_launched(planned, step) => {
                Some((StepId(index), launch.shape().shared_bytes()))
            }
            _ => None,
        });
    notes.extend(opted_in.map(|(step, bytes)| {
        format!(
            "Step {step} takes {bytes} bytes of shared memory a block, and a launch over {USUAL_SHARED_BYTES} fails unless its kernel opts in. gpumem opts in for every such launch. Your own program must call cudaFuncSetAttribute with cudaFuncAttributeMaxDynamicSharedMemorySize, and needs a GPU that has so much."
        )
    }));
    notes
}

fn is_launched(planned: &plan::Step, step: &StepReport) -> bool {
    let follows_crash = step.status == StepStatus::NotRun && step.may_also_be.is_empty();
    !planned.withheld && !follows_crash && !step.status.is_cuda_error()
}

fn outcome(steps: &[StepReport]) -> Outcome {
    if steps.iter().any(|step| step.status.is_host_crash()) {
        Outcome::HostCrash
    } else if steps.iter().any(|step| step.status.is_cuda_error()) {
        Outcome::CudaError
    } else {
        Outcome::Ok
    }
}
