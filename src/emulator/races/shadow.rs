//! The latest accesses to each part of one piece of memory.
//!
//! Most memory is only read, or in shared memory only read between two barriers. So reads are merely logged, a warp
//! at a time, and are not sorted into cells unless a write comes.

use std::sync::Arc;

use super::clocks::Observer;
use super::record::{Record, Records};
use crate::emulator::lanes::{WARP_THREADS, each_lane};
use crate::emulator::mistake::Verb;
use crate::emulator::pattern::Pattern;

const PAGE_CELLS: usize = 512;
const MIN_LOG_BYTES: usize = 256 << 10;

/// One warp's access, all within the memory.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Lane 0's.
    pub record: Record,
    pub first: i64,
    pub pattern: &'a Arc<Pattern>,
    /// A load through the read-only cache, which no store of the same launch is ordered before.
    pub is_read_only: bool,
    /// A store that only happens when an atomic's result says so, as when the last thread to count resets a counter.
    pub may_reset: bool,
}

#[derive(Clone, Copy)]
pub struct Conflict {
    pub lane: usize,
    pub earlier: Record,
    /// The two are in order, but for the read-only cache.
    pub is_stale: bool,
}

pub struct Shadow {
    len: usize,
    /// A block finds another's records in the shadow that it takes over.
    is_shared: bool,
    /// A cell is as large as the smallest access so far.
    cell_shift: u32,
    stores: Cells<1>,
    /// The latest, and the one that is least likely to be ordered with it.
    loads: Cells<2>,
    atomics: Cells<2>,
    log: Vec<LoggedLoad>,
    log_bytes: usize,
    /// An emptied log keeps its room, and is not charged for it again.
    peak_log_bytes: usize,
    /// Its address.
    last_pattern: usize,
}

struct LoggedLoad {
    record: Record,
    first: i64,
    pattern: Arc<Pattern>,
    barrier_epoch: u32,
}

/// Made a page at a time.
#[derive(Default)]
struct Cells<const SLOTS: usize> {
    pages: Vec<Option<Box<[[Record; SLOTS]; PAGE_CELLS]>>>,
    page_count: usize,
    /// It may hold an access that later ones are not ordered after.
    is_live: bool,
}

impl<const SLOTS: usize> Cells<SLOTS> {
    #[inline]
    fn get(&self, cell: usize) -> [Record; SLOTS] {
        match self.pages.get(cell / PAGE_CELLS) {
            Some(Some(page)) => page[cell % PAGE_CELLS],
            _ => [Record::NONE; SLOTS],
        }
    }

    #[inline]
    fn get_mut(&mut self, cell: usize) -> &mut [Record; SLOTS] {
        &mut self.page(cell / PAGE_CELLS)[cell % PAGE_CELLS]
    }

    #[inline]
    fn page(&mut self, number: usize) -> &mut [[Record; SLOTS]; PAGE_CELLS] {
        if number >= self.pages.len() {
            self.pages.resize_with(number + 1, || None);
        }
        self.pages[number].get_or_insert_with(|| {
            self.page_count += 1;
            Box::new([[Record::NONE; SLOTS]; PAGE_CELLS])
        })
    }

    fn split(&mut self, shift: u32) {
        let old = std::mem::replace(self, Self { is_live: self.is_live, ..Self::default() });
        for (number, page) in old.pages.iter().enumerate() {
            for (index, records) in
                page.iter().flat_map(|page| page.iter().enumerate()).filter(|it| it.1[0] != Record::NONE)
            {
                let first = (number * PAGE_CELLS + index) << shift;
                (first..first + (1 << shift)).for_each(|cell| *self.get_mut(cell) = *records);
            }
        }
    }

    fn bytes(&self) -> usize {
        self.page_count * PAGE_CELLS * SLOTS * size_of::<Record>()
    }
}

impl Shadow {
    pub fn new(len: usize, is_shared: bool) -> Self {
        Self {
            len,
            is_shared,
            cell_shift: 4,
            stores: Cells::default(),
            loads: Cells::default(),
            atomics: Cells::default(),
            log: Vec::new(),
            log_bytes: 0,
            peak_log_bytes: 0,
            last_pattern: 0,
        }
    }

    pub fn bytes(&self) -> u64 {
        (self.stores.bytes() + self.loads.bytes() + self.atomics.bytes() + self.peak_log_bytes) as u64
    }

    /// Every access so far is ordered before every later one.
    pub fn forget(&mut self) {
        (self.stores.is_live, self.loads.is_live, self.atomics.is_live) = (false, false, false);
        self.log.clear();
        self.log_bytes = 0;
    }

    /// Records a request, and adds to `conflicts` the first that each of its lanes races with.
    #[inline(always)]
    pub fn check(&mut self, request: &Request, observer: &Observer, conflicts: &mut Vec<Conflict>) {
        let is_quiet = !self.stores.is_live && !self.atomics.is_live;
        if is_quiet && request.record.kind().verb() == Verb::Load && self.log_bytes < MIN_LOG_BYTES.max(self.len) {
            let is_new =
                std::mem::replace(&mut self.last_pattern, Arc::as_ptr(request.pattern).addr()) != self.last_pattern;
            self.log_bytes += size_of::<LoggedLoad>() + if is_new { size_of::<Pattern>() } else { 0 };
            self.peak_log_bytes = self.peak_log_bytes.max(self.log_bytes);
            let (Request { record, first, .. }, barrier_epoch) = (*request, observer.block.barrier_epoch);
            self.log.push(LoggedLoad { record, first, pattern: request.pattern.clone(), barrier_epoch });
        } else {
            self.check_cells(request, observer, conflicts);
        }
    }

    fn check_cells(&mut self, request: &Request, observer: &Observer, conflicts: &mut Vec<Conflict>) {
        if !self.log.is_empty() {
            self.sort_log(observer.records);
        }
        self.fit(request.pattern.bytes);
        let verb = request.record.kind().verb();
        let is_uncontested = !self.loads.is_live && !self.atomics.is_live;
        if verb == Verb::Store && is_uncontested && self.try_fresh_store(request, observer) {
            return;
        }
        let neighbours = Neighbours {
            records: observer.records,
            block: observer.block.first_thread,
            barrier_epoch: observer.block.barrier_epoch,
            is_shared: self.is_shared,
        };
        match verb {
            Verb::Load => self.loads.is_live = true,
            Verb::Store => self.stores.is_live = true,
            Verb::Atomic => self.atomics.is_live = true,
        }
        for lane in each_lane(request.pattern.active) {
            let (record, mut earlier) = (request.record.for_lane(lane), None);
            for cell in self.cells(request.first, request.pattern, lane) {
                earlier = earlier.or_else(|| self.race_in(cell, lane, request, observer));
                match verb {
                    Verb::Load => neighbours.note(self.loads.get_mut(cell), record),
                    Verb::Store => *self.stores.get_mut(cell) = [record],
                    Verb::Atomic => neighbours.note(self.atomics.get_mut(cell), record),
                }
            }
            conflicts.extend(earlier.map(|earlier| Conflict {
                lane,
                earlier,
                is_stale: request.is_read_only && observer.follows(lane, earlier),
            }));
        }
    }

    /// The common store: a cell a lane, within one page, where nothing has happened since the last barrier.
    fn try_fresh_store(&mut self, request: &Request, observer: &Observer) -> bool {
        let (pattern, shift) = (request.pattern, self.cell_shift);
        let [lowest, highest] =
            <[i64; 2]>::from(pattern.reach()).map(|delta| (request.first + delta) as usize >> shift);
        if pattern.bytes != 1 << shift || !pattern.is_distinct() || lowest / PAGE_CELLS != highest / PAGE_CELLS {
            return false;
        }
        let is_shared = self.is_shared;
        let page = self.stores.page(lowest / PAGE_CELLS);
        let cell = |lane: usize| ((request.first + pattern.delta(lane)) as usize >> shift) % PAGE_CELLS;
        let is_settled = |earlier: Record| match observer.is_in_block(earlier) {
            true => observer.records.epoch(earlier) < observer.block.barrier_epoch,
            false => is_shared || earlier == Record::NONE,
        };
        if !(0..WARP_THREADS).fold(true, |all, lane| all & is_settled(page[cell(lane)][0])) {
            return false;
        }
        each_lane(pattern.active).for_each(|lane| page[cell(lane)] = [request.record.for_lane(lane)]);
        self.stores.is_live = true;
        true
    }

    #[inline]
    fn race_in(&self, cell: usize, lane: usize, request: &Request, observer: &Observer) -> Option<Record> {
        let record = request.record;
        let races = |earlier: &Record| {
            let is_in_block = observer.is_in_block(*earlier);
            *earlier != Record::NONE
                && (is_in_block || !self.is_shared)
                && !record.kind().tolerates(earlier.kind(), is_in_block)
                && (request.is_read_only || !observer.follows(lane, *earlier))
        };
        let with_load = || self.loads.get(cell).into_iter().find(races);
        let with_atomic = || {
            // Atomics on one place come in one order, so whoever counted last may reset the counter.
            let atomics @ [latest, _] = self.atomics.get(cell);
            let is_reset = request.may_reset && observer.follows(lane, latest);
            atomics.into_iter().find(races).filter(|_| !is_reset)
        };
        let may_race_with_load = self.loads.is_live && record.kind().verb() != Verb::Load;
        let with_store = self.stores.get(cell).into_iter().find(races);
        with_store.or_else(|| may_race_with_load.then(with_load)?).or_else(|| self.atomics.is_live.then(with_atomic)?)
    }

    pub fn mark_same_value(&mut self, request: &Request, lane: usize) {
        for cell in self.cells(request.first, request.pattern, lane) {
            let [record] = self.stores.get_mut(cell);
            *record = record.with_same_value();
        }
    }

    fn sort_log(&mut self, records: Records) {
        let mut log = std::mem::take(&mut self.log);
        for LoggedLoad { record, first, pattern, barrier_epoch } in log.drain(..) {
            self.fit(pattern.bytes);
            let block = records.thread(record) / records.block_threads * records.block_threads;
            let neighbours = Neighbours { records, block, barrier_epoch, is_shared: self.is_shared };
            for lane in each_lane(pattern.active) {
                for cell in self.cells(first, &pattern, lane) {
                    neighbours.note(self.loads.get_mut(cell), record.for_lane(lane));
                }
            }
        }
        (self.log, self.log_bytes, self.loads.is_live) = (log, 0, true);
    }

    #[inline]
    fn cells(&self, first: i64, pattern: &Pattern, lane: usize) -> std::ops::Range<usize> {
        let start = (first + pattern.delta(lane)) as usize;
        start >> self.cell_shift..(start + pattern.bytes as usize) >> self.cell_shift
    }

    #[inline]
    fn fit(&mut self, bytes: u32) {
        if let Some(shift @ 1..) = self.cell_shift.checked_sub(bytes.ilog2()) {
            self.stores.split(shift);
            self.loads.split(shift);
            self.atomics.split(shift);
            self.cell_shift -= shift;
        }
    }
}

/// Decides which two of a cell's loads, or atomics, are kept.
struct Neighbours {
    records: Records,
    block: u32,
    barrier_epoch: u32,
    is_shared: bool,
}

impl Neighbours {
    #[inline]
    fn note(&self, [latest, furthest]: &mut [Record; 2], new: Record) {
        let previous = std::mem::replace(latest, new);
        if previous != Record::NONE && self.distance(previous, new) >= self.distance(*furthest, new).max(1) {
            *furthest = previous;
        }
    }

    /// Zero if whatever follows `new` surely follows `old`.
    #[inline]
    fn distance(&self, old: Record, new: Record) -> u8 {
        let (thread, own) = (self.records.thread(old), self.records.thread(new));
        if old == Record::NONE || thread == own {
            0
        } else if thread.wrapping_sub(self.block) >= self.records.block_threads {
            if self.is_shared { 0 } else { 3 }
        } else if self.records.epoch(old) < self.barrier_epoch {
            0
        } else if thread / WARP_THREADS as u32 == own / WARP_THREADS as u32 {
            1
        } else {
            2
        }
    }
}
