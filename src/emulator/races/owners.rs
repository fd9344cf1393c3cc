//! For each cell of memory that one block has touched, who may touch it again without a race.
//!
//! A tag sums up all of the block's accesses to its cell: their epoch, whether they were one thread's, one warp's or
//! the block's, and whether one was a store. That is enough to clear the usual cases, such as `a[i] += 1`, for a whole
//! warp at once. It names no line, so what it cannot clear is left to a `Shadow`.

use super::clocks::{BlockClock, WarpClock};
use super::footprint::{Footprint, Seen};
use crate::emulator::buffer::Buffer;
use crate::emulator::lanes::{
    Row, WARP_THREADS, each_lane, first_lane, has_lane, inlined, lane_numbers, lanes_where, mask_of,
};
use crate::emulator::memory::{PAGE_BYTES, Pager};
use crate::emulator::mistake::Verb;
use crate::emulator::pattern::Pattern;
use crate::emulator::sparse::Sparse;

const TAG_BYTES: usize = 4;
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
    tags: Vec<Buffer>,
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
        Self { len, block: 0, cell_bytes: 16, pages, used, tags, is_needed: false }
    }

    pub fn held_bytes(&self) -> usize {
        self.tags.len() * self.page_bytes()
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
                    (self.get(first, pager), [first_lane(pattern.active), pattern.active.ilog2() as usize]);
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
                    self.set(first, new, pager);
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

    #[inline(always)]
    fn gather(&mut self, first: i64, pattern: &Pattern, pager: Pager) -> Row {
        match self.single_page(first, pattern) {
            Some(page) => {
                let mut tags = Row::ZERO;
                self.page(page, pager).gather::<u32>(
                    first % PAGE_BYTES as i64,
                    pattern,
                    &mut tags,
                    &mut Row::default(),
                );
                tags
            }
            None => Row::from_fn(|lane| {
                if has_lane(pattern.active, lane) { self.get(first + pattern.delta(lane), pager) } else { 0 }
            }),
        }
    }

    #[inline(always)]
    fn scatter(&mut self, first: i64, pattern: &Pattern, tags: &Row, pager: Pager) {
        match self.single_page(first, pattern) {
            Some(page) => self.page(page, pager).scatter::<u32>(first % PAGE_BYTES as i64, pattern, [tags, tags]),
            None => {
                each_lane(pattern.distinct).for_each(|lane| self.set(first + pattern.delta(lane), tags.0[lane], pager))
            }
        }
    }

    /// Where a cell has room for its tag, tags lie as the cells do.
    #[inline(always)]
    fn single_page(&self, first: i64, pattern: &Pattern) -> Option<usize> {
        let (lowest, highest) = pattern.reach();
        let page = (first + lowest) as usize / PAGE_BYTES;
        (self.cell_bytes >= TAG_BYTES && page == (first + highest) as usize / PAGE_BYTES).then_some(page)
    }

    #[inline(always)]
    fn get(&mut self, offset: i64, pager: Pager) -> u32 {
        let at = offset as usize * self.stretch();
        self.page(at / PAGE_BYTES, pager).read(at % PAGE_BYTES, TAG_BYTES) as u32
    }

    #[inline(always)]
    fn set(&mut self, offset: i64, tag: u32, pager: Pager) {
        let at = offset as usize * self.stretch();
        self.page(at / PAGE_BYTES, pager).write(at % PAGE_BYTES, TAG_BYTES, tag.into());
    }

    /// How many bytes of tags there are for each byte of memory.
    #[inline(always)]
    fn stretch(&self) -> usize {
        1.max(TAG_BYTES >> self.cell_bytes.trailing_zeros())
    }

    fn page_bytes(&self) -> usize {
        PAGE_BYTES.min(self.len * TAG_BYTES)
    }

    #[inline(always)]
    fn page(&mut self, number: usize, pager: Pager) -> &Buffer {
        let place = match self.pages.get(number) {
            Some(&place @ 1..) => place,
            _ => self.add_page(number, pager),
        };
        &self.tags[place - 1]
    }

    #[cold]
    fn add_page(&mut self, number: usize, pager: Pager) -> usize {
        match self.tags.get(self.used.len()) {
            Some(spare) => spare.zero(),
            None => {
                pager.charge(self.page_bytes());
                self.tags.push(Buffer::new(vec![0; self.page_bytes()]));
            }
        }
        self.used.push(number);
        *self.pages.entry(number) = self.used.len();
        self.used.len()
    }

    /// Drops the tags of another block, and splits cells that are larger than `bytes`.
    #[cold]
    fn prepare(&mut self, block: u32, bytes: usize, pager: Pager) {
        let (old_cell_bytes, mut kept) = (self.cell_bytes, Vec::new());
        if std::mem::replace(&mut self.block, block) == block {
            let page_cells = PAGE_BYTES / self.stretch();
            for (page, tags) in self.used.iter().zip(&self.tags) {
                let offsets = (page * page_cells..self.len.min((page + 1) * page_cells)).step_by(old_cell_bytes);
                let whole = offsets.filter(|offset| offset + old_cell_bytes <= self.len);
                kept.extend(whole.map(|offset| (offset, tags.read(offset * self.stretch() % PAGE_BYTES, TAG_BYTES))));
            }
        }
        for page in self.used.drain(..) {
            *self.pages.entry(page) = 0;
        }
        self.cell_bytes = self.cell_bytes.min(bytes);
        for (start, tag) in kept.into_iter().filter(|(_, tag)| *tag != 0) {
            for offset in (start..start + old_cell_bytes).step_by(self.cell_bytes) {
                self.set(offset as i64, tag as u32, pager);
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
