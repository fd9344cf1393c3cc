//! What the blocks of a launch share, when they run on one thread of the emulator.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use super::child_log::ChildLog;
use super::launch::{Extent, Launch, Scrutiny, Stop, Wrap};
use super::nursery::Nursery;
use crate::emulator::lanes::Row;
use crate::emulator::log::Log;
use crate::emulator::memory::{Loans, Pager, Saving};
use crate::emulator::mistake::{Memory, Thread, Verb};
use crate::emulator::pattern::Pattern;
use crate::emulator::program::{Program, Slot};
use crate::emulator::races::{Channels, Conflict, Places, Records};
use crate::emulator::region::{Level, Region, Target};
use crate::emulator::sparse::Sparse;
use crate::emulator::traffic::Meter;
use crate::rules::{AllocationId, Context, Space};

/// Of each edge of the grid, no more blocks than this are moved forward.
const MAX_EDGE_BLOCKS: u32 = 1024;
/// Once so many arrays have needed owners, the others get them without a restart each.
const MAX_RESTARTS_FOR_OWNERS: usize = 2;
/// Of one helper. Each takes up to 600 bytes.
pub const MAX_DEFERRED_ATOMICS: usize = if cfg!(test) { 1 << 8 } else { 1 << 15 };

/// What holds for a whole launch, as every thread of the emulator may see it.
pub struct Setup<'a> {
    pub program: &'a Program,
    pub kernel: usize,
    pub launch: &'a Launch<'a>,
    pub deadline: Option<Instant>,
    pub plan: Plan,
}

/// What earlier attempts at the launch have taught. It changes how fast the launch runs, and never what it finds.
#[derive(Default)]
pub struct Plan {
    pub levels: BTreeMap<Target, Level>,
    /// How often some memory needed a closer watch.
    pub restarts: usize,
    /// All memory has a shadow and there is one thread, so that nothing can call for another attempt.
    pub is_last: bool,
    /// Blocks from this position in their order on run on one thread.
    pub serial_from: Option<u64>,
    /// Those that the attempts ran, which took some of the launch's time.
    pub undone_instructions: u64,
}

/// Why the launch has to start again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Restart {
    /// It uses the heap, whose blocks would not get the same addresses in another attempt.
    WatchAll,
    Watch(Target, Level),
    /// What this block did depends on the blocks before it, or has to be reported in order with theirs.
    SerialFrom(u64),
}

pub struct Grid<'a, 'm> {
    pub program: &'a Program,
    pub setup: &'a Setup<'a>,
    pub device: Device<'a, 'm>,
    pub instructions_left: u64,
    /// A helper's part of the memory.
    pub share_bytes: u64,
    /// By allocation, once it is touched.
    pub regions: Sparse<Option<Box<Region>>>,
    /// For a helper, in order: the allocations whose trial of owners has already shown that they need none.
    pub without_trial: Arc<[usize]>,
    pub freed_lines: HashMap<AllocationId, u32>,
    pub records: Records,
    pub places: Places,
    /// Threads are numbered by their block's position in this order.
    pub order: BlockOrder,
    pub channels: Channels,
    /// By instruction.
    pub sites: Sparse<Option<Box<MemorySite>>>,
    /// Only ever a buffer, kept to save allocating.
    pub conflicts: Vec<Conflict>,
    /// A helper's atomics on global memory, which are made in the blocks' order once their wave has ended.
    pub deferred: Vec<DeferredAtomic>,
    /// How many the blocks have made, each of a warp.
    pub global_atomics: u64,
    pub log: Log,
    pub wraps: Vec<Wrap>,
    /// Its launch has more than the usual scrutiny.
    pub is_careful: bool,
    pub output: Vec<u8>,
    pub assertions: Vec<u8>,
    /// These are as `MemoryOp::is_async_copy` and `lands_later`.
    pub has_async_copy: bool,
    pub has_real_copy: bool,
    /// For the whole device.
    pub has_fenced: bool,
    pub stop: Option<Stop>,
    pub restart: Option<Restart>,
    /// Some block did what may depend on the blocks before it, such as to use the result of an atomic.
    pub depends_on_order: bool,
    pub has_dropped_threads: bool,
    /// Some lanes were left out of an access, as when they are out of bounds.
    pub has_refused_lanes: bool,
    pub is_inexact: bool,
    /// How many times memory has been written, to tell progress from spinning.
    pub changes: u64,
    /// A thread has looked at a flag and found it as before.
    pub is_polling: bool,
    pub clock: Clock,
    /// Only a last attempt has one, since only there does every access get a close look.
    pub nursery: Option<Box<Nursery>>,
    pub child_log: ChildLog,
    /// The size and the line of a `malloc` that gave null.
    pub failed_malloc: Option<(u64, u32)>,
    /// For each backward branch, how many instructions were left when it was last taken.
    pub loops: Sparse<Option<u64>>,
}

/// The device, as far as a launch sees it.
pub struct Device<'a, 'm> {
    pub cuda: Cuda<'a>,
    pub loans: &'a Loans<'m>,
    saving: Saving,
    /// By this thread's checks, registers and stacks.
    pub held_bytes: Cell<u64>,
}

/// Helpers run blocks beside each other, and only read the context.
pub enum Cuda<'a> {
    Main(&'a mut Context),
    Helper(&'a Context),
}

/// What is kept for an instruction that reaches global or shared memory.
#[repr(C)]
pub struct MemorySite {
    pub shortcut: Option<Shortcut>,
    pub meter: Meter,
    pub pattern: Pattern,
    /// A copy of that, for a shadow's log to keep.
    pub logged: OnceCell<Arc<Pattern>>,
}

/// The addresses at which the site's pattern fits in the region that it reached last.
#[derive(Clone, Copy)]
pub struct Shortcut {
    pub target: Target,
    /// The high word of every lane's register. `None` if that does not count.
    pub high: Option<u32>,
    /// The least low word that the first lane may have, the offset that it stands for, and how much greater it may be.
    pub low: u32,
    pub first: i64,
    pub room: u32,
}

pub struct DeferredAtomic {
    /// Its first thread.
    pub block: u32,
    pub id: AllocationId,
    pub bytes: usize,
    pub combine: fn(u64, u64, u64) -> u64,
    /// Each lane's offset and operand.
    pub lanes: Vec<(usize, u64)>,
}

/// Why an allocation cannot be opened.
pub enum Closed {
    Freed,
    HostMemory,
    NoRoom,
}

/// It runs faster the more it is read, so that a kernel which waits for it is soon done.
#[derive(Default)]
pub struct Clock {
    now: u64,
    readings: u64,
    /// How far it has been hurried on since a thread last did anything but spin.
    skipped: u64,
}

/// The order in which a grid's blocks start.
///
/// That is by number, as on a GPU. But a launch may be too long to finish, and wrong indices mostly show at the edges
/// of a grid. So a long launch runs its last block, its other corners and its edges before the rest.
#[derive(Default, Clone)]
pub struct BlockOrder {
    /// So many go by number before the edges.
    before: u64,
    edges: Arc<[u64]>,
    /// For each of those by number, how many of the blocks that are left over have a lower one.
    skipped_after: Arc<[u64]>,
}

impl Setup<'_> {
    pub fn may_launch(&self) -> bool {
        self.program.calls_runtime && self.launch.max_children.is_some() && !self.launch.is_rehearsal()
    }

    pub fn is_out_of_time(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Arguments that the launch leaves out are zeros.
    pub fn argument_bytes(&self) -> usize {
        self.launch.arguments.len().max(Slot::total_bytes(&self.program.functions[self.kernel].parameters))
    }

    /// Little-endian, of up to eight bytes.
    pub fn argument(&self, at: usize, bytes: usize) -> u64 {
        self.launch.arguments.iter().skip(at).take(bytes).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
}

impl Plan {
    pub fn level(&self, target: Target) -> Level {
        let with_owners = || self.levels.iter().filter(|it| matches!(it, (Target::Global(_), Level::Owners))).count();
        match (self.levels.get(&target), target) {
            _ if self.is_last => Level::Shadow,
            (Some(&level), _) => level,
            (None, Target::Global(_)) if with_owners() >= MAX_RESTARTS_FOR_OWNERS => Level::Owners,
            (None, _) => Level::default(),
        }
    }
}

impl<'a, 'm> Grid<'a, 'm> {
    pub fn new(setup: &'a Setup<'a>, cuda: Cuda<'a>, loans: &'a Loans<'m>, instructions: u64) -> Self {
        let block_threads = setup.launch.shape.block_threads().next_multiple_of(32) as u32;
        let saving = match cuda {
            _ if setup.plan.is_last && setup.launch.extent == Extent::Whole && !setup.launch.is_child => Saving::Never,
            Cuda::Main(_) => Saving::WhileRoom,
            Cuda::Helper(_) => Saving::Always,
        };
        Self {
            program: setup.program,
            setup,
            device: Device { cuda, loans, saving, held_bytes: Cell::new(0) },
            instructions_left: instructions,
            share_bytes: u64::MAX,
            regions: Sparse::default(),
            without_trial: Arc::default(),
            freed_lines: HashMap::new(),
            records: Records::new(setup.launch.blocks(), block_threads),
            order: match setup.launch.extent {
                Extent::Rehearsal(blocks) => BlockOrder { edges: blocks.into(), ..BlockOrder::default() },
                _ => BlockOrder::default(),
            },
            channels: Channels::default(),
            sites: Sparse::default(),
            conflicts: Vec::new(),
            deferred: Vec::new(),
            global_atomics: 0,
            log: Log::default(),
            wraps: Vec::new(),
            is_careful: setup.launch.scrutiny != Scrutiny::Usual,
            output: Vec::new(),
            assertions: Vec::new(),
            has_async_copy: false,
            has_real_copy: false,
            places: Places::default(),
            has_fenced: false,
            stop: None,
            restart: None,
            depends_on_order: false,
            has_dropped_threads: false,
            has_refused_lanes: false,
            is_inexact: false,
            changes: 0,
            is_polling: false,
            clock: Clock::default(),
            nursery: (setup.may_launch() && setup.plan.is_last).then(Box::default),
            child_log: ChildLog::default(),
            failed_malloc: None,
            loops: Sparse::default(),
        }
    }

    pub fn is_helper(&self) -> bool {
        matches!(self.device.cuda, Cuda::Helper(_))
    }

    /// Whether every block so far could have run beside the others, with nothing to report.
    pub fn is_uneventful(&self) -> bool {
        let has_printed = !self.output.is_empty() || !self.assertions.is_empty();
        self.stop.is_none()
            && self.log.is_empty()
            && !(self.depends_on_order || self.has_dropped_threads || has_printed)
    }

    pub fn note_dependence_on_order(&mut self) {
        self.depends_on_order = true;
        if self.is_helper() {
            self.halt(Stop::Interrupted);
        }
    }

    /// The first reason stands.
    pub fn halt(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
    }

    #[cold]
    pub fn start_again(&mut self, why: Restart) {
        self.restart.get_or_insert(why);
        self.halt(Stop::Interrupted);
    }

    pub fn thread(&self, number: u32) -> Thread {
        let (position, index) = (number / self.records.block_threads, number % self.records.block_threads);
        Thread { index: unflatten(index.into(), self.setup.launch.shape.block), block: self.block_at(position.into()) }
    }

    pub fn block_at(&self, position: u64) -> [u32; 3] {
        unflatten(self.order.number_at(position), self.setup.launch.shape.grid)
    }

    /// For what `held_bytes` counts.
    pub fn room_bytes(&self) -> u64 {
        self.share_bytes.min(self.device.loans.room_bytes())
    }

    pub fn held_bytes(&self) -> u64 {
        let saved = if self.is_helper() { 0 } else { self.device.loans.saved_bytes() };
        self.device.held_bytes.get() + self.channels.bytes + saved
    }

    pub fn is_out_of_memory(&self) -> bool {
        let loans = self.device.loans;
        self.held_bytes() > self.room_bytes() || loans.has_failed() || (self.is_helper() && loans.is_full())
    }

    pub fn opened(&mut self, id: AllocationId) -> Option<&mut Region> {
        self.regions.get_mut(id.index())?.as_deref_mut()
    }

    /// Gives the allocation a region, if it has none. `block` is the first thread of the block that needs it.
    pub fn open(&mut self, id: AllocationId, block: u32) -> Result<(), Closed> {
        if self.opened(id).is_some() {
            return Ok(());
        }
        let Device { cuda, loans, held_bytes, .. } = &self.device;
        let allocation = &cuda.allocations[id];
        if !allocation.is_live() {
            return Err(Closed::Freed);
        } else if allocation.is_unmapped_for_kernels() && !cuda.platform.kernels_reach_pageable_memory() {
            return Err(Closed::HostMemory);
        }
        let heap_bytes = if allocation.space == Space::Heap { allocation.bytes as u64 } else { 0 };
        held_bytes.update(|held| held + heap_bytes + size_of::<Region>() as u64);
        if held_bytes.get() > self.room_bytes() {
            return Err(Closed::NoRoom);
        }
        let borrowed = loans.borrow(cuda, id).ok_or(Closed::NoRoom)?;
        let is_constant = self.program.constant_variables.contains(&id);
        let level = match self.setup.plan.level(Target::Global(id)) {
            _ if is_constant => Level::Footprint,
            Level::Trial if self.without_trial.binary_search(&id.index()).is_ok() => Level::Footprint,
            level => level,
        };
        let mut region = Region::new(Memory::Global(id), borrowed.buffer.clone(), Some(borrowed), level, block);
        region.is_constant = is_constant;
        *self.regions.entry(id.index()) = Some(Box::new(region));
        Ok(())
    }

    /// For a block of the heap that has been freed.
    pub fn close(&mut self, id: AllocationId, line: u32) {
        self.freed_lines.insert(id, line);
        if let Some(region) = self.regions.get_mut(id.index()).and_then(Option::take) {
            self.device.held_bytes.update(|held| held.saturating_sub(region.held_bytes() + region.buffer.len() as u64));
        }
        self.device.loans.forget(id);
    }
}

impl<'m> Device<'_, 'm> {
    #[inline(always)]
    pub fn pager(&self) -> Pager<'_, 'm> {
        Pager { loans: self.loans, cuda: &self.cuda, saving: self.saving, held_bytes: &self.held_bytes }
    }
}

impl Deref for Cuda<'_> {
    type Target = Context;

    #[inline(always)]
    fn deref(&self) -> &Context {
        match self {
            Self::Main(cuda) => cuda,
            Self::Helper(cuda) => cuda,
        }
    }
}

impl MemorySite {
    #[cold]
    pub fn new(verb: Verb) -> Box<Self> {
        Box::new(Self { shortcut: None, meter: Meter::new(verb), pattern: Pattern::default(), logged: OnceCell::new() })
    }

    pub fn set_pattern(&mut self, addresses: &Row, active: u32, bytes: u32) {
        self.meter.flush();
        self.pattern.set(addresses, active, bytes);
        self.logged.take();
    }
}

impl Clock {
    /// Some twenty minutes, in nanoseconds or in cycles. Threads that have spun for so long are not waiting for a time.
    const MOST_SKIPPED: u64 = 1 << 40;

    pub fn read(&mut self) -> u64 {
        self.readings += 1;
        self.pass(self.readings);
        self.now
    }

    pub fn pass(&mut self, time: u64) {
        if self.skipped < Self::MOST_SKIPPED {
            self.now = self.now.wrapping_add(time);
        }
    }

    /// Called at each round. While threads only spin it runs ever faster, and in the end it stops, so that a wait which
    /// backs off by the clock comes to repeat itself, and is known for a deadlock.
    pub fn hurry(&mut self, stuck_rounds: u64) {
        const PATIENT_ROUNDS: u64 = 256;
        let time = self.skipped / 8 + 1;
        if stuck_rounds < PATIENT_ROUNDS {
            self.skipped = 0;
        } else if self.skipped < Self::MOST_SKIPPED {
            self.pass(time);
            self.skipped += time;
        }
    }
}

impl BlockOrder {
    /// For a grid whose first `before` blocks have started.
    pub fn edges_first(grid: [u32; 3], before: u64) -> Self {
        let number = |[x, y, z]: [u32; 3]| {
            (u64::from(z) * u64::from(grid[1]) + u64::from(y)) * u64::from(grid[0]) + u64::from(x)
        };
        let corner = |bits: u32| std::array::from_fn(|axis| if bits >> axis & 1 == 0 { grid[axis] - 1 } else { 0 });
        let corners: Vec<[u32; 3]> = (0..8).map(corner).collect();
        let mut blocks = corners.clone();
        // The one edge of a grid with one dimension is the whole grid.
        if grid.iter().filter(|&&extent| extent > 1).count() > 1 {
            for (mut block, axis) in corners.into_iter().flat_map(|corner| (0..3).map(move |axis| (corner, axis))) {
                for index in 0..grid[axis].min(MAX_EDGE_BLOCKS) {
                    block[axis] = index;
                    blocks.push(block);
                }
            }
        }
        let mut sorted = std::collections::BTreeSet::new();
        let edges = blocks.into_iter().map(number).filter(|&block| block >= before && sorted.insert(block)).collect();
        let skipped_after = sorted.into_iter().zip(before..).map(|(edge, lower)| edge - lower).collect();
        Self { before, edges, skipped_after }
    }

    fn number_at(&self, position: u64) -> u64 {
        let Some(later) = position.checked_sub(self.before) else { return position };
        match later.checked_sub(self.edges.len() as u64) {
            None => self.edges[later as usize],
            Some(rest) => self.before + rest + self.skipped_after.partition_point(|&after| after <= rest) as u64,
        }
    }
}

pub fn unflatten(number: u64, extents: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = extents.map(u64::from);
    if number < x { [number as u32, 0, 0] } else { [number % x, number / x % y, number / x / y].map(|it| it as u32) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(grid: [u32; 3]) -> Vec<u64> {
        let order = BlockOrder::edges_first(grid, 1);
        (0..grid.iter().product::<u32>()).map(|position| order.number_at(position.into())).collect()
    }

    #[test]
    fn edges_come_first_and_every_block_comes_once() {
        assert_eq!(order([5, 1, 1]), [0, 4, 1, 2, 3]);
        assert_eq!(order([4, 4, 1]), [0, 15, 12, 3, 13, 14, 7, 11, 4, 8, 1, 2, 5, 6, 9, 10]);
        for grid in [[1, 1, 1], [1, 7, 1], [3, 4, 5], [2000, 2, 1]] {
            let mut blocks = order(grid);
            blocks.sort_unstable();
            assert!(blocks.into_iter().eq(0..grid.iter().product::<u32>().into()), "{grid:?}");
        }
    }
}
