//! Tells races apart, so that each gets the one cure that fits it.
//!
//! The run shows which instructions met, in which threads and in which order. The code shows how their indices are
//! computed, and what lies between them. An update that is lost needs an atomic, and a barrier there would only add a
//! second mistake. Two threads that were meant to have an element each need neither.

use std::cmp::Ordering;
use std::ops::Range;

use crate::emulator::program::{Special, Strength};
use crate::emulator::{Apart, Clash, Index, Race, Slices, Thread, Verb};
use crate::rules::Shape;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RaceCause {
    /// Many threads load one place, and store what they make of it at this line.
    Update {
        line: u32,
    },
    /// A plain load decides or feeds an atomic on the same place.
    CheckThenAct,
    /// A thread loads the counter that it has just changed atomically, to take that for its slot.
    Reread,
    SameIndex(Slip),
    /// Many threads store to a place that they share by design.
    OnePlace,
    /// No barrier lies on the way from the first line to the second, or in a loop on the way back, or on either.
    NoBarrier {
        lines: [u32; 2],
        between: bool,
        at_loop_end: bool,
    },
    /// The store at this line is computed from other threads' elements of the same array.
    InPlace {
        line: u32,
    },
    /// A reduction through `volatile` memory counts on the lanes of a warp running in step.
    Lockstep,
    /// A flag, a lock or a ticket is meant to order the two.
    Handshake,
    /// A plain access meets another block's atomics.
    BesideAtomics(Verb),
    /// One block uses what another makes.
    BetweenBlocks,
}

/// Why two threads compute the same index. An axis counts from 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Slip {
    /// Each block starts only `step` elements after the last. `line` is where it is added with no factor, if it is.
    BlocksOverlap {
        axis: usize,
        step: i64,
        line: Option<u32>,
    },
    IgnoresBlock(usize),
    IgnoresThread(usize),
    /// Rows that are only `length` apart run into each other. Their columns lie along `axis`.
    RowsOverlap {
        length: u64,
        axis: usize,
    },
}

pub fn find(code: &Slices, race: &Race, shape: Shape) -> Option<RaceCause> {
    let clash = race.clashes.iter().find(|clash| clash.apart == race.apart)?;
    if !clash.instructions.iter().all(|at| code.all().contains(at)) {
        return None;
    }
    let clash = in_code_order(clash);
    let ([first, second], [one, other]) = (clash.instructions, clash.sides);
    let is_between_blocks = race.apart == Apart::Blocks;
    let updates = [first, second].map(|at| code.update(at));
    let verbs = [one.verb, other.verb];
    Some(match verbs {
        [Verb::Load, Verb::Atomic] if code.checks(first, second) => RaceCause::CheckThenAct,
        [Verb::Atomic, Verb::Load] if code.rereads(first, second) && code.gives_index(second) => RaceCause::Reread,
        _ if let Some(slip) = slip(code, &clash, updates, race.is_same_value, shape) => RaceCause::SameIndex(slip),
        _ if code.has_handshake() && (is_between_blocks || updates[0].is_some()) => RaceCause::Handshake,
        _ if is_in_lockstep(code, race, first) && updates.iter().flatten().any(|&it| reads_others(code, &[it])) => {
            RaceCause::Lockstep
        }
        _ if is_one_update(code, &clash, updates) => RaceCause::Update { line: other.line },
        [Verb::Store, Verb::Store] if one.line == other.line && !is_next_round(code, first, second) => {
            RaceCause::OnePlace
        }
        [Verb::Load, Verb::Store] if is_in_place(code, race, first, second) => RaceCause::InPlace { line: other.line },
        _ if !is_between_blocks => missing_barrier(code, race, [one.line.min(other.line), one.line.max(other.line)]),
        [Verb::Atomic, plain] | [plain, Verb::Atomic] => RaceCause::BesideAtomics(plain),
        _ => RaceCause::BetweenBlocks,
    })
}

/// Code that is meant for one warp says so with `volatile`.
pub fn is_in_lockstep(code: &Slices, race: &Race, access: usize) -> bool {
    race.apart == Apart::Lanes && code.access(access).is_some_and(|op| op.strength == Strength::Volatile)
}

fn in_code_order(clash: &Clash) -> Clash {
    let ([a, b], [one, other]) = (clash.instructions, clash.sides);
    if a <= b { *clash } else { Clash { instructions: [b, a], sides: [other, one], ..*clash } }
}

/// Both sides update the place, and no barrier would make them take turns. `updates` has their stores.
fn is_one_update(code: &Slices, clash: &Clash, updates: [Option<usize>; 2]) -> bool {
    let [Some(one), Some(other)] = updates else { return false };
    let is_place_shared = one == other || clash.apart == Apart::Blocks || !code.index(one).is_by_thread();
    // As where each thread adds to its own element and to a neighbour's.
    let is_scatter = || code.index(one) == code.index(other) && !reads_others(code, &[one, other]);
    is_place_shared || is_scatter()
}

/// Whether one of the stores takes in a load of the same array at another place, as a reduction's does.
fn reads_others(code: &Slices, stores: &[usize]) -> bool {
    let origin = |at| code.access(at).map(|op| op.origin);
    let is_other_load = |load: usize, store| {
        code.access(load).is_some_and(|op| op.verb() == Verb::Load)
            && origin(load) == origin(store)
            && !code.checks(load, store)
            && code.feeds(load, store)
    };
    stores.iter().any(|&store| (code.all().start..store).any(|load| is_other_load(load, store)))
}

/// Whether the first is the update of an earlier round, in a loop that was unrolled.
fn is_next_round(code: &Slices, first: usize, second: usize) -> bool {
    first != second && code.index(first).is_by_thread() && code.update(first).is_some()
}

/// Only for one store, or one update, whose index is meant to give each thread an element of its own.
fn slip(code: &Slices, clash: &Clash, updates: [Option<usize>; 2], is_same_value: bool, shape: Shape) -> Option<Slip> {
    let ([first, second], [one, other]) = (clash.instructions, clash.sides);
    let (index, threads @ [a, b]) = (code.index(second), [one.thread, other.thread]);
    let is_update = updates[0].is_some() && updates[0] == updates[1];
    let are_stores = [one.verb, other.verb] == [Verb::Store; 2] && one.line == other.line && updates[0].is_none();
    if !(is_update || are_stores) || !index.is_by_thread() {
        return None;
    } else if let Some((axis, line)) = index.unscaled_block.filter(|&(axis, _)| a.block[axis] != b.block[axis]) {
        return Some(Slip::BlocksOverlap { axis, step: 1, line: Some(line) });
    } else if let Some(slip) = ignored_axis(code, index, threads, is_update || is_same_value) {
        return Some(slip);
    } else if is_update && index.has_loop {
        // As in a convolution that scatters.
        return None;
    }
    let differs = |axis: usize| a.index[axis] != b.index[axis] || a.block[axis] != b.block[axis];
    match Vec::from_iter((0..3).filter(|&axis| differs(axis) && index.uses(axis)))[..] {
        [axis] if index.threads[axis] && index.blocks[axis] && (is_update || first == second) => {
            let blocks = i64::from(a.block[axis]) - i64::from(b.block[axis]);
            let step = (i64::from(b.index[axis]) - i64::from(a.index[axis])).checked_div(blocks)?;
            (0..shape.block[axis].into()).contains(&step).then_some(Slip::BlocksOverlap { axis, step, line: None })
        }
        [x, y] => {
            let apart = |axis| (place_along(a, axis, index, shape).abs_diff(place_along(b, axis, index, shape)), axis);
            let ((columns, axis), (rows, _)) = (apart(x).max(apart(y)), apart(x).min(apart(y)));
            // A sum such as `row + column` is no matrix.
            let length = columns.checked_div(rows).filter(|&length| length > 1 || !is_update)?;
            Some(Slip::RowsOverlap { length, axis })
        }
        _ => None,
    }
}

/// The two differ only in what the index leaves out. If that `may_be_meant`, the whole kernel has to leave it out.
fn ignored_axis(code: &Slices, index: Index, [a, b]: [Thread; 2], may_be_meant: bool) -> Option<Slip> {
    let agree = |axis: usize| {
        (!index.threads[axis] || a.index[axis] == b.index[axis])
            && (!index.blocks[axis] || a.block[axis] == b.block[axis])
    };
    if !index.threads.contains(&true) || !(0..3).all(agree) {
        return None;
    }
    let is_forgotten = |special| !may_be_meant || !code.reads(special);
    let block = (0..3).find(|&axis| a.block[axis] != b.block[axis] && is_forgotten(Special::Block(axis)));
    let thread = (0..3).find(|&axis| a.index[axis] != b.index[axis] && is_forgotten(Special::Thread(axis)));
    thread.map(Slip::IgnoresThread).or(block.map(Slip::IgnoresBlock))
}

/// The thread's number along one axis, as far as the index uses it.
pub fn place_along(thread: Thread, axis: usize, index: Index, shape: Shape) -> u64 {
    let (own, block) = (u64::from(thread.index[axis]), u64::from(thread.block[axis]));
    match (index.threads[axis], index.blocks[axis]) {
        (true, true) => block * u64::from(shape.block[axis]) + own,
        (false, true) => block,
        _ => own,
    }
}

/// In a loop the same two instructions also meet when one round runs into the next, as in a reduction with no barrier.
/// A warp's lanes run in step here, so a load that they make before the store shows that one round is enough.
fn is_in_place(code: &Slices, race: &Race, load: usize, store: usize) -> bool {
    let is_within_round = |round: Range<usize>| {
        code.has_barrier(round)
            || race.apart == Apart::Blocks
            || race.clashes.iter().any(|clash| clash.apart == Apart::Lanes && clash.instructions == [load, store])
    };
    let is_one_statement = race.clashes[0].sides[0].line == race.clashes[0].sides[1].line;
    (is_one_statement || race.apart == Apart::Blocks)
        && code.feeds(load, store)
        && !code.has_barrier(load..store)
        && code.loop_around(load..store).is_none_or(is_within_round)
}

fn missing_barrier(code: &Slices, race: &Race, lines: [u32; 2]) -> RaceCause {
    let (mut between, mut at_loop_end) = (false, false);
    for clash in race.clashes.iter().filter(|clash| clash.instructions.iter().all(|at| code.all().contains(at))) {
        let Clash { instructions: [first, second], sides: [one, other], .. } = in_code_order(clash);
        let round = code.loop_around(first..second);
        // In a loop that was unrolled, a later line comes before the next round's earlier one.
        let goes_round = match one.line.cmp(&other.line) {
            Ordering::Greater => true,
            Ordering::Equal => round.is_some() || (one.verb != Verb::Load && is_next_round(code, first, second)),
            Ordering::Less => round.is_some() && code.has_barrier(first..second),
        };
        if goes_round {
            at_loop_end = true;
        } else {
            between = true;
            at_loop_end |= round.is_some_and(|round| !code.has_barrier(round));
        }
    }
    RaceCause::NoBarrier { lines, between, at_loop_end }
}
