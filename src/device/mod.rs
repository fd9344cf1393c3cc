//! The simulated device that programs, scenarios and custom kernels share.
//!
//! It owns the contents of memory and their state for as long as they live, and is the only caller of the emulator
//! and of the screen.
//! Work reaches it as a `Command`. What a kernel's mistake does to its launch, where an undefined value came from and
//! which copies look mistaken are each decided here, once.
//!
//! It is a plain value: it ends no process, follows no host pointer and words nothing. A front end passes in the rules'
//! `Context`, which it also asks by itself, and its own memory as a `Backing`.

mod card_copy;
mod causes;
mod command;
mod contents;
mod held;
mod launch;
pub mod lints;
mod memory;
mod screening;
mod stacks;

pub use causes::Cause;
pub use command::{Command, Launch, Memcpy, Memset, Rows};
pub use contents::{Contents, Undefined};
pub use launch::{Device, add_fault, excuse, excuse_polling};
pub use memory::{Backing, DeviceMemory, OutOfMemory, pieces};
pub use screening::{Costs, Job, Loan, Opener, Screening, TEST_VARIABLE, Way};
pub use stacks::{StackFrame, Stacks};
