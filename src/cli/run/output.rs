//! Prints answers in the format asked for: text as each arrives, and the others as one document at the end.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::answer::{Answer, Comparison, Ending};
use super::options::Format;
use crate::cli::Failure;
use crate::cli::client::Message;
use crate::cli::remark::Remark;
use crate::cli::sarif::{self, Notification};
use crate::cli::terminal::{self, BOLD, Exit, Page, RED, print_json};

pub struct Output {
    format: Format,
    /// One file was named, so there are no headings and no summary.
    is_alone: bool,
    answers: Vec<Answer>,
}

/// One of several files, in JSON.
#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct Entry<'a> {
    file: &'a str,
    result: &'static str,
    report: Option<&'a RawValue>,
    matches_expected: Option<bool>,
    error: Option<&'a str>,
    messages: Option<&'a [Message]>,
}

#[derive(Serialize)]
struct Entries<'a> {
    files: Vec<Entry<'a>>,
}

impl Output {
    pub fn new(format: Format, is_alone: bool) -> Self {
        Self { format, is_alone, answers: Vec::new() }
    }

    pub fn add(&mut self, answer: Answer) -> Result<(), Failure> {
        match (&answer.ending, self.format) {
            (_, Format::Text) if !self.is_alone => print_section(&answer)?,
            (Ending::Ran(_), Format::Text) => answer.page.print()?,
            (Ending::Refused { why, problem, .. }, format) => {
                if format == Format::Json && self.is_alone {
                    print_json(&problem.clone().unwrap_or_else(|| own_problem(why)))?;
                }
                answer.page.print_as_error();
                let about =
                    if why.contains(&answer.label) || self.is_alone { "" } else { &format!("{}: ", answer.label) };
                terminal::complain(&format!("{about}{why}").into());
            }
            (Ending::Ran(ran), Format::Json) if self.is_alone => {
                print_json(&ran.json)?;
                // The API's JSON has no place for it.
                if let Some(Comparison::Differs(how)) = &ran.comparison {
                    terminal::complain(&how.as_str().into());
                }
            }
            _ => {}
        }
        if let (Ending::Ran(ran), Format::Json | Format::Sarif) = (&answer.ending, self.format) {
            ran.complaints.iter().for_each(|complaint| terminal::warn(complaint));
        }
        self.answers.push(answer);
        Ok(())
    }

    pub fn remarks(&self) -> impl Iterator<Item = &Remark> {
        self.answers.iter().flat_map(|answer| &answer.remarks)
    }

    pub fn finish(&self) -> Result<Exit, Failure> {
        match self.format {
            Format::Sarif => print_json(&serde_json::to_string_pretty(&sarif_log(&self.answers))?)?,
            _ if self.is_alone => {}
            Format::Text => summary(&self.answers).print()?,
            Format::Json => {
                let files = self.answers.iter().map(entry).collect::<Result<_, _>>()?;
                print_json(&serde_json::to_string(&Entries { files })?)?;
            }
        }
        Ok(self.answers.iter().map(|answer| answer.exit).max().unwrap_or(Exit::Fine))
    }
}

/// For what failed before any server could refuse it.
pub fn own_problem(why: &str) -> String {
    serde_json::json!({"detail": why}).to_string()
}

/// A refusal is printed here too, so that a saved report is whole.
fn print_section(answer: &Answer) -> Result<(), Failure> {
    let mut page = Page::default();
    page.styled(BOLD, format!("==> {} <==", on_one_line(&answer.label))).line("").append(&answer.page);
    if let Ending::Refused { why, .. } = &answer.ending {
        page.styled(RED, "error: ").line(why);
    }
    page.line("").print()
}

fn summary(answers: &[Answer]) -> Page {
    let heading = ["file", "result", "errors", "warnings", "first finding", "output", "end", "evidence"];
    let mut rows = vec![Vec::from(heading.map(String::from))];
    for answer in answers {
        let mut row = vec![on_one_line(&answer.label), result(answer.exit).replace('_', " ")];
        match &answer.ending {
            Ending::Ran(ran) => row.extend([
                ran.findings.errors.to_string(),
                ran.findings.warnings.to_string(),
                ran.findings.first_kind.clone().unwrap_or_default(),
                ran.comparison.as_ref().map_or("", Comparison::in_words).into(),
                ran.end.clone(),
                ran.evidence.clone(),
            ]),
            Ending::Refused { messages, .. } => {
                let end = if messages.is_empty() { "" } else { "does not compile" };
                row.extend(["", "", "", "", end, ""].map(String::from));
            }
        }
        rows.push(row);
    }
    let mut page = Page::default();
    page.table(&rows);
    let passed = answers.iter().filter(|answer| answer.exit == Exit::Fine).count();
    page.line(format!("\n{passed} of {} passed", answers.len()));
    page
}

fn entry(answer: &Answer) -> Result<Entry<'_>, serde_json::Error> {
    let (file, result) = (answer.label.as_str(), result(answer.exit));
    let mut entry = Entry { file, result, report: None, matches_expected: None, error: None, messages: None };
    match &answer.ending {
        Ending::Ran(ran) => {
            entry.report = Some(serde_json::from_str(&ran.json)?);
            entry.matches_expected = match ran.comparison {
                Some(Comparison::Same) => Some(true),
                Some(Comparison::Differs(_)) => Some(false),
                Some(Comparison::NotJudged) | None => None,
            };
        }
        Ending::Refused { why, messages, .. } => {
            entry.error = Some(why);
            entry.messages = (!messages.is_empty()).then_some(messages);
        }
    }
    Ok(entry)
}

fn result(exit: Exit) -> &'static str {
    match exit {
        Exit::Fine => "passed",
        Exit::Bad => "failed",
        Exit::Inconclusive => "inconclusive",
        Exit::CouldNotRun | Exit::Interrupted => "not_run",
    }
}

/// A file's name may hold a line break, and so forge a row.
fn on_one_line(label: &str) -> String {
    label.replace('\n', "\\n")
}

fn sarif_log(answers: &[Answer]) -> Value {
    let (mut others, mut notifications) = (Vec::new(), Vec::new());
    for Answer { label, exit, remarks, ending, .. } in answers {
        let file = Some(label.as_str());
        match ending {
            Ending::Refused { why, .. } => notifications.push(Notification { level: "error", text: why, file }),
            Ending::Ran(ran) => {
                let is_unexplained = *exit == Exit::Bad && remarks.iter().all(|remark| remark.severity != "error");
                others.extend(is_unexplained.then(|| sarif::failed_run(label, &ran.end)));
                others.extend(ran.is_partly_checked.then(|| sarif::partial_check(label, &ran.notes)));
                let level = if ran.is_partly_checked { "warning" } else { "note" };
                notifications.extend(ran.notes.iter().map(|text| Notification { level, text, file }));
            }
        }
    }
    let remarks = Vec::from_iter(answers.iter().flat_map(|answer| &answer.remarks).chain(&others));
    sarif::log(&remarks, &notifications, answers.iter().all(|answer| answer.exit != Exit::CouldNotRun))
}
