//! A program's report as a client reads it: its verdict, and its remarks in the user's own file names.

use serde::Deserialize;

use super::answer::{Location, Remark};
use super::sources::File;
use crate::cli::client::Message;
use crate::cli::report::Traffic;
use crate::cli::terminal::Exit;
use crate::document::Base64;

/// Names stay as text, so that a newer server's kinds of finding are shown too.
#[derive(Deserialize)]
pub struct Report {
    pub evidence: String,
    outcome: String,
    ran_to_end: bool,
    stdout: String,
    stdout_base64: Option<Base64>,
    stderr: String,
    stderr_base64: Option<Base64>,
    pub written: Vec<WrittenFile>,
    refused: Vec<String>,
    exit_code: Option<i32>,
    signal: Option<String>,
    checked: String,
    findings: Vec<Finding>,
    traffic: Vec<Traffic>,
    #[serde(default)]
    pub notes: Vec<String>,
    compiler: Compiler,
}

#[derive(Deserialize)]
pub struct WrittenFile {
    pub name: String,
    pub base64: Base64,
}

/// Standard output or standard error.
pub struct Stream<'a> {
    pub name: &'static str,
    /// It may be cut, and has `\u{fffd}` for what was not UTF-8.
    pub text: &'a str,
    pub bytes: &'a [u8],
}

#[derive(Deserialize)]
struct Compiler {
    warnings: Vec<Message>,
}

#[derive(Deserialize)]
struct Finding {
    kind: String,
    severity: String,
    message: String,
    fix: String,
    file: Option<String>,
    line: Option<u32>,
    related: Option<Vec<Related>>,
    count: Option<u64>,
}

#[derive(Deserialize)]
struct Related {
    file: Option<String>,
    line: u32,
    label: String,
}

impl Report {
    pub fn exit(&self, allows_any_exit_code: bool) -> Exit {
        // A failed call that the program handles is no mistake, and one that it ignores is a finding.
        let ended_well = ["ok", "cuda_error"].contains(&self.outcome.as_str());
        // The emulator cannot tell an endless loop from a long one, nor a hog from a program too large to check.
        // And what follows a refusal by the sandbox may not happen outside it.
        let is_own_doing = self.refused.is_empty() && (self.ran_to_end || self.evidence == "observed");
        let has_failed = !ended_well || (self.has_failing_exit_code() && !allows_any_exit_code);
        if self.findings.iter().any(|finding| finding.severity == "error") || (has_failed && is_own_doing) {
            Exit::Bad
        } else if self.is_partly_checked() || !self.has_true_output() {
            Exit::Inconclusive
        } else {
            Exit::Fine
        }
    }

    pub fn has_failing_exit_code(&self) -> bool {
        self.exit_code.is_some_and(|code| code != 0)
    }

    pub fn is_partly_checked(&self) -> bool {
        self.checked == "part"
    }

    /// Whether it printed all that it would have printed by itself. Checks may have lapsed even so.
    pub fn has_true_output(&self) -> bool {
        self.ran_to_end && self.refused.is_empty()
    }

    pub fn streams(&self) -> [Stream<'_>; 2] {
        [("stdout", &self.stdout, &self.stdout_base64), ("stderr", &self.stderr, &self.stderr_base64)]
            .map(|(name, text, exact)| Stream { name, text, bytes: exact.as_ref().map_or(text.as_bytes(), |it| &it.0) })
    }

    pub fn end(&self) -> String {
        match (self.exit_code, &self.signal) {
            _ if self.outcome == "timeout" => "out of time".into(),
            (Some(code), _) => format!("exit code {code}"),
            (None, Some(signal)) => format!("ended by {signal}"),
            (None, None) => "stopped early".into(),
        }
    }

    pub fn warnings(&self, files: &[File]) -> Vec<Remark> {
        self.compiler.warnings.iter().map(|message| compiler_remark(message, files)).collect()
    }

    pub fn findings(&self, files: &[File]) -> Vec<Remark> {
        let remark = |finding: &Finding| {
            let times = finding.count.filter(|&count| count > 1).map(|count| format!("{count} times"));
            let related = |it: &Related| locate(files, &it.file, Some(it.line), Some(it.label.clone()));
            let mut locations = vec![locate(files, &finding.file, finding.line, times)];
            locations.extend(finding.related.iter().flatten().map(related));
            Remark {
                severity: finding.severity.clone(),
                kind: finding.kind.clone(),
                message: finding.message.clone(),
                locations,
                note: None,
                fix: Some(finding.fix.clone()),
            }
        };
        self.findings.iter().map(remark).collect()
    }

    pub fn advice(&self, files: &[File]) -> Vec<Remark> {
        let remark = |row: &Traffic| {
            Some(Remark {
                severity: "advice".into(),
                kind: "traffic".into(),
                message: row.advice.clone()?,
                locations: vec![locate(files, &row.file, Some(row.line), Some(row.cost()))],
                ..Remark::default()
            })
        };
        self.traffic.iter().filter_map(remark).collect()
    }
}

pub fn compiler_remark(message: &Message, files: &[File]) -> Remark {
    Remark {
        severity: message.severity.clone(),
        kind: message.kind.clone().unwrap_or("compiler".into()),
        message: message.message.clone(),
        locations: vec![Location { column: message.column, ..locate(files, &message.file, message.line, None) }],
        note: message.explanation.clone(),
        fix: message.fix.clone(),
    }
}

/// With no name, it is the program's own file.
fn locate(files: &[File], name: &Option<String>, line: Option<u32>, label: Option<String>) -> Location {
    let name = name.as_ref().unwrap_or(&files[0].name);
    let file = files.iter().find(|file| file.name == *name).map_or(name, |file| &file.label);
    Location { file: file.clone(), line, column: None, label }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_the_programs_own_fault_fails_it() {
        let check = |exit: Exit, fields: serde_json::Value| {
            let mut report = json!({
                "evidence": "predicted", "outcome": "ok", "checked": "all", "ran_to_end": true, "exit_code": 0,
                "findings": [], "stdout": "", "stderr": "", "written": [], "refused": [], "traffic": [],
                "compiler": {"warnings": []},
            });
            report.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            assert_eq!(Report::deserialize(&report).unwrap().exit(false), exit, "{fields}");
        };
        let found = |severity| json!([{"kind": "k", "severity": severity, "message": "", "fix": ""}]);
        check(Exit::Fine, json!({}));
        check(Exit::Fine, json!({"outcome": "cuda_error", "findings": found("warning")}));
        check(Exit::Bad, json!({"checked": "part", "ran_to_end": false, "findings": found("error")}));
        check(Exit::Bad, json!({"exit_code": 7}));
        check(Exit::Bad, json!({"exit_code": 7, "checked": "part"}));
        check(Exit::Bad, json!({"outcome": "host_crash", "checked": "part"}));
        check(Exit::Inconclusive, json!({"checked": "part"}));
        check(Exit::Inconclusive, json!({"exit_code": 7, "checked": "part", "refused": ["use a socket"]}));
        check(
            Exit::Inconclusive,
            json!({"evidence": "observed", "outcome": "host_crash", "refused": ["use a socket"]}),
        );
        check(Exit::Inconclusive, json!({"outcome": "host_crash", "checked": "part", "ran_to_end": false}));
        check(Exit::Inconclusive, json!({"outcome": "timeout", "checked": "part", "ran_to_end": false}));
        check(Exit::Bad, json!({"evidence": "observed", "outcome": "timeout", "checked": "part", "ran_to_end": false}));
        check(Exit::Inconclusive, json!({"evidence": "observed", "checked": "part"}));
    }
}
