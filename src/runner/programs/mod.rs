//! Whole programs from the server's side: have one built, and follow its runs. Nothing that a run says is believed.

mod build;
mod capture;
mod grants;
mod listen;
mod run;
mod validate;

pub use build::Libraries;
pub use run::{Ending, Input, Ran};
