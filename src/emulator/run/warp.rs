//! Which of a warp's groups goes next. The one that is furthest behind does, so that they meet again.
#![cfg_attr(
    target_arch = "x86_64",
    expect(unsafe_code, reason = "calls code for AVX2 once the CPU is known to have it")
)]

use std::cmp::Ordering;

use super::block::{Common, Group, State, Warp};
use super::collectives::release_ready;
use super::grid::Grid;
use super::launch::Stop;
use super::path::Path;
use super::step::run_group;
use crate::emulator::program::Program;

/// How many instructions a warp runs before the others get a turn.
const TURN: u64 = 4096;

/// How a warp's turn ended, from the least progress to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// It had nothing to run.
    Idle,
    Spun,
    Ran,
}

pub fn take_turn(grid: &mut Grid, block: &mut Common, warp: &mut Warp) -> Turn {
    let granted = TURN.min(grid.budget.instructions);
    let (mut fuel, mut turn) = (granted, Turn::Idle);
    let mut path = Path { grid, block, warp, group: Group::default() };
    let mut changes_at_last_wake = None;
    while fuel > 0 && path.grid.stop.is_none() {
        let Some(limit) = pick(&mut path) else {
            // Those that yielded go again, but only if something has happened since they last did.
            let has_yielded = path.warp.groups.iter().any(|group| group.state == State::Yielded);
            if !has_yielded || changes_at_last_wake.replace(path.grid.changes) == Some(path.grid.changes) {
                break;
            }
            path.warp.groups.iter_mut().filter(|it| it.state == State::Yielded).for_each(|it| it.state = State::Ready);
            continue;
        };
        let had_polled = std::mem::take(&mut path.grid.is_polling);
        run_group_fastest(&mut path, limit, &mut fuel);
        let mut group = std::mem::take(&mut path.group);
        if fuel == 0 && path.grid.is_polling && group.state == State::Ready {
            group.state = State::Yielded;
        }
        path.grid.is_polling |= had_polled;
        let is_busy = matches!(group.state, State::AtBarrier(_) | State::AtWarpSync) || group.lanes == 0;
        turn = turn.max(if is_busy || (fuel == 0 && group.state == State::Ready) { Turn::Ran } else { Turn::Spun });
        if group.lanes != 0 {
            join(&mut path.warp.groups, group);
        }
        release_ready(&mut path);
    }
    path.grid.budget.instructions -= granted - fuel;
    if path.grid.budget.instructions == 0 || path.warp.clock.epoch + TURN as u32 >= path.grid.records.last_epoch() {
        path.grid.halt(Stop::OutOfInstructions);
    }
    turn
}

fn run_group_fastest(path: &mut Path, limit: u32, fuel: &mut u64) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(path: &mut Path, limit: u32, fuel: &mut u64) {
            run_group(path, limit, fuel);
        }
        // SAFETY: the CPU has AVX2.
        return unsafe { with_avx2(path, limit, fuel) };
    }
    run_group(path, limit, fuel);
}

/// Takes the next group out into `path`, and gives the rank at which it catches up with another.
fn pick(path: &mut Path) -> Option<u32> {
    let (program, groups) = (path.grid.program, &mut path.warp.groups);
    let ready = groups.iter().enumerate().filter(|(_, group)| group.state == State::Ready);
    let (first, _) = ready.min_by(|(_, a), (_, b)| compare(program, a, b))?;
    let mut group = groups.swap_remove(first);
    let met = groups.extract_if(.., |other| other.state == State::Ready && is_beside(other, &group));
    group.lanes |= met.fold(0, |lanes, other| lanes | other.lanes);
    let ahead = groups.iter().filter(|other| other.state == State::Ready && is_in_same_call(other, &group));
    let limit = ahead.map(|other| program.code[other.next].rank).min().unwrap_or(u32::MAX);
    path.group = group;
    Some(limit)
}

fn join(groups: &mut Vec<Group>, group: Group) {
    match groups.iter_mut().find(|other| other.state == group.state && is_beside(other, &group)) {
        Some(other) => other.lanes |= group.lanes,
        None => groups.push(group),
    }
}

fn is_in_same_call(a: &Group, b: &Group) -> bool {
    a.frame == b.frame && a.callers == b.callers
}

fn is_beside(a: &Group, b: &Group) -> bool {
    a.next == b.next && is_in_same_call(a, b)
}

/// By the outermost call first.
fn compare(program: &Program, a: &Group, b: &Group) -> Ordering {
    fn ranks(program: &Program, group: &Group) -> impl Iterator<Item = u32> {
        group.callers.iter().map(|&(_, call)| call).chain([group.next]).map(|at| program.code[at].rank)
    }
    ranks(program, a).cmp(ranks(program, b))
}
