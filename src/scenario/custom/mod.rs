//! One user's kernel on the caller's buffers. `request` reads it, `check` runs it on the emulator, and `execute`
//! on a GPU. Runners see only copies, through the descriptors that they are handed.

mod check;
mod request;

pub use check::check;
pub use request::{Array, CustomLaunch, Request, Timing, Verdict};
