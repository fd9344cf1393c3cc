//! Loads and stores of what only one thread sees: its local memory, and the kernel's parameters.

use super::block::{Undefined, Warp, extend};
use super::locals;
use super::path::Path;
use crate::emulator::lanes::{Row, WARP_THREADS, each_lane, first_lane, splat, split};
use crate::emulator::memory::Mark;
use crate::emulator::program::{Action, MemoryOp, PointerOrigin, Register, Source};

/// The same in every lane, and never undefined.
pub fn load_parameter(path: &mut Path, op: &MemoryOp, offset: usize, active: u32) {
    let (Action::Load(to), bytes) = (&op.action, op.element_bytes as usize) else { return };
    for (index, &to) in to.iter().enumerate() {
        let value = extend(path.grid.setup.argument(offset + index * bytes, bytes), op.element_bytes, op.is_signed);
        path.set(to, active, &splat(value), Undefined::NONE);
    }
}

/// The start and the length of what the instruction may touch: its own array if that is known, or else the whole stack.
#[inline(always)]
pub fn bounds(path: &Path, op: &MemoryOp) -> (u32, u32) {
    let frame = path.group.frame;
    match op.origin {
        PointerOrigin::Local(array) => (frame.stack_start + array.offset, array.bytes),
        _ => (0, frame.stack_start + path.grid.program.functions[frame.function].frame_bytes),
    }
}

/// `offsets` are within each lane's stack.
#[inline(always)]
pub fn access(path: &mut Path, op: &MemoryOp, offsets: &Row, active: u32) {
    let (first, bytes) = (offsets.0[first_lane(active)] as usize, op.element_bytes as usize);
    let is_plain = bytes >= 4 && first.is_multiple_of(4) && path.warp.stack.is_all_defined();
    // Each word of an element is then one row of the stack.
    let has_rows = is_plain && offsets.is_uniform(active);
    match &op.action {
        Action::Load(to) => {
            for (index, &to) in to.iter().enumerate() {
                if !has_rows || (bytes == 4 && to.is_wide) {
                    load_each_lane(path, op, (offsets, index * bytes), to, active);
                    continue;
                }
                let words = &path.warp.stack.words[(first + index * bytes) / 4..];
                let values = [words[0], words[bytes / 8]];
                path.set(to, active, &values, Undefined::NONE);
            }
        }
        Action::Store(from) => {
            for (index, &from) in from.iter().enumerate() {
                if !has_rows || !path.warp.stack.is_all_defined() || path.undefined(from).lanes & active != 0 {
                    store_each_lane(path, bytes, (offsets, index * bytes), from, active);
                    continue;
                }
                let values = path.words(from).map(|row| *row);
                let words = &mut path.warp.stack.words[(first + index * bytes) / 4..];
                words[0].set(&values[0], active);
                if bytes == 8 {
                    words[1].set(&values[1], active);
                }
            }
        }
        // A GPU has no atomics on local memory, so `faults` lets none through.
        Action::Atomic(_) => {}
    }
}

#[inline(never)]
fn load_each_lane(path: &mut Path, op: &MemoryOp, (offsets, further): (&Row, usize), to: Register, active: u32) {
    let bytes = op.element_bytes as usize;
    let (mut values, mut undefined) = ([0; WARP_THREADS], Undefined::NONE);
    for lane in each_lane(active) {
        let (stack, at) = (&path.warp.stack, offsets.0[lane] as usize + further);
        values[lane] = extend(stack.read(lane, at, bytes), op.element_bytes, op.is_signed);
        if !stack.is_all_defined() {
            let mark = match stack.mark(lane, at, bytes) {
                Mark::NEVER_WRITTEN => locals::mark_of_load(path, op, lane, at),
                mark => mark,
            };
            undefined = undefined.or(Undefined::of_lane(lane, mark));
        }
    }
    path.set(to, active, &split(&values), undefined);
}

#[inline(never)]
fn store_each_lane(path: &mut Path, bytes: usize, (offsets, further): (&Row, usize), from: Source, active: u32) {
    let (undefined, Warp { registers, stack, .. }) = (path.undefined(from), &mut *path.warp);
    let rows = &registers.rows[path.group.frame.first_row..];
    for lane in each_lane(active) {
        let value = from.register().get(rows, lane);
        stack.write(lane, offsets.0[lane] as usize + further, bytes, value, undefined.in_lane(lane));
    }
}
