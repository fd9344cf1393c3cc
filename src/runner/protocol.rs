//! What the server and a runner say to each other. Both are the same binary.

use serde::{Deserialize, Serialize};

use super::frame::Framed;
use crate::backend::{Attributes, Needs};
use crate::bench::{self, BenchmarkResult};
use crate::scenario::plan::Plan;
use crate::scenario::{self, Analysis, StepResult};
use crate::toolchain::{Compiled, Rejection, Unit};

/// The memory that a runner may use to compile.
pub const COMPILER_BYTES: u64 = 1 << 30;

/// The memory that one emulated launch may use. Its runner may have twice that, for the model's own.
pub const EMULATOR_BYTES: u64 = 1 << 30;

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
    Compile(Unit),
    Analyze(Box<Analyze>),
    Benchmark(bench::Request),
}

/// A scenario with a source, whose kernels are to be emulated.
#[derive(Serialize, Deserialize)]
pub struct Analyze {
    pub json: String,
    pub compiled: Compiled,
    pub gpu: Option<Attributes>,
    pub with_state: bool,
    pub instructions: u64,
    pub time: std::time::Duration,
}

/// What a runner gets ready for.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Scenario,
    Benchmark,
    Compiler,
    Emulator,
}

impl Role {
    pub fn uses_gpu(self) -> bool {
        matches!(self, Self::Scenario | Self::Benchmark)
    }
}

impl Job {
    pub fn role(&self) -> Role {
        match self {
            Self::Scenario(_) => Role::Scenario,
            Self::Compile(_) => Role::Compiler,
            Self::Analyze(_) => Role::Emulator,
            Self::Benchmark(_) => Role::Benchmark,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Message {
    Ready,
    Step(StepResult),
    Finished,
    Compiled(Result<Box<Compiled>, Rejection>),
    Analyzed(Result<Box<Analysis>, scenario::Error>),
    SourceUnsupported(String),
    Progress(f64),
    Measured(Box<BenchmarkResult>),
    OutOfMemory(String),
    Failed(String),
}

impl Framed for Assignment {
    fn cubin(&self) -> Option<&[u8]> {
        let Job::Scenario(plan) = &self.job else { return None };
        Some(&plan.source.as_ref()?.cubin)
    }

    fn cubin_mut(&mut self) -> Option<&mut Vec<u8>> {
        let Job::Scenario(plan) = &mut self.job else { return None };
        Some(&mut plan.source.as_mut()?.cubin)
    }
}

impl Framed for Message {
    fn cubin(&self) -> Option<&[u8]> {
        let Self::Compiled(Ok(compiled)) = self else { return None };
        Some(&compiled.cubin)
    }

    fn cubin_mut(&mut self) -> Option<&mut Vec<u8>> {
        let Self::Compiled(Ok(compiled)) = self else { return None };
        Some(&mut compiled.cubin)
    }
}
