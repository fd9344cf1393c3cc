//! All that the runtime is told about a program.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::backend::Attributes;
use crate::toolchain::program::{Kernels, SourceFile};

/// Tells how many threads the emulator may use now.
pub type ThreadShare = Box<dyn Fn() -> usize + Send>;

#[derive(Serialize, Deserialize)]
pub struct Check {
    /// The checked library, by the path that it will be loaded with.
    pub library: PathBuf,
    /// Where it was built, which is how its debugging information names the files.
    pub built_in: PathBuf,
    pub files: Vec<SourceFile>,
    pub kernels: Kernels,
    /// Of the toolkit: 12 or 13.
    pub cuda_major: u32,
    pub cuda_minor: u32,
    /// As with `--default-stream=per-thread`.
    pub has_per_thread_streams: bool,
    pub gpu: Option<Attributes>,
    /// What the program may allocate on that GPU. `None` with no GPU.
    pub device_bytes: Option<u64>,
    pub with_state: bool,
    /// The emulator's budget, for all launches together.
    pub instructions: u64,
    /// `--program-memory`: for its arrays, on the host and the device, and for checking a launch.
    pub memory_bytes: u64,
}

impl Check {
    /// As the compilers knew the file.
    pub(super) fn path_of(&self, file: &SourceFile) -> String {
        self.built_in.join(&file.name).to_string_lossy().into_owned()
    }
}
