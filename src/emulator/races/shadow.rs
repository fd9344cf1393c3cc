//! The latest accesses to each part of one piece of memory.
//!
//! Most memory is only read, or in shared memory only read between two barriers. So reads are merely logged, a warp
//! at a time, and are not sorted into cells unless a write comes.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::clocks::Observer;
use super::record::{Record, Records};
use crate::emulator::lanes::{WARP_THREADS, each_lane, first_lane, inlined};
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

/// One page of each kind of cell.
struct Page<'a> {
    is_shared: bool,
    /// As `Cells::is_live`.
    has_loads: bool,
    has_atomics: bool,
    stores: &'a [Cell<[Record; 1]>],
    loads: &'a [Cell<[Record; 2]>],
    atomics: &'a [Cell<[Record; 2]>],
}

impl<const SLOTS: usize> Cells<SLOTS> {
    /// One page, which is empty if it has never been written and is not about to be.
    #[inline]
    fn view(&mut self, number: usize, is_written: bool) -> &[Cell<[Record; SLOTS]>] {
        self.is_live |= is_written;
        if !is_written && self.pages.get(number).is_none_or(Option::is_none) {
            return &[];
        }
        Cell::from_mut(&mut self.page(number)[..]).as_slice_of_cells()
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
        let (pattern, shift) = (request.pattern, self.cell_shift);
        let (mut lanes, is_in_one_page) = (pattern.active, self.only_page(request).is_some());
        while lanes != 0 {
            let some = if is_in_one_page { lanes } else { 1 << first_lane(lanes) };
            let number = cells(shift, request.first, pattern, first_lane(lanes)).start / PAGE_CELLS;
            let page = Page {
                is_shared: self.is_shared,
                has_loads: self.loads.is_live,
                has_atomics: self.atomics.is_live || verb == Verb::Atomic,
                stores: self.stores.view(number, verb == Verb::Store),
                loads: self.loads.view(number, verb == Verb::Load),
                atomics: self.atomics.view(number, verb == Verb::Atomic),
            };
            for lane in each_lane(some) {
                let (record, mut earlier) = (request.record.for_lane(lane), None);
                for cell in cells(shift, request.first, pattern, lane).map(|cell| cell % PAGE_CELLS) {
                    earlier = earlier.or_else(|| page.race_in(cell, lane, request, observer));
                    match verb {
                        Verb::Load => page.loads[cell].update(|old| neighbours.kept(old, record)),
                        Verb::Store => page.stores[cell].set([record]),
                        Verb::Atomic => page.atomics[cell].update(|old| neighbours.kept(old, record)),
                    }
                }
                if let Some(earlier) = earlier {
                    conflicts.push(Conflict {
                        lane,
                        earlier,
                        is_stale: request.is_read_only && observer.follows(lane, earlier),
                    });
                }
            }
            lanes &= !some;
        }
    }

    /// The page of cells that all its lanes fall in, if there is one.
    #[inline]
    fn only_page(&self, request: &Request) -> Option<usize> {
        let page = |delta: i64| ((request.first + delta) as usize >> self.cell_shift) / PAGE_CELLS;
        let (lowest, highest) = request.pattern.reach();
        (page(lowest) == page(highest)).then_some(page(lowest))
    }

    /// The common store: a cell a lane, within one page, where nothing has happened since the last barrier.
    fn try_fresh_store(&mut self, request: &Request, observer: &Observer) -> bool {
        let (pattern, shift) = (request.pattern, self.cell_shift);
        let Some(number) = self.only_page(request) else { return false };
        if pattern.bytes != 1 << shift || !pattern.is_distinct() {
            return false;
        }
        let is_shared = self.is_shared;
        let page = self.stores.page(number);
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

    pub fn mark_same_value(&mut self, request: &Request, lane: usize) {
        for cell in cells(self.cell_shift, request.first, request.pattern, lane) {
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
                for cell in cells(self.cell_shift, first, &pattern, lane) {
                    let loads = self.loads.get_mut(cell);
                    *loads = neighbours.kept(*loads, record.for_lane(lane));
                }
            }
        }
        (self.log, self.log_bytes, self.loads.is_live) = (log, 0, true);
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

impl Page<'_> {
    /// The earlier access to the cell that this lane's races with.
    #[inline(always)]
    fn race_in(&self, cell: usize, lane: usize, request: &Request, observer: &Observer) -> Option<Record> {
        let kind = request.record.kind();
        let races = inlined(
            #[inline(always)]
            |earlier: Record| {
                let is_in_block = observer.is_in_block(earlier);
                earlier != Record::NONE
                    && (is_in_block || !self.is_shared)
                    && !kind.tolerates(earlier.kind(), is_in_block)
                    && (request.is_read_only || !observer.follows(lane, earlier))
            },
        );
        if let Some([store]) = self.stores.get(cell).map(Cell::get)
            && races(store)
        {
            return Some(store);
        }
        if self.has_loads
            && kind.verb() != Verb::Load
            && let Some(load) = self.loads.get(cell).and_then(|loads| loads.get().into_iter().find(|&it| races(it)))
        {
            return Some(load);
        }
        let atomics @ [latest, _] = if self.has_atomics { self.atomics.get(cell)?.get() } else { return None };
        // Atomics on one place come in one order, so whoever counted last may reset the counter.
        let is_reset = request.may_reset && observer.follows(lane, latest);
        if is_reset { None } else { atomics.into_iter().find(|&it| races(it)) }
    }
}

/// Those of one lane. `shift` is as `Shadow::cell_shift`.
#[inline]
fn cells(shift: u32, first: i64, pattern: &Pattern, lane: usize) -> Range<usize> {
    let start = (first + pattern.delta(lane)) as usize;
    start >> shift..(start + pattern.bytes as usize) >> shift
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
    fn kept(&self, [latest, furthest]: [Record; 2], new: Record) -> [Record; 2] {
        let is_further = latest != Record::NONE && self.distance(latest, new) >= self.distance(furthest, new).max(1);
        [new, if is_further { latest } else { furthest }]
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
