//! `mbarrier`: a barrier in shared memory, at which threads arrive and wait separately, phase after phase.
//!
//! Its eight bytes hold its counts. To arrive is to publish the thread's past at a flag, and to see the phase end is to read that flag.
//! Odd and even phases have a flag each, so a thread that is slow to look learns nothing of the next phase.

use super::block::Undefined;
use super::faults::target_of;
use super::launch::Stop;
use super::path::Path;
use super::{access, copies};
use crate::emulator::address::Window;
use crate::emulator::buffer::Buffer;
use crate::emulator::lanes::{each_lane, first_lane, lanes_where, splat};
use crate::emulator::mistake::Use;
use crate::emulator::program::{Action, Address, PhaseOp, PhaseStep, Scope, Source};
use crate::emulator::races::Flag;
use crate::emulator::region::Target;

const COUNT_BITS: u32 = PhaseOp::COUNT_MASK.count_ones();

#[derive(Clone, Copy)]
struct Counts {
    /// The arrivals that this phase still waits for, and that each later one will.
    pending: u64,
    expected: u64,
    /// Those that it still waits for. Some may have come before they were expected.
    bytes: u64,
    is_odd: bool,
}

#[derive(Clone, Copy)]
struct Located {
    /// Its generic one.
    address: u64,
    variable: usize,
    offset: usize,
}

impl Located {
    fn buffer<'p>(self, path: &'p mut Path) -> &'p Buffer {
        &path.region(Target::Shared(self.variable)).0.buffer
    }

    fn phase(self, path: &Path, is_odd: bool) -> Flag {
        (self.address + u64::from(is_odd), path.block.clock.first_thread)
    }
}

impl Counts {
    fn from_bits(bits: u64) -> Self {
        let count = |index: u32| bits >> (index * COUNT_BITS) & PhaseOp::COUNT_MASK;
        Self { pending: count(0), expected: count(1), bytes: count(2), is_odd: count(3) != 0 }
    }

    fn to_bits(self) -> u64 {
        let counts = [self.is_odd.into(), self.bytes, self.expected, self.pending];
        counts.into_iter().fold(0, |bits, count| bits << COUNT_BITS | count & PhaseOp::COUNT_MASK)
    }

    fn after(self, arrivals: u64, more_bytes: u64) -> Self {
        match (self.pending.wrapping_sub(arrivals), self.bytes.wrapping_add(more_bytes) & PhaseOp::COUNT_MASK) {
            (0, 0) => Self { pending: self.expected, bytes: 0, is_odd: !self.is_odd, ..self },
            (pending, bytes) => Self { pending, bytes, ..self },
        }
    }
}

pub fn step(path: &mut Path, op: &PhaseOp, active: u32) {
    // As a plain access, it finds a bad address, and a use that is not ordered after `init`.
    access::access(path, &op.access, path.line(), active);
    let mut active = path.require_defined(op.value, active & path.group.lanes, Use::Branch);
    if let Action::Load(loaded) = &op.access.action {
        active = path.require_defined(Source::Register(loaded[0]), active, Use::Branch);
    }
    while active != 0 {
        // Mostly the lanes all do the same.
        let lane = first_lane(active);
        let (address, value) = (address_of(path, op, lane), path.value(op.value, lane));
        let alike =
            lanes_where(active, |other| (address_of(path, op, other), path.value(op.value, other)) == (address, value));
        active &= !match locate(path, address) {
            Some(barrier) => step_alike(path, op, barrier, value, alike),
            None => alike,
        };
    }
}

/// Gives the lanes that it has done. Those that would arrive after the phase has ended are left.
fn step_alike(path: &mut Path, op: &PhaseOp, barrier: Located, value: u64, mut lanes: u32) -> u32 {
    let (counts, count) =
        (Counts::from_bits(barrier.buffer(path).read(barrier.offset, 8)), value & PhaseOp::COUNT_MASK);
    let (mut result, all) = (0, count * u64::from(lanes.count_ones()));
    let new = match op.step {
        PhaseStep::Init => Some(Counts { pending: count, expected: count, bytes: 0, is_odd: false }),
        PhaseStep::Invalidate => None,
        PhaseStep::ExpectBytes => Some(counts.after(0, all)),
        PhaseStep::BringBytes => Some(counts.after(0, all.wrapping_neg())),
        PhaseStep::Arrive { .. } | PhaseStep::AwaitCopies { .. } => {
            let (each, bytes) =
                if let PhaseStep::Arrive { expects_bytes: true, .. } = op.step { (1, count) } else { (count, 0) };
            // Each lane is told how many were pending before it, which few ask.
            if each * u64::from(lanes.count_ones()) > counts.pending || op.tells_pending {
                lanes = 1 << first_lane(lanes);
            }
            let (flag, times) = (barrier.phase(path, counts.is_odd), u64::from(lanes.count_ones()));
            if let PhaseStep::AwaitCopies { are_bulk } = op.step {
                copies::await_at(path, lanes, flag, are_bulk);
            }
            path.grid.note_dependence_on_order();
            path.warp.clock.arrive_at_phase(&path.block.clock, &mut path.grid.channels, lanes, flag);
            result = counts.to_bits();
            let leaving = if let PhaseStep::Arrive { leaves: true, .. } = op.step { each * times } else { 0 };
            Some(
                Counts { expected: counts.expected.wrapping_sub(leaving), ..counts }.after(each * times, bytes * times),
            )
        }
        PhaseStep::Test { by_parity } => {
            let is_odd = if by_parity { value & 1 != 0 } else { Counts::from_bits(value).is_odd };
            let flag = barrier.phase(path, is_odd);
            if is_odd == counts.is_odd {
                path.warp.note_poll(path.group.next, (flag.0, 0));
            } else {
                each_lane(lanes).for_each(|lane| {
                    path.warp.clock.acquire(&path.block.clock, &path.grid.channels, lane, flag, Scope::Block)
                });
                copies::end_phase(path, flag);
                result = 1;
            }
            None
        }
    };
    if let Some(new) = new {
        barrier.buffer(path).write(barrier.offset, 8, new.to_bits());
        path.grid.changes += 1;
    }
    path.set(op.to, lanes, &splat(result), Undefined::NONE);
    lanes
}

fn address_of(path: &Path, op: &PhaseOp, lane: usize) -> u64 {
    match op.access.address {
        Address::Shared(base, offset) => {
            Window::Shared.address((path.value(base, lane).wrapping_add_signed(offset) as u32).into())
        }
        Address::Generic(base, offset) => path.value(base, lane).wrapping_add_signed(offset),
        Address::Frame(_) | Address::Parameter(_) => 0,
    }
}

/// `None` for a bad address, which has been reported.
fn locate(path: &mut Path, address: u64) -> Option<Located> {
    let Some((Target::Shared(variable), offset)) = target_of(path, address) else {
        let (what, line) = ("an mbarrier outside shared memory".into(), path.line());
        path.grid.halt(Stop::Unsupported { what, line });
        return None;
    };
    let is_inside = (0..=path.block.opened(variable)?.buffer.len() as i64 - 8).contains(&offset);
    is_inside.then_some(Located { address, variable, offset: offset as usize })
}
