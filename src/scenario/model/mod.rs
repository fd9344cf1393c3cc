//! Walks a scenario once, and works out its plan, its findings and what a GPU would report.
//!
//! `resolve` fills in each step's defaults, which gives its place in the plan. `perform` then plays that on the
//! `machine`: the `rules` say what CUDA does, `memory` tracks the contents, `lints` find what the rules cannot see,
//! `safety` decides whether a runner may run the step, and `course` what it will report.

mod analysis;
mod cells;
mod contents;
mod course;
mod emulation;
mod image;
mod lints;
mod machine;
mod memory;
mod perform;
mod resolve;
mod safety;
mod scope;
mod step;
mod variables;

pub use analysis::{Analysis, Emulate, Prediction, analyze, platform_of};
pub use cells::{Cell, Shown};
pub use course::Doubt;
pub use emulation::{Emulated, output_text};
pub use perform::launch_command;
