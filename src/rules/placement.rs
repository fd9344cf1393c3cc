//! Where the driver usually puts allocations. CUDA promises none of this: it only decides what a mistake usually does.

use super::allocation::{Allocation, Allocations, Life, Origin, Space};
use super::ids::AllocationId;

/// Small allocations share mapped blocks of 2 MiB, so an overrun that stays within half of that seldom faults.
pub const NEAR_BYTES: i64 = 1 << 20;
/// How many allocations away a neighbour is looked for.
const MOST_NEIGHBOURS: usize = 64;

#[derive(Debug, Default)]
pub struct Placement {
    last_from_driver: Option<AllocationId>,
    holes: Holes,
}

/// What frees have left among the device allocations.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Holes {
    #[default]
    NothingFreed,
    /// The only hole there was has been filled exactly.
    Refilled,
    One(AllocationId),
    /// Which of several the driver takes, and how it splits and joins them, is its own affair.
    Unknown,
}

impl Placement {
    pub(super) fn note_allocated(&mut self, allocations: &Allocations, id: AllocationId) {
        self.last_from_driver = Some(id);
        if allocations[id].space == Space::Device && matches!(self.holes, Holes::One(_)) {
            let fits = self.hole_for(allocations, allocations[id].bytes as u64).is_some();
            self.holes = if fits { Holes::Refilled } else { Holes::Unknown };
        }
    }

    pub(super) fn note_device_free(&mut self, id: AllocationId) {
        self.holes = match self.holes {
            Holes::NothingFreed | Holes::Refilled => Holes::One(id),
            Holes::One(_) | Holes::Unknown => Holes::Unknown,
        };
    }

    /// The freed allocation whose contents the next device allocation of `bytes` usually inherits.
    pub fn inherited_from(&self, allocations: &Allocations, bytes: u64) -> Option<AllocationId> {
        self.hole_for(allocations, bytes).filter(|&freed| has_live_neighbour(allocations, freed))
    }

    /// Whether the driver may have given a freed allocation's address out again.
    pub(super) fn may_be_reused(&self, freed: &Allocation) -> bool {
        matches!(freed.life, Life::Freed { first_later, .. } if self.last_from_driver >= Some(first_later))
    }

    fn hole_for(&self, allocations: &Allocations, bytes: u64) -> Option<AllocationId> {
        let Holes::One(freed) = self.holes else { return None };
        let padded = bytes.next_multiple_of(super::allocation::GRANULE_BYTES) as i64;
        (allocations[freed].padded_bytes() == padded).then_some(freed)
    }
}

/// The allocation that usually lies `offset` bytes past the start of `id`, and where it starts.
/// Until something is freed, the driver packs small device allocations in order.
pub fn neighbour_at(
    allocations: &Allocations,
    placement: &Placement,
    id: AllocationId,
    offset: i64,
) -> Option<(AllocationId, i64)> {
    if placement.holes != Holes::NothingFreed || !is_packed(&allocations[id]) {
        return None;
    }
    let later = allocations.iter().skip(id.index()).take(MOST_NEIGHBOURS);
    let mut start = 0;
    for (other, allocation) in later.filter(|(_, other)| other.space == Space::Device) {
        if !is_packed(allocation) {
            break;
        }
        if other != id && (start..start + allocation.padded_bytes()).contains(&offset) {
            return Some((other, start));
        }
        start += allocation.padded_bytes();
    }
    None
}

/// Whether another allocation keeps this one's page mapped.
pub fn has_live_neighbour(allocations: &Allocations, id: AllocationId) -> bool {
    let first = id.index().saturating_sub(MOST_NEIGHBOURS);
    let mut nearby = allocations.iter().take(id.index() + MOST_NEIGHBOURS).skip(first);
    is_packed(&allocations[id]) && nearby.any(|(_, other)| is_packed(other) && other.is_live())
}

fn is_packed(allocation: &Allocation) -> bool {
    allocation.space == Space::Device
        && allocation.origin != Origin::Variable
        && !allocation.is_guarded
        && allocation.bytes <= NEAR_BYTES
}
