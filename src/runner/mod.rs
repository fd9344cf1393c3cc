//! Runners: throw-away child processes of this binary, each with a CUDA context of its own.
//!
//! One illegal address ruins every context of its process, so whatever may fault, crash or hang runs in one of these.
//! This folder knows nothing of requests, queues of jobs or caches.

pub mod child;
mod confine;
mod error;
mod frame;
mod output;
mod pool;
mod process;
mod protocol;
mod tasks;

pub use error::{Error, Result};
pub use pool::{Options, Runners};
pub use tasks::Emulated;
