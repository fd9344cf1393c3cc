//! What one call or access does, apart from the faults that came before it.

use super::allocation::{Allocation, Space};
use super::ids::AllocationId;
use super::mistake::Mistake;
use super::status::{Odds, Status};

#[derive(Debug, Default)]
pub struct Effect {
    /// How it usually fails, if it does.
    pub failure: Option<Status>,
    pub may_also_be: Vec<Status>,
    /// A fault in the kernel that it launches.
    pub fault: Option<(Status, Odds)>,
    pub mistakes: Vec<Mistake>,
    /// What its stores outside any live allocation may hit.
    pub stray_stores: Vec<Exposed>,
    /// After this mistake, anything may happen.
    pub undefined_after: bool,
    /// It is no mistake, but whether the device heap gives this much is not documented.
    pub heap_is_in_doubt: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exposed {
    /// This allocation and all later ones.
    Since(AllocationId),
    Heap,
    AllButPageable,
}

impl Effect {
    /// The first likely failure stands, since the call gets no further.
    pub fn fail(&mut self, status: Status, odds: Odds) {
        if odds == Odds::Possible || self.failure.is_some() {
            self.may_also_be.push(status);
            return;
        }
        self.failure = Some(status);
        if odds == Odds::Likely {
            self.may_also_be.push(Status::Ok);
        }
    }

    pub fn fault(&mut self, status: Status, odds: Odds) {
        self.fault = Some(match self.fault {
            None => (status, odds),
            Some((first, first_odds)) if first == status => (status, first_odds.max(odds)),
            // Either may strike first, so neither is certain.
            Some((first, first_odds)) => (first, first_odds.max(odds).min(Odds::Likely)),
        });
    }

    pub fn crashes_host(&self) -> bool {
        self.failure.is_some_and(Status::is_host_crash)
    }
}

impl Exposed {
    pub fn includes(self, id: AllocationId, allocation: &Allocation) -> bool {
        match self {
            Self::Since(first) => id >= first,
            Self::Heap => allocation.space == Space::Heap,
            Self::AllButPageable => allocation.space != Space::Host,
        }
    }
}
