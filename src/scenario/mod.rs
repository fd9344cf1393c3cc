//! Scenarios: short CUDA programs as data, which may make any memory mistake on purpose.
//!
//! `syntax` reads one. The `model` then walks it once, and gives a prediction, the findings, and a `Plan` with every
//! default filled in. `execute` runs the plan for real inside a runner, and `export` prints it as CUDA C++.

pub mod catalogue;
pub mod execute;
pub mod export;
mod finding;
pub mod limits;
mod model;
mod overruns;
pub mod plan;
mod pointer;
mod quote;
pub mod report;
mod syntax;

pub use model::{Analysis, Platform, analyze};
pub use report::{Ending, Observation, Report, SourceReport, StepResult};
pub use syntax::{Format, Scenario};

use crate::document;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] document::Error),
    #[error(transparent)]
    OverLimit(document::Error),
}

impl Error {
    pub fn invalid(field: &str, reason: impl std::fmt::Display) -> Self {
        Self::Invalid(document::Error::invalid(field, reason))
    }

    pub fn in_step(self, index: usize) -> Self {
        let locate = |error: document::Error| error.within(&format!("steps[{index}]"));
        match self {
            Self::Invalid(error) => Self::Invalid(locate(error)),
            Self::OverLimit(error) => Self::OverLimit(locate(error)),
        }
    }
}
