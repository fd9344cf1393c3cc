//! Readies a decoded function to be run quickly. It changes no result, and no count of instructions.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::builder::Builder;
use super::rank::successors;
use crate::emulator::arithmetic::Operation;
use crate::emulator::program::{Action, Address, Compute, Instruction, Op, Preset, Register};

/// Gives the function's hoisted operations.
pub fn prepare(builder: &mut Builder, is_kernel: bool) -> Vec<Operation> {
    preset_arguments(builder);
    clear_unset_registers(builder);
    let hoisted = if is_kernel { hoist(builder) } else { Vec::new() };
    builder.presets.sort_by_key(|(_, preset)| preset.differs_by_block());
    hoisted
}

/// For the code of a whole program: sets `straight` and `first_operation`, and gives the operations.
pub fn pack(code: &mut [Instruction]) -> Vec<Operation> {
    let mut operations = Vec::new();
    for instruction in code.iter_mut() {
        instruction.first_operation = operations.len() as u32;
        if let (Op::Compute(compute), None) = (&instruction.op, instruction.guard) {
            operations.push(compute.operation.clone());
        }
    }
    for at in (0..code.len()).rev() {
        if matches!(code[at].op, Op::Compute(_) | Op::Nothing) && code[at].guard.is_none() {
            let next = code.get(at + 1).filter(|next| next.rank == code[at].rank + 1);
            code[at].straight = 1 + next.map_or(0, |next| next.straight);
        }
    }
    operations
}

/// Every warp loads the same from a kernel's parameter, so the load becomes a copy.
fn preset_arguments(builder: &mut Builder) {
    for at in 0..builder.code.len() {
        if let Op::Memory(memory) = &builder.code[at].op
            && let (Action::Load(to), Address::Parameter(offset)) = (&memory.action, memory.address)
            && let [to] = to[..]
        {
            let argument = Preset::Argument { offset, bytes: memory.element_bytes, is_signed: memory.is_signed };
            let from = builder.preset(argument);
            builder.code[at].op = builder.copy(to, from);
        }
    }
}

/// A register is surely set if the function's first basic block writes it, or the reader's own does.
fn clear_unset_registers(builder: &mut Builder) {
    let code = &builder.code;
    let jumps = (0..code.len()).flat_map(|at| successors(code, at).into_iter().filter(move |&to| to != at + 1));
    let targets = HashSet::<usize>::from_iter(jumps);
    // For each register, the basic block that last wrote it. A guarded branch ends only the first.
    let (mut written_in, mut block, mut unset) = (HashMap::new(), 0, BTreeSet::new());
    for (at, (instruction, facts)) in code.iter().zip(&builder.facts).enumerate() {
        block += usize::from(targets.contains(&at));
        let guard = instruction.guard.map(|(predicate, _)| predicate);
        let inputs = facts.inputs.iter().copied().chain(guard);
        unset.extend(inputs.filter(|input| written_in.get(input).is_none_or(|&by| by != 0 && by != block)));
        for &output in facts.outputs.iter().filter(|_| guard.is_none()) {
            written_in.entry(output).and_modify(|by| *by = if *by == 0 { 0 } else { block }).or_insert(block);
        }
        block += usize::from(block == 0 && successors(code, at) != [at + 1]);
    }
    builder.presets.extend(unset.into_iter().map(|register| (register, Preset::Cleared)));
}

/// Takes out the arithmetic whose result is the same in every block, such as all that follows from `threadIdx` alone.
fn hoist(builder: &mut Builder) -> Vec<Operation> {
    let mut writes: HashMap<Register, usize> = HashMap::new();
    for &output in builder.facts.iter().flat_map(|facts| &facts.outputs) {
        *writes.entry(output).or_default() += 1;
    }
    let fixed = builder.presets.iter().filter(|(_, preset)| !preset.differs_by_block());
    let (mut fixed, mut hoisted) = (HashSet::<Register>::from_iter(fixed.map(|(register, _)| *register)), Vec::new());
    for instruction in &mut builder.code {
        if let (Op::Compute(Compute { operation, from, .. }), None) = (&instruction.op, instruction.guard)
            && writes.get(&operation.to()) == Some(&1)
            && operation.second.is_none()
            && !operation.is_inexact
            && from.iter().all(|source| fixed.contains(&source.register()))
        {
            fixed.insert(operation.to());
            hoisted.push(operation.clone());
            instruction.op = Op::Nothing;
        }
    }
    builder.presets.retain(|(register, preset)| *preset != Preset::Cleared || !fixed.contains(register));
    hoisted
}
