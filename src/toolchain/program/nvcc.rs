//! Finds nvcc, and the host compiler that it needs.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Nvcc {
    pub path: PathBuf,
    /// As in `13.0.88`.
    pub version: String,
    /// 12 or 13.
    pub major: u32,
    /// All that a build has to read or execute, outside its own folder.
    pub readable: Vec<PathBuf>,
}

impl Nvcc {
    /// The error says what is missing, and how to get it.
    pub fn find(_given: Option<&Path>) -> Result<Self, String> {
        todo!()
    }
}
