//! What a run has come to so far: whether its process is alive, whether the model can still say what happens, and
//! what the emulator has seen of the scenario's own kernels.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::emulator::{EmulatorBudget, MAX_OUTPUT_BYTES, Program};
use crate::explain::{TrafficByKernel, TrafficRow};
use crate::rules::{Context, Effect, Statuses, Ticket};
use crate::scenario::observation::StepStatus;
use crate::scenario::plan::StepId;

const MAX_NOTES: usize = 8;

#[derive(Default)]
pub struct ProcessState {
    crashed_at: Option<StepId>,
    doubt: Option<Doubt>,
}

/// Why the model can only give the usual result from some step on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Doubt {
    /// CUDA leaves all that follows this step's mistake undefined.
    Mistake(StepId),
    /// This step takes nothing, or nearly all, from the device heap.
    DeviceHeap(StepId),
    /// This step follows a pointer that a kernel of the source may have made.
    UnknownPointer(StepId),
    /// This step uses a small pageable upload that nothing waited for. On a busy GPU, it sometimes comes first.
    LateUpload(StepId),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Expected {
    pub status: StepStatus,
    pub may_also_be: Vec<StepStatus>,
    /// Why it is not run.
    pub reason: Option<String>,
    pub doubt: Option<Doubt>,
}

impl ProcessState {
    pub fn has_crashed(&self) -> bool {
        self.crashed_at.is_some()
    }

    pub fn is_in_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    /// A late upload leaves stored pointers as the model knows them. One that may be stale is checked where it is loaded.
    pub fn doubts_stored_pointers(&self) -> bool {
        !matches!(self.doubt, None | Some(Doubt::LateUpload(_)))
    }

    /// The first doubt stands, unless a graver one follows it.
    pub fn raise(&mut self, doubt: Doubt) {
        match (self.doubt, doubt) {
            (Some(Doubt::Mistake(_)), _) | (Some(_), Doubt::LateUpload(_)) => {}
            (None | Some(Doubt::LateUpload(_)), _) | (_, Doubt::Mistake(_)) => self.doubt = Some(doubt),
            _ => {}
        }
    }

    pub fn skip_step(&self, reason: String) -> Expected {
        let reason = self.crashed_at.map_or(reason, process_ended);
        Expected { status: StepStatus::NotRun, may_also_be: Vec::new(), reason: Some(reason), doubt: self.doubt }
    }

    pub fn run_step(&mut self, step: StepId, cuda: &Context, effect: &Effect, calls_cuda: bool) -> Expected {
        if let Some(crash) = self.crashed_at {
            return self.skip_step(process_ended(crash));
        }
        let Statuses { usual, others } =
            if calls_cuda { cuda.errors.statuses(step.into(), effect, &cuda.order) } else { Statuses::on_host(effect) };
        let may_also_be = others.into_iter().map(StepStatus::Ended).collect();
        let expected = Expected { status: StepStatus::Ended(usual), may_also_be, reason: None, doubt: self.doubt };
        if usual.is_host_crash() {
            self.crashed_at = Some(step);
        } else if effect.undefined_after {
            self.raise(Doubt::Mistake(step));
        } else if effect.heap_is_in_doubt {
            self.raise(Doubt::DeviceHeap(step));
        }
        expected
    }
}

fn process_ended(step: StepId) -> String {
    format!("the process ended at step {step}")
}

impl std::fmt::Display for Doubt {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Mistake(step) => write!(f, "after the mistake at step {step}, anything may happen"),
            Self::DeviceHeap(step) => {
                write!(f, "CUDA does not say whether the device heap grants what step {step} asks of it")
            }
            Self::UnknownPointer(step) => {
                write!(f, "step {step} follows a pointer that a kernel of the source may have made")
            }
            Self::LateUpload(step) => write!(f, "step {step} may run before an upload that it uses has arrived"),
        }
    }
}

pub struct Emulation {
    /// Or why there is none.
    pub program: Result<(Arc<Program>, EmulatorBudget), String>,
    pub traffic: TrafficByKernel,
    pub output: Vec<(Ticket, Vec<u8>)>,
    /// The launches that were not run to their end, and why.
    pub unchecked: Vec<(StepId, String)>,
    /// Likewise for those that ran to their end with some check left out.
    pub lapses: Vec<(StepId, String)>,
    pub first_inexact: Option<StepId>,
    /// Whether the host or another stream may store while the present step's kernel runs.
    pub others_may_store: bool,
    pub hangs: bool,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Emulated {
    pub traffic: Vec<TrafficRow>,
    pub output: String,
    pub is_wholly_checked: bool,
    /// A kernel deadlocked, or seemed endless.
    pub hangs: bool,
    pub notes: Vec<String>,
}

impl Emulation {
    pub fn new(program: Result<(Arc<Program>, EmulatorBudget), String>) -> Self {
        Self {
            program,
            traffic: TrafficByKernel::default(),
            output: Vec::new(),
            unchecked: Vec::new(),
            lapses: Vec::new(),
            first_inexact: None,
            others_may_store: false,
            hangs: false,
        }
    }

    pub fn note_output(&mut self, launch: Ticket, text: Vec<u8>) {
        if !text.is_empty() && self.output.iter().map(|(_, text)| text.len()).sum::<usize>() <= MAX_OUTPUT_BYTES {
            self.output.push((launch, text));
        }
    }

    pub fn why_unchecked(&self, step: StepId) -> Option<String> {
        self.unchecked.last().filter(|(last, _)| *last == step).map(|(_, why)| why.clone())
    }

    pub fn summarize(self, cuda: &Context) -> Emulated {
        let mut reasons = Vec::from_iter(&self.unchecked);
        reasons.dedup_by_key(|(_, why)| why);
        let unchecked = |(step, why): &(StepId, String)| {
            format!("Step {step} was not wholly checked: {why}. What its kernel could write is not predicted.")
        };
        let mut notes = Vec::from_iter(reasons.into_iter().take(MAX_NOTES).map(unchecked));
        let lapsed = |(step, why): &(StepId, String)| format!("Step {step} was not wholly checked: {why}.");
        notes.extend(self.lapses.iter().take(MAX_NOTES).map(lapsed));
        notes.extend(self.first_inexact.map(|step| {
            format!(
                "The kernel of step {step} uses approximate arithmetic, or depends on the order of its \
                 threads. Values that come from it are one possible result, and are not held against a GPU's."
            )
        }));

        let (delivered, lost): (Vec<_>, Vec<_>) =
            self.output.into_iter().partition(|(launch, _)| cuda.order.host().has_seen(*launch));
        notes.extend(lost.first().map(|(launch, _)| {
            format!(
                "What step {} printed is lost, since the host never waits for it. End with a `sync`.",
                StepId::from(launch.queued_at)
            )
        }));
        let output = output_text(delivered.into_iter().flat_map(|(_, text)| text).collect());
        let traffic = self.traffic.rows().collect();
        Emulated {
            traffic,
            output,
            is_wholly_checked: self.unchecked.is_empty() && self.lapses.is_empty(),
            hangs: self.hangs,
            notes,
        }
    }
}

/// What kernels printed, as a report gives it.
pub fn output_text(mut output: Vec<u8>) -> String {
    if output.len() > MAX_OUTPUT_BYTES {
        output.truncate(MAX_OUTPUT_BYTES);
        output.extend(format!("\n[the output is cut at {MAX_OUTPUT_BYTES} bytes]\n").bytes());
    }
    String::from_utf8_lossy(&output).into_owned()
}
