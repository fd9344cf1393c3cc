//! Where threads meet: a block's barriers, and what the lanes of a warp do together.
//!
//! Those are `__syncwarp`, shuffles, votes, matches, reductions and the work of `tiles`. Each waits for all the
//! lanes that its mask names, which may be at different instructions.

use super::block::{Arrivals, BARRIERS, Block, Common, Group, Registers, State, Undefined, Warp};
use super::grid::Grid;
use super::launch::Stop;
use super::path::Path;
use super::tiles;
use crate::emulator::lanes::{
    Row, WARP_THREADS, each_lane, first_lane, has_lane, join, lane_numbers, lanes_where, mask_of, splat, with_simd,
};
use crate::emulator::log::Key;
use crate::emulator::memory::Mark;
use crate::emulator::mistake::{Found, KernelMistake, Skip, UndefinedValue};
use crate::emulator::program::{Barrier, Exchange, Op, Program, Reduction, Shuffle, Source, WarpSync};
use crate::emulator::races::pass_barrier;
use crate::emulator::region::Region;

/// What the lanes that wait in a warp have brought.
struct Gathered {
    masks: Row,
    values: [Row; 2],
    undefined: Undefined,
    /// For each lane, those that it meets.
    company: Row,
}

/// Gives the barrier's number.
#[inline(always)]
pub fn arrive(path: &mut Path, op: &Barrier) -> usize {
    let (lanes, lane, line) = (path.group.lanes, first_lane(path.group.lanes), path.line());
    let id = path.low(op.id).0[lane] as usize % BARRIERS;
    let expected = op.threads.map(|threads| path.low(threads).0[lane]);
    let votes = op.reduction.map_or(0, |(.., predicate)| path.low(predicate).true_lanes() & lanes);
    let (instruction, barriers) = (path.group.next, &mut path.block.barriers);
    let place = barriers.iter().take_while(|it| it.id < id).count();
    if barriers.get(place).is_none_or(|it| it.id != id) {
        let named = expected.map(|threads| (threads, Box::default()));
        barriers.insert(place, Arrivals { id, instruction, line, threads: 0, true_threads: 0, named });
    }
    let arrivals = &mut barriers[place];
    arrivals.threads += lanes.count_ones();
    arrivals.true_threads += votes.count_ones();
    if expected.is_some() {
        // A count is in whole warps, however few of their lanes are left.
        arrivals.threads += if lane == first_lane(path.warp.live) { path.warp.live.count_zeros() } else { 0 };
        if let Some((_, clock)) = &mut arrivals.named {
            path.warp.clock.arrive(&path.block.clock, clock);
        }
    } else if op.is_aligned && arrivals.instruction != instruction && !path.grid.has_dropped_threads {
        // The earlier one in the source is the one inside the branch.
        let (lines, thread) = ([arrivals.line, line], path.thread(lane));
        let skip = KernelMistake::DivergentBarrier(Skip::OtherBarrier { line: lines[0].max(lines[1]) });
        path.note(path.key(0), lanes.count_ones(), Found::new(skip, lines[0].min(lines[1]), thread));
    }
    id
}

/// Lets go the threads of each barrier that is complete. False if there was none.
#[inline(always)]
pub fn pass_complete(grid: &mut Grid, block: &mut Block) -> bool {
    let live: u32 = block.warps.iter().map(|warp| warp.live.count_ones()).sum();
    let is_complete = |it: &Arrivals| it.threads >= it.named.as_ref().map_or(live, |(threads, _)| *threads);
    let mut has_passed = false;
    while let Some(place) = block.common.barriers.iter().position(is_complete) {
        let arrivals = block.common.barriers.remove(place);
        has_passed = true;
        if arrivals.named.is_none() {
            report_skippers(grid, block, &arrivals);
            pass_barrier(&mut block.common.clock, &mut block.warps);
            block.common.for_each_region(Region::forget_accesses);
        }
        for warp in &mut block.warps {
            for group in warp.groups.iter_mut().filter(|group| group.state == State::AtBarrier(arrivals.id)) {
                if let Op::Barrier(op) = &grid.program.code[group.next].op
                    && let Some((reduction, to, _)) = op.reduction
                {
                    warp.registers.set(
                        group.frame,
                        to,
                        group.lanes,
                        &splat(reduce(reduction, &arrivals)),
                        Undefined::NONE,
                    );
                }
                if let Some((_, clock)) = &arrivals.named {
                    warp.clock.pass_named(&mut block.common.clock, clock);
                }
                block.common.in_flight.note_wait(warp.clock.first_thread);
                (group.state, group.next) = (State::Ready, group.next + 1);
            }
        }
        if block.common.clock.barrier_epoch >= grid.records.last_epoch() {
            grid.halt(Stop::OutOfInstructions);
        }
    }
    has_passed
}

fn reduce(reduction: Reduction, arrivals: &Arrivals) -> u64 {
    match reduction {
        Reduction::Count => arrivals.true_threads.into(),
        Reduction::All => (arrivals.true_threads == arrivals.threads).into(),
        Reduction::Any => (arrivals.true_threads > 0).into(),
    }
}

fn report_skippers(grid: &mut Grid, block: &mut Block, arrivals: &Arrivals) {
    for (branch_line, thread) in block.common.ended.drain(..) {
        if !grid.program.returns.may_explain(branch_line, arrivals.line) && !grid.has_dropped_threads {
            let found = Found::new(
                KernelMistake::DivergentBarrier(Skip::Ends { branch_line }),
                arrivals.line,
                grid.thread(thread),
            );
            let skippers = (grid.setup.launch.shape.block_threads() as u32).saturating_sub(arrivals.threads);
            grid.log.note(Key { instruction: arrivals.instruction, detail: 1 }, skippers, || found);
            break;
        }
    }
}

/// Lets go every waiting lane whose mask is complete. `groups` are the warp's.
#[inline(never)]
pub fn release_ready(grid: &mut Grid, block: &mut Common, warp: &mut Warp, groups: &mut Vec<Group>) {
    with_simd(
        #[inline(always)]
        || {
            let (gathered, mut synced) = (gather(grid.program, &warp.registers, groups), 0);
            let ready = mask_of(|lane| gathered.masks.0[lane] & warp.live & !gathered.company.0[lane] == 0);
            for group in groups.iter_mut().filter(|group| group.state == State::AtWarpSync && group.lanes & ready != 0)
            {
                if group.lanes & !ready != 0 {
                    warp.forks.push(Group { lanes: group.lanes & !ready, ..group.clone() });
                }
                (group.lanes, group.state) = (group.lanes & ready, State::Ready);
                let op = op_at(grid.program, group);
                let path = &mut Path { grid, block, warp, group };
                report_outsiders(path, &gathered);
                match op.exchange {
                    Exchange::Barrier => sync_lanes(path, &gathered, &mut synced),
                    Exchange::Shuffle { mode, lane, bounds } => shuffle(path, op, mode, [lane, bounds], &gathered),
                    Exchange::Tiles(ref op) => tiles::run(path, op),
                    _ => vote_or_match(path, op, &gathered),
                }
                group.next += 1;
            }
            if !warp.forks.is_empty() {
                groups.append(&mut warp.forks);
            }
        },
    );
}

#[inline(always)]
fn report_outsiders(path: &mut Path, gathered: &Gathered) {
    let numbers = lane_numbers();
    let outsiders = path.group.lanes & mask_of(|lane| gathered.masks.0[lane] >> (numbers.0[lane] % 32) & 1 == 0);
    if outsiders != 0 && !path.grid.has_dropped_threads {
        let mask = gathered.masks.0[first_lane(outsiders)];
        path.report(outsiders, KernelMistake::DivergentBarrier(Skip::OwnLane { mask }));
    }
}

/// The lanes that a waiting group is missing.
pub fn missing_lanes(path: &Path) -> u32 {
    let mask = path.low(op_at(path.grid.program, path.group).members).0[first_lane(path.group.lanes)];
    mask & path.warp.live & !path.group.lanes
}

fn op_at<'p>(program: &'p Program, group: &Group) -> &'p WarpSync {
    let Op::WarpSync(op) = &program.code[group.next].op else { unreachable!("only a warp's sync makes lanes wait so") };
    op
}

#[inline(always)]
fn gather(program: &Program, registers: &Registers, groups: &[Group]) -> Gathered {
    let mut gathered = Gathered { masks: Row::ZERO, values: splat(0), undefined: Undefined::NONE, company: Row::ZERO };
    let (mut all, mut count) = (0, 0);
    for group in groups.iter().filter(|group| group.state == State::AtWarpSync) {
        let (op, rows) = (op_at(program, group), &registers.rows[group.frame.first_row..]);
        let (value, lanes) = (op.value.register(), group.lanes);
        gathered.masks.set(op.members.register().low(rows), lanes);
        gathered.values[0].set(value.low(rows), lanes);
        gathered.values[1].set(value.high(rows), lanes);
        gathered.company.set(&Row::splat(lanes), lanes);
        gathered.undefined = gathered.undefined.or(registers.undefined(group.frame, value, lanes));
        (all, count) = (all | lanes, count + 1);
    }
    if count > 1 {
        for lane in each_lane(all) {
            gathered.company.0[lane] |= all & mask_of(|other| gathered.masks.0[other] == gathered.masks.0[lane]);
        }
    }
    gathered
}

fn sync_lanes(path: &mut Path, gathered: &Gathered, synced: &mut u32) {
    while path.group.lanes & !*synced != 0 {
        let lane = first_lane(path.group.lanes & !*synced);
        path.warp.clock.sync_lanes(&path.block.clock, gathered.masks.0[lane], path.warp.live);
        *synced |= gathered.masks.0[lane] | 1 << lane;
    }
}

/// `bounds` has the segment mask above the clamp. A lane whose source is out of range gets its own value.
#[inline(always)]
fn shuffle(path: &mut Path, op: &WarpSync, mode: Shuffle, [wanted, bounds]: [Source; 2], gathered: &Gathered) {
    let (lanes, wanted, bounds) = (path.group.lanes, path.low(wanted), path.low(bounds));
    let (numbers, mut sources, mut are_in_range) = (lane_numbers(), Row::ZERO, Row::ZERO);
    for lane in 0..WARP_THREADS {
        let (own, wanted, segment) =
            (numbers.0[lane] as i32, wanted.0[lane] as i32 & 31, bounds.0[lane] as i32 >> 8 & 31);
        let (start, limit) = (own & segment, own & segment | bounds.0[lane] as i32 & 31 & !segment);
        let (source, is_in_range) = match mode {
            Shuffle::Up => (own - wanted, own - wanted >= limit),
            Shuffle::Down => (own + wanted, own + wanted <= limit),
            Shuffle::Bfly => (own ^ wanted, own ^ wanted <= limit),
            Shuffle::Idx => (start | wanted & !segment, start | wanted & !segment <= limit),
        };
        (sources.0[lane], are_in_range.0[lane]) = (if is_in_range { source } else { own } as u32, is_in_range.into());
    }
    let source = |lane: usize| sources.0[lane] as usize % WARP_THREADS;
    let absent = lanes & mask_of(|lane| gathered.company.0[lane] >> (sources.0[lane] % 32) & 1 == 0);
    let mut undefined = Undefined::NONE;
    for lane in each_lane(if gathered.undefined.lanes == 0 { absent } else { lanes }) {
        if has_lane(absent, lane) {
            undefined = undefined.or(absent_lane(path, lane, source(lane)));
        }
        undefined = undefined.or(Undefined::of_lane(lane, gathered.undefined.in_lane(source(lane))));
    }
    path.set(op.to[0], lanes, &[Row::from_fn(|lane| gathered.values[0].0[source(lane)]), Row::ZERO], undefined);
    path.set(op.to[1], lanes, &[are_in_range, Row::ZERO], Undefined::NONE);
}

#[inline(always)]
fn vote_or_match(path: &mut Path, op: &WarpSync, gathered: &Gathered) {
    let (lanes, [low, high]) = (path.group.lanes, &gathered.values);
    let members = Row::from_fn(|lane| gathered.masks.0[lane] & gathered.company.0[lane]);
    let votes = path.warp.live & low.true_lanes();
    let (ayes, all) = (|lane: usize| votes & members.0[lane], |lane: usize| members.0[lane]);
    let equals = |lane: usize, bits: u32| {
        let value = |lane: usize| join(low.0[lane], high.0[lane]) << (64 - bits);
        all(lane) & mask_of(|other| value(other) == value(lane))
    };
    let mut predicates = Row::ZERO;
    let results = match op.exchange {
        Exchange::All => Row::from_fn(|lane| (ayes(lane) == all(lane)).into()),
        Exchange::Any => Row::from_fn(|lane| (ayes(lane) != 0).into()),
        Exchange::Uniform => Row::from_fn(|lane| ((ayes(lane) == 0) | (ayes(lane) == all(lane))).into()),
        Exchange::MatchAny { bits } => Row::from_fn(|lane| equals(lane, bits)),
        Exchange::MatchAll { bits } => {
            predicates = Row::from_fn(|lane| (equals(lane, bits) == all(lane)).into());
            Row::from_fn(|lane| predicates.0[lane] * all(lane))
        }
        Exchange::Elect => {
            predicates = Row::from_fn(|lane| (first_lane(all(lane)) == lane).into());
            Row::from_fn(|lane| first_lane(all(lane)) as u32)
        }
        Exchange::Reduce(combine) => {
            let mut last = (0, 0);
            Row::from_fn(|lane| {
                if last.0 != all(lane) {
                    let values = each_lane(all(lane)).map(|other| u64::from(low.0[other]));
                    last = (all(lane), values.reduce(|a, b| combine(a, b, 0)).unwrap_or(0) as u32);
                }
                last.1
            })
        }
        _ => Row::from_fn(ayes),
    };
    // A ballot has a bit from each lane, and those of undefined ones are often masked off afterwards.
    let tainted = lanes_where(if gathered.undefined.lanes == 0 { 0 } else { lanes }, |lane| {
        let inputs = gathered.undefined.lanes & all(lane);
        inputs != 0 && (inputs == all(lane) || !matches!(op.exchange, Exchange::Ballot))
    });
    path.set(op.to[0], lanes, &[results, Row::ZERO], Undefined { lanes: tainted, ..gathered.undefined });
    path.set(op.to[1], lanes, &[predicates, Row::ZERO], Undefined::NONE);
}

fn absent_lane(path: &mut Path, lane: usize, from: usize) -> Undefined {
    if path.grid.has_dropped_threads {
        return Undefined::of_lane(lane, Mark::UNKNOWN);
    }
    let key = Key { instruction: path.line() as usize, detail: u64::MAX };
    let mark = path.note_undefined(key, 1 << lane, UndefinedValue::Shuffled { from_lane: from as u32 });
    Undefined::of_lane(lane, mark)
}
