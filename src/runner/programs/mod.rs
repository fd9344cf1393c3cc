//! Whole programs from the server's side: have one built, and follow its runs. Nothing that a run says is believed.

mod build;
mod capture;
mod clock;
mod control;
mod grants;
mod listen;
mod refused;
mod run;
mod validate;
mod written;

pub use build::Libraries;
pub use capture::Printed;
pub use control::{Control, Stage};
pub use run::{Ending, Input, Ran};
