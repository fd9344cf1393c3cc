//! What the checks of one program came to, as a client reads it, and as remarks in the user's own file names.

use serde::Deserialize;

use super::remark::{File, Frame, Location, Remark};
use super::report::Traffic;

/// Names stay as text, so that a newer server's kinds of finding are shown too.
#[derive(Deserialize)]
pub struct Checks {
    checked: String,
    findings: Vec<Finding>,
    #[serde(default)]
    hints: Vec<Hint>,
    #[serde(default)]
    pub suppressed: usize,
    traffic: Vec<Traffic>,
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Deserialize)]
struct Finding {
    kind: String,
    severity: String,
    message: String,
    fix: String,
    patch: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    related: Option<Vec<Related>>,
    count: Option<u64>,
    #[serde(default)]
    stack: Vec<Frame>,
    fingerprint: Option<String>,
    #[serde(default)]
    fingerprints_of_repeats: Vec<String>,
}

#[derive(Deserialize)]
struct Hint {
    kind: String,
    message: String,
    file: Option<String>,
    line: Option<u32>,
}

#[derive(Deserialize)]
struct Related {
    file: Option<String>,
    line: u32,
    label: String,
}

impl Checks {
    pub fn has_error(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == "error")
    }

    pub fn is_partly_checked(&self) -> bool {
        self.checked == "part"
    }

    pub fn findings(&self, files: &[File]) -> Vec<Remark> {
        let relabelled =
            |it: &Frame| Frame { file: it.line.map(|_| locate(files, &it.file, None, None).file), ..it.clone() };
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
                patch: finding.patch.clone(),
                stack: finding.stack.iter().map(relabelled).collect(),
                fingerprint: finding.fingerprint.clone(),
                fingerprints_of_repeats: finding.fingerprints_of_repeats.clone(),
            }
        };
        self.findings.iter().map(remark).collect()
    }

    /// What changes no verdict: the hints, and then the advice on traffic.
    pub fn advice(&self, files: &[File]) -> Vec<Remark> {
        let hint = |hint: &Hint| Remark {
            severity: "hint".into(),
            kind: hint.kind.clone(),
            message: hint.message.clone(),
            locations: vec![locate(files, &hint.file, hint.line, None)],
            ..Remark::default()
        };
        let remark = |row: &Traffic| {
            Some(Remark {
                severity: "advice".into(),
                kind: "traffic".into(),
                message: row.advice.clone()?,
                locations: vec![locate(files, &row.file, Some(row.line), Some(row.cost()))],
                ..Remark::default()
            })
        };
        self.hints.iter().map(hint).chain(self.traffic.iter().filter_map(remark)).collect()
    }
}

/// With no name, it is the program's own file, if there is one.
pub fn locate(files: &[File], name: &Option<String>, line: Option<u32>, label: Option<String>) -> Location {
    let name = name.as_ref().or(files.first().map(|file| &file.name));
    let file = name.map(|name| files.iter().find(|file| file.name == *name).map_or(name, |file| &file.label));
    Location { file: file.cloned().unwrap_or_default(), line, column: None, label }
}
