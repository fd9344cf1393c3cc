//! Runners: throw-away child processes of this binary, each with a CUDA context of its own.
//!
//! One illegal address ruins every context of its process, so whatever may fault, crash or hang runs in one of these.

pub mod child;
mod compiles;
mod confine;
mod jobs;
mod output;
mod pool;
mod process;
mod protocol;
mod scenarios;

pub use jobs::{Job, Jobs};
pub use pool::{Options, Runners};
pub use scenarios::{RunOptions, Source};

use crate::{engine, scenario};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Scenario(#[from] scenario::Error),
    #[error(transparent)]
    BadOptions(crate::document::Error),
    #[error("there is no job `{id}`; only the last {kept} that finished are kept (--kept-jobs)")]
    UnknownJob { id: String, kept: u32 },
    #[error(transparent)]
    ForeignId(#[from] engine::ForeignId),
    #[error(transparent)]
    OverBudget(#[from] engine::OverBudget),
    #[error("{0}")]
    OutOfMemory(String),
    #[error("{0}")]
    Busy(String),
    #[error(
        "the GPU is in exclusive-process mode, so it admits no runner beside the server; \
         scenarios can still be predicted, with ?predict=true"
    )]
    ExclusiveProcess,
    #[error("`source` is refused, because this server was not started with --allow-kernel-source")]
    SourceNotAllowed,
    /// There is no compiler, or no confinement.
    #[error("{0}")]
    SourceUnsupported(String),
    #[error(transparent)]
    Rejected(#[from] crate::compiler::Rejection),
    #[error("the compiler was stopped: {0}")]
    CompilerStopped(String),
    #[error("the runner failed: {0}")]
    Failed(String),
}
