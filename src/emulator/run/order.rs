//! What an access means for the order of threads: the races that it is in, and the flags that it reads or sets.

use std::cell::{Cell, OnceCell};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::grid::Restart;
use super::launch::Stop;
use super::path::{Path, region_in};
use crate::emulator::address::Window;
use crate::emulator::lanes::{WARP_THREADS, each_lane, first_lane, has_lane};
use crate::emulator::memory::Mark;
use crate::emulator::mistake::{Apart, Clash, CopyFault, Found, KernelMistake, Memory, Race, Side, Touch, Verb};
use crate::emulator::offspring::Role;
use crate::emulator::pattern::Pattern;
use crate::emulator::program::{Action, MemoryOp, Scope, Source, Strength};
use crate::emulator::races::{Access, Conflict, Kind, Observer, Place, Request};
use crate::emulator::region::{Level, Region, Target, Watch};
use crate::rules::Space;

/// Of the arrays that get a shadow before they are known to need one.
const MAX_GUESSED_SHADOWS: usize = 3;
/// Bytes of a shadow for each of its memory, at the very most.
const MAX_SHADOW_RATIO: u64 = 48;

/// The lanes of one instruction that fall in one region, all in bounds.
#[derive(Clone, Copy)]
pub struct Batch<'b> {
    pub op: &'b MemoryOp,
    pub target: Target,
    /// The offset of the first of them.
    pub first: i64,
    pub pattern: &'b Pattern,
    /// As in `MemorySite`.
    pub logged: &'b OnceCell<Arc<Pattern>>,
    /// It is the landing of an asynchronous copy that began there.
    pub copy_line: Option<u32>,
}

impl Batch<'_> {
    #[inline(always)]
    pub fn offset(&self, lane: usize) -> usize {
        (self.first + self.pattern.delta(lane)) as usize
    }

    /// Each lane with its bytes.
    fn ranges(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let bytes = self.op.bytes() as usize;
        each_lane(self.pattern.active).map(move |lane| (lane, self.offset(lane)..self.offset(lane) + bytes))
    }

    pub fn touch(&self, path: &mut Path, lane: usize) -> Touch {
        let (op, memory, offset) = (self.op, path.region(self.target).0.memory.clone(), self.offset(lane) as i64);
        Touch { verb: op.verb(), memory, offset, bytes: op.bytes(), element_bytes: op.element_bytes }
    }

    pub fn flag(&self, path: &Path, lane: usize) -> (u64, u32) {
        match self.target {
            Target::Global(id) => (Window::Allocation(id).address(self.offset(lane) as i64), 0),
            Target::Shared(variable) => (
                path.grid.program.shared_windows.address(variable) + self.offset(lane) as u64,
                path.block.clock.first_thread,
            ),
        }
    }

    /// Tells the region from others, but for blocks of the heap, of which each thread may have its own.
    pub fn detail(&self, path: &Path) -> u64 {
        match self.target {
            Target::Global(id) if path.grid.device.cuda.allocations[id].space == Space::Heap => 0,
            Target::Global(id) => id.index() as u64 * 2 + 2,
            Target::Shared(variable) => variable as u64 * 2 + 1,
        }
    }
}

/// What an access that is not plain does before it is checked: it may release, and it may acquire.
#[inline(never)]
pub fn synchronise(path: &mut Path, batch: Batch) {
    path.grid.has_async_copy |= batch.op.is_async_copy;
    if let (true, Target::Global(id)) = (path.grid.setup.launch.is_child, batch.target)
        && batch.op.strength != Strength::Plain
        && batch.op.verb() != Verb::Atomic
    {
        path.grid.child_log.note_strong(id, Role::of(batch.op), batch.ranges().map(|(_, bytes)| bytes));
        // A helper's log is not kept.
        if path.grid.is_helper() {
            path.grid.halt(Stop::Interrupted);
        }
    }
    if batch.op.releases {
        fence(path, batch.pattern.active, batch.op.scope);
    }
    if batch.op.strength != Strength::Plain && batch.op.verb() != Verb::Store && !path.grid.channels.is_empty() {
        each_lane(batch.pattern.active).for_each(|lane| acquire(path, batch, lane));
    }
}

pub fn fence(path: &mut Path, lanes: u32, scope: Scope) {
    path.grid.note_dependence_on_order();
    path.warp.clock.fence(&path.block.clock, lanes, scope);
    if scope == Scope::Device && !std::mem::replace(&mut path.grid.has_fenced, true) {
        watch_published(path);
    }
}

/// What the first block stores before a fence is most likely for other blocks to read, which only a shadow can clear.
/// To find that out at the last block would cost the whole launch again.
#[cold]
fn watch_published(path: &mut Path) {
    let grid = &mut *path.grid;
    let is_early = path.block.clock.first_thread == 0 && grid.setup.launch.blocks() > 1;
    if !is_early || !grid.device.loans.can_roll_back() || grid.setup.plan.restarts >= MAX_GUESSED_SHADOWS {
        return;
    }
    let published = grid.regions.iter().find_map(|(_, region)| match region.as_deref()? {
        Region { watch: Watch::Shadow(_), .. } => None,
        Region { memory: Memory::Global(id), usage, buffer, .. } => {
            let has_room = buffer.len() as u64 * MAX_SHADOW_RATIO * MAX_GUESSED_SHADOWS as u64 <= grid.room_bytes();
            (usage.is_changed && usage.has_loads_or_stores && has_room).then_some(*id)
        }
        _ => None,
    });
    if let Some(id) = published {
        grid.start_again(Restart::Watch(Target::Global(id), Level::Shadow));
    }
}

/// Checks an access, and adds it to its region's footprint. True if it may read undefined bytes.
#[inline(always)]
pub fn check_races(path: &mut Path, batch: Batch) -> bool {
    let (Batch { op, target, first, pattern, .. }, verb, pager) = (batch, batch.op.verb(), path.grid.device.pager());
    let Some(region) = region_in(&mut path.grid.regions, &mut path.block.shared, target) else { return false };
    // A block's own atomics may race with those of other blocks.
    let is_narrow = verb == Verb::Atomic && op.scope == Scope::Block && matches!(target, Target::Global(_));
    let is_clear = match (&region.watch, verb) {
        (Watch::Nothing, Verb::Load) => region.footprint.try_add(Verb::Load, first, pattern),
        (Watch::Nothing, Verb::Store) => region.footprint.try_add(Verb::Store, first, pattern),
        (Watch::Nothing | Watch::Owners { .. }, Verb::Atomic) => {
            !is_narrow && region.footprint.try_add(Verb::Atomic, first, pattern)
        }
        _ => false,
    };
    if is_clear {
        return false;
    }
    let seen = region.footprint.look(verb, first, pattern, pager);
    if let Watch::Shadow(_) = region.watch {
        check_in_shadow(path, batch);
    } else if verb == Verb::Atomic {
        if seen.contested != 0 || is_narrow {
            path.grid.start_again(Restart::Watch(target, Level::Shadow));
        }
    } else {
        let (block, warp) = (&path.block.clock, &path.warp.clock);
        let access = Access { verb, is_read_only: op.is_read_only, first, pattern, seen, block, warp };
        if seen.has_atomics || !region.clears(&access, pager) {
            let may_do_with_owners = matches!(region.watch, Watch::Nothing) && !seen.has_atomics && seen.contested != 0;
            path.grid
                .start_again(Restart::Watch(target, if may_do_with_owners { Level::Owners } else { Level::Shadow }));
        }
    }
    let (region, pager) = path.region(target);
    region.footprint.add(verb, first, pattern, pager);
    seen.has_undefined
}

#[inline(never)]
fn check_in_shadow(path: &mut Path, batch: Batch) {
    if let (Target::Global(id), true) = (batch.target, path.grid.nursery.is_some()) {
        let (made, role) = (path.moment(0), Role::of(batch.op));
        path.grid.nursery.get_or_insert_default().note(id, role, made, batch.ranges());
    }
    let (place, records, clock) = (
        path.grid.places.number(Place { line: path.line(), instruction: path.group.next, copy_line: batch.copy_line }),
        path.grid.records,
        &path.warp.clock,
    );
    let record = records.record(kind(path, batch), place, clock.first_thread, clock.epoch);
    let may_reset = batch.op.verb() == Verb::Store && depends_on_atomic(path);
    let pattern = batch.logged.get_or_init(|| Arc::new(batch.pattern.clone()));
    let request = Request { record, first: batch.first, pattern, is_read_only: batch.op.is_read_only, may_reset };
    let region = region_in(&mut path.grid.regions, &mut path.block.shared, batch.target);
    let Some(Region { watch: Watch::Shadow(shadow), .. }) = region else { return };
    let observer = Observer {
        records,
        block: &path.block.clock,
        warp: clock,
        channels: &path.grid.channels,
        acquired: Cell::default(),
    };
    let before = shadow.bytes();
    shadow.check(&request, &observer, &mut path.grid.conflicts);
    path.grid.device.held_bytes.update(|held| (held + shadow.bytes()).saturating_sub(before));
    // Whatever a landing meets was reported as the copy began, or while it was in flight.
    if batch.copy_line.is_some() {
        path.grid.conflicts.clear();
    } else if !path.grid.conflicts.is_empty() {
        report_races(path, batch, &request);
    }
}

/// This instruction, or a call that led to it.
#[inline(always)]
pub fn depends_on_atomic(path: &Path) -> bool {
    let calls = path.group.callers.iter().map(|&(_, call)| call);
    calls.chain([path.group.next]).any(|at| path.grid.program.code[at].depends_on_atomic)
}

#[inline(always)]
fn kind(path: &Path, batch: Batch) -> Kind {
    let follows_fence = path.warp.clock.just_fenced & batch.pattern.active != 0;
    match (batch.op.verb(), batch.op.strength) {
        (Verb::Load, Strength::Plain) => Kind::Load,
        (Verb::Load, Strength::Volatile) => Kind::VolatileLoad,
        (Verb::Load, Strength::Atomic) => Kind::AtomicLoad,
        (Verb::Store, Strength::Plain) => Kind::Store,
        (Verb::Store, Strength::Volatile) if follows_fence => Kind::FlagStore,
        (Verb::Store, Strength::Volatile) => Kind::VolatileStore,
        // An atomic store may meet anything that an atomic may.
        (Verb::Store | Verb::Atomic, _) if batch.op.scope == Scope::Block => Kind::BlockAtomic,
        (Verb::Store | Verb::Atomic, _) => Kind::Atomic,
    }
}

#[inline(never)]
fn report_races(path: &mut Path, batch: Batch, request: &Request) {
    let mut conflicts = std::mem::take(&mut path.grid.conflicts);
    for conflict @ Conflict { lane, earlier, is_stale } in conflicts.drain(..) {
        let is_same_value = match &batch.op.action {
            Action::Load(_) => earlier.is_same_value() && !is_stale,
            Action::Store(from) => changes_nothing(path, batch, from, lane),
            Action::Atomic(_) => false,
        };
        if is_same_value
            && batch.op.verb() == Verb::Store
            && let Watch::Shadow(shadow) = &mut path.region(batch.target).0.watch
        {
            shadow.mark_same_value(request, lane);
        }
        let Place { line, copy_line, .. } = path.grid.places.get(earlier.place());
        let sort = if is_same_value { None } else { Some(apart(path, conflict) as u8) };
        let key = path.key(FxBuildHasher.hash_one((batch.detail(path), line, copy_line, sort)) | 0xf);
        if !path.grid.log.count_again(key) {
            let found = describe_race(path, batch, conflict, is_same_value);
            path.note(key, 1, found);
        }
    }
    path.grid.conflicts = conflicts;
}

/// Whether the lane stores what is there by then, which an earlier lane of this very instruction may have stored.
pub fn changes_nothing(path: &mut Path, batch: Batch, from: &[Source], lane: usize) -> bool {
    let (at, bytes) = (batch.offset(lane), batch.op.element_bytes as usize);
    let earlier_lane =
        (0..lane).rev().find(|&other| has_lane(batch.pattern.active, other) && batch.offset(other) == at);
    from.iter().enumerate().all(|(index, &source)| {
        let (values, at) = (path.values(source), at + index * bytes);
        let (region, pager) = path.region(batch.target);
        let old = match earlier_lane {
            Some(other) => values[other],
            None if region.mark(at, bytes, pager).0 != Mark::DEFINED => return false,
            None => region.buffer.read(at, bytes),
        };
        (old ^ values[lane]) << (64 - 8 * bytes) == 0
    })
}

/// It is put at the later of the two lines, which is where a missing barrier belongs. A stale load is its own fault,
/// and so is whichever of an access and a copy comes second.
fn describe_race(path: &mut Path, batch: Batch, conflict: Conflict, is_same_value: bool) -> Found {
    let Conflict { lane, earlier, is_stale } = conflict;
    let (ours, theirs) = (path.warp.clock.first_thread + lane as u32, path.grid.records.thread(earlier));
    let apart = apart(path, conflict);
    let mut own = Side { thread: path.grid.thread(ours), line: path.line(), verb: batch.op.verb() };
    let Place { line, instruction, copy_line } = path.grid.places.get(earlier.place());
    let mut other =
        Side { thread: path.grid.thread(theirs), line: copy_line.unwrap_or(line), verb: earlier.kind().verb() };
    let copy = match copy_line {
        _ if is_same_value => None,
        Some(_) => Some(CopyFault::NoBarrier { wait_line: line }),
        None => batch.op.lands_later.then_some(CopyFault::TooSoon),
    };
    let clashes = vec![Clash { instructions: [instruction, path.group.next], sides: [other, own], apart }];
    if other.line > own.line && !is_stale && copy.is_none() {
        std::mem::swap(&mut own, &mut other);
    }
    let touch = Touch { verb: own.verb, ..batch.touch(path, lane) };
    Found::new(
        KernelMistake::Race(Race { touch, other, apart, is_same_value, is_stale, copy, clashes }),
        own.line,
        own.thread,
    )
}

fn apart(path: &Path, Conflict { lane, earlier, .. }: Conflict) -> Apart {
    let (ours, theirs) = (path.warp.clock.first_thread + lane as u32, path.grid.records.thread(earlier));
    let shares = |threads: u32| ours / threads == theirs / threads;
    match (shares(WARP_THREADS as u32), shares(path.grid.records.block_threads)) {
        (true, _) => Apart::Lanes,
        (_, true) => Apart::Warps,
        _ => Apart::Blocks,
    }
}

pub fn acquire(path: &mut Path, batch: Batch, lane: usize) {
    let flag = batch.flag(path, lane);
    path.block.in_flight.note_wait(path.warp.clock.first_thread);
    path.warp.clock.acquire(&path.block.clock, &path.grid.channels, lane, flag, batch.op.scope);
}

pub fn release(path: &mut Path, batch: Batch, lane: usize, value: u64) {
    let written = (batch.flag(path, lane), value & u64::MAX >> (64 - 8 * batch.op.element_bytes));
    path.warp.clock.release(&path.block.clock, &mut path.grid.channels, lane, written, batch.op.scope);
}

pub fn note_poll(path: &mut Path, batch: Batch, value: u64) {
    let poll = (batch.flag(path, first_lane(batch.pattern.active)).0, value);
    path.warp.note_poll(path.group.next, poll);
    path.grid.is_polling |= path.warp.repeated_polls > 0;
}
