//! The report as it grows. Each finding is sent on at once, since the program may crash next.

use super::progress::Publisher;
use super::report::{Checked, Line, ProgramFinding, Update};
use crate::explain::{FindingKind, Repeat, Severity, TrafficByKernel, Words};
use crate::rules::Site;

/// Of errors, and again of warnings.
const MOST_FINDINGS: usize = 64;
const MOST_NOTES: usize = 32;
const MOST_TRAFFIC_ROWS: usize = 2000;

pub struct Findings {
    pub report: Checked,
    pub traffic: TrafficByKernel,
    /// Counts every mistake, told or not, so that a call can see whether it made one.
    pub mistakes: u64,
    publisher: Publisher,
}

impl Findings {
    pub fn new(publisher: Publisher) -> Self {
        let report = Checked { is_wholly_checked: true, is_repeatable: true, ..Checked::default() };
        Self { report, traffic: TrafficByKernel::default(), mistakes: 0, publisher }
    }

    pub fn add(&mut self, finding: ProgramFinding) {
        self.report.is_repeatable = false;
        let findings = &mut self.report.findings;
        let key = |it: &ProgramFinding| ((it.kind, it.severity), it.line);
        match Repeat::among(findings.iter().map(key), key(&finding)) {
            Repeat::Graver(index) => findings[index] = finding,
            Repeat::Again(index) => {
                let old = &mut findings[index];
                return old.count = old.count.map(|count| count + finding.count.unwrap_or(0));
            }
            Repeat::First if findings.iter().filter(|old| old.severity == finding.severity).count() < MOST_FINDINGS => {
                findings.push(finding)
            }
            Repeat::First => {
                let what = if finding.severity == Severity::Error { "errors" } else { "warnings" };
                return self.lapse(format!("Only the first {MOST_FINDINGS} {what} are given."));
            }
        }
        self.publish();
    }

    /// For what the program turns out to deal with.
    pub fn withdraw(&mut self, kind: FindingKind, at: Site) {
        self.report.findings.retain(|finding| (finding.kind, finding.line) != (kind, Line::of(at)));
        self.publish();
    }

    /// Adds a line to the finding that was made last.
    pub fn relate(&mut self, site: Site, label: &str) {
        if let Some((finding, line)) = self.report.findings.last_mut().zip(Line::of(site)) {
            finding.related.push((line, label.into()));
        }
    }

    /// Whatever leaves a check out says so here.
    pub fn lapse(&mut self, why: String) {
        let was_whole = std::mem::replace(&mut self.report.is_wholly_checked, false);
        // The first reason, and the last, are kept however many notes there are.
        if was_whole || self.report.stopped.is_some() {
            self.report.notes.push(why);
            return self.publish();
        }
        self.note(why);
    }

    pub fn has_error(&self) -> bool {
        self.report.findings.iter().any(|finding| finding.severity == Severity::Error)
    }

    pub fn note(&mut self, note: String) {
        if !self.report.notes.contains(&note) && self.report.notes.len() < MOST_NOTES {
            self.report.notes.push(note);
        }
    }

    pub fn publish(&mut self) {
        let traffic = self.traffic.rows().filter(|row| row.line != 0).take(MOST_TRAFFIC_ROWS).collect();
        self.publisher.send(Update::Report(Box::new(Checked { traffic, ..self.report.clone() })));
    }

    pub fn publish_last(&mut self) {
        self.report.has_ended = true;
        self.publish();
    }
}

/// Related places on its own line would only repeat it, and are left out.
pub fn finding(
    (kind, severity): (FindingKind, Severity),
    at: Site,
    Words { message, fix }: Words,
    related: impl IntoIterator<Item = (Site, impl Into<String>)>,
) -> ProgramFinding {
    let related = related.into_iter().filter(|(site, _)| *site != at);
    let related = related.filter_map(|(site, label)| Some((Line::of(site)?, label.into()))).collect();
    ProgramFinding {
        kind,
        severity,
        line: Line::of(at),
        message,
        fix,
        related,
        thread: None,
        block: None,
        count: None,
        race: None,
    }
}
