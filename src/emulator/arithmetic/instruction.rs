//! A row in a table of instructions: its syntax, its operands' types and what it computes in one lane.
//!
//! The syntax alone decides which forms are supported, and the tests enumerate it, so no form goes unchecked.

use super::types::{Modifiers, Type};

/// Sources come extended by their types, and the result is then extended by its own.
pub type Compute = fn(&Modifiers, [u64; 4]) -> u64;

pub struct Instruction {
    /// The opcode, then a word for each modifier: `a|b` is a choice, `$name` is one of `CHOICES`, and `?` makes either
    /// optional.
    syntax: &'static str,
    /// The destination, then the sources.
    pub operands: &'static [Operand],
    pub compute: Compute,
    /// The carry out, or the `q` of `setp p|q`.
    pub second: Option<Compute>,
}

/// Where an operand's type comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Operand {
    /// `Modifiers::dtype`.
    D,
    /// `Modifiers::atype`.
    A,
    /// Twice as wide as `D`.
    Wide,
    U32,
    Pred,
    /// The carry flag, which is not written among the operands.
    Carry,
}

pub const UNARY: &[Operand] = &[Operand::D; 2];
pub const BINARY: &[Operand] = &[Operand::D; 3];
pub const TERNARY: &[Operand] = &[Operand::D; 4];

const CHOICES: [(&str, &str); 10] = [
    ("$bits", "b16|b32|b64"),
    ("$int", "u16|u32|u64|s16|s32|s64"),
    ("$int32", "u32|s32"),
    ("$int32or64", "u32|u64|s32|s64"),
    ("$anyint", "u8|u16|u32|u64|s8|s16|s32|s64"),
    ("$rnd", "rn|rz|rm|rp"),
    ("$irnd", "rni|rzi|rmi|rpi"),
    ("$cmp", "eq|ne|lt|le|gt|ge"),
    ("$ucmp", "eq|ne|lt|le|gt|ge|lo|ls|hi|hs"),
    ("$fcmp", "eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan"),
];

/// One modifier's place in a syntax.
pub struct Slot {
    pub choices: Vec<&'static str>,
    pub is_optional: bool,
}

impl Instruction {
    pub const fn new(syntax: &'static str, operands: &'static [Operand], compute: Compute) -> Self {
        Self { syntax, operands, compute, second: None }
    }

    pub const fn with_second(self, second: Compute) -> Self {
        Self { second: Some(second), ..self }
    }

    pub fn opcode(&self) -> &'static str {
        self.syntax.split_once(' ').map_or(self.syntax, |(opcode, _)| opcode)
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.syntax.split(' ').skip(1).map(|word| {
            let required = word.trim_end_matches('?');
            let choices = CHOICES.iter().find(|(name, _)| *name == required).map_or(required, |(_, choices)| choices);
            Slot { choices: choices.split('|').collect(), is_optional: required != word }
        })
    }

    /// As in ptxas, types keep their order and the other modifiers may come in any.
    pub fn accepts(&self, modifiers: &[&str]) -> bool {
        let is_type = |name: &str| Type::parse(name).is_some();
        let mut unmatched = modifiers.to_vec();
        for slot in self.slots() {
            let position = if is_type(slot.choices[0]) {
                unmatched.iter().position(|name| is_type(name)).filter(|&next| slot.choices.contains(&unmatched[next]))
            } else {
                unmatched.iter().position(|name| slot.choices.contains(name))
            };
            if let Some(position) = position {
                unmatched.remove(position);
            } else if !slot.is_optional {
                return false;
            }
        }
        unmatched.is_empty()
    }
}

impl Operand {
    pub fn resolve(self, modifiers: &Modifiers) -> Type {
        match self {
            Self::D => modifiers.dtype,
            Self::A => modifiers.atype,
            Self::Wide => modifiers.dtype.widened(),
            Self::U32 => Type::Unsigned(32),
            Self::Pred | Self::Carry => Type::Pred,
        }
    }
}
