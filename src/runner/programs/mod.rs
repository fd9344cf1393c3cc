//! Whole programs from the server's side: have one built, and follow its runs. Nothing that a run says is believed.

mod build;
mod control;
mod listen;
mod output;
mod run;

pub use build::Libraries;
pub use control::{Control, Stage};
pub use output::Printed;
pub use run::{Checking, Ending, Input, Ran};
