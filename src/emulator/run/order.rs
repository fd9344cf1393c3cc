//! What an access means for the order of threads: the races that it is in, and the flags that it reads or sets.

use super::batch::{Batch, region};
use super::faults::{Target, verb};
use super::path::Path;
use crate::emulator::bytes::Mark;
use crate::emulator::lanes::{WARP_THREADS, each_lane, first_lane, has_lane};
use crate::emulator::mistake::{Apart, Found, KernelMistake, Race, Side, Touch, Verb};
use crate::emulator::program::{Action, Scope, Source, Strength};
use crate::emulator::races::{Conflict, Kind, Observer, Request};

#[inline(always)]
pub fn check_races(path: &mut Path, batch: Batch) {
    let (records, clock) = (path.grid.records, &path.warp.clock);
    let record = records.record(kind(path, batch), path.line(), clock.first_thread, clock.epoch);
    let may_reset = verb(batch.op) == Verb::Store && depends_on_atomic(path);
    let request =
        Request { record, first: batch.first, pattern: batch.pattern, is_read_only: batch.op.is_read_only, may_reset };
    let own = match batch.target {
        Target::Global(id) => path.grid.global.opened(id).map(|region| (region, &path.block.clock)),
        Target::Shared(variable) => path.block.split(variable),
    };
    let Some((own, block)) = own else { return };
    let (observer, before) =
        (Observer { records, block, warp: clock, channels: &path.grid.channels }, own.shadow.bytes());
    own.shadow.check(&request, &observer, &mut path.grid.conflicts);
    let after = own.shadow.bytes();
    path.grid.global.bytes = (path.grid.global.bytes + after).saturating_sub(before);
    if !path.grid.conflicts.is_empty() {
        report_races(path, batch, &request);
    }
}

/// This instruction, or a call that led to it.
#[inline(always)]
fn depends_on_atomic(path: &Path) -> bool {
    let calls = path.group.callers.iter().map(|&(_, call)| call);
    calls.chain([path.group.next]).any(|at| path.grid.program.code[at].depends_on_atomic)
}

#[inline(always)]
fn kind(path: &Path, batch: Batch) -> Kind {
    let follows_fence = path.warp.clock.just_fenced & batch.pattern.active != 0;
    match (verb(batch.op), batch.op.strength) {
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
        if is_same_value && verb(batch.op) == Verb::Store {
            region(path, batch.target).shadow.mark_same_value(request, lane);
        }
        let variety =
            (batch.variety(path) << 17 | u64::from(earlier.line()) << 1 | u64::from(is_same_value)) << 4 | 0xf;
        let key = path.key(variety);
        if !path.grid.log.count_again(key) {
            let found = describe_race(path, batch, conflict, is_same_value);
            path.grid.log.note(key, 1, || found);
        }
    }
    path.grid.conflicts = conflicts;
}

/// Whether the lane stores what is there by then, which an earlier lane of this very instruction may have stored.
fn changes_nothing(path: &mut Path, batch: Batch, from: &[Source], lane: usize) -> bool {
    let (at, bytes) = (batch.offset(lane), batch.op.element_bytes as usize);
    let earlier_lane =
        (0..lane).rev().find(|&other| has_lane(batch.pattern.active, other) && batch.offset(other) == at);
    from.iter().enumerate().all(|(index, &source)| {
        let (values, at) = (*path.values(source), at + index * bytes);
        let memory = &region(path, batch.target).bytes;
        let old = match earlier_lane {
            Some(other) => values[other],
            None if memory.mark_of(at..at + bytes) != Mark::DEFINED => return false,
            None => memory.read(at, bytes),
        };
        (old ^ values[lane]) << (64 - 8 * bytes) == 0
    })
}

/// It is put at the later of the two lines, which is where a missing barrier belongs. A stale load is its own fault.
fn describe_race(path: &mut Path, batch: Batch, conflict: Conflict, is_same_value: bool) -> Found {
    let Conflict { lane, earlier, is_stale } = conflict;
    let (ours, theirs) = (path.warp.clock.first_thread + lane as u32, path.grid.records.thread(earlier));
    let shares = |threads: u32| ours / threads == theirs / threads;
    let apart = match (shares(WARP_THREADS as u32), shares(path.grid.records.block_threads)) {
        (true, _) => Apart::Lanes,
        (_, true) => Apart::Warps,
        _ => Apart::Blocks,
    };
    let mut own = Side { thread: path.grid.thread(ours), line: path.line(), verb: verb(batch.op) };
    let mut other = Side { thread: path.grid.thread(theirs), line: earlier.line(), verb: earlier.kind().verb() };
    if other.line > own.line && !is_stale {
        std::mem::swap(&mut own, &mut other);
    }
    let touch = Touch { verb: own.verb, ..batch.touch(path, lane) };
    Found::new(KernelMistake::Race(Race { touch, other, apart, is_same_value, is_stale }), own.line, own.thread)
}

#[inline(never)]
pub fn acquire(path: &mut Path, batch: Batch) {
    if !path.grid.channels.is_empty() {
        each_lane(batch.pattern.active).for_each(|lane| acquire_lane(path, batch, lane));
    }
}

#[inline]
pub fn acquire_lane(path: &mut Path, batch: Batch, lane: usize) {
    let flag = batch.flag(path, lane);
    path.warp.clock.acquire(&path.block.clock, &path.grid.channels, lane, flag, batch.op.scope);
}

#[inline]
pub fn release(path: &mut Path, batch: Batch, lane: usize, value: u64) {
    let written = (batch.flag(path, lane), value & u64::MAX >> (64 - 8 * batch.op.element_bytes));
    path.warp.clock.release(&path.block.clock, &mut path.grid.channels, lane, written, batch.op.scope);
}

#[inline]
pub fn note_poll(path: &mut Path, batch: Batch, value: u64) {
    let poll = (batch.flag(path, first_lane(batch.pattern.active)).0, value);
    path.warp.note_poll(path.group.next, poll);
    path.grid.is_polling |= path.warp.repeated_polls > 0;
}
