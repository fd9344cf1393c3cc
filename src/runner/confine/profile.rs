//! What a confined runner is for, which decides what it may still do.

use std::os::fd::RawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub static IS_PAUSED: AtomicBool = AtomicBool::new(false);

/// What the sandbox refuses meanwhile, on any thread, is not put down to the program.
pub fn unrecorded<T>(work: impl FnOnce() -> T) -> T {
    IS_PAUSED.store(true, Relaxed);
    let result = work();
    IS_PAUSED.store(false, Relaxed);
    result
}

#[derive(Clone, Copy)]
pub enum Profile<'a> {
    /// Our own code at work on users' kernels. With no `gpu`, it can open nothing but the `readable` folders.
    Kernels { gpu: bool, readable: &'a [PathBuf] },
    /// nvcc and the programs that it starts.
    Build { toolchain: &'a [PathBuf], folder: &'a Path },
    /// A user's own host code.
    Program {
        gpu: bool,
        /// Its libraries and its standard input.
        readable: &'a [PathBuf],
        /// Its scratch folder, of which it may write a part.
        folder: &'a Path,
        /// The runner's own descriptors, which it cannot close.
        kept: &'a [RawFd],
        /// Where to record what it is refused.
        refusals: Option<RawFd>,
    },
}
