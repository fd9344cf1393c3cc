//! A scenario's report as a client reads it, and as a person does: values, failures, then diagnostics.

use serde::Deserialize;
use serde_json::Value;

use super::client;
use super::diagnostic::{Diagnostic, Place, Shown};
use super::terminal::{BLUE, BOLD, Exit, Page, RED, YELLOW};
use crate::document;

const OK: &str = "ok";
const NOT_RUN: &str = "not_run";

/// A longer line of the user's file is not quoted.
const MAX_LINE_BYTES: usize = 200;

/// Names stay as text, so that a newer server's kinds of finding are shown too.
#[derive(Deserialize)]
pub struct Report {
    pub evidence: String,
    pub outcome: String,
    steps: Vec<Step>,
    pub findings: Vec<Finding>,
    source: Option<Source>,
    output: Option<String>,
    pub notes: Option<Vec<String>>,
    checked: Option<String>,
    traffic: Option<Vec<Traffic>>,
}

#[derive(Deserialize)]
struct Step {
    text: String,
    line: Option<u32>,
    status: String,
    reason: Option<String>,
    values: Option<Vec<Value>>,
    typical: Option<Vec<Value>>,
    may_also_be: Option<Vec<String>>,
    undefined: Option<bool>,
    uncertain: Option<String>,
    mismatch: Option<String>,
}

#[derive(Deserialize)]
pub struct Finding {
    pub kind: String,
    pub severity: String,
    pub step: usize,
    pub message: String,
    pub fix: String,
    line: Option<u32>,
    text: Option<String>,
    related: Option<Vec<Related>>,
    count: Option<u64>,
}

#[derive(Deserialize)]
struct Related {
    line: u32,
    label: String,
    text: Option<String>,
}

#[derive(Deserialize)]
pub struct Traffic {
    pub file: Option<String>,
    pub line: u32,
    space: String,
    access: String,
    transactions: u64,
    ideal: u64,
    pub advice: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct Source {
    warnings: Vec<client::Message>,
}

impl Report {
    pub fn is_partly_checked(&self) -> bool {
        self.checked.as_deref() == Some("part")
    }

    pub fn exit(&self) -> Exit {
        let is_partly_checked = self.is_partly_checked();
        // The emulator cannot tell an endless loop from a long one.
        let may_only_be_slow = is_partly_checked && self.outcome == "timeout" && self.evidence != "observed";
        if self.findings.iter().any(Finding::is_error) || (self.outcome != OK && !may_only_be_slow) {
            Exit::Bad
        } else if is_partly_checked {
            Exit::Inconclusive
        } else {
            Exit::Fine
        }
    }

    /// `file` is the text that was submitted, if any was.
    pub fn write(&self, page: &mut Page, label: &str, file: &str) {
        let evidence = if self.evidence == "observed" { "observed on a GPU" } else { "predicted by the model" };
        page.styled(self.exit().colour(), label).line(format!(": {evidence}; outcome: {}", self.outcome));
        let mut last_reason = None;
        for (index, step) in self.steps.iter().enumerate() {
            // After a crash, every step gives the same reason.
            let is_repeat = step.status == NOT_RUN && step.reason.is_some() && step.reason == last_reason;
            last_reason.clone_from(&step.reason);
            if !is_repeat && (step.status != OK || step.values.is_some() || step.mismatch.is_some()) {
                page.styled(BLUE, format!("  step {index}: ")).line(&step.text);
                step.write(page);
            }
        }
        if let Some(output) = &self.output {
            page.styled(BLUE, "  kernel output:").line("");
            for line in output.lines() {
                page.line(format!("    {line}"));
            }
        }
        for note in self.notes.iter().flatten() {
            page.styled(BLUE, "  note: ").line(note);
        }
        for warning in self.source.iter().flat_map(|source| &source.warnings) {
            page.line("").diagnostic(&warning.diagnostic(label));
        }
        let lines: Vec<&str> = document::lines(file).collect();
        for Finding { kind, severity, step, message, fix, line, text, related, count } in &self.findings {
            let times = count.filter(|&count| count > 1).map(|count| format!("{count} times"));
            let mut places = Vec::from_iter(line.map(|line| in_source(label, line, text, times)));
            places
                .extend(related.iter().flatten().map(|it| in_source(label, it.line, &it.text, Some(it.label.clone()))));
            places.extend(self.place_of(*step, label, &lines));
            page.line("").diagnostic(&Diagnostic {
                stack: None,
                severity,
                kind,
                message,
                places,
                note: None,
                fix: Some(fix),
            });
        }
        for row in self.traffic.iter().flatten() {
            let Some(message) = &row.advice else { continue };
            let places = vec![in_source(label, row.line, &row.text, Some(row.cost()))];
            page.line("").diagnostic(&Diagnostic {
                stack: None,
                severity: "advice",
                kind: "traffic",
                message,
                places,
                note: None,
                fix: None,
            });
        }
    }

    /// For a scenario that the user did not write as it was sent.
    pub fn forget_lines(&mut self) {
        self.steps.iter_mut().for_each(|step| step.line = None);
    }

    pub fn line_of(&self, step: usize) -> Option<u32> {
        self.steps.get(step)?.line
    }

    fn place_of<'a>(&'a self, index: usize, file: &str, lines: &[&'a str]) -> Option<Place<'a>> {
        let step = self.steps.get(index)?;
        let summary = Shown::Summary { number: step.line, text: Some(&step.text) };
        let Some(number) = step.line else {
            return Some(Place { file: format!("{file}: step {index}"), label: None, shown: summary });
        };
        let neighbours = [index.wrapping_sub(1), index + 1];
        let shares_line = neighbours.iter().any(|&other| self.steps.get(other).is_some_and(|it| it.line == step.line));
        let text = lines.get((number as usize).wrapping_sub(1)).map(|text| text.trim_end());
        let (label, shown) = match text.filter(|text| !shares_line && text.len() <= MAX_LINE_BYTES) {
            Some(text) if text.contains('}') => (format!("step {index}"), Shown::Line { number, text, column: None }),
            // The step goes on below, and its first line says little.
            Some(text) => (format!("step {index}: {}", step.text), Shown::Line { number, text, column: None }),
            None => (format!("step {index}"), summary),
        };
        Some(Place { file: file.into(), label: Some(label), shown })
    }
}

impl Step {
    fn write(&self, page: &mut Page) {
        if self.status != OK {
            let colour = if self.status == NOT_RUN { YELLOW } else { RED };
            let reason = self.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let others = self.may_also_be.as_ref().map(|others| format!(" (may also be {})", others.join(", ")));
            page.styled(colour, format!("    {}", self.status)).line(reason + &others.unwrap_or_default());
        }
        if let Some(values) = &self.values {
            let typical = self.typical.as_ref().map(|typical| format!(" (typically {})", list(typical)));
            page.styled(BOLD, format!("    {}", list(values))).line(typical.unwrap_or_default());
        }
        if self.undefined == Some(true) {
            page.line("    after an earlier mistake, anything may happen here");
        }
        if let Some(why) = &self.uncertain {
            page.line(format!("    this is only the usual result: {why}"));
        }
        if let Some(mismatch) = &self.mismatch {
            page.styled(YELLOW, "    unexpected: ").line(mismatch);
        }
    }
}

impl Traffic {
    pub fn cost(&self) -> String {
        let Self { space, access, transactions, ideal, .. } = self;
        let unit = if space == "shared" { "wavefronts" } else { "sectors" };
        format!("{space} {access}: {transactions} {unit}, where {ideal} would do")
    }
}

impl Finding {
    fn is_error(&self) -> bool {
        self.severity == "error"
    }
}

fn in_source<'a>(file: &str, number: u32, text: &'a Option<String>, label: Option<String>) -> Place<'a> {
    let shown = match text {
        Some(text) => Shown::Line { number, text, column: None },
        None => Shown::Summary { number: Some(number), text: None },
    };
    Place { file: format!("{file} (source)"), label, shown }
}

fn list(values: &[Value]) -> String {
    let show = |value: &Value| match value {
        Value::Null => "?".into(),
        Value::String(text) => text.clone(),
        number => number.to_string(),
    };
    format!("[{}]", values.iter().map(show).collect::<Vec<_>>().join(", "))
}
