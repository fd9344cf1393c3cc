//! A block's barriers: arriving, passing, and the threads that never come.

use super::block::{Arrivals, BARRIERS, Block, State};
use super::grid::Grid;
use super::launch::Stop;
use super::path::Path;
use super::registers::true_lanes;
use crate::emulator::lanes::{WARP_THREADS, first_lane};
use crate::emulator::log::Key;
use crate::emulator::mistake::{Found, KernelMistake, Skip};
use crate::emulator::program::{Barrier, Op, Reduction};
use crate::emulator::races::pass_barrier;

/// Gives the barrier's number.
pub fn arrive(path: &mut Path, op: &Barrier) -> usize {
    let (lanes, lane, line) = (path.group.lanes, first_lane(path.group.lanes), path.line());
    let id = path.values(op.id)[lane] as usize % BARRIERS;
    let expected = op.threads.map(|threads| path.values(threads)[lane] as u32);
    let votes = op.reduction.map_or(0, |(.., predicate)| true_lanes(path.values(predicate)) & lanes);
    let instruction = path.group.next;
    let arrivals = path.block.barriers[id].get_or_insert_with(|| Arrivals {
        instruction,
        line,
        threads: 0,
        expected,
        true_threads: 0,
        clock: Default::default(),
    });
    arrivals.threads += lanes.count_ones();
    arrivals.true_threads += votes.count_ones();
    if expected.is_some() {
        // A count is in whole warps, however few of their lanes are left.
        arrivals.threads += if lane == first_lane(path.warp.live) { path.warp.live.count_zeros() } else { 0 };
        path.warp.clock.arrive(&path.block.clock, &mut arrivals.clock);
    } else if op.is_aligned && arrivals.instruction != instruction && !path.grid.has_dropped_threads {
        // The earlier one in the source is the one inside the branch.
        let (lines, thread) = ([arrivals.line, line], path.thread(lane));
        let skip = KernelMistake::DivergentBarrier(Skip::OtherBarrier { line: lines[0].max(lines[1]) });
        path.grid.log.note(path.key(0), lanes.count_ones(), || Found::new(skip, lines[0].min(lines[1]), thread));
    }
    id
}

/// Lets go the threads of each barrier that is complete. False if there was none.
pub fn pass_complete(grid: &mut Grid, block: &mut Block) -> bool {
    let live: u32 = block.warps.iter().map(|warp| warp.live.count_ones()).sum();
    let mut has_passed = false;
    for id in 0..BARRIERS {
        let is_complete = |arrivals: &mut Arrivals| arrivals.threads >= arrivals.expected.unwrap_or(live);
        let Some(arrivals) = block.common.barriers[id].take_if(is_complete) else { continue };
        has_passed = true;
        if arrivals.expected.is_none() {
            report_skippers(grid, block, &arrivals);
            pass_barrier(
                &mut block.common.clock,
                &mut Vec::from_iter(block.warps.iter_mut().map(|warp| &mut warp.clock)),
            );
            block.common.forget_shared_accesses();
        }
        for warp in &mut block.warps {
            for group in warp.groups.iter_mut().filter(|group| group.state == State::AtBarrier(id)) {
                if let Op::Barrier(op) = &grid.program.code[group.next].op
                    && let Some((reduction, to, _)) = op.reduction
                {
                    let row = group.frame.first_register + to.0 as usize;
                    warp.registers.set(row, group.lanes, &[reduce(reduction, &arrivals); WARP_THREADS]);
                }
                if arrivals.expected.is_some() {
                    warp.clock.pass_named(&mut block.common.clock, &arrivals.clock);
                }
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
            let skippers = (grid.launch.shape.block_threads() as u32).saturating_sub(arrivals.threads);
            grid.log.note(Key { instruction: arrivals.instruction, variety: 1 }, skippers, || found);
            break;
        }
    }
}
