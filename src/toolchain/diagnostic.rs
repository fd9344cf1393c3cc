//! What the compiler has to say about a user's source.

use serde::{Deserialize, Serialize};

const MOST_QUOTED_BYTES: usize = 400;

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
            text: text.filter(|text| text.len() <= MOST_QUOTED_BYTES).map(String::from),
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
