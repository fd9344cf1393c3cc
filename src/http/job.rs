//! A benchmark job as the API writes it, and as the command line reads it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::bench::{BenchmarkResult, Suite};
use crate::service;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: String,
    pub benchmark: Suite,
    pub state: JobState,
    /// From 0 to 1.
    pub progress: f64,
    /// Null until it is done.
    pub result: Option<Box<BenchmarkResult>>,
    /// Why it failed.
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobState {
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

impl From<service::Job> for Job {
    fn from(service::Job { id, benchmark, state, progress, result, error }: service::Job) -> Self {
        let state = match state {
            service::JobState::Queued => JobState::Queued,
            service::JobState::Running => JobState::Running,
            service::JobState::Done => JobState::Done,
            service::JobState::Failed => JobState::Failed,
            service::JobState::Cancelled => JobState::Cancelled,
        };
        Self { id, benchmark, state, progress, result, error }
    }
}
