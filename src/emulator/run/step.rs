//! A warp's turn: which of its lanes go next, and carrying out their instructions.
//!
//! Lanes that part at a branch become groups of their own. The group that is furthest behind in the code's rank runs
//! first, and only until it catches up with another, so that they meet again as on a GPU.

use super::block::{Common, Group, State, Undefined, Warp};
use super::grid::Grid;
use super::launch::{Scrutiny, Stop};
use super::path::Path;
use super::{access, calls, copies, hazards, locals, order, phases, sync, tiles};
use crate::emulator::address::Window;
use crate::emulator::arithmetic::Operation;
use crate::emulator::lanes::{ALL_LANES, Row, WARP_THREADS, first_lane, lanes_where, splat, split, with_simd};
use crate::emulator::mistake::{KernelMistake, Use};
use crate::emulator::pattern::low_bits;
use crate::emulator::program::{Changing, Compute, Exchange, Instruction, Op, Program, Source, Spread};
use crate::ptx::Space;

/// How many instructions a warp runs before the others get a turn.
const TURN: u64 = 4096;
/// After this many looks at a flag that has not changed, other threads go first.
const PATIENCE: u32 = 4;

/// How a warp's turn ended, from the least progress to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// It had nothing to run.
    Idle,
    Spun,
    Ran,
}

#[inline(always)]
pub fn take_turn(grid: &mut Grid, block: &mut Common, warp: &mut Warp) -> Turn {
    let granted = TURN.min(grid.instructions_left);
    let (mut fuel, mut turn) = (granted, Turn::Idle);
    let (mut groups, mut changes_at_last_wake) = (std::mem::take(&mut warp.groups), None);
    while fuel > 0 && grid.stop.is_none() {
        let picked = match groups[..] {
            [Group { state: State::Ready, .. }] => Some((0, u32::MAX)),
            [] | [Group { state: State::AtBarrier(_), .. }] => break,
            _ => pick(grid.program, &mut groups),
        };
        let Some((index, limit)) = picked else {
            // Those that yielded go again, but only if something has happened since they last did.
            let has_yielded = groups.iter().any(|group| group.state == State::Yielded);
            if !has_yielded || changes_at_last_wake.replace(grid.changes) == Some(grid.changes) {
                break;
            }
            groups.iter_mut().filter(|it| it.state == State::Yielded).for_each(|it| it.state = State::Ready);
            continue;
        };
        let (group, had_polled) = (&mut groups[index], std::mem::take(&mut grid.is_polling));
        fuel = run_group(Path { grid, block, warp, group }, limit, fuel);
        if fuel == 0 && grid.is_polling && group.state == State::Ready {
            group.state = State::Yielded;
        }
        grid.is_polling |= had_polled;
        let is_busy = matches!(group.state, State::AtBarrier(_) | State::AtWarpSync) || group.lanes == 0;
        turn = turn.max(if is_busy || (fuel == 0 && group.state == State::Ready) { Turn::Ran } else { Turn::Spun });
        if group.lanes == 0 && groups.len() == 1 {
            groups.clear();
        } else if groups.len() > 1 {
            join(&mut groups, index);
        }
        while let Some(fork) = warp.forks.pop() {
            groups.push(fork);
        }
        if groups.iter().any(|group| group.state == State::AtWarpSync) {
            sync::release_ready(grid, block, warp, &mut groups);
        }
    }
    warp.groups = groups;
    grid.instructions_left -= granted - fuel;
    if grid.instructions_left == 0 || warp.clock.epoch + TURN as u32 >= grid.records.last_epoch() {
        grid.halt(Stop::OutOfInstructions);
    }
    turn
}

/// The next group to run, joined by those that are beside it, and the rank at which it catches up with another.
#[inline(never)]
fn pick(program: &Program, groups: &mut Vec<Group>) -> Option<(usize, u32)> {
    let mut first: Option<usize> = None;
    for (index, group) in groups.iter().enumerate().filter(|(_, group)| group.state == State::Ready) {
        if first.is_none_or(|first| is_behind(program, group, &groups[first])) {
            first = Some(index);
        }
    }
    let (first, mut limit) = (first?, u32::MAX);
    // Backward, so that none is moved before it has been looked at. Those beside the first come after it.
    for index in (0..groups.len()).rev().filter(|&index| index != first) {
        let (other, group) = (&groups[index], &groups[first]);
        if other.state != State::Ready || !is_in_same_call(other, group) {
            continue;
        } else if other.next == group.next {
            groups[first].lanes |= groups.swap_remove(index).lanes;
        } else {
            limit = limit.min(program.code[other.next].rank);
        }
    }
    Some((first, limit))
}

/// Takes a group away if it has no lanes, or if another that is beside it can have them.
#[inline(never)]
fn join(groups: &mut Vec<Group>, index: usize) {
    let group = &groups[index];
    let is_beside =
        |other: &Group| other.next == group.next && other.state == group.state && is_in_same_call(other, group);
    let (lanes, other) = (group.lanes, (0..groups.len()).find(|&other| other != index && is_beside(&groups[other])));
    if let Some(other) = other {
        groups[other].lanes |= lanes;
    }
    if lanes == 0 || other.is_some() {
        groups.swap_remove(index);
    }
}

#[inline(always)]
fn is_in_same_call(a: &Group, b: &Group) -> bool {
    (a.callers.is_empty() && b.callers.is_empty()) || (a.frame == b.frame && a.callers == b.callers)
}

/// By the outermost call first.
#[inline(always)]
fn is_behind(program: &Program, a: &Group, b: &Group) -> bool {
    fn ranks(program: &Program, group: &Group) -> impl Iterator<Item = u32> {
        group.callers.iter().map(|&(_, call)| call).chain([group.next]).map(|at| program.code[at].rank)
    }
    if a.callers.is_empty() && b.callers.is_empty() {
        return program.code[a.next].rank < program.code[b.next].rank;
    }
    ranks(program, a).lt(ranks(program, b))
}

/// Runs until the group has reached `limit`, the rank of another that is waiting its turn, or has used its `fuel`.
/// Gives what is left of that.
#[inline(always)]
fn run_group(mut path: Path, limit: u32, mut fuel: u64) -> u64 {
    let (Program { code, operations, .. }, mut next) = (path.grid.program, path.group.next);
    let path = &mut path;
    while fuel > 0 && path.group.lanes != 0 {
        let instruction = &code[next];
        if instruction.rank >= limit {
            break;
        }
        let straight = u32::from(instruction.straight);
        if straight > 0
            && straight <= (limit - instruction.rank).min(fuel as u32)
            && path.warp.registers.are_all_defined()
            && !path.grid.is_careful
        {
            compute_straight(
                path,
                &operations[instruction.first_operation as usize..][..instruction.operations.into()],
            );
            (next, fuel) = (next + straight as usize, fuel - u64::from(straight));
            continue;
        }
        (path.group.next, fuel) = (next, fuel - 1);
        let line = if instruction.line == 0 { path.line() } else { instruction.line };
        let mut active = path.group.lanes;
        if let Some((predicate, wanted)) = instruction.guard {
            let predicate = Source::Register(predicate);
            active = path.require_defined(predicate, active, Use::Branch);
            active &= path.low(predicate).true_lanes() ^ if wanted { 0 } else { ALL_LANES };
        }
        if path.grid.is_careful && path.grid.setup.launch.scrutiny == Scrutiny::Locals {
            locals::check_inputs(path, &instruction.op, active);
        }
        next += 1;
        if let Op::Memory(op) = &instruction.op {
            if active != 0 {
                access::access(path, op, line, active);
            }
        } else if let Op::Branch(target) = instruction.op {
            if instruction.guard.is_some() {
                path.group.last_branch_line = line;
            }
            if active == path.group.lanes && active != 0 && !instruction.is_loop {
                next = target;
            } else if active != 0 {
                if !branch(path, instruction, target, active) {
                    return fuel;
                }
                next = target;
            }
        } else if !other(path, &instruction.op, active) {
            return fuel;
        }
    }
    path.group.next = next;
    fuel
}

/// For arithmetic with no guard, while every value is defined.
#[inline(always)]
fn compute_straight(path: &mut Path, operations: &[Operation]) {
    let (rows, lanes) = (&mut path.warp.registers.rows[path.group.frame.first_row..], path.group.lanes);
    for operation in operations {
        operation.run(rows, lanes);
        if operation.is_inexact {
            path.grid.is_inexact = true;
        }
    }
}

/// Any instruction but an access or a branch. True if the group simply goes on to the next.
#[inline(always)]
fn other(path: &mut Path, op: &Op, active: u32) -> bool {
    match op {
        Op::Barrier(op) if op.waits && active == path.group.lanes && active != 0 => {
            path.group.state = State::AtBarrier(sync::arrive(path, op));
            return false;
        }
        Op::Return | Op::Exit if active == 0 => path.group.last_branch_line = path.line(),
        Op::Return if path.group.callers.is_empty() && active == path.group.lanes => {
            end(path);
            return false;
        }
        Op::Nothing => {}
        _ if active == 0 => {}
        Op::Compute(op) => compute(path, op, active),
        op => {
            return with_simd(
                #[inline(always)]
                || uncommon(path, op, active),
            );
        }
    }
    true
}

#[inline(never)]
fn compute(path: &mut Path, op: &Compute, active: u32) {
    let mut undefined = if path.warp.registers.are_all_defined() { Undefined::NONE } else { spread(path, op) };
    if let Some(hazard) = op.hazard
        && (path.grid.is_careful || !op.is_plain())
    {
        undefined = undefined.or(hazards::check(path, op, hazard, active));
    }
    let (registers, frame) = (&mut path.warp.registers, path.group.frame);
    op.operation.run(&mut registers.rows[frame.first_row..], active);
    registers.set_undefined(frame, op.operation.to(), active, undefined);
    if let Some(second) = op.operation.second {
        registers.set_undefined(frame, second, active, undefined);
    }
    path.grid.is_inexact |= op.operation.is_inexact;
}

#[inline(always)]
fn spread(path: &Path, op: &Compute) -> Undefined {
    let of = |index: usize| path.undefined(op.from[index]);
    let (a, b, c, d) = (of(0), of(1), of(2), of(3));
    let any = a.or(b).or(c).or(d);
    // The lanes in which the operand is defined, and passes the test.
    let settles = |index: usize, test: fn(u64) -> bool| {
        lanes_where(any.lanes & !path.undefined(op.from[index]).lanes, |lane| test(path.value(op.from[index], lane)))
    };
    match op.undefined {
        _ if any.lanes == 0 => any,
        Spread::IfAny => any,
        Spread::IfAll => {
            let registers = op.from.iter().filter(|source| matches!(source, Source::Register(_)));
            any.among(registers.fold(ALL_LANES, |all, &source| all & path.undefined(source).lanes))
        }
        Spread::And => any.among(!(settles(0, |value| value == 0) | settles(1, |value| value == 0))),
        Spread::OrPredicates => any.among(!(settles(0, |value| value & 1 != 0) | settles(1, |value| value & 1 != 0))),
        Spread::Select => {
            let chosen = path.low(op.from[2]).true_lanes();
            a.among(chosen).or(b.among(!chosen)).or(c)
        }
    }
}

/// For a branch that some lanes take. False if the group has parted, or has yielded.
#[inline(always)]
fn branch(path: &mut Path, instruction: &Instruction, target: usize, taken: u32) -> bool {
    let (at, mut state) = (path.group.next, State::Ready);
    if instruction.is_loop {
        *path.grid.loops.entry(at) = Some(path.grid.instructions_left);
        if path.warp.repeated_polls >= PATIENCE {
            (state, path.warp.repeated_polls) = (State::Yielded, 0);
        }
    }
    if taken == path.group.lanes {
        (path.group.next, path.group.state) = (target, state);
        return state == State::Ready;
    }
    path.warp.forks.push(Group { lanes: taken, next: target, state, ..path.group.clone() });
    (path.group.lanes, path.group.next) = (path.group.lanes & !taken, at + 1);
    false
}

/// True if the group simply goes on to its next instruction.
#[inline(always)]
fn uncommon(path: &mut Path, op: &Op, active: u32) -> bool {
    match op {
        Op::Pack { to, parts, bits } => {
            let (mut packed, mut undefined) =
                ([0; WARP_THREADS], Undefined { lanes: ALL_LANES, ..path.undefined(parts[0]) });
            for (&part, shift) in parts.iter().zip((0..).step_by(*bits as usize)) {
                packed
                    .iter_mut()
                    .zip(path.values(part))
                    .for_each(|(all, part)| *all |= (part & low_bits((*bits).into())) << shift);
                undefined = undefined.among(path.undefined(part).lanes);
            }
            path.set(*to, active, &split(&packed), undefined);
        }
        Op::Unpack { to, from, bits } => {
            let (whole, undefined) = (path.values(*from), path.undefined(*from));
            for (&to, shift) in to.iter().zip((0..).step_by(*bits as usize)) {
                path.set(to, active, &split(&whole.map(|whole| whole >> shift & low_bits((*bits).into()))), undefined);
            }
        }
        Op::FrameAddress { to, offset } => {
            let address = Window::Local.address(offset.wrapping_add(path.group.frame.stack_start.into()));
            path.set(*to, active, &splat(address), Undefined::NONE);
        }
        Op::IsInSpace { to, address, space } => {
            let answers = Row::from_fn(|lane| (space_of(path, path.value(*address, lane)) == *space).into());
            path.set(*to, active, &[answers, Row::ZERO], path.undefined(*address));
        }
        Op::WarpSync(sync)
            if active == ALL_LANES
                && let Exchange::Tiles(op) = &sync.exchange =>
        {
            tiles::run(path, op)
        }
        Op::Copies(step) => copies::step(path, *step, active),
        Op::Phase(op) => phases::step(path, op, active),
        Op::Fence(scope) => order::fence(path, active, *scope),
        Op::ReadSpecial { to, which } => {
            let value = match *which {
                Changing::ActiveMask => active.into(),
                Changing::Arbitrary(value) => value,
                Changing::Clock => {
                    path.grid.note_dependence_on_order();
                    path.grid.clock.read()
                }
            };
            path.grid.is_inexact = true;
            path.set(*to, active, &splat(value), Undefined::NONE);
        }
        Op::Sleep(time) => {
            let nanoseconds = path.low(*time).0[first_lane(active)];
            path.grid.note_dependence_on_order();
            path.grid.clock.pass(nanoseconds.into());
        }
        _ => {
            // The lanes that a guard leaves out go their own way.
            if active != path.group.lanes {
                let last_branch_line = path.line();
                let others = Group {
                    lanes: path.group.lanes & !active,
                    next: path.group.next + 1,
                    last_branch_line,
                    ..path.group.clone()
                };
                path.warp.forks.push(others);
                path.group.lanes = active;
            }
            transfer_control(path, op);
            return false;
        }
    }
    true
}

#[inline(never)]
fn transfer_control(path: &mut Path, op: &Op) {
    match op {
        Op::Call(call) => calls::call(path, call),
        Op::Return if calls::return_to_caller(path) => {}
        Op::Return | Op::Exit => end(path),
        Op::Trap => {
            path.report(path.group.lanes, KernelMistake::Trap);
            path.drop_lanes(path.group.lanes);
        }
        Op::BranchIndexed { index, targets } => {
            let mut lanes = path.require_defined(*index, path.group.lanes, Use::Branch);
            while lanes != 0 {
                let chosen = |lane| path.low(*index).0[lane] as usize;
                let (own, same) =
                    (chosen(first_lane(lanes)), lanes_where(lanes, |lane| chosen(lane) == chosen(first_lane(lanes))));
                match targets.get(own) {
                    Some(&next) => path.warp.forks.push(Group {
                        lanes: same,
                        next,
                        last_branch_line: path.line(),
                        ..path.group.clone()
                    }),
                    None => path.drop_lanes(same),
                }
                lanes &= !same;
            }
            path.group.lanes = 0;
        }
        Op::Barrier(op) if op.waits => path.group.state = State::AtBarrier(sync::arrive(path, op)),
        Op::Barrier(op) => {
            sync::arrive(path, op);
            (path.group.next, path.group.state) = (path.group.next + 1, State::Yielded);
        }
        Op::WarpSync(_) => path.group.state = State::AtWarpSync,
        Op::Unsupported(what) => {
            let line = path.line();
            path.grid.halt(Stop::Unsupported { what: what.clone(), line });
        }
        _ => unreachable!("the others do not transfer control"),
    }
}

#[inline(always)]
fn end(path: &mut Path) {
    let is_guarded = path.grid.program.code[path.group.next].guard.is_some();
    let line = if is_guarded { path.line() } else { path.group.last_branch_line };
    if !path.block.ended.iter().any(|&(other, _)| other == line) {
        path.block.ended.push((line, path.warp.clock.first_thread + first_lane(path.group.lanes) as u32));
    }
    path.warp.live &= !std::mem::take(&mut path.group.lanes);
}

fn space_of(path: &Path, address: u64) -> Space {
    match Window::of(address, &path.grid.device.cuda.allocations) {
        Some((Window::Shared, _)) => Space::Shared,
        Some((Window::Local, _)) => Space::Local,
        Some((Window::Parameters, _)) => Space::Param,
        Some((Window::Allocation(id), _)) if path.grid.program.constant_variables.contains(&id) => Space::Const,
        _ => Space::Global,
    }
}
