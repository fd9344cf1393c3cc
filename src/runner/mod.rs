//! Runners: throw-away child processes of this binary, each with a CUDA context of its own.
//!
//! One illegal address ruins every context of its process, so whatever may fault, crash or hang runs in one of these.
//! This folder knows nothing of requests, queues of jobs or caches.

mod allowance;
mod channel;
pub mod child;
mod confine;
mod custom;
mod descriptors;
mod error;
mod frame;
mod guest;
mod options;
mod output;
mod pool;
mod process;
mod programs;
mod protocol;
mod rlimit;
mod scratch;
mod shares;
mod tasks;
mod turns;

pub use confine::Sandbox;
pub use custom::Custom;
pub use descriptors::MOST_DESCRIPTORS;
pub use error::{Error, Result};
pub use options::Options;
pub use pool::Runners;
pub use process::signal_name;
pub use programs::{Control, Ending, Input, Libraries, Printed, Ran, Stage};
pub use scratch::clean_up_and_exit;
pub use tasks::Emulated;
pub use turns::{Turn, Turns};
