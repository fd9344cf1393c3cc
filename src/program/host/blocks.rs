//! The blocks that the program has from `malloc` and `new`. Each is one of libc's own, with forbidden bytes around it,
//! and a freed one is held back for a while so that a late use is seen.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::raw;
use super::shadow::{self, FORBIDDEN, FRESH};
use crate::rules::{AllocationId, Site};

pub const BYTES_AFTER: u64 = 64;
/// Where libc keeps the block's size.
const BYTES_BEFORE: u64 = 8;
/// Watching a block for bytes that nothing wrote touches every page of it. One larger than this may be meant to stay
/// sparse, so it is only watched while all blocks together take no more than half of the program's memory.
const ALWAYS_WATCHED_BYTES: u64 = 512 << 20;
const MAX_HELD_BYTES: u64 = 32 << 20;
const MAX_HELD_BLOCKS: usize = 4096;

#[derive(Default)]
pub struct Blocks {
    limit_bytes: u64,
    resident_bytes: u64,
    by_start: BTreeMap<u64, Block>,
    held: VecDeque<u64>,
    held_bytes: u64,
}

pub struct Block {
    pub bytes: u64,
    pub allocated_at: Site,
    pub freed_at: Option<Site>,
    /// It is too large for its unwritten bytes to be known.
    pub is_unwatched: bool,
    /// It was poisoned, so each of its pages takes memory.
    is_resident: bool,
    /// The rules only hear of a block once CUDA, or a mistake, has touched it.
    pub allocation: Option<AllocationId>,
}

impl Blocks {
    /// `limit_bytes` is all the memory that the program may use.
    pub fn new(limit_bytes: u64) -> Self {
        Self { limit_bytes, ..Self::default() }
    }

    /// What the blocks take at least. Nothing tells how much of a zeroed or unwatched one has been touched.
    pub fn resident_bytes(&self) -> u64 {
        self.resident_bytes
    }

    /// Null if there is no room. An `alignment` of zero is the usual one.
    pub fn allocate(&mut self, bytes: u64, alignment: u64, is_zeroed: bool, at: Site) -> u64 {
        let start = allocate_unknown(bytes.saturating_add(BYTES_AFTER), alignment, is_zeroed);
        if start == 0 {
            return 0;
        }
        shadow::clear(start..start + bytes, u8::MAX);
        let is_unwatched =
            !is_zeroed && bytes > ALWAYS_WATCHED_BYTES && self.resident_bytes + bytes > self.limit_bytes / 2;
        let is_resident = !is_zeroed && !is_unwatched;
        if is_resident {
            self.resident_bytes += bytes;
            raw::poison(start..start + bytes);
            shadow::set(start..start + bytes, FRESH);
        }
        shadow::set(start - BYTES_BEFORE..start, FORBIDDEN);
        shadow::set(start + bytes..start + bytes + BYTES_AFTER, FORBIDDEN);
        self.by_start.insert(
            start,
            Block { bytes, allocated_at: at, freed_at: None, is_unwatched, is_resident, allocation: None },
        );
        start
    }

    /// The block that an address is in or just beside, and its start.
    pub fn around(&mut self, address: u64) -> Option<(u64, &mut Block)> {
        let (&start, block) = self.by_start.range_mut(..=address.saturating_add(BYTES_BEFORE)).next_back()?;
        (address < start + block.bytes + BYTES_AFTER).then_some((start, block))
    }

    /// The live ones of this size from this line.
    pub fn count_alike(&self, at: Site, bytes: u64) -> usize {
        self.by_start.values().filter(|it| (it.allocated_at, it.bytes, it.freed_at) == (at, bytes, None)).count()
    }

    pub fn live(&self) -> impl Iterator<Item = Range<u64>> {
        let live = self.by_start.iter().filter(|(_, block)| block.freed_at.is_none());
        live.map(|(&start, block)| start..start + block.bytes)
    }

    /// `start` is that of a live block.
    pub fn free(&mut self, start: u64, at: Site) {
        let Some(block) = self.by_start.get_mut(&start) else { return };
        if block.bytes > MAX_HELD_BYTES {
            return self.release(start);
        }
        block.freed_at = Some(at);
        shadow::set(start..start + block.bytes, FORBIDDEN);
        self.held_bytes += block.bytes;
        self.held.push_back(start);
        while self.held_bytes > MAX_HELD_BYTES || self.held.len() > MAX_HELD_BLOCKS {
            let Some(oldest) = self.held.pop_front() else { break };
            self.held_bytes -= self.by_start[&oldest].bytes;
            self.release(oldest);
        }
    }

    /// Leaves a live block to libc, which may move or free it unseen.
    pub fn forget(&mut self, start: u64) {
        if let Some(block) = self.by_start.remove(&start) {
            self.resident_bytes -= if block.is_resident { block.bytes } else { 0 };
            shadow::clear(start - BYTES_BEFORE..start + block.bytes + BYTES_AFTER, u8::MAX);
        }
    }

    fn release(&mut self, start: u64) {
        self.forget(start);
        free_unknown(start);
    }
}

/// For an address that `malloc` gave: whether it is one of these blocks, and not just libc's own.
pub fn starts_at(address: u64) -> bool {
    let before = address.wrapping_sub(BYTES_BEFORE);
    shadow::any(before..before.saturating_add(1)) & FORBIDDEN != 0
}

pub fn allocate_unknown(bytes: u64, alignment: u64, is_zeroed: bool) -> u64 {
    // SAFETY: they only allocate.
    let start = unsafe {
        match (is_zeroed, alignment) {
            (true, _) => libc::calloc(bytes as usize, 1),
            (false, ..=16) => libc::malloc(bytes as usize),
            (false, _) => libc::memalign(alignment as usize, bytes as usize),
        }
    };
    start as u64
}

/// For a block that libc made by itself, as `strdup` does.
pub fn free_unknown(start: u64) {
    // SAFETY: it is what the program asked for.
    unsafe { libc::free(start as *mut _) }
}

pub fn reallocate_unknown(start: u64, bytes: u64) -> u64 {
    // SAFETY: it is what the program asked for.
    unsafe { libc::realloc(start as *mut _, bytes as usize) as u64 }
}
