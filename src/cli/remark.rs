//! A remark on the user's files, ready for any format: a finding, a compiler's message or a piece of advice.

use serde::Deserialize;

use super::diagnostic::{Diagnostic, Place, Shown};

pub struct File {
    /// What the server calls it.
    pub name: String,
    /// What the user calls it.
    pub label: String,
    pub text: String,
}

#[derive(Default)]
pub struct Remark {
    /// `error`, `warning`, `hint` or `advice`.
    pub severity: String,
    pub kind: String,
    pub message: String,
    /// The cause, then any other places involved.
    pub locations: Vec<Location>,
    pub note: Option<String>,
    pub fix: Option<String>,
    /// These are only for a program's finding.
    pub patch: Option<String>,
    pub stack: Vec<Frame>,
    pub fingerprint: Option<String>,
    pub fingerprints_of_repeats: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct Frame {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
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
        let frame = |Frame { function, file, line }: &Frame| match file.as_ref().zip(*line) {
            Some((file, line)) => format!("{function} at {file}:{line}"),
            None => function.clone(),
        };
        // It is left out where the lines that are quoted say as much.
        let is_quoted =
            |it: &Frame| self.locations.iter().any(|at| (Some(&at.file), at.line) == (it.file.as_ref(), it.line));
        let stack =
            (!self.stack.iter().all(is_quoted)).then(|| Vec::from_iter(self.stack.iter().map(frame)).join("\n"));
        Diagnostic {
            stack,
            severity: &self.severity,
            kind: &self.kind,
            message: &self.message,
            places: self.locations.iter().filter(|location| !location.file.is_empty()).map(place).collect(),
            note: self.note.as_deref(),
            fix: self.fix.as_deref(),
        }
    }
}

#[derive(Default)]
pub struct Tally {
    pub errors: usize,
    pub warnings: usize,
    /// Of the first error, or else of the first warning.
    pub first_kind: Option<String>,
}

impl Tally {
    pub fn of(findings: &[Remark]) -> Self {
        let (errors, warnings): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.severity == "error");
        let first_kind = errors.first().or(warnings.first()).map(|finding| finding.kind.clone());
        Self { errors: errors.len(), warnings: warnings.len(), first_kind }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (errors, warnings) =
            (counted(self.errors, "error", "errors"), counted(self.warnings, "warning", "warnings"));
        f.write_str(&match (self.errors, self.warnings) {
            (0, 0) => "no findings".into(),
            (_, 0) => errors,
            (0, _) => warnings,
            _ => format!("{errors} and {warnings}"),
        })
    }
}

pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
