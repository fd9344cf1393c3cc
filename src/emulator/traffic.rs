//! Counts what each line asks of global and shared memory.

use std::collections::BTreeMap;

use super::mistake::Verb;
use super::pattern::{Layout, Memory, Pattern};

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
    pub worst: Option<Request>,
}

/// The request that wasted most.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Request {
    pub layout: Layout,
    pub element_bytes: u32,
    pub transactions: u32,
    pub ideal: u32,
}

pub type TrafficByLine = BTreeMap<(u32, TrafficSpace, Verb), Traffic>;

impl Traffic {
    /// Counts the lanes of a request that fall in one piece of memory.
    #[inline]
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
        if cost.transactions.saturating_sub(cost.ideal) > self.worst_waste() {
            let (layout, element_bytes) = (pattern.layout(first), pattern.bytes);
            self.worst = Some(Request { layout, element_bytes, transactions: cost.transactions, ideal: cost.ideal });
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

    fn worst_waste(&self) -> u32 {
        self.worst.map_or(0, |worst| worst.transactions - worst.ideal)
    }
}
