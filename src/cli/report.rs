//! A scenario's report as a client reads it, and as a person does: values, failures, then diagnostics.

use serde::Deserialize;
use serde_json::Value;

use super::exit::Exit;
use super::steps::Steps;
use super::terminal::{BLUE, BOLD, GREEN, Page, RED, YELLOW};
use crate::scenario::report::{NOT_RUN, OK};
use crate::toolchain::Diagnostic;

/// Names stay as text, so that a newer server's kinds of finding are shown too.
#[derive(Deserialize)]
pub struct Report {
    evidence: String,
    outcome: String,
    steps: Vec<Step>,
    findings: Vec<Finding>,
    source: Option<Source>,
    output: Option<String>,
    notes: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Step {
    op: String,
    status: String,
    reason: Option<String>,
    values: Option<Vec<Value>>,
    typical: Option<Vec<Value>>,
    may_also_be: Option<Vec<String>>,
    undefined: Option<bool>,
    mismatch: Option<String>,
}

#[derive(Deserialize)]
struct Finding {
    kind: String,
    severity: String,
    step: usize,
    message: String,
    fix: String,
}

#[derive(Deserialize)]
struct Source {
    warnings: Vec<Diagnostic>,
}

impl Report {
    pub fn exit(&self) -> Exit {
        if self.outcome == OK && !self.findings.iter().any(Finding::is_error) { Exit::Fine } else { Exit::Bad }
    }

    pub fn write(&self, page: &mut Page, label: &str, steps: &Steps) {
        let evidence = if self.evidence == "observed" { "observed on a GPU" } else { "predicted by the model" };
        let colour = if self.exit() == Exit::Fine { GREEN } else { RED };
        page.styled(colour, label).line(format!(": {evidence}; outcome: {}", self.outcome));
        let mut last_reason = None;
        for (index, step) in self.steps.iter().enumerate() {
            // After a crash, every step gives the same reason.
            let is_repeat = step.status == NOT_RUN && step.reason.is_some() && step.reason == last_reason;
            last_reason.clone_from(&step.reason);
            if !is_repeat && (step.status != OK || step.values.is_some() || step.mismatch.is_some()) {
                page.styled(BLUE, format!("  step {index}: ")).line(steps.text(index).as_ref().unwrap_or(&step.op));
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
        for Diagnostic { line, message, .. } in self.source.iter().flat_map(|source| &source.warnings) {
            page.line("").styled(YELLOW, "warning[compiler]").styled(BOLD, format!(": {message}")).line("");
            let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
            page.styled(BLUE, " --> ").line(format!("{label}: source{line}"));
        }
        for finding in &self.findings {
            finding.write(page.line(""), label, steps);
        }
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
        if let Some(mismatch) = &self.mismatch {
            page.styled(YELLOW, "    unexpected: ").line(mismatch);
        }
    }
}

impl Finding {
    fn is_error(&self) -> bool {
        self.severity == "error"
    }

    fn write(&self, page: &mut Page, label: &str, steps: &Steps) {
        let Self { kind, severity, step, message, fix } = self;
        page.styled(if self.is_error() { RED } else { YELLOW }, format!("{severity}[{kind}]"));
        page.styled(BOLD, format!(": {message}")).line("");
        page.styled(BLUE, " --> ").line(format!("{label}: step {step}"));
        if let Some(text) = steps.text(*step) {
            page.styled(BLUE, "  | ").line(text);
        }
        page.styled(BLUE, "  = ").styled(BOLD, "fix: ").line(fix);
    }
}

fn list(values: &[Value]) -> String {
    let show = |value: &Value| match value {
        Value::Null => "?".into(),
        Value::String(text) => text.clone(),
        number => number.to_string(),
    };
    format!("[{}]", values.iter().map(show).collect::<Vec<_>>().join(", "))
}
