//! Counts what each line asks of global and shared memory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::lanes::WARP_THREADS;
use super::mistake::Verb;
use super::pattern::{Cost, Layout, Memory, Pattern};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum TrafficSpace {
    Global,
    Shared,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Traffic {
    /// Warp-wide instructions.
    pub requests: u64,
    /// Sectors of 32 bytes for global memory, and wavefronts for shared.
    pub transactions: u64,
    /// The fewest that those bytes allow.
    pub ideal: u64,
    /// `None` if a mistake left lanes out.
    pub worst: Option<Request>,
}

/// The request that wasted most, or the first if none wasted any.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub layout: Layout,
    /// A bit for each lane that took part.
    pub active: u32,
    /// Each lane's, within its allocation or its shared array.
    pub offsets: [i64; WARP_THREADS],
    pub element_bytes: u32,
    pub transactions: u32,
    pub ideal: u32,
}

pub type TrafficByLine = BTreeMap<(u32, TrafficSpace, Verb), Traffic>;

impl Traffic {
    /// Counts the lanes of a request that fall in one piece of memory.
    #[inline(always)]
    pub(super) fn count(&mut self, space: TrafficSpace, verb: Verb, pattern: &Pattern, first: i64) {
        let memory = match (space, verb) {
            (TrafficSpace::Global, _) => Memory::Global,
            (TrafficSpace::Shared, Verb::Load) => Memory::SharedLoad,
            (TrafficSpace::Shared, Verb::Store) => Memory::SharedStore,
            (TrafficSpace::Shared, Verb::Atomic) => Memory::SharedAtomic,
        };
        let cost = pattern.cost(memory, first);
        self.transactions += u64::from(cost.transactions);
        self.ideal += u64::from(cost.ideal);
        if Some(cost.transactions.saturating_sub(cost.ideal)) > self.worst_waste() {
            self.worst = Some(Request::new(pattern, first, cost));
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.transactions += other.transactions;
        self.ideal += other.ideal;
        if other.worst_waste() > self.worst_waste() {
            self.worst = other.worst;
        }
    }

    fn worst_waste(&self) -> Option<u32> {
        self.worst.as_ref().map(|worst| worst.transactions.saturating_sub(worst.ideal))
    }
}

impl Request {
    #[cold]
    fn new(pattern: &Pattern, first: i64, Cost { transactions, ideal }: Cost) -> Self {
        let (layout, offsets) = (pattern.layout(first), pattern.deltas.map(|delta| first + delta));
        Self { layout, active: pattern.active, offsets, element_bytes: pattern.bytes, transactions, ideal }
    }
}
