//! Answers as a SARIF 2.1.0 log, which code scanning and editors read.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::answer::{Answer, Ending};
use super::remark::{Location, Remark};
use crate::cli::exit::Exit;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn log(answers: &[Answer]) -> Value {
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
    let results = Vec::from_iter(remarks.iter().map(|remark| result(remark, &kinds)));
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

fn result(remark: &Remark, kinds: &[&str]) -> Value {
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
