//! Addresses for managed and pinned memory. None is given twice, and each allocation lies far from the others.

use std::ops::Range;
use std::ptr::null_mut;

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};

use super::shadow::{self, FORBIDDEN, PAGE_BYTES};

const ARENA_BYTES: u64 = 1 << 43;
const LEAST_GAP_BYTES: u64 = 8 << 20;

pub struct Arena {
    all: Range<u64>,
    next: u64,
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
        Ok(Self { next: all.start, all })
    }

    pub fn contains(&self, address: u64) -> bool {
        self.all.contains(&address)
    }

    /// `None` when the process may have no more.
    pub fn map(&mut self, bytes: u64) -> Option<Mapping> {
        let pages = bytes.max(1).next_multiple_of(PAGE_BYTES);
        let gap = LEAST_GAP_BYTES + 8 * pages;
        let (start, reach) = (self.next + gap, self.next..self.next + pages + 2 * gap);
        if reach.end > self.all.end || !open(start, bytes) {
            return None;
        }
        self.next = reach.end;
        shadow::set(start..start + pages, 0);
        shadow::set(start + bytes..start + pages, FORBIDDEN);
        Some(Mapping { start, reach })
    }

    pub fn unmap(&self, start: u64, bytes: u64) {
        let pages = bytes.max(1).next_multiple_of(PAGE_BYTES);
        shadow::discard(start..start + pages);
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED;
        // SAFETY: those pages are the arena's own.
        let _ = unsafe { mmap_anonymous(start as *mut _, pages as usize, ProtFlags::empty(), flags) };
    }
}

/// Lets the host touch an allocation's pages, though not pass the checks.
pub fn open(start: u64, bytes: u64) -> bool {
    let pages = bytes.max(1).next_multiple_of(PAGE_BYTES) as usize;
    // SAFETY: those pages are the arena's own.
    unsafe { mprotect(start as *mut _, pages, MprotectFlags::READ | MprotectFlags::WRITE) }.is_ok()
}
