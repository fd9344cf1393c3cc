//! Readies a decoded function to be run quickly. It changes no result, and no count of instructions.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::builder::Builder;
use super::rank::successors;
use crate::emulator::arithmetic::Operation;
use crate::emulator::program::{Action, Address, Compute, Instruction, Op, Preset, Register};

/// Gives the function's hoisted operations.
pub fn prepare(builder: &mut Builder, is_kernel: bool) -> Vec<Operation> {
    preset_arguments(builder);
    let lives = lives(builder);
    // Hoisting would set a variable that only some paths set, and unoptimised code is run to find those.
    let mut hoisted = if is_kernel && !builder.common.is_unoptimised { hoist(builder) } else { Vec::new() };
    let fixed = HashSet::<Register>::from_iter(hoisted.iter().map(Operation::to));
    let unset = lives.iter().filter(|(register, life)| life.may_be_unset && !fixed.contains(register));
    builder.presets.extend(unset.map(|(&register, _)| (register, Preset::Cleared)));
    builder.presets.sort_by_key(|(_, preset)| preset.differs_by_block());

    let mut rows = share_rows(lives.into_iter().filter(|(register, _)| !fixed.contains(register)));
    let mut renumber = |register: &mut Register| *register = rows.of(*register);
    builder.presets.iter_mut().for_each(|(register, _)| renumber(register));
    hoisted.iter_mut().for_each(|operation| operation.for_each_register(&mut renumber));
    builder.code.iter_mut().for_each(|instruction| instruction.for_each_register(&mut renumber));
    builder.rows = rows.count;
    hoisted
}

/// For the code of a whole program: notes its straight runs and its loops, and gives the operations.
pub fn pack(code: &mut [Instruction]) -> Vec<Operation> {
    let mut operations = Vec::new();
    for instruction in code.iter_mut() {
        instruction.first_operation = operations.len() as u32;
        if let (Op::Compute(compute), None) = (&instruction.op, instruction.guard)
            && compute.is_plain()
        {
            operations.push(compute.operation.clone());
        }
    }
    for at in (0..code.len()).rev() {
        let is_plain = matches!(&code[at].op, Op::Compute(compute) if compute.is_plain());
        if (is_plain || matches!(code[at].op, Op::Nothing)) && code[at].guard.is_none() {
            let next = code.get(at + 1).filter(|next| next.rank == code[at].rank + 1 && next.straight < u16::MAX);
            let (straight, operations) = next.map_or((0, 0), |next| (next.straight, next.operations));
            code[at].straight = straight + 1;
            code[at].operations = operations + u16::from(is_plain);
        } else if let Op::Branch(target) = code[at].op {
            code[at].is_loop = code[target].rank <= code[at].rank;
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

/// Where a register is used. Code is cut into *stretches* at the targets of jumps, so each is entered only at its top.
struct Life {
    /// From the first instruction that names it to the last.
    first: usize,
    last: usize,
    /// The stretch that surely wrote it last, or 0 if the code that every thread starts with does.
    written_in: Option<usize>,
    may_be_unset: bool,
    /// The stretch that it is used in, if there is only one.
    only_in: Option<usize>,
}

fn lives(builder: &Builder) -> BTreeMap<Register, Life> {
    let code = &builder.code;
    let jumps = (0..code.len()).flat_map(|at| successors(code, at).into_iter().filter(move |&to| to != at + 1));
    let targets = HashSet::<usize>::from_iter(jumps);
    let (mut lives, mut stretch, mut is_start) = (BTreeMap::new(), 1, true);
    for (at, (instruction, facts)) in code.iter().zip(&builder.facts).enumerate() {
        if targets.contains(&at) {
            (stretch, is_start) = (stretch + 1, false);
        }
        let guard = instruction.guard.map(|(predicate, _)| predicate);
        let inputs = facts.inputs.iter().copied().chain(guard).map(|input| (input, false));
        for (register, is_written) in inputs.chain(facts.outputs.iter().map(|&output| (output, true))) {
            let new = Life { first: at, last: at, written_in: None, may_be_unset: false, only_in: Some(stretch) };
            let life = lives.entry(register).or_insert(new);
            (life.last, life.only_in) = (at, life.only_in.filter(|&only| only == stretch));
            if !is_written {
                life.may_be_unset |= life.written_in.is_none_or(|by| by != 0 && by != stretch);
            } else if guard.is_none() && life.written_in != Some(0) {
                life.written_in = Some(if is_start { 0 } else { stretch });
            }
        }
        is_start &= successors(code, at) == [at + 1];
    }
    lives
}

/// Each register's place among the rows of the frame.
#[derive(Default)]
struct Rows {
    places: HashMap<Register, u32>,
    count: u32,
}

impl Rows {
    /// One that has no place yet gets rows of its own.
    fn of(&mut self, register: Register) -> Register {
        let row = *self.places.entry(register).or_insert_with(|| {
            self.count += 1 + u32::from(register.is_wide);
            self.count - 1 - u32::from(register.is_wide)
        });
        Register { row, ..register }
    }
}

/// PTX has a new register for nearly every value, and a block's would not fit in the CPU's cache. So those that live
/// within one stretch take turns at a few rows.
fn share_rows(lives: impl Iterator<Item = (Register, Life)>) -> Rows {
    let mut short = Vec::from_iter(lives.filter(|(_, life)| life.only_in.is_some() && !life.may_be_unset));
    short.sort_by_key(|(_, life)| life.first);
    let (mut rows, mut in_use, mut vacant) = (Rows::default(), BTreeSet::new(), [Vec::new(), Vec::new()]);
    for (register, life) in short {
        while in_use.first().is_some_and(|&(last, _): &(usize, Register)| last < life.first) {
            if let Some((_, ended)) = in_use.pop_first() {
                vacant[usize::from(ended.is_wide)].push(ended.row);
            }
        }
        if let Some(row) = vacant[usize::from(register.is_wide)].pop() {
            rows.places.insert(register, row);
        }
        in_use.insert((life.last, rows.of(register)));
    }
    rows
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
        if let (Op::Compute(compute), None) = (&instruction.op, instruction.guard)
            && let Compute { operation, from, .. } = &**compute
            && writes.get(&operation.to()) == Some(&1)
            && compute.is_plain()
            && operation.second.is_none()
            && !operation.is_inexact
            && from.iter().all(|source| fixed.contains(&source.register()))
        {
            fixed.insert(operation.to());
            hoisted.push(operation.clone());
            instruction.op = Op::Nothing;
        }
    }
    hoisted
}
