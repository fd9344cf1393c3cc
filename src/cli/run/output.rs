//! Prints answers in the format asked for: text as each arrives, and the others as one document at the end. SARIF 2.1.0
//! is for code scanning and editors.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::answer::{Answer, Comparison, Ending, Location, Remark};
use super::options::Format;
use crate::cli::Failure;
use crate::cli::client::Message;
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

    pub fn finish(self) -> Result<Exit, Failure> {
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

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn sarif_log(answers: &[Answer]) -> Value {
    let unexplained =
        Vec::from_iter(answers.iter().flat_map(|it| [unexplained_failure(it), partial_check(it)]).flatten());
    let remarks = Vec::from_iter(answers.iter().flat_map(|answer| &answer.remarks).chain(&unexplained));
    let mut kinds = Vec::from_iter(remarks.iter().map(|remark| remark.kind.as_str()));
    kinds.sort_unstable();
    kinds.dedup();
    let driver = json!({
        "name": "gpumem",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": Vec::from_iter(kinds.iter().copied().map(rule)),
    });
    let invocation = json!({
        "executionSuccessful": answers.iter().all(|answer| answer.exit != Exit::CouldNotRun),
        "toolExecutionNotifications": Vec::from_iter(answers.iter().flat_map(notifications)),
    });
    let results = Vec::from_iter(remarks.iter().map(|remark| sarif_result(remark, &kinds)));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": driver},
            "invocations": [invocation],
            "columnKind": "unicodeCodePoints",
            "results": results,
        }],
    })
}

/// A crash with no finding must not leave the log looking clean.
fn unexplained_failure(answer: &Answer) -> Option<Remark> {
    let Ending::Ran(ran) = &answer.ending else { return None };
    let is_unexplained = answer.exit == Exit::Bad && answer.remarks.iter().all(|remark| remark.severity != "error");
    is_unexplained.then(|| Remark::about(&answer.label, "error", "failed_run", format!("The run failed: {}.", ran.end)))
}

/// Code scanning shows results and not notifications, so with no result it would call the file clean.
fn partial_check(answer: &Answer) -> Option<Remark> {
    let Ending::Ran(ran) = &answer.ending else { return None };
    let message = "The run was only partly checked, so it may have mistakes that were not found.";
    ran.is_partly_checked.then(|| Remark {
        note: Some(ran.notes.join("\n")),
        ..Remark::about(&answer.label, "warning", "partly_checked", message.into())
    })
}

fn rule(kind: &str) -> Value {
    json!({"id": kind, "shortDescription": message(&kind.replace('_', " "))})
}

fn sarif_result(remark: &Remark, kinds: &[&str]) -> Value {
    let level = if ["error", "warning"].contains(&remark.severity.as_str()) { &remark.severity } else { "note" };
    let mut paragraphs = vec![remark.message.clone()];
    paragraphs.extend(remark.note.clone());
    paragraphs.extend(remark.fix.as_ref().map(|fix| format!("Fix: {fix}")));
    let mut locations = Vec::from_iter(remark.locations.iter().map(location));
    let mut related = locations.split_off(1);
    for (id, location) in related.iter_mut().enumerate() {
        location["id"] = (id + 1).into();
    }
    json!({
        "ruleId": remark.kind,
        "ruleIndex": kinds.iter().position(|kind| *kind == remark.kind),
        "level": level,
        "message": message(&paragraphs.join("\n\n")),
        "locations": locations,
        "relatedLocations": related,
    })
}

fn notifications(answer: &Answer) -> Vec<Value> {
    let notify = |level: &str, text: &str| {
        let file = Location { file: answer.label.clone(), ..Location::default() };
        json!({"level": level, "message": message(text), "locations": [location(&file)]})
    };
    match &answer.ending {
        Ending::Refused { why, .. } => vec![notify("error", why)],
        Ending::Ran(ran) => {
            let level = if ran.is_partly_checked { "warning" } else { "note" };
            ran.notes.iter().map(|note| notify(level, note)).collect()
        }
    }
}

fn location(Location { file, line, column, label }: &Location) -> Value {
    // Code scanning drops a result with no line.
    let mut region = json!({"startLine": line.unwrap_or(1).max(1)});
    if let Some(column) = column.filter(|&column| column > 0) {
        region["startColumn"] = column.into();
    }
    let mut location = json!({"physicalLocation": {"artifactLocation": {"uri": uri(file)}, "region": region}});
    if let Some(label) = label {
        location["message"] = message(label);
    }
    location
}

/// Relative to the current folder, where it can be.
fn uri(file: &str) -> String {
    let (path, here) = (Path::new(file), std::env::current_dir().unwrap_or_default());
    let path = path.strip_prefix(".").or_else(|_| path.strip_prefix(&here)).unwrap_or(path);
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(&path.to_string_lossy(), ESCAPED))
}

/// In SARIF a single brace starts a placeholder.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}
