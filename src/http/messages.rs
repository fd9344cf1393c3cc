//! A compiler's messages on the wire, and where the lines that they name lie in a scenario's text.

use serde::Serialize;
use utoipa::ToSchema;

use crate::document::{Outline, Span};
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

/// Where one line of a scenario's `source` is written in the submitted text.
#[derive(Debug, Serialize, ToSchema)]
pub struct SourceSpan {
    /// From 1.
    line: u32,
    /// In characters from 0: where it starts on that line, and where it ends. The space around it is left out.
    #[schema(value_type = Vec<u32>, min_items = 2, max_items = 2)]
    columns: [u32; 2],
}

impl SourceSpan {
    pub fn all(outline: &Outline) -> Vec<Self> {
        let convert = |Span { line, columns }: &Span| Self { line: *line, columns: [columns.start, columns.end] };
        outline.text_spans.iter().map(convert).collect()
    }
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
