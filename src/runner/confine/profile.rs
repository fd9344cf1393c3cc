//! What a confined runner is for, which decides what it may still do.

use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub enum Profile<'a> {
    /// Our own code at work on users' kernels. With no `gpu`, it can open nothing but the `readable` folders.
    Kernels { gpu: bool, readable: &'a [PathBuf] },
    /// nvcc and the programs that it starts.
    Build { toolchain: &'a [PathBuf], folder: &'a Path },
    /// A user's own host code.
    Program { gpu: bool, libraries: &'a [PathBuf], folder: &'a Path },
}
