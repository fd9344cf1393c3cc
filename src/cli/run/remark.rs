//! One thing to say about a user's files, whether it is then drawn for a terminal or written as SARIF.

use super::sources::File;
use crate::cli::diagnostic::{Diagnostic, Place, Shown};

#[derive(Default)]
pub struct Remark {
    /// `error`, `warning` or `advice`.
    pub severity: String,
    pub kind: String,
    pub message: String,
    /// The cause, then any other places involved.
    pub locations: Vec<Location>,
    pub note: Option<String>,
    pub fix: Option<String>,
}

#[derive(Default)]
pub struct Location {
    /// As the user names it.
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub label: Option<String>,
}

impl Remark {
    /// About a file as a whole.
    pub fn about(file: &str, severity: &str, kind: &str, message: String) -> Self {
        let locations = vec![Location { file: file.into(), ..Location::default() }];
        Self { severity: severity.into(), kind: kind.into(), message, locations, ..Self::default() }
    }

    pub fn diagnostic<'a>(&'a self, files: &'a [File]) -> Diagnostic<'a> {
        let place = |location: &Location| {
            let source = files.iter().find(|file| file.label == location.file);
            let shown = match (location.line, source) {
                (Some(number), Some(file)) => Shown::in_file(&file.text, number, location.column),
                (number, _) => Shown::Summary { number, text: None },
            };
            Place { file: location.file.clone(), label: location.label.clone(), shown }
        };
        Diagnostic {
            severity: &self.severity,
            kind: &self.kind,
            message: &self.message,
            places: self.locations.iter().map(place).collect(),
            note: self.note.as_deref(),
            fix: self.fix.as_deref(),
        }
    }
}
