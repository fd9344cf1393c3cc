//! What the emulated run of a program has shown so far.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::emulator::file_and_line;
use crate::explain::{FindingKind, MemoryState, RaceSides, Severity, TrafficRow};
use crate::rules::Site;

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
    pub traffic: Vec<TrafficRow>,
    /// The first few.
    pub calls: Vec<CallRow>,
    pub notes: Vec<String>,
    /// Why the runtime ended the program before its own end. A note says more.
    pub stopped: Option<Stopped>,
    /// False if something was left unchecked, though the program may have gone on. A note says what.
    pub is_wholly_checked: bool,
    /// Some call into CUDA returned an error.
    pub has_failed_call: bool,
    /// A GPU should print the very same: no error was found, and nothing rested on times, the device's properties,
    /// rounding or the order of threads.
    pub is_repeatable: bool,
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
    pub related: Vec<(Line, String)>,
    /// These three are only for a mistake inside a kernel.
    pub thread: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub count: Option<u64>,
    /// Its lines are sites.
    pub race: Option<RaceSides>,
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
