//! The plain accesses that belong to a protocol of atomics, and so do not race with those atomics.
//!
//! There are two. A compare-and-swap loop starts from a plain load, and the swap fails if that value was stale. And
//! the thread whose atomic shows that it counted last may reset the counter with a plain store. Both are recognised
//! from the code, so the order in which threads happen to run plays no part.

use std::collections::{BTreeSet, HashSet};

use super::builder::register_of;
use super::flow::{Flow, Term};
use super::rank::successors;
use crate::emulator::program::{
    Action, Address, Callee, Instruction, MemoryOp, Op, PointerOrigin, Register, Source, Strength,
};
use crate::ptx::{self, Operand, Statement};

/// What an address is the sum of.
pub type Place = (Vec<Term>, i64);

/// By number: the functions that make a compare-and-swap, or call one that does.
pub fn swapping_functions(functions: &[ptx::Function]) -> HashSet<usize> {
    let mut names = HashSet::new();
    loop {
        let swaps = |statement: &Statement| {
            let Statement::Instruction(it) = statement else { return false };
            let is_swapping = |operand: &Operand| matches!(operand, Operand::Name(name, _) if names.contains(name));
            it.modifiers.contains(&"cas") || (it.opcode == "call" && it.operands.iter().any(is_swapping))
        };
        let unknown = functions.iter().filter(|it| !it.is_kernel && !names.contains(it.name));
        let found = Vec::from_iter(unknown.filter(|it| it.body.iter().flatten().any(swaps)).map(|it| it.name));
        if found.is_empty() {
            return (0..functions.len()).filter(|&number| names.contains(functions[number].name)).collect();
        }
        names.extend(found);
    }
}

/// Makes atomic each load whose value a compare-and-swap on the same place checks: the value is what the swap
/// expects, or it only decides whether to try.
pub fn mark_swap_loads(code: &mut [Instruction], flow: &Flow, swapping_functions: &HashSet<usize>) {
    let (mut swaps, mut passed_to_swaps, mut arguments) = (Vec::new(), HashSet::new(), Vec::new());
    for (at, instruction) in code.iter().enumerate() {
        match &instruction.op {
            Op::Memory(memory) => match (&memory.action, memory.address) {
                (Action::Atomic(atomic), _) if atomic.is_compare_and_swap => {
                    swaps.push((at, memory, register_of(atomic.operands[0])));
                }
                (Action::Store(from), Address::Frame(_)) if memory.bytes() == 8 => {
                    arguments.extend(register_of(from[0]))
                }
                _ => {}
            },
            Op::Call(call) => {
                let may_swap = match call.callee {
                    Callee::Function(number) => swapping_functions.contains(&number),
                    Callee::Pointer(_) => !swapping_functions.is_empty(),
                };
                if may_swap {
                    passed_to_swaps.extend(arguments.iter().map(|&argument| flow.origin(argument)));
                }
                arguments.clear();
            }
            _ => {}
        }
    }
    if swaps.is_empty() && passed_to_swaps.is_empty() {
        return;
    }
    let is_checked = |at: usize| {
        let Op::Memory(memory) = &code[at].op else { return false };
        let (Action::Load(to), Some((terms, offset))) = (&memory.action, place_of(memory, base_of(memory), flow))
        else {
            return false;
        };
        let copies = Vec::from_iter(to.iter().flat_map(|&part| flow.copies_of(part)));
        let is_tested = to.iter().any(|&part| flow.is_tested(part, 3));
        // A word may be loaded a member at a time.
        let is_within = |swap: &MemoryOp| {
            let room = i64::from(swap.bytes()) - i64::from(memory.bytes());
            place_of(swap, base_of(swap), flow)
                .is_some_and(|place| place.0 == terms && (0..=room.max(0)).contains(&(offset - place.1)))
        };
        let comes_before = |swap: usize| at < swap && !code[at..swap].iter().any(|it| matches!(it.op, Op::Barrier(_)));
        let is_checked_here = swaps.iter().filter(|swap| is_within(swap.1)).any(|&(swap, _, expected)| {
            expected.is_some_and(|it| copies.contains(&it)) || (is_tested && comes_before(swap))
        });
        // As with `-G`, where the swap is behind a call. The value goes there as an argument, or by reference.
        let is_in_frame = |at: usize| {
            let Op::Memory(it) = &code[at].op else { return false };
            matches!(it.address, Address::Frame(_)) || matches!(it.origin, PointerOrigin::Local(_))
        };
        let is_passed = copies.iter().flat_map(|&copy| flow.readers_of(copy)).any(is_in_frame);
        is_checked_here || (passed_to_swaps.contains(&memory.origin) && (is_passed || is_tested))
    };
    for at in Vec::from_iter((0..code.len()).filter(|&at| is_checked(at))) {
        if let Op::Memory(memory) = &mut code[at].op {
            memory.strength = Strength::Atomic;
        }
    }
}

/// `base` is the register of its address, if that is no constant.
pub fn place_of(memory: &MemoryOp, base: Option<Register>, flow: &Flow) -> Option<Place> {
    let (Address::Generic(_, offset) | Address::Shared(_, offset)) = memory.address else { return None };
    Some(match base {
        Some(base) => {
            let (terms, added) = flow.terms(Source::Register(base), 6);
            (terms, offset.wrapping_add(added))
        }
        None => (vec![Term::Pointer(memory.origin)], offset),
    })
}

fn base_of(memory: &MemoryOp) -> Option<Register> {
    let (Address::Generic(base, _) | Address::Shared(base, _)) = memory.address else { return None };
    register_of(base)
}

/// Sets `depends_on_atomic`. An atomic's result is followed through registers, through the branches that it decides,
/// and through a block's or a thread's own memory, taken as one place. Where `has_other_functions`, that memory may
/// hold a result from one of those.
pub fn mark_dependents(code: &mut [Instruction], flow: &Flow, has_other_functions: bool) {
    let mut tainted: HashSet<Register> = HashSet::new();
    let (mut is_memory_tainted, mut decided) = (has_other_functions, HashSet::new());
    loop {
        let before = (tainted.len(), is_memory_tainted, decided.len());
        for (at, facts) in flow.facts.iter().enumerate() {
            let guard = code[at].guard.map(|(predicate, _)| predicate);
            code[at].depends_on_atomic |= guard.is_some_and(|predicate| tainted.contains(&predicate));
            let mut spreads = code[at].depends_on_atomic || facts.inputs.iter().any(|it| tainted.contains(it));
            match &code[at].op {
                Op::Memory(memory) => {
                    let is_own = !matches!(memory.address, Address::Parameter(_))
                        && matches!(
                            memory.origin,
                            PointerOrigin::Unknown | PointerOrigin::Shared(_) | PointerOrigin::Local(_)
                        );
                    match memory.action {
                        Action::Atomic(_) => spreads = true,
                        Action::Load(_) => spreads |= is_own && is_memory_tainted,
                        Action::Store(_) => is_memory_tainted |= is_own && spreads,
                    }
                }
                Op::Branch(_) | Op::BranchIndexed { .. } | Op::Return | Op::Exit if spreads && decided.insert(at) => {
                    for dependent in until_paths_join(code, at) {
                        code[dependent].depends_on_atomic = true;
                    }
                }
                _ => {}
            }
            if spreads {
                tainted.extend(&facts.outputs);
            }
        }
        if before == (tainted.len(), is_memory_tainted, decided.len()) {
            return;
        }
    }
}

/// The instructions that only some of the paths from a branch go through. The path that is furthest behind is
/// followed until one is left. A path that ends joins no other.
fn until_paths_join(code: &[Instruction], branch: usize) -> HashSet<usize> {
    const END: (u32, usize) = (u32::MAX, usize::MAX);
    let (mut passed, mut paths) = (HashSet::new(), BTreeSet::new());
    let mut at = branch;
    loop {
        let next = successors(code, at).into_iter().filter(|next| !passed.contains(next));
        paths.extend(next.map(|next| (code[next].rank, next)));
        paths.extend(matches!(code[at].op, Op::Return | Op::Exit | Op::Trap).then_some(END));
        let Some((_, behind)) = paths.pop_first().filter(|_| !paths.is_empty()) else { return passed };
        passed.insert(behind);
        at = behind;
    }
}

/// Whether a loop looks at global memory that another block may change meanwhile.
pub fn may_wait_for_blocks(code: &[Instruction], loop_depths: &[u32]) -> bool {
    let polls = |instruction: &Instruction| match &instruction.op {
        Op::Memory(memory) if matches!(memory.address, Address::Generic(..)) => match &memory.action {
            Action::Load(_) => memory.strength != Strength::Plain,
            Action::Atomic(atomic) => atomic.to.is_some(),
            Action::Store(_) => false,
        },
        Op::Fence(_) => true,
        _ => false,
    };
    code.iter().zip(loop_depths).any(|(instruction, &depth)| depth > 0 && polls(instruction))
}
