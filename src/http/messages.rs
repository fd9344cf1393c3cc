//! A compiler's messages on the wire.

use serde::Serialize;
use utoipa::ToSchema;

use crate::explain::{FindingKind, explain_compiled};
use crate::toolchain::{self, program};

#[derive(Debug, Serialize, ToSchema)]
pub struct CompilerMessage {
    /// `source.cu` for a scenario's `source`.
    file: String,
    /// From 1. Null for a message about no place in the file.
    line: Option<u32>,
    column: Option<u32>,
    /// `error` or `warning`.
    severity: String,
    message: String,
    /// That line of the file, unless it is over 400 bytes.
    text: Option<String>,
    /// This and the rest are only for a program's mistake about memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<FindingKind>,
    /// What the message means, in plain words.
    #[serde(skip_serializing_if = "Option::is_none")]
    explanation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

/// The first error, and the first explanation of one.
pub fn summarize(messages: &[CompilerMessage]) -> String {
    let errors = Vec::from_iter(messages.iter().filter(|message| message.severity == "error"));
    let Some(first) = errors.first() else { return "the program does not compile".into() };
    let mut summary = format!("the program does not compile: {}: {}", first.place(), first.message);
    if errors.len() > 1 {
        summary += &format!(" (and {} more in `messages`)", errors.len() - 1);
    }
    if let Some((error, explanation)) = errors.iter().find_map(|error| Some((error, error.explanation.as_ref()?))) {
        summary += &format!(". At {}: {explanation}", error.place());
    }
    summary
}

impl CompilerMessage {
    fn place(&self) -> String {
        self.line.map_or_else(|| self.file.clone(), |line| format!("{}:{line}", self.file))
    }
}

impl From<toolchain::Diagnostic> for CompilerMessage {
    fn from(toolchain::Diagnostic { line, column, severity, message, text }: toolchain::Diagnostic) -> Self {
        let file = toolchain::FILE_NAME.into();
        Self { file, line, column, severity, message, text, kind: None, explanation: None, fix: None }
    }
}

impl From<program::CompilerMessage> for CompilerMessage {
    fn from(said: program::CompilerMessage) -> Self {
        let program::CompilerMessage { file, line, column, severity, message, text, mistake } = said;
        let (kind, words) = mistake.as_ref().map(explain_compiled).map(|(kind, _, words)| (kind, words)).unzip();
        let (explanation, fix) = words.map(|words| (words.message, words.fix)).unzip();
        Self { file, line, column, severity, message, text, kind, explanation, fix }
    }
}
