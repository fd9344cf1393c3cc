//! From a finding's cure to edits of the user's source, and from those to diffs. Nothing here runs a program, so an
//! edit is only a candidate: `service/patches.rs` builds and tries each.

mod calls;
mod cures;
mod diff;
mod edit;
mod names;
mod syntax;

pub use cures::{Mistake, candidates};
pub use diff::{Changes, by_file, for_bytes, unified};
