//! One user's kernel on the caller's buffers. `request` reads it, `check` checks it, and `execute` runs it
//! unaltered on a GPU. Runners see only copies, through the descriptors that they are handed.

mod buffers;
mod check;
mod request;

pub use check::{Checker, check};
pub use request::{Array, CustomLaunch, Request, Timing, Verdict};
