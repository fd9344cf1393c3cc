//! What a kernel's calls and branches say about the checks that it needs.

use std::collections::{BTreeSet, HashSet};

use crate::emulator::program::{Address, Callee, Instruction, Op, Program, Verb};
use crate::emulator::successors;
use crate::ptx::{Operand, Statement, names_in};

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
            let Op::Call(call) = &instruction.op else { continue };
            let (Callee::Function(callee), ..MAX_DEPTH) = (call.callee, depth) else { return None };
            if !order.contains(&callee) {
                visit(program, callee, depth + 1, order)?;
            }
        }
        order.push(function);
        Some(())
    }
    let mut order = Vec::new();
    visit(program, kernel, 0, &mut order).map(|()| order)
}

/// Itself, or in what it calls.
pub fn may_branch(program: &Program, function: usize) -> bool {
    let mut code = reachable(program, function).into_iter().flatten().flat_map(|it| code_of(program, it));
    code.any(|(_, it)| it.guard.is_some() || matches!(it.op, Op::BranchIndexed { .. }))
}

/// The compiler fetches it after every call, so it is used if that register is named again.
pub fn uses_result_of_printf(statements: &[Statement]) -> bool {
    let all = Vec::from_iter(statements.iter().filter_map(|it| match it {
        Statement::Instruction(instruction) => Some(instruction),
        _ => None,
    }));
    let mentions = |register: &Operand| {
        let mut count = 0;
        all.iter().for_each(|it| {
            names_in(&it.operands, &mut |name| count += usize::from(*register == Operand::Name(name, 0)))
        });
        count
    };
    let after_calls = all.windows(2).filter(|pair| pair[0].operands.contains(&Operand::Name("vprintf", 0)));
    after_calls
        .filter(|pair| pair[1].opcode == "ld")
        .any(|pair| pair[1].operands.first().is_some_and(|it| mentions(it) > 1))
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
