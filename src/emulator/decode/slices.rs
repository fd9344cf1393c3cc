//! What the code says about one instruction, for naming the cause of a mistake that a run has shown there.
//!
//! It follows registers back to where their values come from, which is a *backward slice* (Weiser, 1984), or forward to
//! where they go. Every writer of a register counts, on whichever path. No finding rests on this: it only explains.

use std::collections::HashSet;
use std::ops::Range;

use super::atomics::{Place, place_of};
use super::flow::Flow;
use crate::emulator::program::{
    Action, Address, Arithmetic, Facts, Instruction, MemoryOp, Op, Program, Register, Role, Source, Special, Strength,
    Verb,
};

/// What an index is computed from.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Index {
    /// By axis: `threadIdx` and `blockIdx`.
    pub threads: [bool; 3],
    pub blocks: [bool; 3],
    /// A value from memory, or from a caller.
    pub has_data: bool,
    /// A quotient, a remainder or some bits of a thread's number, so that several threads are meant to share it.
    pub is_folded: bool,
    pub has_loop: bool,
    /// The axis and the line, if `blockIdx` is added to `threadIdx` with no factor.
    pub unscaled_block: Option<(usize, u32)>,
}

/// The code of one function. Instructions keep their numbers in the program.
pub struct Slices<'a> {
    code: &'a [Instruction],
    flow: Flow<'a>,
    entry: usize,
}

impl Index {
    /// It is sums and products of a thread's coordinates, and so is meant to give each thread an element of its own.
    pub fn is_by_thread(self) -> bool {
        !self.has_data && !self.is_folded && (0..3).any(|axis| self.uses(axis))
    }

    pub fn uses(self, axis: usize) -> bool {
        self.threads[axis] || self.blocks[axis]
    }
}

impl<'a> Slices<'a> {
    /// Of the function that has this instruction.
    pub fn around(program: &'a Program, instruction: usize) -> Self {
        let entries = || program.functions.iter().filter_map(|function| function.entry);
        let entry = entries().filter(|&entry| entry <= instruction).max().unwrap_or(0);
        let end = entries().filter(|&entry| entry > instruction).min().unwrap_or(program.code.len());
        Self { code: &program.code[entry..end], flow: Flow::new(&program.facts[entry..end]), entry }
    }

    pub fn of_kernel(program: &'a Program, symbol: &str) -> Option<Self> {
        Some(Self::around(program, program.functions[program.kernel(symbol)?].entry?))
    }

    pub fn all(&self) -> Range<usize> {
        self.entry..self.entry + self.code.len()
    }

    pub fn access(&self, at: usize) -> Option<&'a MemoryOp> {
        let Op::Memory(op) = &self.code.get(at.checked_sub(self.entry)?)?.op else { return None };
        Some(op)
    }

    pub fn reads(&self, special: Special) -> bool {
        self.flow.facts.iter().any(|facts| facts.special == Some(special))
    }

    /// Of the address of this access.
    pub fn index(&self, access: usize) -> Index {
        self.sources(self.address(access).into_iter().collect())
    }

    /// The store, if this access is one half of an update: a load, and a store to the same place that depends on it.
    pub fn update(&self, at: usize) -> Option<usize> {
        let is_update = |load, store| self.has_verbs(load, store) && self.checks(load, store);
        match self.access(at)?.verb() {
            Verb::Store => (self.entry..at).rev().any(|load| is_update(load, at)).then_some(at),
            Verb::Load => (at..self.all().end).find(|&store| is_update(at, store)),
            Verb::Atomic => None,
        }
    }

    /// Whether a load is of the place that `change` then changes, and gives its value or decides whether it happens.
    pub fn checks(&self, load: usize, change: usize) -> bool {
        load < change
            && self.place(load).is_some_and(|it| Some(it) == self.place(change))
            && !self.has_barrier(load..change)
            && (self.is_tested(load) || self.feeds(load, change))
    }

    /// Whether a load is of the place that `change` has just changed.
    pub fn rereads(&self, change: usize, load: usize) -> bool {
        self.place(load).is_some_and(|it| Some(it) == self.place(change)) && !self.has_barrier(change..load)
    }

    /// Whether what it loads goes into the address of a store.
    pub fn gives_index(&self, load: usize) -> bool {
        let reached = self.forward(load, |_| true);
        let is_made = |register| self.flow.writers_at(register).any(|at| reached.contains(&(self.entry + at)));
        let is_store = |at| self.access(at).is_some_and(|op| op.verb() == Verb::Store);
        reached.iter().any(|&at| is_store(at) && self.address(at).is_some_and(is_made))
    }

    /// Whether what the one gives goes into the other.
    pub fn feeds(&self, from: usize, to: usize) -> bool {
        self.all().contains(&from) && self.forward(from, |_| true).contains(&to)
    }

    /// As `feeds`, by sums alone.
    pub fn adds_to(&self, from: usize, to: usize) -> bool {
        self.forward(from, |facts| facts.arithmetic == Arithmetic::Sum).contains(&to)
    }

    /// Whether a store is in a loop, or in what was one before it was unrolled.
    pub fn is_in_rounds(&self, store: usize) -> bool {
        let is_twin = |at: usize| {
            at != store
                && self.access(at).is_some_and(|op| op.verb() == Verb::Store)
                && self.place(at) == self.place(store)
        };
        self.loop_around(store..store).is_some() || self.all().any(is_twin)
    }

    pub fn has_barrier(&self, among: Range<usize>) -> bool {
        among.into_iter().any(|at| matches!(self.code[at - self.entry].op, Op::Barrier(_)))
    }

    /// The innermost loop that has all of these in it.
    pub fn loop_around(&self, inner: Range<usize>) -> Option<Range<usize>> {
        (inner.end..self.all().end).find_map(|at| match self.code[at - self.entry] {
            Instruction { op: Op::Branch(top), is_loop: true, .. } if top <= inner.start => Some(top..at),
            _ => None,
        })
    }

    /// Whether what it loads is tested in a loop, as in a search.
    pub fn may_end_loop(&self, load: usize) -> bool {
        self.is_tested(load) && self.loop_around(load..load).is_some()
    }

    /// Whether it waits for a flag, takes a lock, or acts on a ticket.
    pub fn has_handshake(&self) -> bool {
        self.all().any(|at| self.access(at).is_some_and(|op| op.strength != Strength::Plain) && self.is_tested(at))
    }

    pub fn has_call(&self) -> bool {
        self.code.iter().any(|instruction| matches!(instruction.op, Op::Call(_)))
    }

    /// The accesses whose addresses come from this product. `None` unless it is of a thread's number, and gives an
    /// address or a bound. One that only passes 2^31 `needs_sign`, since it is right as long as it stays unsigned.
    pub fn indexed_by(&self, product: usize, needs_sign: bool) -> Option<Vec<usize>> {
        let passes = |facts: &Facts| !matches!(facts.arithmetic, Arithmetic::Other | Arithmetic::Bits);
        let (sources, reached) = (self.sources(self.facts(product).inputs.clone()), self.forward(product, passes));
        let values = reached.iter().chain([&product]).map(|&at| self.facts(at)).filter(|facts| passes(facts));
        let values = HashSet::<Register>::from_iter(values.flat_map(|facts| facts.outputs.clone()));
        let accesses = Vec::from_iter(self.all().filter(|&at| self.address(at).is_some_and(|it| values.contains(&it))));
        let any_reached = |test: fn(&Facts) -> bool| reached.iter().any(|&at| test(self.facts(at)));
        let is_bound = any_reached(|it| it.role == Role::Compare);
        let is_of_thread = !sources.has_data && (0..3).any(|axis| sources.uses(axis)) && !reached.contains(&product);
        let wraps = !needs_sign || any_reached(|it| it.takes_sign);
        (is_of_thread && wraps && (is_bound || !accesses.is_empty())).then_some(accesses)
    }

    fn is_tested(&self, at: usize) -> bool {
        self.facts(at).outputs.iter().any(|&output| self.flow.is_tested(output, 3))
    }

    fn facts(&self, at: usize) -> &'a Facts {
        &self.flow.facts[at - self.entry]
    }

    fn place(&self, access: usize) -> Option<Place> {
        place_of(self.access(access)?, self.address(access), &self.flow)
    }

    fn has_verbs(&self, load: usize, store: usize) -> bool {
        [load, store].map(|at| self.access(at).map(MemoryOp::verb)) == [Some(Verb::Load), Some(Verb::Store)]
    }

    /// By its first number, which the code itself no longer has. An address is an access's last input.
    fn address(&self, access: usize) -> Option<Register> {
        let (Address::Generic(Source::Register(_), _) | Address::Shared(Source::Register(_), _)) =
            self.access(access)?.address
        else {
            return None;
        };
        self.facts(access).inputs.last().copied()
    }

    /// The instructions that use its result, and theirs in turn if they `pass` it on.
    fn forward(&self, from: usize, passes: impl Fn(&Facts) -> bool) -> HashSet<usize> {
        let (mut reached, mut waiting) = (HashSet::new(), self.facts(from).outputs.clone());
        while let Some(register) = waiting.pop() {
            for at in self.flow.readers_of(register).map(|at| self.entry + at) {
                if reached.insert(at) && passes(self.facts(at)) {
                    waiting.extend(&self.facts(at).outputs);
                }
            }
        }
        reached
    }

    fn sources(&self, registers: Vec<Register>) -> Index {
        let mut index = Index::default();
        // Each with whether it has been folded on its way to the index.
        let (mut seen, mut waiting) = (HashSet::new(), Vec::from_iter(registers.into_iter().map(|it| (it, false))));
        while let Some((register, is_folded)) = waiting.pop() {
            if !seen.insert((register, is_folded)) {
                continue;
            }
            index.has_loop |= self.flow.writers_at(register).nth(1).is_some();
            for at in self.flow.writers_at(register).map(|at| self.entry + at) {
                let facts = self.facts(at);
                match facts.special {
                    Some(Special::Thread(axis)) => index.threads[axis] = true,
                    Some(Special::Block(axis)) => index.blocks[axis] = true,
                    Some(Special::Lane | Special::Warp) => (index.threads[0], index.is_folded) = (true, true),
                    _ => {}
                }
                index.is_folded |= is_folded && matches!(facts.special, Some(Special::Thread(_) | Special::Block(_)));
                index.unscaled_block = index.unscaled_block.or_else(|| self.unscaled_block(at));
                // A load of eight bytes is most likely that of the array's own pointer.
                let is_pointer =
                    |op: &MemoryOp| op.bytes() == 8 && !op.is_float && matches!(op.action, Action::Load(_));
                if self.access(at).is_some_and(|op| !is_pointer(op)) {
                    index.has_data = true;
                    continue;
                }
                let folds = matches!(facts.arithmetic, Arithmetic::Quotient | Arithmetic::Bits);
                waiting.extend(facts.inputs.iter().map(|&input| (input, is_folded || folds)));
            }
        }
        index
    }

    fn unscaled_block(&self, sum: usize) -> Option<(usize, u32)> {
        let terms = self.terms(sum, 6);
        let adds_both =
            |&axis: &usize| [Special::Thread(axis), Special::Block(axis)].iter().all(|it| terms.contains(it));
        (0..3).find(adds_both).map(|axis| (axis, self.code[sum - self.entry].line))
    }

    /// The special registers that this instruction adds up, as they are.
    fn terms(&self, at: usize, hops: u32) -> Vec<Special> {
        let facts = self.facts(at);
        if facts.arithmetic != Arithmetic::Sum || hops == 0 {
            return Vec::new();
        }
        let writers = facts.inputs.iter().filter_map(|&input| self.flow.writers_at(input).next());
        writers.flat_map(|at| self.terms(self.entry + at, hops - 1)).chain(facts.special).collect()
    }
}
