//! Loads and stores of what only one thread sees: its local memory, and the kernel's parameters.

use super::path::Path;
use super::registers::Undefined;
use crate::emulator::lanes::{WARP_THREADS, each_lane};
use crate::emulator::program::{Action, MemoryOp, Source};

/// The same in every lane, and never undefined.
#[inline(always)]
pub fn load_parameter(path: &mut Path, op: &MemoryOp, offset: usize, active: u32) {
    let (Action::Load(to), bytes) = (&op.action, op.element_bytes as usize) else { return };
    for (index, &to) in to.iter().enumerate() {
        let value = extend(path.grid.arguments.read(offset + index * bytes, bytes), op);
        path.set(to, active, &[value; WARP_THREADS], Undefined::NONE);
    }
}

/// `offset` is within each lane's stack.
pub fn access(path: &mut Path, op: &MemoryOp, offset: usize, active: u32) {
    let bytes = op.element_bytes as usize;
    let element = |index: usize| offset + index * bytes;
    match &op.action {
        Action::Load(to) => {
            for (index, &to) in to.iter().enumerate() {
                let (row, at, mut undefined) = (path.row(to), element(index), Undefined::NONE);
                for lane in each_lane(active) {
                    let stack = &path.warp.stacks[lane];
                    undefined = undefined.or(Undefined::of_lane(lane, stack.mark_of(at..at + bytes)));
                    path.warp.registers.values[row][lane] = extend(stack.read(at, bytes), op);
                }
                path.warp.registers.set_undefined(row, active, undefined);
            }
        }
        Action::Store(from) => {
            from.iter().enumerate().for_each(|(index, &from)| store(path, element(index), bytes, from, active))
        }
        // A GPU has no atomics on local memory, so `access` lets none through.
        Action::Atomic(_) => {}
    }
}

fn store(path: &mut Path, at: usize, bytes: usize, from: Source, active: u32) {
    let undefined = path.undefined(from);
    for lane in each_lane(active) {
        let value = path.values(from)[lane];
        path.warp.stacks[lane].write(at, bytes, value, undefined.in_lane(lane));
    }
}

#[inline(always)]
pub fn extend(value: u64, op: &MemoryOp) -> u64 {
    let unused = 64 - 8 * op.element_bytes;
    if op.is_signed { ((value << unused) as i64 >> unused) as u64 } else { value }
}
