//! Turns mistakes into findings: `RootCauses` keeps those worth telling, and `Scene` words them in the program's own
//! names. `Diagram` pictures memory. Nothing here decides what is a mistake.

mod access;
mod calls;
mod causes;
mod contents;
mod diagram;
mod finding;
mod launches;
mod names;
mod order;
mod words;

pub use causes::RootCauses;
pub use diagram::{AllocationState, Certainty, Diagram, MemoryState, ValueState};
pub use finding::{Finding, FindingKind, Severity};
pub use names::{AllocationName, Lineage, Names, OperandName, Scene, deallocator};
pub use words::explain;
