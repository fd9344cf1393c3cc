//! Asynchronous copies into shared memory.
//!
//! A copy may land at any time from its start to the wait for it. So it counts as a store by its thread at both ends,
//! which the search for races then holds against other threads, and in between its bytes are *in flight*: any access to
//! them is a mistake, even its own thread's. So is a store to the bytes that it reads.
//!
//! One that an `mbarrier` waits for counts as landed from its thread's arrival, which every waiter follows. A warp that
//! has waited for nothing at all since the first wait ended cannot know of that, so for it the copy is still in flight.

use std::cell::OnceCell;

use super::in_flight::{Copy, Origin, WORD_BYTES, Word};
use super::order::{self, Batch};
use super::path::Path;
use crate::emulator::lanes::{Row, each_lane, first_lane};
use crate::emulator::memory::Mark;
use crate::emulator::mistake::{Apart, CopyFault, Found, KernelMistake, Race, Side, Touch, Verb};
use crate::emulator::pattern::Pattern;
use crate::emulator::program::{Action, CopyStep, MemoryOp, Op, Program};
use crate::emulator::races::Flag;
use crate::emulator::region::Target;

/// For an access to shared memory, once the launch has begun a copy.
#[inline(never)]
pub fn check(path: &mut Path, batch: Batch, variable: usize) {
    let (lanes, bytes, epoch) = (batch.pattern.active, batch.op.bytes(), path.block.clock.barrier_epoch);
    let first_thread = path.warp.clock.first_thread;
    let may_meet =
        path.block.in_flight.may_meet(first_thread, (batch.target, batch.op.verb()), batch.first, batch.pattern);
    for lane in each_lane(if may_meet { lanes } else { 0 }) {
        let words = path.block.in_flight.words(variable, batch.offset(lane), bytes);
        let met = words.iter().find_map(|word| match *word {
            Word::Awaited { thread, line, refill_epoch } => {
                // With no barrier since another thread began to fill it again, it was most likely after the old contents.
                let is_late = thread != first_thread + lane as u32 && refill_epoch == Some(epoch);
                Some(((thread, line), if is_late { CopyFault::TooSoon } else { CopyFault::NoWait }))
            }
            Word::Landed { thread, line, number } if !path.block.in_flight.knows_of(first_thread, number, thread) => {
                Some(((thread, line), CopyFault::OthersWait))
            }
            _ => None,
        });
        if let Some((copy, fault)) = met {
            report(path, batch, lane, copy, fault);
        }
    }
    if !batch.op.lands_later {
        return;
    }
    let (line, len, in_flight) = (path.line(), path.region(batch.target).0.buffer.len(), &mut path.block.in_flight);
    in_flight.open(variable, len);
    for lane in each_lane(lanes) {
        let (at, thread) = (batch.offset(lane), first_thread + lane as u32);
        let words = in_flight.words(variable, at, bytes);
        let refill_epoch = matches!(words, [Word::Landed { .. }, ..]).then_some(epoch);
        in_flight.has_doubled |= may_meet && words.iter().any(|word| matches!(word, Word::Awaited { .. }));
        in_flight.set(variable, at, bytes, Word::Awaited { thread, line, refill_epoch });
    }
    let (offsets, instruction) = (Row::from_fn(|lane| batch.offset(lane) as u32), path.group.next);
    let own = in_flight.loaded.extract_if(.., |(warp, origin)| *warp == first_thread && origin.lanes & lanes != 0);
    let origins = own.map(|(_, origin)| origin).collect();
    let (room, copies) = (in_flight.copies.capacity(), &mut in_flight.copies);
    let (is_bulk, awaited_by) = (batch.op.is_bulk, Vec::new());
    copies.push(Copy {
        first_thread,
        lanes,
        instruction,
        line,
        variable,
        offsets,
        origins,
        is_bulk,
        commits: 0,
        awaited_by,
    });
    path.grid.device.pager().charge((copies.capacity() - room) * (size_of::<Copy>() + size_of::<Origin>()));
}

/// For the load of a copy.
#[inline(never)]
pub fn note_source(path: &mut Path, batch: Batch) {
    let (lanes, offsets) = (batch.pattern.active, std::array::from_fn(|lane| batch.offset(lane)));
    path.block.in_flight.loaded.push((path.warp.clock.first_thread, Origin { target: batch.target, lanes, offsets }));
}

/// For an access that changes global memory, once the launch has begun a copy.
#[inline(never)]
pub fn check_sources(path: &mut Path, batch: Batch) {
    let (lowest, highest) = batch.pattern.reach();
    let reach = (batch.first + lowest) as usize..(batch.first + highest) as usize + batch.op.bytes() as usize;
    let met = path.block.in_flight.reading(path.warp.clock.first_thread).find_map(|copy| {
        let op = store_of(path.grid.program, copy);
        let origins = copy.origins.iter().filter(|origin| origin.target == batch.target);
        let mut reads = origins.flat_map(|it| each_lane(it.lanes & copy.lanes).map(|lane| (lane, it.offsets[lane])));
        reads.find_map(|(reader, at)| {
            let meets = |start: usize, end: usize| start < at + op.bytes() as usize && at < end;
            let stores = |&lane: &usize| meets(batch.offset(lane), batch.offset(lane) + batch.op.bytes() as usize);
            let lane = each_lane(if meets(reach.start, reach.end) { batch.pattern.active } else { 0 }).find(stores)?;
            Some((lane, (copy.first_thread + reader as u32, copy.line)))
        })
    });
    if let Some((lane, copy)) = met {
        report(path, batch, lane, copy, CopyFault::SourceChanged);
    }
}

#[cold]
fn report(path: &mut Path, batch: Batch, lane: usize, (thread, line): (u32, u32), fault: CopyFault) {
    // Threads beyond an edge often copy the last element again.
    if matches!(&batch.op.action, Action::Store(from) if batch.op.lands_later && order::changes_nothing(path, batch, from, lane))
    {
        return;
    }
    let key = path.key(u64::from(line) << 5 | u64::from(fault == CopyFault::NoWait) << 4 | 0xe);
    if !path.grid.log.count_again(key) {
        let access = Side { thread: path.thread(lane), line: path.line(), verb: batch.op.verb() };
        let copy = Side { thread: path.grid.thread(thread), line, verb: Verb::Store };
        let [own, other] = if fault == CopyFault::TooSoon { [copy, access] } else { [access, copy] };
        let race = Race {
            clashes: Vec::new(),
            touch: Touch { verb: own.verb, ..batch.touch(path, lane) },
            other,
            apart: if thread / 32 == path.warp.clock.first_thread / 32 { Apart::Lanes } else { Apart::Warps },
            is_same_value: false,
            is_stale: false,
            copy: Some(fault),
        };
        path.note(key, 1, Found::new(KernelMistake::Race(race), own.line, own.thread));
    }
}

pub fn step(path: &mut Path, step: CopyStep, active: u32) {
    let (in_flight, first_thread) = (&mut path.block.in_flight, path.warp.clock.first_thread);
    let (commits, left) = step.commits_and_left();
    in_flight.of(first_thread, active).for_each(|copy| copy.commits = copy.commits.saturating_add(commits.into()));
    end(path, |copy| {
        let is_own = copy.first_thread == first_thread && copy.lanes & active != 0;
        is_own && !copy.is_bulk && left.is_some_and(|left| copy.commits > left)
    });
    if left.is_some() {
        path.block.in_flight.note_wait_for_own(first_thread);
    }
}

/// All of that kind that these lanes have begun are to land before that phase of an `mbarrier` is over.
pub fn await_at(path: &mut Path, lanes: u32, phase: Flag, are_bulk: bool) {
    let own = path.block.in_flight.of(path.warp.clock.first_thread, lanes).filter(|copy| copy.is_bulk == are_bulk);
    let own = own.filter_map(|copy| {
        let is_first = copy.awaited_by.is_empty();
        if is_first || !(are_bulk || copy.awaited_by.contains(&phase)) {
            copy.awaited_by.push(phase);
        }
        is_first.then(|| copy.clone())
    });
    Vec::from_iter(own).iter().for_each(|copy| record_landing(path, copy));
}

/// Some thread has seen that phase end.
pub fn end_phase(path: &mut Path, phase: Flag) {
    end(path, |copy| copy.awaited_by.contains(&phase));
    path.block.in_flight.note_wait(path.warp.clock.first_thread);
}

fn end(path: &mut Path, has_landed: impl Fn(&Copy) -> bool) {
    for copy in Vec::from_iter(path.block.in_flight.copies.extract_if(.., |copy| has_landed(copy))) {
        let op = store_of(path.grid.program, &copy);
        let in_flight = &mut path.block.in_flight;
        let number = if copy.awaited_by.is_empty() { 0 } else { in_flight.add_landing() };
        for lane in each_lane(copy.lanes) {
            let word = Word::Landed { thread: copy.first_thread + lane as u32, line: copy.line, number };
            in_flight.set(copy.variable, copy.offsets.0[lane] as usize, op.bytes(), word);
        }
        if copy.awaited_by.is_empty() {
            record_landing(path, &copy);
        }
        let first = path.block.clock.first_thread;
        path.block.in_flight.note_landed(
            copy,
            path.warp.clock.first_thread,
            first..first + path.grid.records.block_threads,
        );
    }
    // The later of two copies to one place may still be in flight.
    let in_flight = &mut path.block.in_flight;
    for copy in if in_flight.has_doubled { in_flight.copies.clone() } else { Vec::new() } {
        let op = store_of(path.grid.program, &copy);
        for lane in each_lane(copy.lanes) {
            let word = Word::Awaited { thread: copy.first_thread + lane as u32, line: copy.line, refill_epoch: None };
            in_flight.set(copy.variable, copy.offsets.0[lane] as usize, op.bytes(), word);
        }
    }
}

fn store_of<'p>(program: &'p Program, copy: &Copy) -> &'p MemoryOp {
    let Op::Memory(op) = &program.code[copy.instruction].op else { unreachable!("it is a store") };
    op
}

/// Its bytes are there already.
fn record_landing(path: &mut Path, copy: &Copy) {
    let op = store_of(path.grid.program, copy);
    let (target, first, mut pattern) =
        (Target::Shared(copy.variable), copy.offsets.0[first_lane(copy.lanes)].into(), Pattern::default());
    pattern.set(&copy.offsets, copy.lanes, op.bytes());
    // The record of a store makes its bytes defined.
    let (region, pager) = path.region(target);
    let lanes = if region.has_stored_undefined() { copy.lanes } else { 0 };
    let words =
        each_lane(lanes).flat_map(|lane| (0..op.elements).map(move |word| (copy.offsets.0[lane] + 4 * word) as usize));
    let marks =
        Vec::from_iter(words.map(|at| (at, region.mark(at, WORD_BYTES, pager).0)).filter(|it| it.1 != Mark::DEFINED));
    order::check_races(
        path,
        Batch { op, target, first, pattern: &pattern, logged: &OnceCell::new(), copy_line: Some(copy.line) },
    );
    let (region, pager) = path.region(target);
    marks.into_iter().for_each(|(at, mark)| region.set_mark(at, WORD_BYTES, mark, pager));
}
