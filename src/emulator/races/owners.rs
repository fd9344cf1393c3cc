//! For each cell of memory that one block has touched, who may touch it again without a race.
//!
//! A tag sums up all of the block's accesses to its cell: their epoch, whether they were one thread's, one warp's or
//! the block's, and whether one was a store. That is enough to clear the usual cases, such as `a[i] += 1`, for a whole
//! warp at once. It names no line, so what it cannot clear is left to a `Shadow`.

use super::clocks::{BlockClock, WarpClock};
use super::footprint::{Footprint, Seen};
use crate::emulator::lanes::{
    OCTET, Row, WARP_THREADS, each_lane, first_lane, inlined, lane_numbers, lanes_where, mask_of,
};
use crate::emulator::memory::Pager;
use crate::emulator::mistake::Verb;
use crate::emulator::pattern::Pattern;
use crate::emulator::sparse::Sparse;

const PAGE_CELLS: usize = 1024;
/// A tag's low bits hold its owner: a thread of the block, or `MANY` with a warp's first thread, or `BLOCK`.
const OWNER: u32 = (1 << 11) - 1;
const MANY: u32 = 1 << 10;
const BLOCK: u32 = OWNER;
const WARP: u32 = (MANY - 1) & !(WARP_THREADS as u32 - 1);
/// The owner has stored to it.
const STORED: u32 = 1 << 11;
/// A lane of the owner's warp has stored to it, and the warp has synchronised since.
const STORED_IN_WARP: u32 = 1 << 12;
const EPOCH_SHIFT: u32 = 13;
/// Later epochs look like this one, so that nothing seems to be ordered after them.
const MAX_EPOCH: u32 = u32::MAX >> EPOCH_SHIFT;

pub struct Owners {
    len: usize,
    /// The first thread of the block that the tags are of.
    block: u32,
    /// A cell is as large as the smallest access so far.
    cell_bytes: usize,
    /// For each page of tags, its place in `tags` counted from 1. A tag of zero is no access by this block.
    pages: Sparse<usize>,
    used: Vec<usize>,
    /// Fewer than `PAGE_CELLS` if the memory is small.
    page_cells: usize,
    tags: Vec<u32>,
    /// It has cleared an access that the footprint alone would not have.
    pub is_needed: bool,
}

/// One warp's load or store, all within the memory.
pub struct Access<'a> {
    pub verb: Verb,
    /// It is a load through the read-only cache.
    pub is_read_only: bool,
    pub first: i64,
    pub pattern: &'a Pattern,
    pub seen: Seen,
    pub block: &'a BlockClock,
    pub warp: &'a WarpClock,
}

/// What a warp's accesses are ordered after, in the units of a tag.
#[derive(Clone, Copy)]
struct View {
    /// Its first thread.
    warp: u32,
    now: u32,
    barrier: u32,
    synced: u32,
}

impl Owners {
    pub fn new(len: usize) -> Self {
        let (pages, used, tags) = Default::default();
        Self {
            len,
            block: 0,
            cell_bytes: 16,
            pages,
            used,
            page_cells: len.div_ceil(16).clamp(1, PAGE_CELLS),
            tags,
            is_needed: false,
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.tags.capacity() * size_of::<u32>()
    }

    /// Records an access that is not yet in the footprint, to bytes that no atomic has changed.
    /// False if it may race with an earlier one.
    #[inline(always)]
    pub fn clear(&mut self, access: &Access, footprint: &mut Footprint, pager: Pager) -> bool {
        let Access { verb, first, pattern, seen, block, warp, .. } = *access;
        self.is_needed |= seen.contested != 0;
        if self.block != block.first_thread || (pattern.bytes as usize) < self.cell_bytes {
            self.prepare(block.first_thread, pattern.bytes as usize, pager);
        }
        let in_tag = |epoch: u32| epoch.min(MAX_EPOCH) << EPOCH_SHIFT;
        let view = View {
            warp: warp.first_thread - block.first_thread,
            now: in_tag(warp.epoch),
            barrier: in_tag(block.barrier_epoch),
            synced: in_tag(warp.synced_epoch),
        };
        let is_distinct = pattern.is_distinct();
        for cell in 0..pattern.bytes as usize >> self.cell_bytes.trailing_zeros() {
            let first = first + (cell * self.cell_bytes) as i64;
            let after = inlined(
                #[inline(always)]
                |old: u32, lane: usize| match verb {
                    Verb::Load => view.after_load(old, view.warp + lane as u32, is_distinct),
                    _ => view.after_store(old, view.warp + lane as u32),
                },
            );
            if pattern.reach() == (0, 0) {
                // Two lanes are enough to show whether any but the owner is among them.
                let (old, lanes) =
                    (*self.tag(first, pager), [first_lane(pattern.active), pattern.active.ilog2() as usize]);
                let (new, is_safe) = after(old, lanes[0]);
                if !is_safe || !after(old, lanes[1]).1 {
                    return false;
                }
                let is_foreign = match old == 0 && seen.touched != 0 {
                    true if seen.contested == 0 && pattern.bytes as usize == self.cell_bytes => true,
                    true => match self.foreign(access, first, 1, footprint, pager) {
                        Some(lanes) => lanes != 0,
                        None => return false,
                    },
                    false => false,
                };
                if !is_foreign && new != old {
                    *self.tag(first, pager) = new;
                }
                continue;
            }
            let lanes = lane_numbers();
            if seen.touched == 0 {
                let (tag, step) = (after(0, 0).0, u32::from(is_distinct));
                self.scatter(first, pattern, &Row::from_fn(|lane| tag + step * lanes.0[lane]), pager);
                continue;
            }
            let (old, mut new, mut is_unsafe) = (self.gather(first, pattern, pager), Row::ZERO, Row::ZERO);
            for lane in 0..WARP_THREADS {
                let (tag, is_safe) = after(old.0[lane], lanes.0[lane] as usize);
                (new.0[lane], is_unsafe.0[lane]) = (tag, (!is_safe).into());
            }
            if !is_unsafe.is_zero(pattern.active) {
                return false;
            }
            let untagged = mask_of(|lane| old.0[lane] == 0) & pattern.active;
            if untagged != 0 {
                let Some(foreign) = self.foreign(access, first, untagged, footprint, pager) else { return false };
                new.set(&Row::ZERO, foreign);
            }
            self.scatter(first, pattern, &new, pager);
        }
        true
    }

    /// A cell that has been touched but has no tag is another block's. It may be read too, and gets no tag. This gives
    /// the lanes of such cells. `None` if the access may race with those blocks.
    #[inline(never)]
    fn foreign(&self, access: &Access, first: i64, lanes: u32, footprint: &mut Footprint, pager: Pager) -> Option<u32> {
        let (pattern, mut is_contested) = (access.pattern, false);
        let foreign = lanes_where(lanes, |lane| {
            let cell = footprint.element((first + pattern.delta(lane)) as usize, self.cell_bytes, pager);
            is_contested |= cell.contested_by(access.verb) != 0;
            cell.touched() != 0
        });
        (!is_contested).then_some(foreign)
    }

    /// The lanes that are not active get any tag.
    #[inline(always)]
    fn gather(&mut self, first: i64, pattern: &Pattern, pager: Pager) -> Row {
        let (cells, page) = self.cells(first, pattern);
        let Some(page) = page else {
            let mut row = Row::ZERO;
            for lane in each_lane(pattern.active) {
                row.0[lane] = *self.tag(first + pattern.delta(lane), pager);
            }
            return row;
        };
        let is_dense = pattern.step() == Some(self.cell_bytes as i32);
        let (tags, mut row) = (self.page(page, pager), Row::ZERO);
        if is_dense {
            for (start, octet) in (0..).step_by(OCTET).zip(row.0.as_chunks_mut::<OCTET>().0) {
                octet.copy_from_slice(&tags[cells.0[start] as usize..][..OCTET]);
            }
            return row;
        }
        for lane in each_lane(pattern.active) {
            row.0[lane] = tags[cells.0[lane] as usize];
        }
        row
    }

    /// Lanes with one address have one tag.
    #[inline(always)]
    fn scatter(&mut self, first: i64, pattern: &Pattern, row: &Row, pager: Pager) {
        let (cells, page) = self.cells(first, pattern);
        let Some(page) = page else {
            for lane in each_lane(pattern.distinct) {
                *self.tag(first + pattern.delta(lane), pager) = row.0[lane];
            }
            return;
        };
        let is_dense = pattern.step() == Some(self.cell_bytes as i32);
        let tags = self.page(page, pager);
        if is_dense {
            for (start, octet) in (0..).step_by(OCTET).zip(row.0.as_chunks::<OCTET>().0) {
                tags[cells.0[start] as usize..][..OCTET].copy_from_slice(octet);
            }
        } else {
            for lane in each_lane(pattern.distinct) {
                tags[cells.0[lane] as usize] = row.0[lane];
            }
        }
    }

    /// Each lane's cell within its page, and that page if they all have the same.
    #[inline(always)]
    fn cells(&self, first: i64, pattern: &Pattern) -> (Row, Option<usize>) {
        let ((lowest, highest), shift) = (pattern.reach(), self.cell_bytes.trailing_zeros());
        let page = |delta: i64| ((first + delta) as usize >> shift) / PAGE_CELLS;
        let cells =
            Row::from_fn(|lane| ((first as u32).wrapping_add(pattern.delta(lane) as u32) >> shift) % PAGE_CELLS as u32);
        (cells, (page(lowest) == page(highest)).then_some(page(lowest)))
    }

    #[inline(always)]
    fn tag(&mut self, offset: i64, pager: Pager) -> &mut u32 {
        let cell = offset as usize >> self.cell_bytes.trailing_zeros();
        &mut self.page(cell / PAGE_CELLS, pager)[cell % PAGE_CELLS]
    }

    #[inline(always)]
    fn page(&mut self, number: usize, pager: Pager) -> &mut [u32] {
        let place = match self.pages.get(number) {
            Some(&place @ 1..) => place,
            _ => self.add_page(number, pager),
        };
        &mut self.tags[(place - 1) * self.page_cells..][..self.page_cells]
    }

    #[cold]
    fn add_page(&mut self, number: usize, pager: Pager) -> usize {
        let room = self.held_bytes();
        self.used.push(number);
        self.tags.resize(self.used.len() * self.page_cells, 0);
        pager.charge(self.held_bytes() - room);
        *self.pages.entry(number) = self.used.len();
        self.used.len()
    }

    /// Drops the tags of another block, and splits cells that are larger than `bytes`.
    #[cold]
    fn prepare(&mut self, block: u32, bytes: usize, pager: Pager) {
        let (old_cell_bytes, mut kept) = (self.cell_bytes, Vec::new());
        if std::mem::replace(&mut self.block, block) == block {
            for (page, tags) in self.used.iter().zip(self.tags.chunks(self.page_cells)) {
                kept.extend((page * PAGE_CELLS..).zip(tags.iter().copied()).filter(|&(_, tag)| tag != 0));
            }
        }
        for page in self.used.drain(..) {
            *self.pages.entry(page) = 0;
        }
        self.tags.clear();
        self.cell_bytes = self.cell_bytes.min(bytes);
        self.page_cells = self.len.div_ceil(self.cell_bytes).clamp(1, PAGE_CELLS);
        for (cell, tag) in kept {
            for offset in (cell * old_cell_bytes..(cell + 1) * old_cell_bytes).step_by(self.cell_bytes) {
                *self.tag(offset as i64, pager) = tag;
            }
        }
    }
}

/// Each gives the cell's new tag, and whether the access surely races with nothing. They have no branches, so that a
/// loop over the lanes is vectorised.
impl View {
    #[inline(always)]
    fn after_store(self, tag: u32, thread: u32) -> (u32, bool) {
        (self.now | STORED | thread, (tag < self.barrier) | (tag & OWNER == thread) | self.has_synced_with(tag))
    }

    /// Unless the warp's lanes are `distinct`, others may load the same cell.
    #[inline(always)]
    fn after_load(self, tag: u32, thread: u32, is_distinct: bool) -> (u32, bool) {
        let (is_settled, is_synced, is_own) = (tag < self.barrier, self.has_synced_with(tag), tag & OWNER == thread);
        let reader = if is_distinct { thread } else { MANY | self.warp };
        let (is_stored, is_changed) = (tag & STORED != 0, tag & (STORED | STORED_IN_WARP) != 0);
        let in_warp = if is_changed { STORED_IN_WARP } else { 0 };
        let mut new = if self.is_of_warp(tag) { in_warp | MANY | self.warp } else { BLOCK };
        new = if is_own { in_warp | reader } else { new };
        new = if is_own & is_stored { STORED | thread } else { new };
        new = if is_synced { in_warp | reader } else { new };
        new = if is_settled { reader } else { new };
        (self.now | new, is_settled | is_synced | is_own | !is_changed | (self.is_of_warp(tag) & !is_stored))
    }

    #[inline(always)]
    fn is_of_warp(self, tag: u32) -> bool {
        (tag & WARP == self.warp) & (tag & OWNER != BLOCK)
    }

    #[inline(always)]
    fn has_synced_with(self, tag: u32) -> bool {
        self.is_of_warp(tag) & (tag < self.synced)
    }
}
