//! What the reports of scenarios and of programs have in common on the wire.

use serde::Serialize;
use utoipa::ToSchema;

use crate::explain::by_name::schema_by_name;
use crate::explain::{FindingKind, Severity};
use crate::scenario::{Outcome, TrafficRow};

schema_by_name!(FindingKind, "FindingKind");
schema_by_name!(Severity, "Severity");
schema_by_name!(Outcome, "Outcome");

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    Observed,
    Predicted,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Checked {
    All,
    Part,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
pub struct Traffic {
    kernel: String,
    file: String,
    line: u32,
    /// `global` or `shared`.
    space: String,
    /// `load`, `store` or `atomic`.
    access: String,
    /// Warp-wide instructions.
    requests: u64,
    /// Sectors of 32 bytes for global memory, and wavefronts for shared.
    transactions: u64,
    /// The fewest that those bytes allow.
    ideal: u64,
    /// Only where much is wasted: the pattern seen, and its usual cure.
    advice: Option<String>,
    /// Only with `advice`: that line of the source, unless it is over 400 bytes.
    text: Option<String>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
pub struct Related {
    file: String,
    line: u32,
    label: String,
    /// That line of the source, unless it is over 400 bytes.
    text: Option<String>,
}

impl Checked {
    pub fn new(is_whole: bool) -> Self {
        if is_whole { Self::All } else { Self::Part }
    }
}

/// Those of one source file.
pub struct Lines<'a> {
    pub file: &'a str,
    lines: Vec<&'a str>,
}

impl<'a> Lines<'a> {
    pub fn new(file: &'a str, text: &'a str) -> Self {
        Self { file, lines: crate::document::lines(text.trim_start_matches('\u{feff}')).collect() }
    }

    pub fn quote(&self, line: u32) -> Option<String> {
        const MOST_BYTES: usize = 400;
        let text = self.lines.get(line.checked_sub(1)? as usize)?;
        (text.len() <= MOST_BYTES).then(|| text.trim_end().to_owned())
    }

    pub fn related(&self, line: u32, label: String) -> Related {
        Related { file: self.file.into(), line, label, text: self.quote(line) }
    }

    pub fn traffic(&self, row: TrafficRow) -> Traffic {
        let TrafficRow { kernel, line, space, access, requests, transactions, ideal, advice } = row;
        let text = advice.as_ref().and_then(|_| self.quote(line));
        Traffic { kernel, file: self.file.into(), line, space, access, requests, transactions, ideal, advice, text }
    }
}
