//! What a runner saw, and how each step ended.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::plan::StepId;
use crate::rules::Status;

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

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub enum StepStatus {
    Ended(Status),
    #[default]
    NotRun,
    /// It was running at the deadline.
    Killed,
    Aborted,
    /// An error that no rule predicts, by the driver's name for it.
    OtherError(String),
}

impl StepStatus {
    pub const OK: Self = Self::Ended(Status::Ok);

    /// From the driver's name for an error, or the system's for a signal.
    pub fn named(name: &str) -> Self {
        let unpredicted = [Self::NotRun, Self::Killed, Self::Aborted];
        let known =
            name.parse().ok().map(Self::Ended).or_else(|| unpredicted.into_iter().find(|it| it.to_string() == name));
        known.unwrap_or_else(|| Self::OtherError(name.to_owned()))
    }

    pub fn is_host_crash(&self) -> bool {
        matches!(self, Self::Killed | Self::Aborted) || matches!(self, Self::Ended(status) if status.is_host_crash())
    }

    pub fn is_cuda_error(&self) -> bool {
        ![Self::OK, Self::NotRun].contains(self) && !self.is_host_crash()
    }
}

impl fmt::Display for StepStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ended(status) => status.fmt(f),
            Self::NotRun => f.write_str("not_run"),
            Self::Killed => f.write_str("SIGKILL"),
            Self::Aborted => f.write_str("SIGABRT"),
            Self::OtherError(name) => f.write_str(name),
        }
    }
}

impl Serialize for StepStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for StepStatus {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|name| Self::named(&name))
    }
}
