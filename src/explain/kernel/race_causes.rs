//! Tells races apart, so that each gets the one cure that fits it.
//!
//! The run shows which instructions met, in which threads and in which order. The code shows how their indices are
//! computed, and what lies between them. An update that is lost needs an atomic, and a barrier there would only add a
//! second mistake. Two threads that were meant to have an element each need neither.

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
    /// Rows that are so far apart run into each other.
    RowsOverlap(u64),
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
        _ if let Some(slip) = slip(code, &clash, updates, race.is_same_value, shape) => RaceCause::SameIndex(slip),
        _ if code.has_handshake() && (is_between_blocks || updates[0].is_some()) => RaceCause::Handshake,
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

fn in_code_order(clash: &Clash) -> Clash {
    let ([a, b], [one, other]) = (clash.instructions, clash.sides);
    if a <= b { *clash } else { Clash { instructions: [b, a], sides: [other, one], ..*clash } }
}

/// Both sides add to the place, or the like, and no barrier would make them take turns. `updates` has their stores.
fn is_one_update(code: &Slices, clash: &Clash, updates: [Option<usize>; 2]) -> bool {
    let [Some(one), Some(other)] = updates else { return false };
    // Two statements on a thread's own element and on a neighbour's are a scatter. With no common index, they are two steps.
    one == other
        || clash.apart == Apart::Blocks
        || !code.index(one).is_by_thread()
        || code.index(one) == code.index(other) && !reads_others(code, [one, other])
}

/// Whether either store takes in a load of the same array at another place, as a reduction's does.
fn reads_others(code: &Slices, stores: [usize; 2]) -> bool {
    let origin = |at| code.access(at).map(|op| op.origin);
    let is_other_load = |load: usize, store| {
        code.access(load).is_some_and(|op| op.verb() == Verb::Load)
            && origin(load) == origin(store)
            && !code.checks(load, store)
            && code.feeds(load, store)
    };
    stores.into_iter().any(|store| (code.all().start..store).any(|load| is_other_load(load, store)))
}

/// Two copies of one store, in a loop that was unrolled, with a barrier or a use between them.
fn is_next_round(code: &Slices, first: usize, second: usize) -> bool {
    first != second && code.index(first).is_by_thread() && code.update(first).is_some()
}

fn slip(code: &Slices, clash: &Clash, updates: [Option<usize>; 2], is_same_value: bool, shape: Shape) -> Option<Slip> {
    let [first, second] = clash.instructions;
    let is_update = updates[0].is_some() && updates[0] == updates[1];
    let is_one_store = clash.sides.iter().all(|side| side.verb == Verb::Store && side.line == clash.sides[0].line);
    let index = code.index(second);
    if !(is_update || (is_one_store && (first == second || updates[0].is_none()))) || !index.is_by_thread() {
        return None;
    }
    let [a, b] = clash.sides.map(|side| side.thread);
    let differs = |axis: usize| a.index[axis] != b.index[axis] || a.block[axis] != b.block[axis];
    let used = Vec::from_iter((0..3).filter(|&axis| differs(axis) && index.uses(axis)));
    if let Some((axis, line)) = index.unscaled_block.filter(|&(axis, _)| a.block[axis] != b.block[axis]) {
        return Some(Slip::BlocksOverlap { axis, step: 1, line: Some(line) });
    }
    // A loop that moves an update on, or stores that all agree, may share their places by design.
    let may_be_meant = is_update || is_same_value;
    match used[..] {
        _ if let Some(slip) = ignored_axis(code, index, [a, b], may_be_meant) => Some(slip),
        _ if is_update && index.has_loop => None,
        [axis]
            if index.threads[axis] && index.blocks[axis] && a.block[axis] != b.block[axis] && first == second
                || is_update && [axis] == used[..] && index.threads[axis] && index.blocks[axis] =>
        {
            let [blocks, threads] =
                [(a.block, b.block), (b.index, a.index)].map(|(a, b)| i64::from(a[axis]) - i64::from(b[axis]));
            let step = threads.checked_div(blocks).filter(|step| (0..i64::from(shape.block[axis])).contains(step))?;
            Some(Slip::BlocksOverlap { axis, step, line: None })
        }
        [x, y] => {
            let [x, y] =
                [x, y].map(|axis| place_along(a, axis, index, shape).abs_diff(place_along(b, axis, index, shape)));
            // A sum such as `row + column` is no matrix.
            x.max(y).checked_div(x.min(y)).filter(|&length| length > 1 || !is_update).map(Slip::RowsOverlap)
        }
        _ => None,
    }
}

/// The two differ only in what the index leaves out. If that `may_be_meant`, the whole kernel has to leave it out.
fn ignored_axis(code: &Slices, index: Index, [a, b]: [Thread; 2], may_be_meant: bool) -> Option<Slip> {
    use crate::emulator::program::Special;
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
    let is_within_round = |round: std::ops::Range<usize>| {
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
        let goes_round = one.line > other.line
            || (one.line == other.line
                && (round.is_some() || one.verb != Verb::Load && is_next_round(code, first, second)));
        if goes_round || (round.is_some() && code.has_barrier(first..second)) {
            at_loop_end = true;
        } else {
            between = true;
            at_loop_end |= round.is_some_and(|round| !code.has_barrier(round));
        }
    }
    RaceCause::NoBarrier { lines, between, at_loop_end }
}
