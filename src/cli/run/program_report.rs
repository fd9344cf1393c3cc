//! A program's report as a client reads it: its verdict, and its remarks in the user's own file names.

use serde::Deserialize;

use super::remark::{Location, Remark};
use super::sources::File;
use crate::cli::compiler::Message;
use crate::cli::exit::Exit;
use crate::cli::report::Traffic;

/// Names stay as text, so that a newer server's kinds of finding are shown too.
#[derive(Deserialize)]
pub struct Report {
    pub evidence: String,
    outcome: String,
    pub stdout: String,
    pub stderr: String,
    exit_code: Option<i32>,
    signal: Option<String>,
    checked: String,
    findings: Vec<Finding>,
    #[serde(default)]
    traffic: Vec<Traffic>,
    #[serde(default)]
    pub notes: Vec<String>,
    compiler: Compiler,
}

#[derive(Deserialize)]
struct Compiler {
    #[serde(default)]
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
    pub fn exit(&self) -> Exit {
        // A failed call that the program handles is no mistake, and one that it ignores is a finding.
        let ended_well = ["ok", "cuda_error"].contains(&self.outcome.as_str());
        // The emulator cannot tell an endless loop from a long one, nor a hog from a program too large to check.
        let may_only_be_large = !self.has_true_output();
        if self.findings.iter().any(|finding| finding.severity == "error") || !(ended_well || may_only_be_large) {
            Exit::Bad
        } else if self.is_partly_checked() {
            Exit::Inconclusive
        } else {
            Exit::Fine
        }
    }

    pub fn is_partly_checked(&self) -> bool {
        self.checked == "part"
    }

    /// False where the emulator gave up, with no GPU to finish the run.
    pub fn has_true_output(&self) -> bool {
        self.evidence == "observed" || !self.is_partly_checked()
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
        for (evidence, outcome, checked, severity, exit) in [
            ("predicted", "ok", "all", None, Exit::Fine),
            ("predicted", "cuda_error", "all", Some("warning"), Exit::Fine),
            ("predicted", "ok", "part", Some("error"), Exit::Bad),
            ("predicted", "host_crash", "all", None, Exit::Bad),
            ("predicted", "host_crash", "part", None, Exit::Inconclusive),
            ("predicted", "timeout", "all", None, Exit::Bad),
            ("predicted", "timeout", "part", Some("warning"), Exit::Inconclusive),
            ("observed", "timeout", "part", None, Exit::Bad),
            ("observed", "ok", "part", None, Exit::Inconclusive),
        ] {
            let finding = severity.map(|severity| json!({"kind": "k", "severity": severity, "message": "", "fix": ""}));
            let report = json!({
                "evidence": evidence, "outcome": outcome, "checked": checked, "findings": Vec::from_iter(finding),
                "stdout": "", "stderr": "", "exit_code": 7, "compiler": {},
            });
            assert_eq!(Report::deserialize(&report).unwrap().exit(), exit, "{report}");
        }
    }
}
