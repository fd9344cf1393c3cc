//! What a runner saw.

use serde::{Deserialize, Serialize};

use super::plan::StepId;
use super::status::StepStatus;

#[derive(Debug, Clone)]
pub struct Observation {
    pub steps: Vec<StepResult>,
    pub ending: Ending,
}

/// What a runner says as a step ends.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct StepResult {
    pub status: StepStatus,
    /// The bits of each element that a `read` loaded.
    pub elements: Vec<u64>,
    /// Where an `alloc` landed.
    pub address: u64,
    pub output: String,
    pub overruns: Vec<Overrun>,
}

/// A changed byte of guard pattern, `offset` bytes from the start of an allocation.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Overrun {
    pub allocated_by: StepId,
    pub offset: i64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    Finished,
    Crash(StepStatus),
    Deadline,
}
