//! Turns mistakes into findings. Nothing here decides what is a mistake.
//!
//! `RootCauses` drops repeats and consequences. What is left is classified and worded by where it was found: `mistake`
//! for the rules, `kernel` for the emulator, `program` for whole programs and `compiler` for a build. Messages use the
//! user's own names, which a front end records in `Names`. `diagram` and `traffic` make the other parts of a report.

mod access;
pub mod by_name;
mod calls;
mod causes;
pub mod children;
mod compiler;
mod contents;
mod cure;
mod diagram;
mod finding;
pub mod graphs;
mod hint;
mod host;
mod kernel;
pub mod launches;
pub mod libraries;
mod mistake;
mod names;
mod program;
pub mod textures;
mod traffic;

pub use access::OVERFLOWED_BYTES;
pub use causes::{Repeat, Retold, RootCauses};
pub use compiler::explain_compiled;
pub use contents::reinterpreted_argument;
pub use cure::Cure;
pub use diagram::{AllocationState, Certainty, Diagram, MemoryState, Target, ValueState, target_of};
pub use finding::{Finding, FindingKind, RaceSides, Severity, Words};
pub use hint::{HintKind, Unusual, WhyUnread};
pub use host::OnHost;
pub use kernel::{
    InKernel, Launched, Overrun, RaceCause, cause_of_overrun, classify as classify_in_kernel, explain_in_kernel,
    is_launchs_size, related_in_kernel,
};
pub use launches::ShortGrid;
pub use mistake::{explain, related};
pub use names::{AllocationName, Lineage, Names, OTHER_HOST_MEMORY, OperandName, Scene, deallocator};
pub use program::{Explanation, InProgram, Undersized, explain_in_program};
pub use traffic::{TrafficByKernel, TrafficRow};
