//! The table of allocations, live and freed, and where they lie.
//!
//! Only a front end that runs real host code has `HostAddresses`. `Placement` is where the driver usually puts device
//! memory. CUDA promises none of that, so it only decides what a mistake usually does.

use std::ops::{Index, IndexMut, Range};

use rangemap::RangeMap;

use super::access::{AllocationId, Place, Site};
use crate::backend::Location;

const PAGE_BYTES: u64 = 4096;
/// The driver rounds allocations up to this, so the bytes up to the next multiple belong to nobody else.
pub const GRANULE_BYTES: u64 = 512;
/// A guarded allocation ends within this many bytes of unmapped memory.
const GUARDED_ALIGNMENT_BYTES: u64 = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Space {
    Host,
    Pinned,
    Device,
    Managed,
    Heap,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Allocated(Site),
    /// A `__device__`, `__constant__` or `__managed__` variable.
    Variable,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Life {
    Live,
    /// Allocations from `first_later` on were made after the free, and may have the same address.
    Freed {
        at: Site,
        first_later: AllocationId,
    },
    /// The allocator gave null.
    Null,
}

/// Whether the allocator really worked, given the kernels that have faulted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Made {
    Surely,
    /// A kernel had faulted, but the host had not waited for it.
    Perhaps,
    /// The fault had surfaced, so in truth the call failed and the pointer is null.
    Never,
}

#[derive(Debug, Clone)]
pub struct Allocation {
    pub space: Space,
    pub bytes: i64,
    pub origin: Origin,
    pub life: Life,
    pub made: Made,
    /// It has a mapping of its own, with unmapped pages on both sides.
    pub is_guarded: bool,
    /// The ranges of host memory that are pinned, each with the call that did it.
    pub registered: Vec<(Range<i64>, Site)>,
    /// Registering gave it another address on the device, so its own is still of no use to a kernel.
    pub has_device_alias: bool,
    pub last_write: Option<Site>,
}

#[derive(Debug, Default)]
pub struct Allocations {
    all: Vec<Allocation>,
    pub on_host: HostAddresses,
    /// The addresses that `malloc` gave in launches that were checked on the GPU.
    pub freed_on_gpu: RangeMap<u64, AllocationId>,
}

impl Space {
    pub fn side(self) -> Location {
        match self {
            Self::Host | Self::Pinned => Location::Host,
            Self::Device | Self::Managed | Self::Heap => Location::Device,
        }
    }

    /// Whether the host can load from it.
    pub fn is_host_visible(self) -> bool {
        matches!(self, Self::Host | Self::Pinned | Self::Managed)
    }

    pub fn shares_deallocator_with(self, other: Self) -> bool {
        let takes_cuda_free = |space| matches!(space, Self::Device | Self::Managed);
        self == other || (takes_cuda_free(self) && takes_cuda_free(other))
    }

    /// `free` and `delete` trust the pointer that they are given. The driver checks it.
    pub fn deallocator_checks_pointers(self) -> bool {
        !matches!(self, Self::Host | Self::Heap)
    }
}

impl Allocation {
    pub fn new(space: Space, bytes: u64, origin: Origin) -> Self {
        Self {
            space,
            bytes: bytes as i64,
            origin,
            life: Life::Live,
            made: Made::Surely,
            is_guarded: false,
            registered: Vec::new(),
            has_device_alias: false,
            last_write: None,
        }
    }

    pub fn is_live(&self) -> bool {
        self.life == Life::Live
    }

    pub fn is_null(&self) -> bool {
        self.life == Life::Null
    }

    pub fn allocated_at(&self) -> Option<Site> {
        match self.origin {
            Origin::Allocated(at) => Some(at),
            Origin::Variable => None,
        }
    }

    pub fn whole(&self) -> Range<i64> {
        0..self.bytes
    }

    pub fn holds(&self, range: &Range<i64>) -> bool {
        range.start >= 0 && range.end <= self.bytes
    }

    /// The size with the slack that the allocator adds, where an overrun harms nothing.
    pub fn padded_bytes(&self) -> i64 {
        let unit = match self.space {
            _ if self.origin == Origin::Variable => 1,
            _ if self.is_guarded => GUARDED_ALIGNMENT_BYTES,
            Space::Host => PAGE_BYTES,
            Space::Heap => 1,
            Space::Device | Space::Pinned | Space::Managed => GRANULE_BYTES,
        };
        (self.bytes as u64).next_multiple_of(unit) as i64
    }

    /// Host memory that a kernel reaches only with HMM or ATS.
    pub fn is_unmapped_for_kernels(&self) -> bool {
        self.space == Space::Host && (self.registered.is_empty() || self.has_device_alias)
    }

    /// Ordinary host memory, which CUDA knows nothing about.
    pub fn is_pageable_at(&self, offset: i64) -> bool {
        self.space == Space::Host && !self.registered.iter().any(|(range, _)| range.contains(&offset))
    }
}

impl Allocations {
    pub fn add(&mut self, allocation: Allocation) -> AllocationId {
        let id = self.next_id();
        self.all.push(allocation);
        id
    }

    /// The `index`-th that was made.
    pub fn id(&self, index: usize) -> Option<AllocationId> {
        (index < self.all.len()).then_some(AllocationId(index))
    }

    pub fn next_id(&self) -> AllocationId {
        AllocationId(self.all.len())
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (AllocationId, &Allocation)> + ExactSizeIterator {
        self.all.iter().enumerate().map(|(index, allocation)| (AllocationId(index), allocation))
    }

    /// `first` and all that were made after it. To `skip` that far would walk over the earlier ones.
    pub fn since(&self, first: AllocationId) -> impl Iterator<Item = (AllocationId, &Allocation)> {
        (first.0..).map(AllocationId).zip(&self.all[first.0..])
    }

    pub fn of(&self, place: Place) -> Option<&Allocation> {
        place.allocation().map(|id| &self[id])
    }

    pub fn side(&self, place: Place) -> Option<Location> {
        self.of(place).map(|allocation| allocation.space.side())
    }

    pub fn is_pageable(&self, place: Place) -> bool {
        self.of(place).is_some_and(|allocation| allocation.is_pageable_at(place.offset))
    }
}

impl Index<AllocationId> for Allocations {
    type Output = Allocation;

    fn index(&self, id: AllocationId) -> &Allocation {
        &self.all[id.0]
    }
}

impl IndexMut<AllocationId> for Allocations {
    fn index_mut(&mut self, id: AllocationId) -> &mut Allocation {
        &mut self.all[id.0]
    }
}

/// Where Linux puts the stack, the heap, libraries and mappings.
pub const HOST_ADDRESSES: Range<u64> = 1 << 40..1 << 47;

/// Where allocations lie in the host's own address space.
#[derive(Debug, Default)]
pub struct HostAddresses {
    /// Each allocation with its start.
    reaches: RangeMap<u64, (AllocationId, u64)>,
    /// It stands for all other host memory, and its offsets are addresses.
    pub elsewhere: Option<AllocationId>,
}

impl HostAddresses {
    /// Addresses within `reach` are taken to derive from the allocation, even outside its bytes.
    pub fn add(&mut self, id: AllocationId, start: u64, reach: Range<u64>) {
        if !reach.is_empty() {
            self.reaches.insert(reach, (id, start));
        }
    }

    /// Makes a range below `HOST_ADDRESSES` ordinary host memory, where it is no allocation's yet.
    pub fn add_low(&mut self, range: Range<u64>) {
        let Some(elsewhere) = self.elsewhere else { return };
        for gap in self.reaches.gaps(&range).collect::<Vec<_>>() {
            self.reaches.insert(gap, (elsewhere, 0));
        }
    }

    pub fn remove(&mut self, reach: Range<u64>) {
        if !reach.is_empty() {
            self.reaches.remove(reach);
        }
    }

    pub fn place(&self, address: u64) -> Option<Place> {
        let elsewhere = self.elsewhere.filter(|_| address < HOST_ADDRESSES.end)?;
        // Lower addresses are mostly a null pointer's, and only the host's where that is known.
        let unknown = HOST_ADDRESSES.contains(&address).then_some((elsewhere, 0));
        let (id, start) = self.reaches.get(&address).copied().or(unknown)?;
        Some(Place::start_of(id).moved(address.wrapping_sub(start) as i64))
    }
}

/// Small allocations share mapped blocks of 2 MiB, so an overrun that stays within half of that seldom faults.
pub const NEAR_BYTES: i64 = 1 << 20;
/// How many allocations away a neighbour is looked for.
const MAX_NEIGHBOURS: usize = 64;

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
        let padded = bytes.next_multiple_of(GRANULE_BYTES) as i64;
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
    let later = allocations.since(id).take(MAX_NEIGHBOURS);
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
    let first = id.index().saturating_sub(MAX_NEIGHBOURS);
    let mut nearby = allocations.since(AllocationId(first)).take(id.index() + MAX_NEIGHBOURS - first);
    is_packed(&allocations[id]) && nearby.any(|(_, other)| is_packed(other) && other.is_live())
}

fn is_packed(allocation: &Allocation) -> bool {
    allocation.space == Space::Device
        && allocation.origin != Origin::Variable
        && !allocation.is_guarded
        && allocation.bytes <= NEAR_BYTES
}
