//! The simulated device that programs, scenarios and custom kernels share.
//!
//! It owns the contents of memory and their state for as long as they live, and is the only caller of the emulator.
//! It is a plain value: it ends no process, follows no host pointer and words nothing. A front end passes in the rules'
//! `Context`, and its own memory as a `Backing`.

mod causes;
mod contents;
mod held;
mod launch;
mod memory;

pub use causes::Cause;
pub use contents::{Contents, Undefined};
pub use launch::Device;
pub use memory::{Backing, DeviceMemory, OutOfMemory, pieces};
