//! What a function's data flow says about its instructions: where each address comes from, which loads are meant to
//! race, and which results a GPU may round otherwise.

use std::collections::{BTreeSet, HashMap};

use super::builder::register_of;
use crate::emulator::program::{
    Action, Address, Facts, Instruction, Op, PointerOrigin, Register, Role, Slot, Source, Strength,
};

/// How many instructions back or forward a value is followed.
const MAX_HOPS: u32 = 24;

pub struct Flow<'a> {
    pub facts: &'a [Facts],
    writers: HashMap<Register, Vec<usize>>,
    readers: HashMap<Register, Vec<usize>>,
    /// Where each local array starts in the frame.
    array_starts: BTreeSet<u32>,
}

/// What is known of a value while it is being traced.
#[derive(Clone, Copy, PartialEq)]
enum Traced {
    /// It depends only on itself, as a loop's pointer does.
    Circular,
    From(PointerOrigin),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Term {
    Pointer(PointerOrigin),
    Value(Source),
}

pub fn annotate(code: &mut [Instruction], flow: &Flow, loop_depths: &[u32]) {
    let facts = flow.facts;
    for (at, instruction) in code.iter_mut().enumerate() {
        match &mut instruction.op {
            Op::Compute(compute) if facts[at].role == Role::FloatSum => {
                let is_product = |input| flow.writers_of(input).any(|writer| writer.role == Role::FloatProduct);
                compute.operation.is_inexact |= facts[at].inputs.iter().copied().any(is_product);
            }
            Op::Memory(memory) => {
                if let Address::Generic(Source::Register(base), _) | Address::Shared(Source::Register(base), _) =
                    memory.address
                {
                    memory.origin = flow.origin(base);
                }
                match &mut memory.action {
                    Action::Atomic(atomic) => atomic.to = atomic.to.filter(|to| flow.readers.contains_key(to)),
                    Action::Load(to) => {
                        // Comparing volatile shared data outside a loop is more often a reduction in lockstep.
                        let may_be_flag = !matches!(memory.address, Address::Shared(..)) || loop_depths[at] > 0;
                        let is_flag = memory.strength == Strength::Volatile && may_be_flag && flow.is_tested(to[0], 3);
                        if is_flag {
                            memory.strength = Strength::Atomic;
                        }
                    }
                    Action::Store(_) => {}
                }
            }
            _ => {}
        }
    }
}

impl<'a> Flow<'a> {
    pub fn new(facts: &'a [Facts]) -> Self {
        let mut flow = Self { facts, writers: HashMap::new(), readers: HashMap::new(), array_starts: BTreeSet::new() };
        for (at, Facts { outputs, inputs, role, .. }) in facts.iter().enumerate() {
            outputs.iter().for_each(|&output| flow.writers.entry(output).or_default().push(at));
            inputs.iter().for_each(|&input| flow.readers.entry(input).or_default().push(at));
            if let Role::Pointer(PointerOrigin::Local(array)) = role {
                flow.array_starts.insert(array.offset);
            }
        }
        flow
    }

    fn writers_of(&self, register: Register) -> impl Iterator<Item = &'a Facts> {
        self.writers_at(register).map(|at| &self.facts[at])
    }

    pub fn writers_at(&self, register: Register) -> impl Iterator<Item = usize> {
        self.writers.get(&register).into_iter().flatten().copied()
    }

    pub fn origin(&self, register: Register) -> PointerOrigin {
        match self.trace(register, &mut HashMap::new(), MAX_HOPS) {
            Traced::From(PointerOrigin::Local(array)) => {
                let end =
                    self.array_starts.range(array.offset + 1..array.end()).next().map_or(array.end(), |&next| next);
                PointerOrigin::Local(Slot { bytes: end - array.offset, ..array })
            }
            Traced::From(origin) => origin,
            Traced::Circular => PointerOrigin::Unknown,
        }
    }

    /// Every instruction that writes the register must agree.
    fn trace(&self, register: Register, seen: &mut HashMap<Register, Traced>, hops: u32) -> Traced {
        const UNKNOWN: Traced = Traced::From(PointerOrigin::Unknown);
        if let Some(&known) = seen.get(&register) {
            return known;
        }
        if hops == 0 || seen.len() > 256 {
            return UNKNOWN;
        }
        seen.insert(register, Traced::Circular);
        let mut agreed = Traced::Circular;
        for writer in self.writers_of(register).take(16) {
            let candidates = match writer.role {
                Role::Pointer(origin) => vec![Traced::From(origin)],
                Role::Copy | Role::Offset | Role::FixedOffset(_) => {
                    writer.inputs.iter().map(|&input| self.trace(input, seen, hops - 1)).collect()
                }
                Role::ScaledOffset(base) => {
                    Vec::from_iter(register_of(base).map(|base| self.trace(base, seen, hops - 1)))
                }
                _ => Vec::new(),
            };
            let mut pointers = candidates.iter().filter(|it| **it != UNKNOWN && **it != Traced::Circular);
            let traced = match (pointers.next(), pointers.next()) {
                (Some(&only), None) => only,
                (None, _) if candidates.contains(&Traced::Circular) => continue,
                _ => UNKNOWN,
            };
            agreed = if [Traced::Circular, traced].contains(&agreed) { traced } else { UNKNOWN };
        }
        if self.writers_of(register).count() > 16 {
            agreed = UNKNOWN;
        }
        seen.insert(register, agreed);
        agreed
    }

    /// Whether the value, or some of its bits, is compared.
    pub fn is_tested(&self, register: Register, hops: u32) -> bool {
        self.readers.get(&register).into_iter().flatten().take(16).map(|&at| &self.facts[at]).any(|reader| match reader
            .role
        {
            Role::Compare => true,
            Role::Copy | Role::Extract if hops > 0 => {
                reader.outputs.iter().any(|&output| self.is_tested(output, hops - 1))
            }
            _ => false,
        })
    }

    /// The instructions that read the register.
    pub fn readers_of(&self, register: Register) -> impl Iterator<Item = usize> {
        self.readers.get(&register).into_iter().flatten().copied()
    }

    /// The register, and those that its value or some of its bits are copied to.
    pub fn copies_of(&self, register: Register) -> Vec<Register> {
        let (mut copies, mut next) = (vec![register], 0);
        while next < copies.len().min(MAX_HOPS as usize) {
            for reader in self.readers_of(copies[next]).map(|at| &self.facts[at]) {
                if matches!(reader.role, Role::Copy | Role::Extract) {
                    copies.extend(Vec::from_iter(reader.outputs.iter().filter(|it| !copies.contains(it))));
                }
            }
            next += 1;
        }
        copies
    }

    /// The values and the number that an address is the sum of, so that two registers that hold one address look alike.
    pub fn terms(&self, address: Source, hops: u32) -> (Vec<Term>, i64) {
        let whole = (vec![Term::Value(address)], 0);
        let Source::Register(register) = address else { return whole };
        let mut writers = self.writers_of(register);
        let (Some(Facts { role, inputs, .. }), None) = (writers.next(), writers.next()) else { return whole };
        let mut sum = match (*role, inputs.len()) {
            (Role::Pointer(origin), _) => return (vec![Term::Pointer(origin)], 0),
            (Role::Copy, 1) | (Role::Offset, 2) if hops > 0 => (Vec::new(), 0),
            (Role::FixedOffset(offset), 1) if hops > 0 => (Vec::new(), offset),
            _ => return whole,
        };
        for (terms, offset) in inputs.iter().map(|&input| self.terms(Source::Register(input), hops - 1)) {
            sum = ([sum.0, terms].concat(), sum.1.wrapping_add(offset));
        }
        sum.0.sort();
        sum
    }
}
