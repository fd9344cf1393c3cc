//! Follows local variables that nothing has set, under `Scrutiny::Locals`.
//!
//! That only makes sense for code that was not optimised: the optimiser makes up values for such variables, and reads
//! unset registers of its own. Each starts as `Mark::NEVER_WRITTEN`. The first of the user's lines that computes with
//! one, or loads or stores one, makes it an undefined value like any other, which is only a mistake once it is used.

use super::block::Undefined;
use super::path::Path;
use crate::emulator::lanes::lanes_where;
use crate::emulator::log::Key;
use crate::emulator::memory::Mark;
use crate::emulator::mistake::{Memory, Touch, UndefinedValue, Verb};
use crate::emulator::program::{Action, Address, MemoryOp, Op, Role, Source};

/// How far after a load the mask of a bit-field is looked for.
const MAX_MASK_DISTANCE: usize = 4;

/// Before an instruction: looks at the registers that it computes with, or stores.
#[inline(never)]
pub fn check_inputs(path: &mut Path, op: &Op, active: u32) {
    let inputs = match op {
        Op::Compute(_) if path.grid.program.facts[path.group.next].role == Role::Copy => Vec::new(),
        Op::Compute(compute) => compute.from.to_vec(),
        Op::Memory(memory) => {
            let mut inputs = match &memory.action {
                Action::Load(_) => Vec::new(),
                Action::Store(from) => from.clone(),
                Action::Atomic(atomic) => atomic.operands.to_vec(),
            };
            if let Address::Generic(base, _) | Address::Shared(base, _) = memory.address {
                inputs.push(base);
            }
            inputs
        }
        _ => Vec::new(),
    };
    for input in inputs.into_iter().filter(|input| matches!(input, Source::Register(_))) {
        let (registers, frame, register) = (&path.warp.registers, path.group.frame, input.register());
        let is_unset = |lane: usize| registers.undefined(frame, register, 1 << lane).mark == Mark::NEVER_WRITTEN;
        let lanes = lanes_where(registers.undefined(frame, register, active).lanes, is_unset);
        if lanes != 0 {
            let mark = mark_for(path, lanes, UndefinedValue::Unset);
            path.warp.registers.set_undefined(frame, register, lanes, Undefined { lanes, mark });
        }
    }
}

/// The mark of a value that this lane loads from unset bytes of its stack.
#[inline(never)]
pub fn mark_of_load(path: &mut Path, op: &MemoryOp, lane: usize, at: usize) -> Mark {
    let (program, next) = (path.grid.program, path.group.next);
    // To set a bit-field loads its neighbours too.
    let is_masked = program.facts[next..].iter().take(MAX_MASK_DISTANCE).any(|later| {
        later.role == Role::Extract && later.inputs.iter().any(|it| program.facts[next].outputs.contains(it))
    });
    match memory_at(path, at as i64) {
        _ if is_masked => Mark::DEFINED,
        Some((memory, offset)) => {
            let bytes = op.element_bytes;
            let touch = Touch { verb: Verb::Load, memory, offset, bytes, element_bytes: bytes };
            mark_for(path, 1 << lane, UndefinedValue::Loaded(touch))
        }
        None => Mark::UNKNOWN,
    }
}

/// The named variable that has this byte of the stack, and the byte's place in it.
pub fn memory_at(path: &Path, at: i64) -> Option<(Memory, i64)> {
    let mut frames = path.group.callers.iter().map(|(frame, _)| frame).chain([&path.group.frame]);
    frames.find_map(|frame| {
        path.grid.program.functions[frame.function].locals.iter().find_map(|local| {
            let (offset, bytes) = (at - i64::from(frame.stack_start + local.slot.offset), local.slot.bytes.into());
            let variable = Some((local.name.clone(), local.element_bytes));
            (0..bytes as i64).contains(&offset).then_some((Memory::Local { bytes, variable }, offset))
        })
    })
}

/// The toolkit's own code answers for what it leaves unset.
fn mark_for(path: &mut Path, lanes: u32, value: UndefinedValue) -> Mark {
    let (program, line) = (path.grid.program, path.grid.program.code[path.group.next].line);
    if line == 0 || program.library_lines.contains(&line) {
        return Mark::UNKNOWN;
    }
    let detail = if value == UndefinedValue::Unset { Key::UNSET_REGISTER } else { Key::UNSET_STACK };
    path.note_undefined(Key { instruction: line as usize, detail }, lanes, value)
}
