//! Carries out one group's instructions, until it ends, waits, or should let another go first.

use super::block::{Group, State};
use super::launch::Stop;
use super::path::Path;
use super::registers::{Undefined, true_lanes};
use super::{access, barrier, calls};
use crate::emulator::address::Window;
use crate::emulator::arithmetic::Lanes;
use crate::emulator::lanes::{ALL_LANES, WARP_THREADS, first_lane, lanes_where};
use crate::emulator::mistake::{KernelMistake, Use};
use crate::emulator::program::{Compute, Op, Source, Special, Spread};
use crate::ptx::Space;

/// After this many looks at a flag that has not changed, other threads go first.
const PATIENCE: u32 = 4;

/// Runs until the group has reached `limit`, the rank of another that is waiting its turn, or has used `fuel`.
#[inline(always)]
pub fn run_group(path: &mut Path, limit: u32, fuel: &mut u64) {
    let code = &path.grid.program.code[..];
    while *fuel > 0 && path.group.lanes != 0 {
        let instruction = &code[path.group.next];
        if instruction.rank >= limit {
            return;
        }
        *fuel -= 1;
        let mut active = path.group.lanes;
        if let Some((predicate, wanted)) = instruction.guard {
            let predicate = Source::Register(predicate);
            active = path.require_defined(predicate, active, Use::Branch);
            active &= true_lanes(path.values(predicate)) ^ if wanted { 0 } else { ALL_LANES };
        }
        match &instruction.op {
            Op::Branch(target) => {
                if !branch(path, *target, active) {
                    return;
                }
                continue;
            }
            Op::Return | Op::Exit if active == 0 => path.group.last_branch_line = path.line(),
            _ if active == 0 => {}
            Op::Compute(op) => compute(path, op, active),
            Op::Memory(op) => access::access(path, op, active),
            Op::Move { to, from } => {
                let (values, undefined) = (*path.values(*from), path.undefined(*from));
                path.set(*to, active, &values, undefined);
            }
            Op::ReadSpecial { to, which } => {
                let values = special(path, *which, active);
                path.set(*to, active, &values, Undefined::NONE);
            }
            op => {
                if !uncommon(path, op, active) {
                    return;
                }
            }
        }
        path.group.next += 1;
    }
}

#[inline(always)]
fn compute(path: &mut Path, op: &Compute, active: u32) {
    let undefined = if path.warp.registers.are_all_defined() { Undefined::NONE } else { spread(path, op) };
    path.grid.is_inexact |= op.is_inexact;
    if active == ALL_LANES && compute_in_place(path, op).is_some() {
        return path.warp.registers.set_undefined(path.row(op.to), active, undefined);
    }
    let [a, b, c, d] = op.from;
    let sources = [path.values(a), path.values(b), path.values(c), path.values(d)];
    let mut result = [0; WARP_THREADS];
    op.operation.run(&mut result, sources, active);
    if let Some((operation, to)) = &op.second {
        let mut second = [0; WARP_THREADS];
        operation.run(&mut second, sources, active);
        path.set(*to, active, &second, undefined);
    }
    path.set(op.to, active, &result, undefined);
}

/// For a whole warp, with no copy of the result. `None`, with nothing done, if it has two results or overwrites a source.
#[inline(always)]
fn compute_in_place(path: &mut Path, op: &Compute) -> Option<()> {
    if op.second.is_some() {
        return None;
    }
    let (result, others) = path.split_off(op.to);
    let [a, b, c, d] = op.from;
    op.operation.run(result, [others.get(a)?, others.get(b)?, others.get(c)?, others.get(d)?], ALL_LANES);
    Some(())
}

#[inline(never)]
fn spread(path: &Path, op: &Compute) -> Undefined {
    let [a, b, c, d] = op.from.map(|source| path.undefined(source));
    let any = a.or(b).or(c).or(d);
    // The lanes in which the operand is defined, and passes the test.
    let settles = |index: usize, test: fn(u64) -> bool| {
        lanes_where(any.lanes & !path.undefined(op.from[index]).lanes, |lane| test(path.values(op.from[index])[lane]))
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
            let chosen = true_lanes(path.values(op.from[2]));
            a.among(chosen).or(b.among(!chosen)).or(c)
        }
    }
}

/// False if the group has parted, or has yielded.
#[inline(always)]
fn branch(path: &mut Path, target: usize, taken: u32) -> bool {
    let (code, at) = (&path.grid.program.code, path.group.next);
    if code[at].guard.is_some() {
        path.group.last_branch_line = path.line();
    }
    let is_loop = taken != 0 && code[target].rank <= code[at].rank;
    let mut state = State::Ready;
    if is_loop {
        path.grid.loops[at] = path.grid.budget.instructions;
        if path.warp.repeated_polls >= PATIENCE {
            (state, path.warp.repeated_polls) = (State::Yielded, 0);
        }
    }
    path.group.next = at + 1;
    if taken == path.group.lanes {
        (path.group.next, path.group.state) = (target, state);
        return state == State::Ready;
    }
    if taken != 0 {
        path.warp.groups.push(Group { lanes: taken, next: target, state, ..path.group.clone() });
        path.group.lanes &= !taken;
    }
    taken == 0
}

/// True if the group simply goes on to its next instruction.
#[inline(never)]
fn uncommon(path: &mut Path, op: &Op, active: u32) -> bool {
    match op {
        Op::Pack { to, parts, bits } => {
            let (mut packed, mut undefined) =
                ([0; WARP_THREADS], Undefined { lanes: ALL_LANES, ..path.undefined(parts[0]) });
            for (&part, shift) in parts.iter().zip((0..).step_by(*bits as usize)) {
                packed
                    .iter_mut()
                    .zip(path.values(part))
                    .for_each(|(all, part)| *all |= low_bits(*part, *bits) << shift);
                undefined = undefined.among(path.undefined(part).lanes);
            }
            path.set(*to, active, &packed, undefined);
        }
        Op::Unpack { to, from, bits } => {
            let (whole, undefined) = (*path.values(*from), path.undefined(*from));
            for (&to, shift) in to.iter().zip((0..).step_by(*bits as usize)) {
                path.set(to, active, &whole.map(|whole| low_bits(whole >> shift, *bits)), undefined);
            }
        }
        Op::FrameAddress { to, offset } => {
            let address = Window::Local.address(offset.wrapping_add(path.group.frame.stack_start.into()));
            path.set(*to, active, &[address; WARP_THREADS], Undefined::NONE);
        }
        Op::IsInSpace { to, address, space } => {
            let answers = path.values(*address).map(|address| (space_of(path, address) == *space).into());
            path.set(*to, active, &answers, path.undefined(*address));
        }
        Op::Fence(scope) => path.warp.clock.fence(&path.block.clock, active, *scope),
        Op::Sleep(time) => {
            let nanoseconds = path.values(*time)[first_lane(active)] as u32;
            path.grid.clock.now = path.grid.clock.now.wrapping_add(nanoseconds.into());
        }
        Op::Nothing => {}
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
                path.warp.groups.push(others);
                path.group.lanes = active;
            }
            transfer_control(path, op);
            return false;
        }
    }
    true
}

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
                let chosen = |lane| path.values(*index)[lane] as u32 as usize;
                let (own, same) =
                    (chosen(first_lane(lanes)), lanes_where(lanes, |lane| chosen(lane) == chosen(first_lane(lanes))));
                match targets.get(own) {
                    Some(&next) => path.warp.groups.push(Group {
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
        Op::Barrier(op) if op.waits => path.group.state = State::AtBarrier(barrier::arrive(path, op)),
        Op::Barrier(op) => {
            barrier::arrive(path, op);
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

fn end(path: &mut Path) {
    let is_guarded = path.grid.program.code[path.group.next].guard.is_some();
    let line = if is_guarded { path.line() } else { path.group.last_branch_line };
    if !path.block.ended.iter().any(|&(other, _)| other == line) {
        path.block.ended.push((line, path.warp.clock.first_thread + first_lane(path.group.lanes) as u32));
    }
    path.warp.live &= !std::mem::take(&mut path.group.lanes);
}

#[inline(always)]
fn special(path: &mut Path, which: Special, active: u32) -> Lanes {
    let shape = path.grid.launch.shape;
    let uniform = match which {
        Special::Thread(axis) => return path.warp.thread_index[axis],
        Special::Lane => return std::array::from_fn(|lane| lane as u64),
        Special::LaneMask(has) => return std::array::from_fn(|lane| lane_mask(lane, has).into()),
        Special::BlockSize(axis) => shape.block[axis].into(),
        Special::Block(axis) => path.block.index[axis].into(),
        Special::GridSize(axis) => shape.grid[axis].into(),
        Special::Warp => u64::from(path.warp.clock.first_thread - path.block.clock.first_thread) / WARP_THREADS as u64,
        Special::DynamicSharedBytes => shape.dynamic_shared_bytes,
        Special::GridWorkspace(shift) => (path.grid.launch.grid_workspace.unwrap_or(0) >> shift) as u32 as u64,
        Special::ActiveMask => active.into(),
        Special::Clock => path.grid.clock.read(),
        Special::Arbitrary(value) => value,
    };
    path.grid.is_inexact |= matches!(which, Special::ActiveMask | Special::Clock | Special::Arbitrary(_));
    [uniform; WARP_THREADS]
}

fn lane_mask(lane: usize, [below, own, above]: [bool; 3]) -> u32 {
    let (bit, only_if) = (1_u32 << lane, |wanted: bool, lanes: u32| if wanted { lanes } else { 0 });
    only_if(below, bit - 1) | only_if(own, bit) | only_if(above, !(bit - 1) & !bit)
}

fn space_of(path: &Path, address: u64) -> Space {
    match Window::of(address, &path.grid.global.cuda.allocations) {
        Some((Window::Shared, _)) => Space::Shared,
        Some((Window::Local, _)) => Space::Local,
        Some((Window::Parameters, _)) => Space::Param,
        Some((Window::Allocation(id), _)) if path.grid.program.constant_variables.contains(&id) => Space::Const,
        _ => Space::Global,
    }
}

fn low_bits(value: u64, bits: u32) -> u64 {
    value & u64::MAX >> (64 - bits)
}
