//! What a build gives.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Built {
    /// In the build's folder: the library for the emulated run, with checks in its host code.
    pub checked: String,
    /// In the build's folder, if a GPU's architecture was given: the library on the real runtime.
    pub plain: Option<String>,
    pub warnings: Vec<CompilerMessage>,
    /// How the build differs from the program as written.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CompilerMessage {
    /// One of the program's own.
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// `error` or `warning`.
    pub severity: String,
    pub message: String,
    /// That line of the file, unless it is over 400 bytes.
    pub text: Option<String>,
    pub mistake: Option<MemoryMistake>,
}

/// What a compiler's message means, where that is a mistake about memory. `explain` words it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum MemoryMistake {
    HostUsesDeviceVariable { name: String },
}

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
pub enum BuildError {
    /// Errors first.
    #[error("the program does not compile")]
    Rejected(Vec<CompilerMessage>),
    /// It needs a library that is not supported, such as cuBLAS.
    #[error("{0}")]
    Unsupported(String),
    /// The tools themselves went wrong.
    #[error("{0}")]
    Failed(String),
}

impl From<std::io::Error> for BuildError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(format!("the build could not use its folder: {error}"))
    }
}
