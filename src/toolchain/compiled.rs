//! What goes into a compile and what comes out: a `Unit`, and then its `Compiled` kernels or the compiler's
//! diagnostics.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Layout, Parameter};
use crate::array::DType;
use crate::ptx;

/// Everything that decides the result, and so the key of the cache.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unit {
    pub text: String,
    pub options: Vec<String>,
    /// The kernels that steps launch, as C++ names them.
    pub kernels: Vec<String>,
    /// As in `sm_90`.
    pub architecture: String,
}

/// Options that change the code and can name no file.
pub fn check_option(option: &str) -> Result<(), String> {
    const FIXED: [&str; 7] =
        ["--use_fast_math", "--fmad=false", "--ftz=true", "--std=c++14", "--std=c++17", "--std=c++20", "-G"];
    let is_word = |text: &str| {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_=.+-".contains(&byte))
    };
    let is_allowed = FIXED.contains(&option)
        || option.strip_prefix("-D").is_some_and(is_word)
        || option.strip_prefix("--maxrregcount=").is_some_and(|count| count.parse::<u8>().is_ok());
    if is_allowed && option.len() <= 128 {
        return Ok(());
    }
    Err(format!(
        "`{}` is not allowed; the options are {}, -DNAME=VALUE and --maxrregcount=N",
        crate::document::excerpt(option),
        FIXED.join(", ")
    ))
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Compiled {
    /// Or PTX, if it was compiled ahead of time. It crosses from a runner as bytes, beside the rest.
    #[serde(skip)]
    pub cubin: Vec<u8>,
    /// For the emulator: `compute_75`, with lines. The user's are in the `.file` whose name ends in `source.cu`.
    pub ptx: String,
    /// Why `ptx` is empty, if it is. The cubin is still good.
    pub why_no_ptx: Option<String>,
    /// Why this machine's driver cannot load the cubin, if it cannot.
    pub why_not_loadable: Option<String>,
    pub compiler: String,
    pub warnings: Vec<Diagnostic>,
    pub kernels: BTreeMap<String, Kernel>,
    pub variables: Vec<Variable>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Kernel {
    pub lowered_name: String,
    pub parameters: Vec<Parameter>,
    /// Of each struct among the parameters, by its index.
    pub layouts: BTreeMap<usize, Layout>,
    /// The numbers that a pointer to vectors, such as `float4 *`, points to, by its index.
    pub lanes: BTreeMap<usize, DType>,
    /// Not known of PTX that the driver has yet to compile.
    pub resources: Option<Resources>,
}

/// What one thread, or for shared memory one block, uses.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub registers: u64,
    pub shared_bytes: u64,
    pub stack_bytes: u64,
    pub spill_store_bytes: u64,
    pub spill_load_bytes: u64,
}

/// A `__device__` or `__constant__` variable outside any namespace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub bytes: u64,
    pub has_initializer: bool,
    pub is_managed: bool,
}

impl Variable {
    /// Those that a scenario can name.
    pub(super) fn all_in(module: &ptx::Module) -> Vec<Self> {
        let nameable =
            module.users_variables().filter(|it| it.space != ptx::Space::Shared && !it.name.starts_with("_Z"));
        let variable = |it: &ptx::Variable| Self {
            name: it.name.into(),
            bytes: it.bytes,
            has_initializer: !it.initializer.is_empty(),
            is_managed: it.is_managed,
        };
        nameable.map(variable).collect()
    }
}

const MAX_QUOTED_BYTES: usize = 400;

/// In a user's source. Both count from 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    /// From 1. Null for a message about no place in the source.
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// `error` or `warning`.
    pub severity: String,
    pub message: String,
    /// That line of the source, unless it is over 400 bytes.
    pub text: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
pub enum Rejection {
    #[error("`source` does not compile: {}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    Errors(Vec<Diagnostic>),
    /// The source is sound, but this is not one kernel of it.
    #[error(
        "`{0}` is neither a built-in kernel nor exactly one __global__ function of `source`; an overloaded name will not do, and a template needs its arguments, as in scale<float>"
    )]
    UnknownKernel(String),
}

impl Diagnostic {
    pub(super) fn new(severity: &str, message: String, at: Option<Position>, source: &str) -> Self {
        let text = at.and_then(|at| source.lines().nth(at.line.checked_sub(1)? as usize));
        Self {
            line: at.map(|at| at.line),
            column: at.map(|at| at.column),
            severity: severity.into(),
            message,
            text: text.filter(|text| text.len() <= MAX_QUOTED_BYTES).map(String::from),
        }
    }

    pub(super) fn is_error(&self) -> bool {
        self.severity == "error"
    }
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if let Some((line, column)) = self.line.zip(self.column) {
            write!(f, "line {line}, column {column}: ")?;
        }
        write!(f, "{}: {}", self.severity, self.message)
    }
}
