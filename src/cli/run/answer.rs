//! What came of one program, scenario or experiment, with its remarks on the user's files, ready for any format.

use crate::cli::Failure;
use crate::cli::client::{Message, Refusal};
use crate::cli::remark::{Remark, Tally};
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

impl Answer {
    pub fn could_not_run(label: &str, failure: &Failure) -> Self {
        let problem = failure.downcast_ref::<Refusal>().map(|refusal| refusal.json.clone());
        let ending = Ending::Refused { why: failure.to_string(), messages: Vec::new(), problem };
        Self { label: label.into(), exit: Exit::CouldNotRun, page: Page::default(), remarks: Vec::new(), ending }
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
