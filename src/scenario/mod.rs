//! Scenarios: short CUDA programs as data, which may make any memory mistake on purpose.
//!
//! `syntax` reads one. The `model` then walks it once, and gives a prediction, the findings, and a `Plan` with every
//! default filled in. `execute` runs the plan for real inside a runner, and `export` prints it as CUDA C++.
//! `custom` is the one-step case whose memory is the caller's buffers.

mod argument;
pub mod catalogue;
pub mod custom;
mod error;
pub mod execute;
pub mod export;
mod format;
pub mod limits;
mod model;
mod observation;
mod parameters;
pub mod plan;
mod pointer;
mod report;
mod search;
mod self_contained;
mod syntax;

pub use error::Error;
pub use format::{Fields, Format};
pub use model::{Analysis, Doubt, Emulate, Shown, analyze, platform_of};
pub use observation::{Ending, Observation, StepResult, StepStatus};
pub use report::{Evidence, Outcome, Report, SourceReport, StepReport};
pub use syntax::Scenario;
