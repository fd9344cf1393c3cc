//! Addresses for managed and pinned memory. None is given twice, so a use after a free is always seen.
//!
//! An allocation usually has a mapping of its own, far from the others, so that even a wild index is put down to it.
//! That costs a page of shadow, a page table and two of the kernel's 65,530 mappings. So once there are many, small
//! ones are packed into slabs instead, with forbidden bytes between them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::null_mut;

use rustix::mm::{Advice, MapFlags, MprotectFlags, ProtFlags, madvise, mmap_anonymous, mprotect};

use super::raw;
use super::shadow::{self, FORBIDDEN, PAGE_BYTES};
use crate::rules::GRANULE_BYTES;

const ARENA_BYTES: u64 = 1 << 43;
const MIN_GAP_BYTES: u64 = 8 << 20;
const HUGE_PAGE_BYTES: u64 = 2 << 20;
/// With this many mappings live, small allocations are packed.
const MAX_SEPARATE: usize = 1024;
const MAX_SMALL_BYTES: u64 = 8 << 10;
/// With this many, larger ones are too.
const MAX_LARGE_SEPARATE: usize = 16_384;
const MAX_PACKED_BYTES: u64 = 256 << 10;
const SLAB_BYTES: u64 = 4 << 20;
/// The forbidden bytes before an allocation in a slab, and the least after it.
const BYTES_BEFORE: u64 = 512;
const MIN_BYTES_AFTER: u64 = 512;

pub struct Arena {
    all: Range<u64>,
    next: u64,
    /// How many mappings are live, slabs included.
    mappings: usize,
    /// By its start, how many live allocations each has. The last is being filled.
    slabs: BTreeMap<u64, usize>,
    /// What is left of that one.
    unused: Range<u64>,
}

pub struct Mapping {
    pub start: u64,
    /// With the gaps on both sides.
    pub reach: Range<u64>,
}

impl Arena {
    pub fn reserve() -> std::io::Result<Self> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: it is a new mapping.
        let start = unsafe { mmap_anonymous(null_mut(), ARENA_BYTES as usize, ProtFlags::empty(), flags)? } as u64;
        let all = start.next_multiple_of(PAGE_BYTES)..start + ARENA_BYTES - PAGE_BYTES;
        shadow::forbid_unless_shadowed(all.clone());
        Ok(Self { next: all.start, all, mappings: 0, slabs: BTreeMap::new(), unused: 0..0 })
    }

    pub fn contains(&self, address: u64) -> bool {
        self.all.contains(&address)
    }

    /// `None` when the process may have no more.
    pub fn map(&mut self, bytes: u64) -> Option<Mapping> {
        let max_separate = if bytes <= MAX_SMALL_BYTES { MAX_SEPARATE } else { MAX_LARGE_SEPARATE };
        let is_crowded = self.mappings >= max_separate || self.next - self.all.start > ARENA_BYTES / 2;
        if is_crowded && bytes <= MAX_PACKED_BYTES { self.pack(bytes) } else { self.map_apart(bytes) }
    }

    pub fn unmap(&mut self, start: u64, bytes: u64) {
        let slab = self.slabs.range_mut(..=start).next_back().filter(|(slab, _)| start < **slab + SLAB_BYTES);
        let Some((&slab, live)) = slab else { return self.unmap_apart(start, bytes) };
        *live -= 1;
        shadow::set(start..start + bytes, FORBIDDEN);
        shadow::clear(start..start + bytes, !FORBIDDEN);
        raw::bytes(start..start + bytes).fill(0);
        self.unmap_if_spent(slab);
    }

    fn map_apart(&mut self, bytes: u64) -> Option<Mapping> {
        let (pages, gap) = pages_and_gap(bytes);
        let (start, reach) = (self.next + gap, self.next..self.next + pages + 2 * gap);
        if reach.end > self.all.end || !open(start, bytes) {
            return None;
        }
        if bytes > 2 * HUGE_PAGE_BYTES {
            // SAFETY: it is only a hint, which saves most of the page faults.
            let _ = unsafe { madvise(start as *mut _, pages as usize, Advice::LinuxHugepage) };
        }
        (self.next, self.mappings) = (reach.end, self.mappings + 1);
        shadow::set(start..start + pages, 0);
        shadow::set(start + bytes..start + pages, FORBIDDEN);
        Some(Mapping { start, reach })
    }

    fn unmap_apart(&mut self, start: u64, bytes: u64) {
        let (pages, gap) = pages_and_gap(bytes);
        self.mappings -= 1;
        shadow::discard(start..start + pages);
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
        // SAFETY: those pages are the arena's own. With the gaps, the kernel frees their page tables too.
        let _ =
            unsafe { mmap_anonymous((start - gap) as *mut _, (pages + 2 * gap) as usize, ProtFlags::empty(), flags) };
    }

    fn pack(&mut self, bytes: u64) -> Option<Mapping> {
        // A count of bytes that is taken for a count of doubles reaches eight times too far.
        let slot_bytes = (BYTES_BEFORE + bytes + (8 * bytes).max(MIN_BYTES_AFTER)).next_multiple_of(GRANULE_BYTES);
        if self.unused.start + slot_bytes > self.unused.end {
            let (slab, full) = (self.map_apart(SLAB_BYTES)?.start, self.slabs.keys().next_back().copied());
            shadow::set(slab..slab + SLAB_BYTES, FORBIDDEN);
            self.slabs.insert(slab, 0);
            self.unused = slab..slab + SLAB_BYTES;
            if let Some(full) = full {
                self.unmap_if_spent(full);
            }
        }
        let start = self.unused.start + BYTES_BEFORE;
        self.unused.start += slot_bytes;
        *self.slabs.last_entry()?.get_mut() += 1;
        shadow::clear(start..start + bytes, FORBIDDEN);
        Some(Mapping { start, reach: start - BYTES_BEFORE..start + slot_bytes - BYTES_BEFORE })
    }

    fn unmap_if_spent(&mut self, slab: u64) {
        if self.slabs[&slab] == 0 && slab + SLAB_BYTES != self.unused.end {
            self.slabs.remove(&slab);
            self.unmap_apart(slab, SLAB_BYTES);
        }
    }
}

/// Lets the host touch an allocation's pages, though not pass the checks.
pub fn open(start: u64, bytes: u64) -> bool {
    let (first, end) = (start / PAGE_BYTES * PAGE_BYTES, (start + bytes.max(1)).next_multiple_of(PAGE_BYTES));
    // SAFETY: those pages are the arena's own.
    unsafe { mprotect(first as *mut _, (end - first) as usize, MprotectFlags::READ | MprotectFlags::WRITE) }.is_ok()
}

fn pages_and_gap(bytes: u64) -> (u64, u64) {
    let pages = bytes.max(1).next_multiple_of(PAGE_BYTES);
    (pages, MIN_GAP_BYTES + 8 * pages)
}
