//! Gathers the reports of a command's processes. It prints each finding once, as it comes, and sums them up at the end.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::log::Entry;
use crate::cli::checks::Checks;
use crate::cli::remark::{File, Remark, Tally, counted};
use crate::cli::sarif::{self, Notification};
use crate::cli::terminal::{BLUE, Exit, Page};
use crate::document::decode_source;

#[derive(Default)]
pub struct Collector {
    /// In the order that they first reported.
    processes: Vec<Process>,
    by_id: HashMap<(u32, u64), usize>,
    printed: HashSet<Identity>,
    /// Some line of the log was damaged, as on a full disk.
    has_lost_report: bool,
}

struct Process {
    entry: Entry,
    report: Report,
}

#[derive(Deserialize)]
struct Report {
    command: Vec<String>,
    ran_to_end: bool,
    checked_on: String,
    #[serde(flatten)]
    checks: Checks,
}

/// Many tests may meet one mistake. This is its file, and its fingerprint or else its line and its words.
type Identity = (String, String);

pub struct Summary {
    collector: Collector,
    /// Each once.
    findings: Vec<Remark>,
    advice: Vec<Remark>,
    /// `None` unless the command failed by itself.
    failure: Option<ExitStatus>,
}

impl Collector {
    pub fn add(&mut self, entry: serde_json::Result<Entry>) {
        let Ok(process) =
            entry.and_then(|entry| Ok(Process { report: serde_json::from_str(entry.report.get())?, entry }))
        else {
            self.has_lost_report = true;
            return;
        };
        let is_settled = |it: &Remark| it.fingerprint.as_ref().is_none_or(|it| !process.entry.provisional.contains(it));
        process
            .report
            .checks
            .findings(&[])
            .iter()
            .filter(|it| is_settled(it))
            .for_each(|finding| self.print_once(finding));
        let index = *self.by_id.entry(process.entry.process).or_insert(self.processes.len());
        match self.processes.get_mut(index) {
            Some(earlier) => *earlier = process,
            None => self.processes.push(process),
        }
    }

    fn print_once(&mut self, remark: &Remark) {
        if !self.printed.insert(identity(remark)) {
            return;
        }
        let read = |name: &String| {
            let text = decode_source(&std::fs::read(name).ok()?).ok()?.into_owned();
            Some(File { name: name.clone(), label: name.clone(), text })
        };
        let files = Vec::from_iter(remark.locations.iter().filter_map(|location| read(&location.file)));
        Page::default().diagnostic(&remark.diagnostic(&files)).line("").print_as_error();
    }

    /// `status` is that of the command, whose own process had this id.
    pub fn finish(mut self, id: u32, status: ExitStatus) -> Summary {
        let each_once = |remarks_of: fn(&Checks, &[File]) -> Vec<Remark>| {
            let (all, mut seen) =
                (self.processes.iter().flat_map(|it| remarks_of(&it.report.checks, &[])), HashSet::new());
            Vec::from_iter(all.filter(|remark| seen.insert(identity(remark))))
        };
        let (findings, advice) = (each_once(Checks::findings), each_once(Checks::advice));
        findings.iter().chain(&advice).for_each(|remark| self.print_once(remark));
        let is_stopped = |process: &Process| process.entry.process.0 == id && !process.report.ran_to_end;
        let was_stopped =
            status.code() == Some(Exit::Inconclusive.code().into()) && self.processes.iter().any(is_stopped);
        Summary { collector: self, findings, advice, failure: Some(status).filter(|it| !it.success() && !was_stopped) }
    }

    /// Each once, after the first command that it is about.
    fn all_notes(&self) -> Vec<String> {
        let mut notes = BTreeMap::<&str, Vec<&Report>>::new();
        for Process { report, .. } in &self.processes {
            report.checks.notes.iter().for_each(|note| notes.entry(note).or_default().push(report));
        }
        let describe = |(note, reports): (&str, Vec<&Report>)| {
            let others = if reports.len() > 1 { format!(" and {} more", reports.len() - 1) } else { String::new() };
            format!("{}{others}: {note}", reports[0].command.first().map_or("", String::as_str))
        };
        let lost = self.has_lost_report.then(|| "A process's report was lost, perhaps since TMPDIR is full.".into());
        notes.into_iter().map(describe).chain(lost).collect()
    }

    pub fn notes(&self) -> Page {
        let mut page = Page::default();
        self.all_notes().iter().for_each(|note| _ = page.styled(BLUE, "note: ").line(note));
        page
    }

    fn count_partly_checked(&self) -> usize {
        self.processes.iter().filter(|it| it.report.checks.is_partly_checked()).count()
            + usize::from(self.has_lost_report)
    }
}

fn identity(remark: &Remark) -> Identity {
    let (file, line) = remark.locations.first().map(|it| (it.file.clone(), it.line)).unwrap_or_default();
    // A hint's figures differ from one test's input to the next.
    let words = if remark.severity == "hint" { &remark.kind } else { &remark.message };
    (file, remark.fingerprint.clone().unwrap_or_else(|| format!("{line:?} {words}")))
}

impl Summary {
    /// One mistake may be repeated at other lines in each.
    pub fn findings_of_each_process(&self) -> Vec<Remark> {
        self.collector.processes.iter().flat_map(|process| process.report.checks.findings(&[])).collect()
    }

    pub fn exit(&self) -> Exit {
        if self.failure.is_some() || Tally::of(&self.findings).errors > 0 {
            Exit::Bad
        } else if self.collector.count_partly_checked() > 0 {
            Exit::Inconclusive
        } else {
            Exit::Fine
        }
    }

    pub fn page(&self, has_toolkit: bool) -> Page {
        let (mut page, processes) = (self.collector.notes(), &self.collector.processes);
        if self.failure.is_some() && processes.is_empty() && !has_toolkit {
            page.styled(BLUE, "note: ")
                .line("No nvcc was found. To build CUDA, pass --fetch-toolkit, or name one with --nvcc.");
        }
        for finding in &self.findings {
            let place = finding.locations.first().and_then(|it| Some(format!("{}:{}", it.file, it.line?)));
            let place =
                place.or_else(|| Some(finding.stack.first()?.function.clone())).unwrap_or("no known place".into());
            page.line(format!("  {place}: {}: {}", finding.severity, finding.kind));
        }
        let silenced = HashSet::<&String>::from_iter(processes.iter().flat_map(|process| &process.entry.silenced));
        let mut parts = match processes.len() {
            0 => vec!["no program that uses CUDA was run".into()],
            count => vec![format!("{} in {}", Tally::of(&self.findings), counted(count, "process", "processes"))],
        };
        parts.extend((!silenced.is_empty()).then(|| format!("{} suppressed", silenced.len())));
        let partly = self.collector.count_partly_checked();
        parts.extend((partly > 0).then(|| format!("{partly} only partly checked")));
        parts.extend(self.failure.map(|status| format!("the command failed ({status})")));
        let has_used_gpu = processes.iter().any(|process| process.report.checked_on == "gpu");
        let way =
            if has_used_gpu { "emulated, with long launches checked on a GPU" } else { "emulated, not run on a GPU" };
        parts.extend((!processes.is_empty()).then(|| way.into()));
        page.styled(self.exit().colour(), "gpumem").line(format!(": {}", parts.join("; ")));
        page
    }

    pub fn json(&self) -> serde_json::Result<String> {
        #[derive(Serialize)]
        struct Whole<'a> {
            processes: Vec<&'a RawValue>,
        }
        serde_json::to_string(&Whole {
            processes: self.collector.processes.iter().map(|it| &*it.entry.report).collect(),
        })
    }

    pub fn sarif(&self) -> serde_json::Result<String> {
        let notes = self.collector.all_notes();
        let about = self.collector.processes.iter().find(|it| it.report.checks.is_partly_checked());
        let about = about.and_then(|process| process.report.command.first()).map_or(".", String::as_str);
        let is_partly_checked = self.collector.count_partly_checked() > 0;
        let mut others = Vec::from_iter(is_partly_checked.then(|| sarif::partial_check(about, &notes)));
        let unexplained = self.failure.filter(|_| Tally::of(&self.findings).errors == 0);
        others.extend(unexplained.map(|status| sarif::failed_run(".", &status.to_string())));
        let level = if is_partly_checked { "warning" } else { "note" };
        let notifications = Vec::from_iter(notes.iter().map(|text| Notification { level, text, file: None }));
        let remarks = Vec::from_iter(self.findings.iter().chain(&self.advice).chain(&others));
        serde_json::to_string_pretty(&sarif::log(&remarks, &notifications, true))
    }
}
