//! Runners: throw-away child processes of this binary, each with a CUDA context of its own.
//!
//! One illegal address ruins every context of its process, so whatever may fault, crash or hang runs in one of these.
//! This folder knows nothing of requests, queues of jobs or caches.

mod allowance;
mod channel;
pub mod child;
mod confine;
mod custom;
mod error;
mod frame;
mod grants;
mod guest;
mod options;
mod pool;
mod process;
mod programs;
mod protocol;
mod scratch;
mod shares;
mod tasks;

pub use confine::Sandbox;
pub use custom::{Custom, CustomRun};
pub use error::{Error, Result};
pub use frame::MAX_DESCRIPTORS;
pub use options::Options;
pub use pool::{Runners, Turn, Turns};
pub use process::signal_name;
pub use programs::{Checking, Control, Ending, Input, Libraries, Printed, Ran, Stage};
pub use scratch::clean_up_and_exit;
pub use tasks::Emulated;
