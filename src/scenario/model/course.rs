//! The course that a run takes: whether its process is still alive, and whether the model can still tell what happens.

use serde::{Deserialize, Serialize};

use crate::rules::{Context, Effect, Statuses};
use crate::scenario::observation::StepStatus;
use crate::scenario::plan::StepId;

#[derive(Default)]
pub struct Course {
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

impl Course {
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
