//! What a build gives.

use std::collections::BTreeMap;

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
    pub kernels: Kernels,
}

/// What the emulator has to know of a program's kernels besides their PTX.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Kernels {
    /// As in 80 for `sm_80`: from `-arch`, or else the machine's GPU.
    pub architecture: Option<u32>,
    /// By each function's lowered name. A library's own kernels are left out.
    pub resources: BTreeMap<String, Resources>,
    /// A note for each file with device code that the PTX leaves out.
    pub unchecked: Vec<String>,
    /// Each file's PTX again, as `-G` makes it, which keeps its local variables.
    pub unoptimised: Vec<String>,
}

/// What a function needs once it is machine code.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub frame_bytes: u32,
    /// These two are only for a kernel: its registers a thread, and the stack that its calls are known to need.
    pub registers: u32,
    pub stack_bytes: u32,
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
    /// A pointer, or else a reference.
    ReturnsLocal {
        is_pointer: bool,
    },
    HostUsesDeviceVariable {
        name: String,
        qualifier: Qualifier,
        writes: bool,
    },
    /// It is no error while no kernel calls the function.
    KernelUsesHostVariable {
        name: String,
        is_error: bool,
    },
    /// As in `std::vector`.
    KernelUsesHostContainer {
        container: String,
    },
    KernelCallsHostFunction {
        function: String,
    },
    KernelWritesConstant {
        name: String,
    },
    /// It is no error until a kernel uses the variable.
    GlobalOnVariable {
        name: String,
        is_error: bool,
    },
    /// A `__device__` variable, or the like, among a function's local ones.
    DeclaredInFunction {
        qualifier: Qualifier,
    },
    NeedsConstructor,
    SharedWithInitializer,
    /// With no qualifier, it is a thread's own array.
    SizeNotConstant {
        qualifier: Option<Qualifier>,
    },
    TooMuchShared {
        kernel: String,
        largest: Option<String>,
        bytes: u64,
        most: u64,
    },
    TooMuchConstant {
        largest: Option<String>,
        bytes: u64,
        most: u64,
    },
    ArgumentsTooLarge {
        kernel: String,
        bytes: u64,
        most: u64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Qualifier {
    Shared,
    Constant,
    Managed,
    Device,
}

impl MemoryMistake {
    /// The variable that it is about.
    pub fn variable(&self) -> Option<&str> {
        match self {
            Self::HostUsesDeviceVariable { name, .. }
            | Self::KernelUsesHostVariable { name, .. }
            | Self::KernelWritesConstant { name }
            | Self::GlobalOnVariable { name, .. } => Some(name),
            Self::TooMuchShared { largest, .. } | Self::TooMuchConstant { largest, .. } => largest.as_deref(),
            _ => None,
        }
    }
}

impl Qualifier {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Shared => "__shared__",
            Self::Constant => "__constant__",
            Self::Managed => "__managed__",
            Self::Device => "__device__",
        }
    }

    /// `__device__` is tried last, since it may stand beside any other.
    pub(super) fn within(text: &str) -> Option<Self> {
        [Self::Shared, Self::Constant, Self::Managed, Self::Device].into_iter().find(|it| text.contains(it.keyword()))
    }
}

impl CompilerMessage {
    /// Its text is quoted later, from the program's own files.
    pub(super) fn error(file: &str, line: Option<u32>, message: String) -> Self {
        Self { file: file.into(), line, column: None, severity: "error".into(), message, text: None, mistake: None }
    }

    pub(super) fn is_error(&self) -> bool {
        self.severity == "error"
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
pub enum BuildError {
    /// Errors first.
    #[error("the program does not compile")]
    Rejected(Vec<CompilerMessage>),
    /// It needs a library that is not supported, such as cuDNN.
    #[error("{0}")]
    Unsupported(String),
    /// nvcc and g++ cannot build even an empty program. Another g++ might.
    #[error("{0}")]
    Toolchain(String),
    /// The tools themselves went wrong.
    #[error("{0}")]
    Failed(String),
}

impl From<std::io::Error> for BuildError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(format!("the build could not use its folder: {error}"))
    }
}
