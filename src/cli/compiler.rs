//! The compiler's messages as a client reads them: the warnings of a report, and the errors of a refusal.

use serde::Deserialize;

use super::Failure;
use super::diagnostic::{Diagnostic, Place, Shown};
use super::terminal::Page;

#[derive(Debug, Deserialize)]
pub struct Message {
    line: Option<u32>,
    column: Option<u32>,
    severity: String,
    message: String,
    text: Option<String>,
}

/// A `compile_error`.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("{detail}")]
pub struct Rejection {
    detail: String,
    messages: Vec<Message>,
}

impl Message {
    pub fn diagnostic(&self, file: &str) -> Diagnostic<'_> {
        let shown = match (self.line, &self.text) {
            (Some(number), Some(text)) => Shown::Line { number, text, column: self.column },
            _ => Shown::Summary { number: self.line, text: None },
        };
        let places = vec![Place { file: format!("{file} (source)"), label: None, shown }];
        Diagnostic { severity: &self.severity, kind: "compiler", message: &self.message, places, fix: None }
    }
}

/// Prints the messages of a `Rejection`, and gives what is left to say. Any other failure passes through.
pub fn show_messages(failure: Failure, file: &str) -> Failure {
    let Some(rejection) = failure.downcast_ref::<Rejection>() else { return failure };
    let mut page = Page::default();
    for message in &rejection.messages {
        page.diagnostic(&message.diagnostic(file)).line("");
    }
    page.print_as_error();
    "`source` does not compile".into()
}
