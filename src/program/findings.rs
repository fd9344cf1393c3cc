//! What the emulated run of a program has shown so far, and how that reaches the server.
//!
//! Each finding is sent on at once, since the program may crash next. Progress is sent while kernels run, which is also
//! when the server can stop one.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::driver_words::reworded;
use crate::emulator;
use crate::explain::{
    Cure, FindingKind, HintKind, MemoryState, RaceSides, Repeat, Severity, TrafficByKernel, TrafficRow, Words,
};
use crate::ptx::file_and_line;
use crate::rules::Site;

/// Of errors, and again of warnings.
const MAX_FINDINGS: usize = 64;
/// A project's baseline may hold many, and they must leave room for new ones.
const MAX_FINDINGS_OF_PROJECT: usize = 1024;
const MAX_NOTES: usize = 32;
const MAX_TRAFFIC_ROWS: usize = 2000;
const SMALL_LAUNCH: Duration = Duration::from_micros(300);
const INTERVAL: Duration = Duration::from_millis(100);

/// What the runtime sends on while the program runs.
pub enum Update {
    /// Whenever it gains a finding, and a last time at the end.
    Report(Box<Checked>),
    /// About ten times a second while kernels run.
    Progress(Progress),
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Progress {
    /// The one that is running.
    pub kernel: Option<String>,
    /// So far, with that one.
    pub launches: u64,
    /// These two are of that launch.
    pub blocks_done: u64,
    pub blocks: u64,
    /// These two are of all launches so far. The time is the CPU's.
    pub instructions: u64,
    pub emulator_time: Duration,
}

#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Checked {
    /// It is the last report. If none has this, the last was lost.
    pub has_ended: bool,
    pub findings: Vec<ProgramFinding>,
    pub hints: Vec<Hint>,
    pub traffic: Vec<TrafficRow>,
    /// The first few.
    pub calls: Vec<CallRow>,
    pub notes: Vec<String>,
    /// Why the runtime ended the program before its own end. A note says more.
    pub stopped: Option<Stopped>,
    /// False if something was left unchecked, though the program may have gone on. A note says what.
    pub is_wholly_checked: bool,
    /// Some launch was checked on a real GPU.
    pub has_used_gpu: bool,
    /// Some call into CUDA returned an error.
    pub has_failed_call: bool,
    /// A kernel's fault has ended the context, so later work did not run.
    pub has_faulted: bool,
    /// A GPU should print the very same: no error was found, and nothing rested on times, the device's properties,
    /// rounding or the order of threads.
    pub is_repeatable: bool,
    /// How the program is ending, where there is no server to see that.
    #[serde(skip)]
    pub ending: Option<Ending>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Ending {
    Exit(i32),
    Signal(i32),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stopped {
    /// A kernel never ends, or outlasted the emulator's instructions.
    Timeout,
    /// By the signal `INTERRUPT`.
    Interrupted,
    /// What follows could not be trusted.
    Unchecked,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line {
    /// Among the program's files.
    pub file: usize,
    /// From 1.
    pub number: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProgramFinding {
    pub kind: FindingKind,
    pub severity: Severity,
    pub line: Option<Line>,
    pub message: String,
    pub fix: String,
    pub cure: Option<Cure>,
    pub related: Vec<(Line, String)>,
    /// The user's own frames, innermost first. A kernel's are followed by those of its launch.
    pub stack: Vec<CallFrame>,
    /// Other lines that make the same mistake, and have no finding of their own.
    pub repeated_at: Vec<Line>,
    /// It is withdrawn if the program turns out to deal with it.
    pub is_provisional: bool,
    /// These three are only for a mistake inside a kernel.
    pub thread: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub count: Option<u64>,
    /// Its lines are sites.
    pub race: Option<RaceSides>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hint {
    pub kind: HintKind,
    pub line: Option<Line>,
    pub message: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CallFrame {
    pub function: String,
    pub line: Line,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CallRow {
    /// The runtime's function, or for a launch the kernel's name and `<<<>>>`.
    pub name: String,
    pub line: Option<Line>,
    /// As in `cudaSuccess` or `cudaErrorInvalidValue`.
    pub status: String,
    pub state: Option<MemoryState>,
}

impl Line {
    /// A program's sites are its lines, as the emulator numbers them.
    pub fn of(site: Site) -> Option<Self> {
        let (file, number) = file_and_line(site.line());
        (number != 0).then_some(Self { file, number })
    }
}

pub struct Findings {
    pub report: Checked,
    pub traffic: TrafficByKernel,
    /// Counts every mistake, reported or not, so that a call can see whether it made one.
    pub mistakes: u64,
    /// The last function that was called, if it is the driver's. Findings then name the driver's functions.
    pub driver_function: Option<&'static str>,
    /// The library's function whose accesses are being held against other work, if any is.
    pub library_function: Option<&'static str>,
    /// Of each severity.
    most: usize,
    publisher: Publisher,
}

impl Findings {
    pub fn new(publisher: Publisher, is_standalone: bool) -> Self {
        Self::with_most(publisher, if is_standalone { MAX_FINDINGS_OF_PROJECT } else { MAX_FINDINGS })
    }

    fn with_most(publisher: Publisher, most: usize) -> Self {
        let report = Checked { is_wholly_checked: true, is_repeatable: true, ..Checked::default() };
        let (traffic, driver_function, library_function) = Default::default();
        Self { report, traffic, mistakes: 0, driver_function, library_function, most, publisher }
    }

    /// For the child of a fork, whose report is its own.
    pub fn start_afresh(&mut self) {
        *self = Self::with_most(self.publisher.clone(), self.most);
    }

    pub fn add(&mut self, mut finding: ProgramFinding) {
        if let Some(function) = self.driver_function {
            (finding.message, finding.fix) = (reworded(&finding.message, function), reworded(&finding.fix, function));
        }
        if let Some(function) = self.library_function {
            crate::explain::libraries::reword_missing_wait(function, &mut finding.message, &mut finding.fix);
        }
        self.report.is_repeatable = false;
        let findings = &mut self.report.findings;
        let key = |it: &ProgramFinding| ((it.kind, it.severity), it.line);
        match Repeat::among(findings.iter().map(key), key(&finding)) {
            Repeat::Graver(index) => findings[index] = finding,
            Repeat::Again(index) => {
                let old = &mut findings[index];
                old.count = old.count.map(|count| count + finding.count.unwrap_or(0));
                return self.note_repeats((finding.kind, finding.line), finding.repeated_at);
            }
            Repeat::First if findings.iter().filter(|old| old.severity == finding.severity).count() < self.most => {
                findings.push(finding)
            }
            Repeat::First => {
                let what = if finding.severity == Severity::Error { "errors" } else { "warnings" };
                return self.lapse(format!("Only the first {} {what} are given.", self.most));
            }
        }
        self.publish();
    }

    pub fn note_repeats(&mut self, of: (FindingKind, Option<Line>), lines: impl IntoIterator<Item = Line>) {
        let Some(first) = self.report.findings.iter_mut().find(|it| (it.kind, it.line) == of) else { return };
        let known = first.repeated_at.len();
        for line in lines {
            if Some(line) != first.line && !first.repeated_at.contains(&line) {
                first.repeated_at.push(line);
            }
        }
        if first.repeated_at.len() > known {
            self.publish();
        }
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
        if !self.report.notes.contains(&note) && self.report.notes.len() < MAX_NOTES {
            self.report.notes.push(note);
        }
    }

    pub fn publish(&mut self) {
        let traffic = self.traffic.rows().filter(|row| row.line != 0).take(MAX_TRAFFIC_ROWS).collect();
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
    Words { message, fix, cure }: Words,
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
        cure,
        related,
        stack: Vec::new(),
        repeated_at: Vec::new(),
        is_provisional: false,
        thread: None,
        block: None,
        count: None,
        race: None,
    }
}

/// Set by a signal's handler.
pub static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// The way to the server.
#[derive(Clone)]
pub struct Publisher(Arc<Mutex<dyn FnMut(Update) + Send>>);

/// The launches so far.
#[derive(Clone)]
pub struct Meter {
    publisher: Publisher,
    total: Progress,
    began: Instant,
    /// The CPU time of all threads, the emulator's among them, as the running launch began. To ask costs more than a
    /// small launch does, so that is put off until one has run for a while.
    time_before: Cell<Option<Duration>>,
    sent: Cell<Instant>,
    /// The server has been told of the running launch, and so must be told of its end.
    is_announced: Cell<bool>,
}

impl Publisher {
    pub fn new(send: impl FnMut(Update) + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(send)))
    }

    pub fn send(&self, update: Update) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)(update);
    }
}

impl Meter {
    pub fn new(publisher: Publisher) -> Self {
        Self {
            publisher,
            total: Progress::default(),
            began: Instant::now(),
            time_before: Cell::new(None),
            sent: Cell::new(Instant::now()),
            is_announced: Cell::new(false),
        }
    }

    pub fn launches(&self) -> u64 {
        self.total.launches
    }

    pub fn begin(&mut self, kernel: &str, blocks: u64) {
        self.total = Progress { kernel: Some(kernel.into()), launches: self.total.launches + 1, ..self.total };
        (self.began, self.time_before) = (Instant::now(), Cell::new(None));
        self.report(emulator::Progress { blocks, ..Default::default() });
    }

    pub fn watch(&self, launch: emulator::Progress) -> ControlFlow<()> {
        self.time_of_launch();
        // It is about to run on the GPU, from where it cannot be watched.
        if launch.instructions == 0 && !self.is_announced.replace(true) {
            self.publisher.send(Update::Progress(self.with(launch)));
        }
        self.report(launch);
        if IS_INTERRUPTED.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn end(&mut self, launch: emulator::Progress) {
        self.total = Progress { blocks_done: launch.blocks, ..self.with(launch) };
        if self.is_announced.take() {
            self.publisher.send(Update::Progress(self.total.clone()));
        }
    }

    fn report(&self, launch: emulator::Progress) {
        if self.sent.get().elapsed() >= INTERVAL {
            self.sent.set(Instant::now());
            self.is_announced.set(true);
            self.publisher.send(Update::Progress(self.with(launch)));
        }
    }

    fn time_of_launch(&self) -> Duration {
        match (self.time_before.get(), self.began.elapsed()) {
            (Some(before), _) => process_time().saturating_sub(before),
            (None, elapsed) if elapsed < SMALL_LAUNCH => elapsed,
            (None, elapsed) => {
                self.time_before.set(Some(process_time().saturating_sub(elapsed)));
                elapsed
            }
        }
    }

    fn with(&self, launch: emulator::Progress) -> Progress {
        Progress {
            blocks_done: launch.blocks_done,
            blocks: launch.blocks,
            instructions: self.total.instructions + launch.instructions,
            emulator_time: self.total.emulator_time + self.time_of_launch(),
            ..self.total.clone()
        }
    }
}

fn process_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

/// The CPU time that this thread has used.
pub fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
