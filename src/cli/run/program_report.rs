//! A program's report as a client reads it: its output, its verdict and its compiler's warnings.

use serde::Deserialize;

use crate::cli::checks::{Checks, locate};
use crate::cli::client::Message;
use crate::cli::remark::{File, Location, Remark};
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
    #[serde(flatten)]
    pub checks: Checks,
    pub patch: Option<String>,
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

impl Report {
    pub fn exit(&self, allows_any_exit_code: bool) -> Exit {
        // A failed call that the program handles is no mistake, and one that it ignores is a finding.
        let ended_well = ["ok", "cuda_error"].contains(&self.outcome.as_str());
        // The emulator cannot tell an endless loop from a long one, nor a hog from a program too large to check.
        // And what follows a refusal by the sandbox may not happen outside it.
        let is_own_doing = self.refused.is_empty() && (self.ran_to_end || self.evidence == "observed");
        let has_failed = !ended_well || (self.has_failing_exit_code() && !allows_any_exit_code);
        if self.checks.has_error() || (has_failed && is_own_doing) {
            Exit::Bad
        } else if self.checks.is_partly_checked() || !self.has_true_output() {
            Exit::Inconclusive
        } else {
            Exit::Fine
        }
    }

    pub fn has_failing_exit_code(&self) -> bool {
        self.exit_code.is_some_and(|code| code != 0)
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
}

pub fn compiler_remark(message: &Message, files: &[File]) -> Remark {
    Remark {
        severity: message.severity.clone(),
        kind: message.kind.clone().unwrap_or("compiler".into()),
        message: message.message.clone(),
        locations: vec![Location { column: message.column, ..locate(files, &message.file, message.line, None) }],
        note: message.explanation.clone(),
        fix: message.fix.clone(),
        ..Remark::default()
    }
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
