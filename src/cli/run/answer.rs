//! What came of one program, scenario or experiment, with its remarks on the user's files, ready for any format.

use super::sources::File;
use crate::cli::Failure;
use crate::cli::client::{Message, Refusal};
use crate::cli::diagnostic::{Diagnostic, Place, Shown};
use crate::cli::terminal::{Exit, Page};

pub struct Answer {
    pub label: String,
    pub exit: Exit,
    pub page: Page,
    pub remarks: Vec<Remark>,
    pub ending: Ending,
}

pub enum Ending {
    Ran(Ran),
    Refused {
        why: String,
        messages: Vec<Message>,
        /// As the server wrote it, if it was the server that refused.
        problem: Option<String>,
    },
}

#[derive(Default)]
pub struct Ran {
    /// As the server wrote it.
    pub json: String,
    /// `observed` or `predicted`.
    pub evidence: String,
    /// How it ended, in a few words.
    pub end: String,
    pub notes: Vec<String>,
    pub findings: Tally,
    pub is_partly_checked: bool,
    /// Files that are not where the program's names would put them, or could not be saved.
    pub complaints: Vec<String>,
    /// Only with `--expect`.
    pub comparison: Option<Comparison>,
}

pub enum Comparison {
    Same,
    /// Says where.
    Differs(String),
    /// The output may not be what the program would print if nothing stopped it.
    NotJudged,
}

#[derive(Default)]
pub struct Tally {
    pub errors: usize,
    pub warnings: usize,
    /// Of the first error, or else of the first warning.
    pub first_kind: Option<String>,
}

impl Answer {
    pub fn could_not_run(label: &str, failure: &Failure) -> Self {
        let problem = failure.downcast_ref::<Refusal>().map(|refusal| refusal.json.clone());
        let ending = Ending::Refused { why: failure.to_string(), messages: Vec::new(), problem };
        Self { label: label.into(), exit: Exit::CouldNotRun, page: Page::default(), remarks: Vec::new(), ending }
    }
}

impl Tally {
    pub fn of(findings: &[Remark]) -> Self {
        let (errors, warnings): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.severity == "error");
        let first_kind = errors.first().or(warnings.first()).map(|finding| finding.kind.clone());
        Self { errors: errors.len(), warnings: warnings.len(), first_kind }
    }
}

impl Comparison {
    pub fn in_words(&self) -> &'static str {
        match self {
            Self::Same => "as expected",
            Self::Differs(_) => "differs",
            Self::NotJudged => "not judged",
        }
    }
}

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
