//! Carries out an access that is known to be in bounds: counts its traffic, and moves its bytes.

use std::rc::Rc;

use super::batch::{Batch, region, region_in};
use super::faults::{Target, verb};
use super::order::{acquire, acquire_lane, check_races, note_poll, release};
use super::path::Path;
use super::registers::Undefined;
use super::stack::extend;
use crate::emulator::arithmetic::Lanes;
use crate::emulator::bytes::Mark;
use crate::emulator::lanes::{WARP_THREADS, each_lane, first_lane, for_lanes};
use crate::emulator::log::Key;
use crate::emulator::mistake::{UndefinedValue, Verb};
use crate::emulator::pattern::Pattern;
use crate::emulator::program::{Action, Atomic, MemoryOp, Register, Source, Strength};
use crate::emulator::region::add_request;
use crate::emulator::traffic::TrafficSpace;

#[inline(always)]
pub fn transfer(
    path: &mut Path,
    op: &MemoryOp,
    target: Target,
    first: i64,
    pattern: &Rc<Pattern>,
    is_new_request: bool,
) {
    let batch = Batch { op, target, first, pattern };
    if op.releases {
        path.warp.clock.fence(&path.block.clock, pattern.active, op.scope);
    }
    let own = region(path, target);
    let is_constant = own.is_constant;
    if matches!(target, Target::Global(_)) {
        own.float_sizes |= if op.is_float { op.element_bytes } else { 0 };
        own.is_only_atomic &= verb(op) == Verb::Atomic;
        if verb(op) != Verb::Store {
            add_request(&mut own.read, first, pattern);
        }
        if verb(op) != Verb::Load {
            add_request(&mut own.written, first, pattern);
        }
    }
    path.grid.has_async_copy |= op.is_async_copy;
    if !is_constant {
        count(path, batch, is_new_request);
        if op.strength != Strength::Plain && verb(op) != Verb::Store {
            acquire(path, batch);
        }
        check_races(path, batch);
    }
    match &op.action {
        Action::Load(to) => load(path, batch, to),
        Action::Store(from) => store(path, batch, from),
        Action::Atomic(atomic) => update(path, batch, atomic),
    }
}

#[inline(always)]
fn count(path: &mut Path, batch: Batch, is_new_request: bool) {
    let space = if matches!(batch.target, Target::Global(_)) { TrafficSpace::Global } else { TrafficSpace::Shared };
    let traffic = match path.grid.program.code[path.group.next].line {
        0 => path.grid.callers_traffic.entry((path.line(), space, verb(batch.op))).or_default(),
        _ => {
            &mut path.grid.sites[path.group.next].as_mut().expect("its pattern was remembered").traffic[space as usize]
        }
    };
    traffic.requests += u64::from(is_new_request);
    traffic.count(space, verb(batch.op), batch.pattern, batch.first);
}

#[inline(always)]
fn load(path: &mut Path, batch: Batch, to: &[Register]) {
    let (active, bytes) = (batch.pattern.active, batch.op.element_bytes as usize);
    for (index, &to) in to.iter().enumerate() {
        let (row, first) = (path.row(to), batch.first + (index * bytes) as i64);
        let memory = &region_in(path.grid, path.block, batch.target).bytes;
        let values = &mut path.warp.registers.values[row];
        match bytes {
            1 => gather::<1>(values, &memory.data, first, batch.pattern),
            2 => gather::<2>(values, &memory.data, first, batch.pattern),
            4 => gather::<4>(values, &memory.data, first, batch.pattern),
            _ => gather::<8>(values, &memory.data, first, batch.pattern),
        }
        if batch.op.is_signed {
            for_lanes(active, |lane| values[lane] = extend(values[lane], batch.op));
        }
        let undefined =
            if memory.is_all_defined() { Undefined::NONE } else { undefined_lanes(path, batch, index, active) };
        path.warp.registers.set_undefined(row, active, undefined);
        if batch.op.strength == Strength::Atomic && index == 0 {
            note_poll(path, batch, path.warp.registers.values[row][first_lane(active)]);
        }
    }
}

#[inline(always)]
fn gather<const BYTES: usize>(values: &mut Lanes, data: &[u8], first: i64, pattern: &Pattern) {
    // Accesses are aligned, and an element takes one test of bounds where a range of bytes takes two.
    let (elements, _) = data.as_chunks::<BYTES>();
    for_lanes(pattern.active, |lane| {
        let mut word = [0; 8];
        word[..BYTES].copy_from_slice(&elements[(first + pattern.deltas[lane]) as usize / BYTES]);
        values[lane] = u64::from_le_bytes(word);
    });
}

/// Of the `index`-th element of each of these lanes.
#[inline(never)]
fn undefined_lanes(path: &mut Path, batch: Batch, index: usize, lanes: u32) -> Undefined {
    let (memory, bytes) = (&region(path, batch.target).bytes, batch.op.element_bytes as usize);
    let (mut undefined, mut never_written, mut is_partial) = (Undefined::NONE, 0_u32, false);
    for lane in each_lane(lanes) {
        let at = batch.offset(lane) + index * bytes;
        if memory.marks(at..at + bytes).iter().all(|mark| *mark == Mark::DEFINED) {
            continue;
        }
        match memory.mark_of(at..at + bytes) {
            Mark::NEVER_WRITTEN => never_written |= 1 << lane,
            Mark::DEFINED => is_partial = true,
            mark => undefined = undefined.or(Undefined::of_lane(lane, mark)),
        }
    }
    path.grid.is_inexact |= is_partial;
    if never_written == 0 {
        return undefined;
    }
    let (lane, key) =
        (first_lane(never_written), Key { instruction: path.line() as usize, variety: batch.variety(path) });
    let mut touch = batch.touch(path, lane);
    (touch.offset, touch.bytes) = (touch.offset + (index * bytes) as i64, bytes as u32);
    let (line, thread) = (path.line(), path.thread(lane));
    let mark =
        path.grid.log.note_undefined(key, never_written.count_ones(), || (UndefinedValue::Loaded(touch), line, thread));
    undefined.or(Undefined { lanes: never_written, mark })
}

#[inline(always)]
fn store(path: &mut Path, batch: Batch, from: &[Source]) {
    let (pattern, bytes) = (batch.pattern, batch.op.element_bytes as usize);
    let mut is_all_defined = true;
    for (index, &from) in from.iter().enumerate() {
        let (values, first) = (*path.values(from), batch.first + (index * bytes) as i64);
        is_all_defined &= path.undefined(from).lanes & pattern.active == 0;
        let data = &mut region(path, batch.target).bytes.data[..];
        match bytes {
            1 => scatter::<1>(&values, data, first, pattern),
            2 => scatter::<2>(&values, data, first, pattern),
            4 => scatter::<4>(&values, data, first, pattern),
            _ => scatter::<8>(&values, data, first, pattern),
        }
    }
    let memory = &mut region(path, batch.target).bytes;
    if is_all_defined && pattern.is_dense {
        let [lowest, highest] = [pattern.lowest, pattern.highest].map(|delta| (batch.first + delta) as usize);
        memory.mark(lowest..highest + pattern.bytes as usize, Mark::DEFINED);
    } else if !is_all_defined || !memory.is_all_defined() {
        mark_stored(path, batch, from);
    }
    if batch.op.strength != Strength::Plain {
        each_lane(pattern.active).for_each(|lane| release(path, batch, lane, path.values(from[0])[lane]));
    }
    path.warp.clock.note_store(pattern.active);
    path.grid.changes += 1;
}

#[inline(always)]
fn scatter<const BYTES: usize>(values: &Lanes, data: &mut [u8], first: i64, pattern: &Pattern) {
    let (elements, _) = data.as_chunks_mut::<BYTES>();
    for_lanes(pattern.active, |lane| {
        elements[(first + pattern.deltas[lane]) as usize / BYTES].copy_from_slice(&values[lane].to_le_bytes()[..BYTES]);
    });
}

#[inline(never)]
fn mark_stored(path: &mut Path, batch: Batch, from: &[Source]) {
    let bytes = batch.op.element_bytes as usize;
    for (index, &from) in from.iter().enumerate() {
        let undefined = path.undefined(from);
        let memory = &mut region(path, batch.target).bytes;
        for lane in each_lane(batch.pattern.active) {
            let at = batch.offset(lane) + index * bytes;
            memory.mark(at..at + bytes, undefined.in_lane(lane));
        }
    }
}

/// An atomic, lane after lane.
#[inline(never)]
fn update(path: &mut Path, batch: Batch, atomic: &Atomic) {
    let (active, bytes) = (batch.pattern.active, batch.op.element_bytes as usize);
    let combine = atomic.combine[usize::from(matches!(batch.target, Target::Shared(_)))];
    let [operand, swap] = atomic.operands.map(|source| *path.values(source));
    let given = path.undefined(atomic.operands[0]).or(path.undefined(atomic.operands[1]));
    let (mut olds, mut undefined_olds, width) = ([0; WARP_THREADS], Undefined::NONE, u64::MAX >> (64 - 8 * bytes));
    let may_release = path.warp.clock.has_fenced(&path.block.clock);
    for lane in each_lane(active) {
        let (at, is_all_defined) = (batch.offset(lane), region(path, batch.target).bytes.is_all_defined());
        let found = if is_all_defined { Undefined::NONE } else { undefined_lanes(path, batch, 0, 1 << lane) };
        let memory = &mut region(path, batch.target).bytes;
        let old = memory.read(at, bytes);
        let new = combine(old, operand[lane], swap[lane]) & width;
        memory.write(
            at,
            bytes,
            new,
            if atomic.is_exchange { given } else { given.among(1 << lane).or(found) }.in_lane(lane),
        );
        (olds[lane], undefined_olds) = (extend(old, batch.op), undefined_olds.or(found));
        path.grid.changes += u64::from(new != old);
        let has_failed = atomic.is_compare_and_swap && old != operand[lane] & width;
        if may_release && !has_failed {
            release(path, batch, lane, new);
            acquire_lane(path, batch, lane);
        }
        if atomic.is_compare_and_swap && new != old {
            path.warp.clock.note_swap(lane, batch.flag(path, lane), old);
        }
    }
    path.warp.clock.just_fenced &= !active;
    path.grid.is_inexact |= atomic.is_float || atomic.is_exchange || atomic.is_compare_and_swap || atomic.to.is_some();
    if let Some(to) = atomic.to {
        path.set(to, active, &olds, undefined_olds);
        note_poll(path, batch, olds[first_lane(active)]);
    }
}
