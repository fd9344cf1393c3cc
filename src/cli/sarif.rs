//! SARIF 2.1.0, for code scanning and editors.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::remark::{Frame, Location, Remark};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// About a run, and not about a line.
pub struct Notification<'a> {
    pub level: &'a str,
    pub text: &'a str,
    pub file: Option<&'a str>,
}

/// `has_run` is false if something could not be run at all.
pub fn log(remarks: &[&Remark], notifications: &[Notification], has_run: bool) -> Value {
    let mut kinds = Vec::from_iter(remarks.iter().map(|remark| remark.kind.as_str()));
    kinds.sort_unstable();
    kinds.dedup();
    let driver = json!({
        "name": "gpumem",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": Vec::from_iter(kinds.iter().copied().map(rule)),
    });
    let invocation = json!({
        "executionSuccessful": has_run,
        "toolExecutionNotifications": Vec::from_iter(notifications.iter().map(notification)),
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
pub fn failed_run(file: &str, end: &str) -> Remark {
    Remark::about(file, "error", "failed_run", format!("The run failed: {end}."))
}

/// Code scanning shows results and not notifications, so with no result it would call the file clean.
pub fn partial_check(file: &str, notes: &[String]) -> Remark {
    let message = "The run was only partly checked, so it may have mistakes that were not found.";
    Remark { note: Some(notes.join("\n")), ..Remark::about(file, "warning", "partly_checked", message.into()) }
}

fn notification(&Notification { level, text, file }: &Notification) -> Value {
    let file = file.map(|file| location(&Location { file: file.into(), ..Location::default() }));
    json!({"level": level, "message": message(text), "locations": Vec::from_iter(file)})
}

fn frame(Frame { function, file, line }: &Frame) -> Value {
    let in_file = file.clone().map(|file| location(&Location { file, line: *line, ..Location::default() }));
    let mut location = in_file.unwrap_or(json!({}));
    location["logicalLocations"] = json!([{"fullyQualifiedName": function, "kind": "function"}]);
    json!({"location": location})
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
    let mut result = json!({
        "ruleId": remark.kind,
        "ruleIndex": kinds.iter().position(|kind| *kind == remark.kind),
        "level": level,
        "message": message(&paragraphs.join("\n\n")),
        "locations": locations,
        "relatedLocations": related,
    });
    if let Some(fingerprint) = &remark.fingerprint {
        result["partialFingerprints"] = json!({"gpumem/v1": fingerprint});
    }
    if !remark.stack.is_empty() {
        result["stacks"] = json!([{"frames": Vec::from_iter(remark.stack.iter().map(frame))}]);
    }
    result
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
    let (path, here) =
        (Path::new(if file.is_empty() { "unknown" } else { file }), std::env::current_dir().unwrap_or_default());
    let within = path.strip_prefix(".").or_else(|_| path.strip_prefix(&here));
    let path = within.ok().filter(|it| *it != Path::new("")).unwrap_or(path);
    let scheme = if path.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", utf8_percent_encode(&path.to_string_lossy(), ESCAPED))
}

/// In SARIF a single brace starts a placeholder.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}")})
}
