//! Whole programs: built once, run on our own runtime, and where there is a GPU on that too.

mod builds;
mod report;
mod running;
mod warnings;

pub use report::ProgramReport;
pub use running::{Admitted, Programs};
