//! Runs a launch to its end, on as many threads as it can use, with the results that one thread would give.
//!
//! The first blocks run on the caller's thread. If they are uneventful and much is left, the rest run in *waves*. Each
//! thread then has a helper: a `Grid` of its own, which takes blocks a chunk at a time, stores straight into global
//! memory, and keeps its own footprints. When no chunk is left, it lays those over the other helpers'. If they show that
//! no block read or wrote what another wrote, the order of the blocks made no difference. Atomics whose results are not
//! used are kept back until the wave ends, and made in the blocks' order, so that even a sum of floats is always the same.
//!
//! Anything else ends the attempt: a mistake, a `printf`, a fence, an atomic whose result is used, a wait for another
//! block. Memory is rolled back, and the launch starts again, on one thread from that block on. It starts again in the
//! same way when some memory has to be watched more closely for races.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::grid::{BlockOrder, Cuda, DeferredAtomic, Grid, MAX_DEFERRED_ATOMICS, MemorySite, Plan, Restart, Setup};
use super::launch::{EmulatorBudget, Extent, Launch, Progress, Run, Stop, Touched, Watch};
use super::schedule::Scheduler;
use crate::emulator::arithmetic::DefaultFloatMode;
use crate::emulator::memory::{GlobalMemory, Loans};
use crate::emulator::mistake::{Lapse, Memory};
use crate::emulator::offspring::Role;
use crate::emulator::program::Program;
use crate::emulator::races::Overlay;
use crate::emulator::region::{Level, Region, Target, Usage};
use crate::emulator::sparse::Sparse;
use crate::emulator::traffic::TrafficByLine;
use crate::parallel;
use crate::rules::{self, AllocationId, Context, Place};

/// After so many restarts for a closer watch, the next attempt is the last, and watches everything.
const MAX_RESTARTS: usize = 8;
/// The blocks that take the first so many instructions show what the launch is like. Unit tests have smaller
/// figures here and below, so that their small launches run in waves too.
const SAMPLE_INSTRUCTIONS: u64 = if cfg!(test) { 1 } else { 4096 };
/// A launch of more instructions than this may meet a deadline, or the end of its user's patience.
const LONG_LAUNCH: u64 = 16_000_000;
/// With no deadline, a launch may run so many before it is seen to be long. Each look ends a wave.
const MAX_UNSEEN: u64 = 16 * LONG_LAUNCH;
/// Less than the first is not worth waking a thread for. The second bounds what a thread holds between two waves.
const MIN_HELPER_INSTRUCTIONS: u64 = if cfg!(test) { 1 } else { 12_000 };
const MAX_HELPER_INSTRUCTIONS: u64 = 8_000_000;
/// Large chunks keep threads off each other's pages. They shrink toward a wave's end, so that all threads end together.
const MIN_CHUNK_INSTRUCTIONS: u64 = if cfg!(test) { 1 } else { 2000 };
const MAX_CHUNK_INSTRUCTIONS: u64 = 1_000_000;
/// A block that takes this many times the average, and is long too, may be endless. Only one thread can report that.
const MAX_BLOCK_RATIO: u64 = 256;
/// A wave ends soon after a helper has kept back so many atomics.
const WAVE_ATOMICS: u64 = MAX_DEFERRED_ATOMICS as u64 / 8;

/// The heap's allocations are made and freed in `cuda`.
pub fn run(
    program: &Program,
    launch: &Launch,
    watch: Watch,
    cuda: &mut Context,
    memory: &mut dyn GlobalMemory,
    budget: &mut EmulatorBudget,
) -> Run {
    run_as_planned(program, launch, watch, cuda, memory, budget, Plan::default())
}

/// `plan` is that of the first attempt.
pub fn run_as_planned(
    program: &Program,
    launch: &Launch,
    watch: Watch,
    cuda: &mut Context,
    memory: &mut dyn GlobalMemory,
    budget: &mut EmulatorBudget,
    plan: Plan,
) -> Run {
    parallel::keep_freed_memory();
    let (kernel, _mode) = (program.kernel(launch.kernel), DefaultFloatMode::enter());
    let mut setup = Setup { program, kernel: kernel.unwrap_or(usize::MAX), launch, deadline: budget.deadline, plan };
    let (first_own, loans) = (cuda.allocations.next_id(), Loans::new(memory, cuda, budget.memory_bytes, launch.shape));
    loop {
        let mut grid = Grid::new(&setup, Cuda::Main(cuda), &loans, budget.instructions);
        let is_too_long = std::cell::Cell::new(false);
        let watch = |progress: Progress| {
            watch.map_or(ControlFlow::Continue(()), |watch| watch(progress))?;
            let is_long = matches!(launch.extent, Extent::IfShort(most) if progress.expected_instructions() > most);
            if is_long && loans.can_roll_back() {
                is_too_long.set(true);
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        };
        let mut attempt = Attempt { launch, watch: Some(&watch), budget: *budget, scheduler: Scheduler::default() };
        match kernel {
            Some(_) => attempt.run(&mut grid),
            None => grid.halt(Stop::Unsupported { what: "a kernel that is not in the PTX".into(), line: 0 }),
        }
        let is_stuck = matches!(grid.stop, Some(Stop::Unsupported { .. } | Stop::OutOfInstructions | Stop::OutOfTime));
        let may_hand_over = matches!(launch.extent, Extent::IfShort(_)) && loans.can_roll_back();
        if is_too_long.get() || (is_stuck && may_hand_over) {
            (grid.restart, grid.stop) = (None, Some(Stop::TooLong));
        } else if (grid.restart.is_some() || launch.is_rehearsal()) && !loans.can_roll_back() {
            (grid.restart, grid.stop) = (None, Some(Stop::OutOfMemory));
        } else if grid.restart.is_some() && setup.is_out_of_time() {
            (grid.restart, grid.stop) = (None, Some(Stop::OutOfTime));
        }
        let Some(why) = grid.restart else {
            let progress = attempt.progress(attempt.scheduler.blocks_done(), grid.instructions_left);
            budget.instructions = grid.instructions_left;
            let (mut run, mut touched) = finish(grid, progress, first_own);
            for (&id, uses) in run.offspring.uses.iter_mut().flatten() {
                uses.changed = loans.changed(cuda, id, &uses.bytes[Role::Store as usize]);
            }
            if run.is_undone(launch.extent) {
                for id in Vec::from_iter(cuda.allocations.since(first_own).map(|(id, _)| id)) {
                    let _ = rules::free_in_kernel(cuda, launch.at, Place::start_of(id));
                    loans.forget(id);
                }
                loans.roll_back(cuda);
            }
            for (id, data) in loans.give_back() {
                run.touched.push(Touched { data, ..touched.remove(&id).unwrap_or_else(|| Touched::nowhere(id)) });
            }
            return run;
        };
        let undone_instructions = budget.instructions - grid.instructions_left;
        drop(grid);
        setup.plan.undone_instructions += undone_instructions;
        loans.roll_back(cuda);
        revise(&mut setup.plan, why);
    }
}

fn revise(plan: &mut Plan, why: Restart) {
    match why {
        Restart::Watch(target, level) => {
            plan.levels.insert(target, level);
            plan.restarts += 1;
        }
        // An earlier block may have been about to stop a wave too.
        Restart::SerialFrom(position) => plan.serial_from = Some(if plan.serial_from.is_some() { 0 } else { position }),
        Restart::WatchAll => plan.is_last = true,
    }
    plan.is_last |= plan.restarts >= MAX_RESTARTS;
}

/// The `Touched` do not have their bytes yet. Allocations from `first_own` on are the launch's own.
fn finish(mut grid: Grid, progress: Progress, first_own: AllocationId) -> (Run, BTreeMap<AllocationId, Touched>) {
    for id in Vec::from_iter((first_own.index()..).map_while(|index| grid.device.cuda.allocations.id(index))) {
        if grid.device.cuda.allocations[id].is_live() {
            grid.device.loans.borrow(&grid.device.cuda, id);
        }
    }
    if grid.device.loans.has_failed() {
        grid.halt(Stop::OutOfMemory);
    }
    let mut traffic = TrafficByLine::new();
    for site in grid.sites.values_mut().flatten() {
        site.meter.add_to(&mut traffic);
    }
    // The gaps that those lanes leave would read as a stride.
    if grid.has_dropped_threads || grid.has_refused_lanes {
        traffic.values_mut().for_each(|traffic| traffic.worst = None);
    }
    let lapses = grid.log.lapses().chain(grid.has_async_copy.then_some(Lapse::AsyncCopy)).collect();
    let (found, undefined) = grid.log.finish();
    let (mut touched, is_child) = (BTreeMap::new(), grid.setup.launch.is_child);
    let mut offspring = grid.nursery.take().map(|nursery| nursery.finish()).unwrap_or_default();
    offspring.has_own_order =
        grid.has_fenced || !grid.channels.is_empty() || (grid.global_atomics > 0 && grid.depends_on_order);
    for (id, mut region) in regions(grid.regions) {
        region.footprint.sweep();
        let (is_only_atomic, float_sizes) = (!region.usage.has_loads_or_stores, region.usage.float_sizes);
        let read = region.footprint.bytes(|line| line.read | line.atomic);
        let (written, undefined) = (region.footprint.bytes(|line| line.changed()), region.stored_undefined());
        if is_child {
            grid.child_log.add_footprint(id, &region.footprint);
        }
        touched.insert(id, Touched { id, data: Vec::new(), read, written, undefined, is_only_atomic, float_sizes });
    }
    (offspring.channels, offspring.used_parents_memory) = (Arc::new(grid.channels), grid.child_log.used_parents_memory);
    offspring.uses = is_child.then_some(grid.child_log.into_uses());
    let Grid { output, assertions, stop, has_dropped_threads, is_inexact, failed_malloc, wraps, .. } = grid;
    let run = Run {
        found,
        undefined,
        touched: Vec::new(),
        traffic,
        output,
        assertions,
        progress,
        lapses,
        stop,
        has_dropped_threads,
        is_inexact,
        failed_malloc,
        offspring,
        wraps,
    };
    (run, touched)
}

fn regions(all: Sparse<Option<Box<Region>>>) -> impl Iterator<Item = (AllocationId, Box<Region>)> {
    all.into_entries().filter_map(|(_, region)| match region.as_ref()?.memory {
        Memory::Global(id) => Some((id, region?)),
        _ => None,
    })
}

struct Attempt<'a> {
    launch: &'a Launch<'a>,
    watch: Watch<'a>,
    /// As the launch began.
    budget: EmulatorBudget,
    scheduler: Scheduler,
}

/// What the threads of a wave share.
struct Wave {
    /// The positions of its blocks, in the order that they start in. Helpers move the start up as they take chunks.
    next: AtomicU64,
    end: u64,
    threads: usize,
    chunk_blocks: RangeInclusive<u64>,
    max_block_instructions: u64,
    /// Helpers take no more chunks.
    is_closed: AtomicBool,
    /// Helpers stop at once.
    is_stopped: AtomicBool,
    blocks_done: AtomicU64,
    instructions: AtomicU64,
    footprints: Overlay,
}

/// What a helper brings back.
struct Share {
    usage: Vec<(AllocationId, Usage)>,
    /// An allocation in which its blocks may race with another helper's.
    contested: Option<AllocationId>,
    sites: Sparse<Option<Box<MemorySite>>>,
    deferred: Vec<DeferredAtomic>,
    is_inexact: bool,
    has_async_copy: bool,
    restart: Option<Restart>,
    stop: Option<Stop>,
}

impl Attempt<'_> {
    fn run(&mut self, grid: &mut Grid) {
        let (blocks, mut next_look, mut has_sampled) = (self.launch.blocks(), 1, false);
        while grid.stop.is_none() && self.scheduler.next < blocks {
            let (done, used) = (self.scheduler.next, self.budget.instructions - grid.instructions_left);
            if done == next_look {
                next_look = self.choose_order(grid, done, used);
                has_sampled = next_look == blocks || used >= SAMPLE_INSTRUCTIONS;
            }
            match if has_sampled { self.plan_wave(grid, (used / done).max(1), next_look) } else { None } {
                Some(wave) => self.run_wave(grid, &wave),
                None => {
                    let mut scheduler = std::mem::take(&mut self.scheduler);
                    scheduler.run_next(grid, &|done, left| self.watch(done, left));
                    self.scheduler = scheduler;
                }
            }
        }
        if matches!(grid.stop, Some(Stop::OutOfInstructions | Stop::OutOfTime)) {
            if self.scheduler.blocks_done() == blocks {
                grid.stop = None;
            } else {
                self.scheduler.report_endless(grid, self.budget.instructions);
            }
        }
    }

    /// Moves the grid's edges forward if the `done` blocks, which `used` so many instructions, show the launch to be
    /// long. Returns after how many blocks to look again, which does not depend on the threads.
    fn choose_order(&self, grid: &mut Grid, done: u64, used: u64) -> u64 {
        let (blocks, long) = (self.launch.blocks(), LONG_LAUNCH.min(grid.instructions_left / 2));
        let is_long = (used / done).max(1).saturating_mul(blocks - done) > long;
        // A block that waits for an earlier one must not start before it.
        if is_long && !self.launch.is_rehearsal() && !grid.program.functions[grid.setup.kernel].may_wait_for_blocks {
            grid.order = BlockOrder::edges_first(self.launch.shape.grid, done);
        }
        let unseen = if self.budget.deadline.is_some() { long } else { MAX_UNSEEN.min(grid.instructions_left / 2) };
        match (is_long, used < SAMPLE_INSTRUCTIONS) {
            (true, _) => blocks,
            (false, true) => done + 1,
            // Soon enough even if each block takes longer than the last, as over a triangle.
            (false, false) => done.saturating_mul((unseen / used).isqrt().max(2)).min(blocks),
        }
    }

    fn progress(&self, blocks_done: u64, instructions_left: u64) -> Progress {
        let instructions = self.budget.instructions - instructions_left;
        Progress { blocks_done, blocks: self.launch.blocks(), instructions }
    }

    fn watch(&self, blocks_done: u64, instructions_left: u64) -> ControlFlow<()> {
        self.watch.map_or(ControlFlow::Continue(()), |watch| watch(self.progress(blocks_done, instructions_left)))
    }

    /// `None` if the next block should run on this thread. `average` is the instructions of a block so far. The wave
    /// goes no further than `end`.
    fn plan_wave(&self, grid: &Grid, average: u64, end: u64) -> Option<Wave> {
        let (plan, loans, start) = (&grid.setup.plan, grid.device.loans, self.scheduler.next);
        if self.budget.threads < 2 || plan.is_last || !grid.is_uneventful() || !loans.has_room_to_save() {
            return None;
        }
        // A shadow has to see every block's accesses.
        if plan.levels.iter().any(|it| matches!(it, (Target::Global(_), Level::Shadow))) {
            return None;
        }
        let block_atomics = (grid.global_atomics / start).max(1);
        if block_atomics > MAX_DEFERRED_ATOMICS as u64 / 2 {
            return None;
        }
        let left = plan.serial_from.unwrap_or(end).min(end).saturating_sub(start);
        // The end of the budget is met on one thread, so that it is always at the same instruction.
        let affordable = left.min(grid.instructions_left / 2 / average);
        let threads = (self.budget.threads as u64).min(affordable).min(affordable * average / MIN_HELPER_INSTRUCTIONS);
        if threads < 2 {
            return None;
        }
        let blocks = affordable.min(threads * (MAX_HELPER_INSTRUCTIONS / average).max(8));
        let max_chunk = (MAX_CHUNK_INSTRUCTIONS / average)
            .min(WAVE_ATOMICS / block_atomics)
            .min(loans.room_bytes() / 8 / threads / (loans.saved_bytes() / start).max(1))
            .max(1);
        Some(Wave {
            next: AtomicU64::new(start),
            end: start + blocks,
            threads: threads as usize,
            chunk_blocks: (MIN_CHUNK_INSTRUCTIONS / average).clamp(1, max_chunk)..=max_chunk,
            max_block_instructions: average.saturating_mul(MAX_BLOCK_RATIO).max(LONG_LAUNCH),
            is_closed: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
            blocks_done: AtomicU64::new(0),
            instructions: AtomicU64::new(0),
            footprints: Overlay::new(),
        })
    }

    fn run_wave(&mut self, grid: &mut Grid, wave: &Wave) {
        let (start, left) = (self.scheduler.next, grid.instructions_left);
        let room = grid.room_bytes().saturating_sub(grid.held_bytes()) / wave.threads as u64;
        let untried = grid.regions.iter().filter(|it| it.1.as_ref().is_some_and(|region| !region.needs_owners()));
        let without_trial = Arc::from_iter(untried.map(|(index, _)| index));
        let helper = |_| Grid {
            without_trial: Arc::clone(&without_trial),
            order: grid.order.clone(),
            share_bytes: room,
            ..Grid::new(grid.setup, Cuda::Helper(&grid.device.cuda), grid.device.loans, 0)
        };
        let is_interrupted = std::cell::Cell::new(false);
        let look = || {
            let (done, used) = (start + wave.blocks_done.load(Relaxed), wave.instructions.load(Relaxed));
            if self.watch(done, left.saturating_sub(used)).is_break() {
                is_interrupted.set(true);
                wave.is_stopped.store(true, Relaxed);
            }
        };
        let mut shares =
            parallel::side_by_side((0..wave.threads).map(helper), |grid, look| wave.help(grid, left, look), &look);

        // The budget must not run out unseen within the wave.
        let used = wave.instructions.load(Relaxed);
        let overrun = (used >= left).then_some(Restart::SerialFrom(start));
        grid.instructions_left = left.saturating_sub(used);
        if let Some(why) = shares.iter().filter_map(|share| share.restart).chain(overrun).min() {
            return grid.start_again(why);
        }
        self.scheduler.next += wave.blocks_done.load(Relaxed);
        if is_interrupted.get() {
            grid.halt(Stop::Interrupted);
        } else if shares.iter().any(|share| share.stop == Some(Stop::OutOfTime)) {
            grid.halt(Stop::OutOfTime);
        }
        debug_assert!(shares.iter().all(|share| share.deferred.len() <= MAX_DEFERRED_ATOMICS));
        let mut deferred = Vec::from_iter(shares.iter_mut().flat_map(|share| share.deferred.drain(..)));
        absorb(grid, shares, &wave.footprints);
        grid.global_atomics += deferred.len() as u64;
        deferred.sort_by_key(|atomic| atomic.block);
        for DeferredAtomic { id, bytes, combine, lanes, .. } in deferred {
            let Some(Region { buffer, .. }) = grid.opened(id) else { continue };
            for (at, operand) in lanes {
                buffer.write(at, bytes, combine(buffer.read(at, bytes), operand, operand));
            }
        }
        if grid.is_out_of_memory() {
            grid.halt(Stop::OutOfMemory);
        }
    }
}

impl Wave {
    /// Runs blocks until there are none left. The budget has so many `instructions`, and `look` is called now and then.
    fn help(&self, mut grid: Grid, instructions: u64, look: &dyn Fn()) -> Share {
        let watch = |_, _| {
            look();
            if self.is_stopped.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let (mut scheduler, granted) = (Scheduler::default(), self.max_block_instructions.min(instructions));
        while grid.stop.is_none()
            && let Some(chunk) = self.take_chunk()
        {
            let (mut done, mut used) = (0, 0);
            for position in chunk {
                (scheduler.next, grid.instructions_left) = (position, granted);
                scheduler.run_next(&mut grid, &watch);
                used += granted - grid.instructions_left;
                if !grid.is_uneventful() {
                    let is_from_outside = matches!(grid.stop, Some(Stop::OutOfTime | Stop::Interrupted));
                    if !is_from_outside || grid.depends_on_order || !grid.log.is_empty() {
                        grid.start_again(Restart::SerialFrom(position));
                    }
                    self.is_stopped.store(true, Relaxed);
                    break;
                }
                done += 1;
            }
            self.blocks_done.fetch_add(done, Relaxed);
            let is_spent = self.instructions.fetch_add(used, Relaxed) + used >= instructions / 2;
            let is_full = grid.deferred.len() as u64 >= WAVE_ATOMICS || !grid.device.loans.has_room_to_save();
            if grid.stop.is_some() || is_spent || is_full {
                self.is_closed.store(true, Relaxed);
            }
        }
        let Grid { regions: own, sites, deferred, is_inexact, has_async_copy, restart, stop, .. } = grid;
        let (mut usage, mut contested) = (Vec::new(), None);
        for (id, region) in regions(own) {
            usage.push((id, region.usage));
            if self.footprints.add(id, region.footprint) {
                contested = Some(id);
            }
        }
        Share { usage, contested, sites, deferred, is_inexact, has_async_copy, restart, stop }
    }

    /// The positions of its blocks.
    fn take_chunk(&self) -> Option<Range<u64>> {
        let end_of_chunk = |start: u64| {
            let half_a_share = (self.end - start) / (2 * self.threads as u64);
            self.end.min(start + half_a_share.clamp(*self.chunk_blocks.start(), *self.chunk_blocks.end()))
        };
        let take = |start| (start < self.end && !self.is_closed.load(Relaxed)).then(|| end_of_chunk(start));
        let start = self.next.fetch_update(Relaxed, Relaxed, take).ok()?;
        Some(start..end_of_chunk(start))
    }
}

fn absorb(grid: &mut Grid, shares: Vec<Share>, footprints: &Overlay) {
    let mut contested = None;
    for share in shares {
        grid.is_inexact |= share.is_inexact;
        grid.has_async_copy |= share.has_async_copy;
        contested = contested.or(share.contested);
        for (at, theirs) in share.sites.into_entries().filter_map(|(at, site)| Some((at, site?))) {
            match grid.sites.entry(at) {
                Some(own) => own.meter.absorb(theirs.meter),
                none => *none = Some(theirs),
            }
        }
        for (id, usage) in share.usage {
            match grid.open(id, 0).ok().and_then(|()| grid.opened(id)) {
                Some(own) => own.usage.add(usage),
                None => grid.halt(Stop::OutOfMemory),
            }
        }
    }
    for ((id, number), page) in footprints.pages() {
        if let Some(own) = grid.regions.entry(id.index())
            && own.footprint.absorb(number, page, grid.device.pager())
        {
            contested = Some(id);
        }
    }
    // A launch that has been stopped has no time for another attempt.
    if let (Some(id), None) = (contested, &grid.stop) {
        grid.start_again(Restart::Watch(Target::Global(id), Level::Shadow));
    }
}
