//! `mbarrier`: a barrier in shared memory, at which threads arrive and wait separately, phase after phase.
//!
//! Its eight bytes hold its counts. To arrive is to fence and set a flag, and to see the phase end is to read that flag.
//! Odd and even phases have a flag each, so a thread that is slow to look learns nothing of the next phase.

use super::block::Undefined;
use super::faults::target_of;
use super::launch::Stop;
use super::path::Path;
use super::{access, copies, order};
use crate::emulator::address::Window;
use crate::emulator::lanes::{WARP_THREADS, each_lane, split};
use crate::emulator::mistake::Use;
use crate::emulator::program::{Action, Address, PhaseOp, PhaseStep, Scope, Source};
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
    let (mut results, mut failed_test) = ([0; WARP_THREADS], None);
    if op.step == PhaseStep::AwaitCopies {
        for lane in each_lane(active) {
            if let Some((address, counts)) = read(path, op, lane) {
                copies::await_at(path, 1 << lane, phase(path, address, counts.is_odd));
            }
        }
    }
    if matches!(op.step, PhaseStep::Arrive { .. } | PhaseStep::AwaitCopies) && active != 0 {
        order::fence(path, active, Scope::Block);
    }
    for lane in each_lane(active) {
        let (Some((address, counts)), value) = (read(path, op, lane), path.value(op.value, lane)) else { continue };
        let new = match op.step {
            PhaseStep::Init => Counts { pending: value, expected: value, bytes: 0, is_odd: false },
            PhaseStep::ExpectBytes => counts.after(0, value),
            PhaseStep::BringBytes => counts.after(0, value.wrapping_neg()),
            PhaseStep::Invalidate => continue,
            PhaseStep::Arrive { .. } | PhaseStep::AwaitCopies => {
                let (flag, value) = (phase(path, address, counts.is_odd), value & PhaseOp::COUNT_MASK);
                let (count, bytes) =
                    if let PhaseStep::Arrive { expects_bytes: true, .. } = op.step { (1, value) } else { (value, 0) };
                path.warp.clock.release(&path.block.clock, &mut path.grid.channels, lane, (flag, 0), Scope::Block);
                results[lane] = counts.to_bits();
                let leaving = if let PhaseStep::Arrive { leaves: true, .. } = op.step { count } else { 0 };
                Counts { expected: counts.expected.wrapping_sub(leaving), ..counts }.after(count, bytes)
            }
            PhaseStep::Test { by_parity } => {
                let is_odd = if by_parity { value & 1 != 0 } else { Counts::from_bits(value).is_odd };
                if is_odd == counts.is_odd {
                    failed_test = Some((address, is_odd.into()));
                    continue;
                }
                let flag = phase(path, address, is_odd);
                path.warp.clock.acquire(&path.block.clock, &path.grid.channels, lane, flag, Scope::Block);
                copies::end_phase(path, flag);
                results[lane] = 1;
                continue;
            }
        };
        if let Some((target, offset)) = target_of(path, address) {
            path.region(target).0.buffer.write(offset as usize, 8, new.to_bits());
            path.grid.changes += 1;
        }
    }
    if let Some(seen) = failed_test {
        path.warp.note_poll(path.group.next, seen);
    }
    path.set(op.to, active, &split(&results), Undefined::NONE);
}

fn phase(path: &Path, address: u64, is_odd: bool) -> (u64, u32) {
    (address + u64::from(is_odd), path.block.clock.first_thread)
}

/// With its generic address. `None` if that is a bad one, which has been reported.
fn read(path: &mut Path, op: &PhaseOp, lane: usize) -> Option<(u64, Counts)> {
    let address = match op.access.address {
        Address::Shared(base, offset) => {
            Window::Shared.address((path.value(base, lane).wrapping_add_signed(offset) as u32).into())
        }
        Address::Generic(base, offset) => path.value(base, lane).wrapping_add_signed(offset),
        Address::Frame(_) | Address::Parameter(_) => 0,
    };
    let Some((Target::Shared(variable), offset)) = target_of(path, address) else {
        let (what, line) = ("an mbarrier outside shared memory".into(), path.line());
        path.grid.halt(Stop::Unsupported { what, line });
        return None;
    };
    let buffer = &path.block.opened(variable)?.buffer;
    let is_inside = (0..=buffer.len() as i64 - 8).contains(&offset);
    is_inside.then(|| (address, Counts::from_bits(buffer.read(offset as usize, 8))))
}
