//! Runs or exports a scenario, or an experiment's two.

use std::io::{self, IsTerminal};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::value::RawValue;

use super::answer::{Answer, Ending, Ran};
use super::subject::{Content, Subject};
use crate::cli::Failure;
use crate::cli::client::{self, Client, Refusal};
use crate::cli::diagnostic::inert;
use crate::cli::remark::{Location, Remark, Tally};
use crate::cli::report::{Finding, Report};
use crate::cli::terminal::{self, BOLD, Exit, Page};
use crate::document;
use crate::scenario::catalogue::{Experiment, Pair};

const DOES_NOT_COMPILE: &str = "`source` does not compile";

pub fn run(client: &Client, label: &str, scenario: &[u8], predict: bool) -> Result<Answer, Failure> {
    let json = match client.post(&format!("/scenarios?predict={predict}"), scenario) {
        Ok(json) => json,
        Err(failure) => return rejected(label, *failure.downcast()?),
    };
    let report: Report = client::parse(&json)?;
    let mut page = Page::default();
    report.write(&mut page, label, &document::decode(scenario)?);
    Ok(answer(label, &report, page, json))
}

pub fn run_experiment(client: &Client, name: &str, predict: bool) -> Result<Answer, Failure> {
    let experiment = fetch_experiment(client, name)?;
    present_experiment(name, &experiment, client.post(&format!("{}/run?predict={predict}", path_of(name)), &[])?)
}

/// The server does not know the file, so each half goes to it as a scenario.
pub fn run_experiment_file(
    client: &Client,
    label: &str,
    experiment: &Experiment,
    predict: bool,
) -> Result<Answer, Failure> {
    let mut fields = Vec::new();
    for (half, scenario) in experiment.scenarios.named() {
        match client.post(&format!("/scenarios?predict={predict}"), scenario.get().as_bytes()) {
            Ok(report) => fields.push(format!(r#""{half}":{}"#, report.trim_end())),
            Err(failure) => {
                let refusal: Refusal = *failure.downcast()?;
                let detail = format!("in `{half}`: {}", refusal.detail);
                return rejected(&format!("{label}, {half}"), Refusal { detail, ..refusal });
            }
        }
    }
    present_experiment(label, experiment, format!("{{{}}}", fields.join(",")))
}

fn path_of(name: &str) -> String {
    format!("/experiments/{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
}

fn fetch_experiment(client: &Client, name: &str) -> Result<Experiment, Failure> {
    Ok(Experiment::parse(name, client.get(&path_of(name))?.as_bytes())?)
}

fn present_experiment(label: &str, experiment: &Experiment, json: String) -> Result<Answer, Failure> {
    let mut halves: Pair<Report> = client::parse(&json)?;
    [&mut halves.broken, &mut halves.fixed].into_iter().for_each(Report::forget_lines);
    let mut page = Page::default();
    page.styled(BOLD, &experiment.title).line("").line(&experiment.question).line("");
    halves.broken.write(&mut page, "broken", "");
    halves.fixed.write(page.line(""), "fixed", "");
    page.line("").line(&experiment.explanation);
    // The broken half is meant to go wrong.
    Ok(answer(label, &halves.fixed, page, json))
}

pub fn export(client: &Client, subject: &Subject, is_fixed: bool) -> Result<Exit, Failure> {
    let export_half = |Pair { broken, fixed }: &Pair<Box<RawValue>>| {
        client.post("/scenarios/cuda", if is_fixed { fixed } else { broken }.get().as_bytes())
    };
    let reply = match &subject.content {
        Content::Scenario(scenario) => client.post("/scenarios/cuda", scenario),
        Content::ExperimentFile(experiment) => export_half(&experiment.scenarios),
        _ => export_half(&fetch_experiment(client, &subject.label)?.scenarios),
    };
    let program = match reply {
        Ok(program) => program,
        Err(failure) => {
            rejected(&subject.label, *failure.downcast()?)?.page.print_as_error();
            return Err(DOES_NOT_COMPILE.into());
        }
    };
    // A compiler must get the user's source unchanged.
    terminal::print(&if io::stdout().is_terminal() { inert(&program) } else { program })?;
    Ok(Exit::Fine)
}

fn answer(label: &str, report: &Report, page: Page, json: String) -> Answer {
    // A finding's own line counts within `source`, so only its step has a line in the file.
    let remark = |finding: &Finding| Remark {
        locations: vec![Location { file: label.into(), line: report.line_of(finding.step), ..Location::default() }],
        fix: Some(finding.fix.clone()),
        ..Remark::about(label, &finding.severity, &finding.kind, finding.message.clone())
    };
    let remarks = Vec::from_iter(report.findings.iter().map(remark));
    let ran = Ran {
        json,
        evidence: report.evidence.clone(),
        end: report.outcome.clone(),
        notes: report.notes.clone().unwrap_or_default(),
        findings: Tally::of(&remarks),
        is_partly_checked: report.is_partly_checked(),
        ..Ran::default()
    };
    Answer { label: label.into(), exit: report.exit(), page, remarks, ending: Ending::Ran(ran) }
}

fn rejected(label: &str, refusal: Refusal) -> Result<Answer, Failure> {
    let Some(messages) = refusal.messages else { return Err(refusal.into()) };
    let mut page = Page::default();
    let mut remarks = Vec::new();
    for message in &messages {
        page.diagnostic(&message.diagnostic(label)).line("");
        remarks.push(Remark::about(label, &message.severity, "compiler", message.message.clone()));
    }
    let ending = Ending::Refused { why: DOES_NOT_COMPILE.into(), messages, problem: Some(refusal.json) };
    Ok(Answer { label: label.into(), exit: Exit::CouldNotRun, page, remarks, ending })
}
