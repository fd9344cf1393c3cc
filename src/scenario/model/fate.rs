//! The status that each step will report, given the faults and crashes so far.
//!
//! The rest of the model carries on as if nothing had failed, so that later, separate mistakes are still found.

use super::order::{Clock, Ticket};
use crate::scenario::report::{NOT_RUN, OK};

pub type Status = &'static str;

pub const INVALID_VALUE: Status = "CUDA_ERROR_INVALID_VALUE";
pub const ILLEGAL_ADDRESS: Status = "CUDA_ERROR_ILLEGAL_ADDRESS";
pub const MISALIGNED_ADDRESS: Status = "CUDA_ERROR_MISALIGNED_ADDRESS";
pub const ALREADY_REGISTERED: Status = "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED";
pub const NOT_REGISTERED: Status = "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED";
pub const SEGFAULT: Status = "SIGSEGV";
pub const BUS_ERROR: Status = "SIGBUS";

/// How sure the model is that something goes wrong.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Odds {
    Possible,
    Likely,
    Certain,
}

/// What one step does, apart from earlier faults.
#[derive(Debug, Default)]
pub struct Verdict {
    pub calls_cuda: bool,
    pub failure: Option<Status>,
    pub may_also_be: Vec<Status>,
    /// Why the runner must skip it.
    pub withheld: Option<String>,
    /// A fault in the kernel that it launches.
    pub fault: Option<(Status, Odds)>,
    /// Whatever follows this step is undefined.
    pub ends_claims: bool,
}

impl Verdict {
    /// The first likely failure stands, since the step gets no further.
    pub fn fail(&mut self, status: Status, odds: Odds) {
        if odds == Odds::Possible || self.failure.is_some() {
            self.may_also_be.push(status);
        } else {
            self.failure = Some(status);
            if odds == Odds::Likely {
                self.may_also_be.push(OK);
            }
        }
    }

    pub fn fault(&mut self, status: Status, odds: Odds) {
        self.fault = match self.fault {
            // Either may strike first.
            Some((first, first_odds)) if first != status => {
                Some((first, if first_odds.max(odds) == Odds::Possible { odds } else { Odds::Likely }))
            }
            Some((_, first_odds)) => Some((status, first_odds.max(odds))),
            None => Some((status, odds)),
        };
    }

    pub fn withhold(&mut self, because: impl FnOnce() -> String) {
        if !self.crashes() && self.withheld.is_none() {
            self.withheld = Some(format!("{}, so it could reach the runner's own memory", because()));
        }
    }

    pub fn crashes(&self) -> bool {
        self.failure == Some(SEGFAULT)
    }

    /// Whether the step will change nothing.
    pub fn is_void(&self) -> bool {
        self.failure.is_some() || self.withheld.is_some()
    }
}

impl Odds {
    fn max(self, other: Self) -> Self {
        if self < other { other } else { self }
    }
}

#[derive(Default)]
pub struct Fate {
    /// A kernel that faults. Once the host has waited for it, every CUDA call fails.
    fault: Option<(Status, Ticket)>,
    /// Faults that are unlikely, but that CUDA would be within its rights to raise.
    possible_faults: Vec<Status>,
    crashed_at: Option<usize>,
    pub is_undefined: bool,
}

pub struct Expected {
    pub status: Status,
    pub may_also_be: Vec<Status>,
    pub reason: Option<String>,
    pub undefined: bool,
}

impl Fate {
    pub fn fault(&self) -> Option<Status> {
        self.fault.map(|(status, _)| status)
    }

    /// Whether work that waits for `before` is sure never to run.
    pub fn stops(&self, before: &Clock) -> bool {
        self.fault.is_some_and(|(_, ticket)| before.has_seen(ticket))
    }

    pub fn allow_faults(&mut self, faults: &[Status]) {
        self.possible_faults.retain(|other| !faults.contains(other));
        self.possible_faults.extend(faults);
    }

    pub fn note_fault(&mut self, verdict: &mut Verdict, ticket: Ticket) {
        let Some((status, odds)) = verdict.fault else { return };
        match self.fault {
            None if odds > Odds::Possible => {
                self.fault = Some((status, ticket));
                verdict.ends_claims |= odds == Odds::Likely;
            }
            _ if self.possible_faults.contains(&status) => {}
            _ => self.possible_faults.push(status),
        }
    }

    /// Closes a step. `host` is what the host has waited for, this step included.
    pub fn settle(&mut self, step: usize, verdict: Verdict, host: &Clock) -> Expected {
        let Verdict { calls_cuda, failure, mut may_also_be, withheld, ends_claims, .. } = verdict;
        let undefined = self.is_undefined;
        let not_run = |reason| Expected { status: NOT_RUN, may_also_be: Vec::new(), reason: Some(reason), undefined };
        if let Some(crash) = self.crashed_at {
            return not_run(format!("the process ended at step {crash}"));
        }
        if let Some(reason) = withheld {
            return not_run(reason);
        }
        let mut status = failure.unwrap_or(OK);
        if status == SEGFAULT {
            self.crashed_at = Some(step);
        }
        if calls_cuda {
            may_also_be.extend(&self.possible_faults);
            match self.fault {
                // The driver may refuse bad arguments before it looks at the context.
                Some((fault, _)) if self.stops(host) && status != SEGFAULT => {
                    may_also_be.retain(|other| *other != OK);
                    may_also_be.extend(failure);
                    status = fault;
                }
                fault => may_also_be.extend(fault.map(|(status, _)| status)),
            }
        }
        self.is_undefined |= ends_claims;
        may_also_be.sort_unstable();
        may_also_be.dedup();
        may_also_be.retain(|other| *other != status);
        Expected { status, may_also_be, reason: None, undefined }
    }
}
