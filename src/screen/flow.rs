//! What a kernel's calls and branches say about the checks that it needs.

use std::collections::{BTreeSet, HashSet};

use crate::emulator::program::{Address, Callee, Instruction, Op, Program, Verb};
use crate::emulator::successors;

/// A function's instructions, each with its place in the program.
pub fn code_of(program: &Program, function: usize) -> impl Iterator<Item = (usize, &Instruction)> {
    let function = &program.functions[function];
    let len = function.statement_ends.last().map_or(0, |&end| end as usize);
    program.code.iter().enumerate().skip(function.entry.unwrap_or(0)).take(len)
}

/// The kernel and all that it calls, each after its callees. `None` if there is recursion, or a call through a pointer.
pub fn reachable(program: &Program, kernel: usize) -> Option<Vec<usize>> {
    const MAX_DEPTH: usize = 64;
    fn visit(program: &Program, function: usize, depth: usize, order: &mut Vec<usize>) -> Option<()> {
        for (_, instruction) in code_of(program, function) {
            match &instruction.op {
                Op::Call(call) if let Callee::Function(callee) = call.callee => {
                    if !order.contains(&callee) {
                        visit(program, callee, Some(depth + 1).filter(|&it| it < MAX_DEPTH)?, order)?;
                    }
                }
                Op::Call(_) => return None,
                _ => {}
            }
        }
        order.push(function);
        Some(())
    }
    let mut order = Vec::new();
    visit(program, kernel, 0, &mut order).map(|()| order)
}

/// The kernel's instructions that may run between the same two barriers as a store to shared memory. No other load from
/// there can race. `not_shared` are the generic accesses that are known to go elsewhere.
pub fn beside_shared_stores(program: &Program, kernel: usize, not_shared: &HashSet<usize>) -> BTreeSet<usize> {
    let may_store = |at: &usize| match &program.code[*at].op {
        Op::Memory(op) if op.verb() != Verb::Load => match op.address {
            Address::Shared(..) => true,
            Address::Generic(..) => !not_shared.contains(at),
            Address::Frame(_) | Address::Parameter(_) => false,
        },
        Op::Call(_) => true,
        _ => false,
    };
    let after_barriers =
        code_of(program, kernel).filter(|(_, it)| matches!(it.op, Op::Barrier(_))).map(|(at, _)| at + 1);
    let starts = program.functions[kernel].entry.into_iter().chain(after_barriers);
    starts
        .map(|start| until_barriers(program, start))
        .filter(|stretch| stretch.iter().any(may_store))
        .flatten()
        .collect()
}

fn until_barriers(program: &Program, start: usize) -> HashSet<usize> {
    let (mut seen, mut open) = (HashSet::new(), vec![start]);
    while let Some(at) = open.pop() {
        let is_end = matches!(program.code[at], Instruction { op: Op::Barrier(_), guard: None, .. });
        if seen.insert(at) && !is_end {
            open.extend(successors(&program.code, at));
        }
    }
    seen
}
