//! Works out, lane by lane, where an address leads and whether the access may go there.

use super::arguments;
use super::block::Undefined;
use super::grid::Closed;
use super::launch::Stop;
use super::path::Path;
use super::{locals, stack, textures};
use crate::emulator::address::{NULL_REACH_BYTES, Window};
use crate::emulator::lanes::splat;
use crate::emulator::log::Key;
use crate::emulator::memory::Mark;
use crate::emulator::mistake::{Found, KernelMistake, Memory, Misuse, Touch, Verb};
use crate::emulator::program::{Action, MemoryOp, PointerOrigin};
use crate::emulator::region::Target;
use crate::rules::Space;

/// The most that cooperative groups keep for the tiles of one block.
const TILE_MEMORY_BYTES: i64 = 288;

pub enum Resolved {
    In(Target, i64),
    Stack(usize),
    Parameter(usize),
    /// It was a store of a child's argument, and has been made.
    Stored,
    /// It has been reported.
    Refused,
}

/// What is wrong, before it is described.
#[derive(Clone, Copy)]
enum Fault {
    OutOfBounds,
    Misaligned,
    Freed,
    HostMemory,
    Constant,
}

/// Where a generic address lies, if in memory that threads share.
pub fn target_of(path: &Path, address: u64) -> Option<(Target, i64)> {
    match Window::of(address, &path.grid.device.cuda.allocations)? {
        (Window::Allocation(id), offset) => Some((Target::Global(id), offset)),
        (Window::Shared, offset) => {
            let (variable, offset) = path.grid.program.shared_windows.of(offset as u64);
            Some((Target::Shared(variable), offset))
        }
        _ => None,
    }
}

pub fn resolve(path: &mut Path, op: &MemoryOp, lane: usize, address: u64) -> Resolved {
    let Some((target, offset)) = target_of(path, address) else { return resolve_private(path, op, lane, address) };
    let fault = match path.open(target) {
        Ok(None) => return wild(path, op, lane),
        Ok(Some(region)) if region.is_constant && op.verb() != Verb::Load => Fault::Constant,
        Ok(Some(region)) => match check_range(op, offset, region.buffer.len() as i64) {
            Some(fault) => fault,
            None => return Resolved::In(target, offset),
        },
        Err(Closed::Freed) => Fault::Freed,
        Err(Closed::HostMemory) => Fault::HostMemory,
        Err(Closed::NoRoom) => {
            path.grid.halt(Stop::OutOfMemory);
            path.drop_lanes(1 << lane);
            return Resolved::Refused;
        }
    };
    let (number, memory) = match target {
        Target::Global(id) => (id.index() as u64 * 2, Memory::Global(id)),
        Target::Shared(variable) => match path.block.opened(variable) {
            // An address that strays as far as another variable's window is still an overrun of its own.
            Some(region)
                if matches!(op.origin, PointerOrigin::Shared(own) if own == variable) || offset.abs() < 1 << 18 =>
            {
                (variable as u64 * 2 + 1, region.memory.clone())
            }
            _ => return wild(path, op, lane),
        },
    };
    refuse(path, op, lane, fault, (number, memory), offset)
}

fn check_range(op: &MemoryOp, offset: i64, len: i64) -> Option<Fault> {
    // One that starts inside and is misaligned faults for that, though its end may lie outside too.
    if (0..len).contains(&offset) && offset % i64::from(op.bytes()) != 0 {
        Some(Fault::Misaligned)
    } else {
        (offset < 0 || offset + i64::from(op.bytes()) > len).then_some(Fault::OutOfBounds)
    }
}

fn resolve_private(path: &mut Path, op: &MemoryOp, lane: usize, address: u64) -> Resolved {
    match Window::of(address, &path.grid.device.cuda.allocations) {
        Some((Window::Local, offset)) if op.verb() != Verb::Atomic => {
            let (start, len) = stack::bounds(path, op);
            let within = offset - i64::from(start);
            let is_inside = within >= 0 && within + i64::from(op.bytes()) <= len.into();
            let fault = match is_inside {
                true if offset % i64::from(op.bytes()) == 0 => return Resolved::Stack(offset as usize),
                true => Fault::Misaligned,
                false => Fault::OutOfBounds,
            };
            let named = locals::memory_at(path, start.into()).filter(|_| matches!(op.origin, PointerOrigin::Local(_)));
            let memory = named.map_or(Memory::Local { bytes: len.into(), variable: None }, |(memory, _)| memory);
            refuse(path, op, lane, fault, (0, memory), within)
        }
        Some((Window::Parameters, _)) if try_store_argument(path, op, lane, address) => Resolved::Stored,
        Some((Window::Parameters, offset)) => {
            if let is_local @ Some(_) = arguments::parents_memory(offset) {
                path.grid.child_log.used_parents_memory = is_local;
                path.grid.note_dependence_on_order();
                load_unknown(path, op, lane);
                return Resolved::Refused;
            }
            let len = path.grid.setup.argument_bytes();
            let fault =
                if op.verb() == Verb::Load { check_range(op, offset, len as i64) } else { Some(Fault::Constant) };
            match fault {
                Some(fault) => refuse(path, op, lane, fault, (0, Memory::Parameters { bytes: len as u64 }), offset),
                None => Resolved::Parameter(offset as usize),
            }
        }
        // From sm_80 on, the GPU sets that memory aside. Below that, the headers leave it null.
        Some((Window::Null, 0..TILE_MEMORY_BYTES)) if op.may_be_tile_memory && op.origin == PointerOrigin::Unknown => {
            let (what, line) = ("a tile of over 32 threads with no `block_tile_memory`".into(), path.line());
            path.grid.halt(Stop::Unsupported { what, line });
            path.drop_lanes(1 << lane);
            Resolved::Refused
        }
        Some((Window::Null, offset))
            if offset.unsigned_abs() < NULL_REACH_BYTES && !textures::is_in_texture_unit(path) =>
        {
            let (used_line, thread) = (path.line(), path.thread(lane));
            let heap_bytes = path.grid.device.cuda.heap_bytes;
            // What the launch was given, or found in a variable that it never set, came from no `malloc` of its own.
            let may_be_own = match op.origin {
                PointerOrigin::Parameter(_) => false,
                PointerOrigin::StoredIn(id) => path.grid.opened(id).is_some_and(|it| it.usage.is_changed),
                _ => true,
            };
            let found = match path.grid.failed_malloc {
                Some((bytes, line)) if may_be_own => {
                    Found::new(KernelMistake::HeapExhausted { bytes, heap_bytes, used_line }, line, thread)
                }
                _ => Found::new(KernelMistake::NullPointer { verb: op.verb(), origin: op.origin }, used_line, thread),
            };
            path.note(path.key(Key::NULL), 1, found);
            path.drop_lanes(1 << lane);
            Resolved::Refused
        }
        _ => wild(path, op, lane),
    }
}

/// False, with nothing done, if it is no store to the arguments of a child launch.
fn try_store_argument(path: &mut Path, op: &MemoryOp, lane: usize, address: u64) -> bool {
    let Action::Store(from) = &op.action else { return false };
    let values = Vec::from_iter(from.iter().map(|&it| (path.value(it, lane), path.undefined(it).in_lane(lane))));
    path.grid.nursery.as_mut().is_some_and(|it| it.buffers.store(address, op.element_bytes as usize, &values))
}

fn wild(path: &mut Path, op: &MemoryOp, lane: usize) -> Resolved {
    if textures::is_in_texture_unit(path) {
        textures::report(path, lane, Misuse::Handle);
        return Resolved::Refused;
    }
    let shared_name = match op.origin {
        PointerOrigin::Shared(variable) => Some(path.grid.program.shared[variable].name.clone()),
        _ => None,
    };
    path.report(1 << lane, KernelMistake::Wild { verb: op.verb(), origin: op.origin, shared_name });
    path.drop_lanes(1 << lane);
    Resolved::Refused
}

/// `memory` comes with a number that tells it from the others.
fn refuse(path: &mut Path, op: &MemoryOp, lane: usize, fault: Fault, memory: (u64, Memory), offset: i64) -> Resolved {
    let (number, memory) = memory;
    // Each thread may have a block of the heap to itself, and they all make the one mistake.
    let heap_block = |id| path.grid.device.cuda.allocations[id].space == Space::Heap;
    let number = if matches!(memory, Memory::Global(id) if heap_block(id)) { 0 } else { number };
    let freed_line = if let Memory::Global(id) = memory { path.grid.freed_lines.get(&id).copied() } else { None };
    let touch = Touch { verb: op.verb(), memory, offset, bytes: op.bytes(), element_bytes: op.element_bytes };
    let end = offset + i64::from(op.bytes());
    let mistake = match fault {
        Fault::OutOfBounds => KernelMistake::OutOfBounds { touch, furthest: end },
        Fault::Misaligned => KernelMistake::Misaligned(touch),
        Fault::Freed => KernelMistake::UseAfterFree { touch, freed_line },
        Fault::HostMemory => KernelMistake::HostMemory(touch),
        Fault::Constant => KernelMistake::StoreToConstant(touch),
    };
    let (key, found) = (path.key(number << 4 | fault as u64), Found::new(mistake, path.line(), path.thread(lane)));
    if let Some(Found { mistake: KernelMistake::OutOfBounds { furthest, .. }, .. }) = path.note(key, 1, found) {
        *furthest = end.max(*furthest);
    }
    match fault {
        // A GPU usually carries on, with whatever was there.
        Fault::OutOfBounds | Fault::Freed => load_unknown(path, op, lane),
        Fault::Misaligned | Fault::HostMemory | Fault::Constant => path.drop_lanes(1 << lane),
    }
    Resolved::Refused
}

fn load_unknown(path: &mut Path, op: &MemoryOp, lane: usize) {
    let registers = match &op.action {
        Action::Load(to) => &to[..],
        Action::Atomic(atomic) => atomic.to.as_slice(),
        Action::Store(_) => &[],
    };
    for &to in registers {
        path.set(to, 1 << lane, &splat(0), Undefined::of_lane(lane, Mark::UNKNOWN));
    }
}
