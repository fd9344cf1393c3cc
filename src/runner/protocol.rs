//! What the server and a runner say to each other, as one JSON value a line. Both are the same binary.

use serde::{Deserialize, Serialize};

use crate::backend::Needs;
use crate::bench::{self, BenchmarkResult};
use crate::scenario::StepResult;
use crate::scenario::plan::Plan;

/// The only thing that a runner is told.
#[derive(Serialize, Deserialize)]
pub struct Assignment {
    pub job: Job,
    pub needs: Needs,
    /// The managed bytes that the rest of the service holds, which may look free.
    pub other_managed_bytes: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    Scenario(Plan),
    Benchmark(bench::Request),
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Ready,
    Step(StepResult),
    Finished,
    Progress(f64),
    Measured(Box<BenchmarkResult>),
    OutOfMemory(String),
    Failed(String),
}
