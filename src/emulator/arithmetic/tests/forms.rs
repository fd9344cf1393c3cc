//! Every supported form of every instruction, and what we compute for it.

use super::super::instruction::Instruction;
use super::super::operation::{Decoded, decode, instructions};
use super::super::types::{Modifiers, Type};
use super::operands::Sources;
use crate::emulator::lanes::{Register, Row, split};

/// The result, and the second result or 0.
pub type Outcome = [u64; 2];

pub struct Form {
    /// As PTX spells it.
    pub name: String,
    pub result: Type,
    /// With the carry flag last, if it is read. An atomic's first is the old value.
    pub sources: Vec<Type>,
    pub kind: Kind,
}

pub enum Kind {
    Arithmetic { decoded: Decoded },
    Atomic { update: fn(u64, u64, u64) -> u64, is_shared: bool },
}

pub fn all() -> Vec<Form> {
    instructions().flat_map(forms_of).chain(atomics()).collect()
}

impl Form {
    pub fn is_approximate(&self) -> bool {
        matches!(&self.kind, Kind::Arithmetic { decoded, .. } if decoded.is_approximate)
    }

    pub fn emulate(&self, operands: &[Sources]) -> Vec<Outcome> {
        match &self.kind {
            Kind::Atomic { update, .. } => operands.iter().map(|&[old, b, c, _]| [update(old, b, c), 0]).collect(),
            Kind::Arithmetic { decoded } => {
                let register = |row, is_wide| Register { row, is_wide };
                let (to, second) = (register(8, self.result.bits() == 64), register(10, false));
                let from = [0, 2, 4, 6].map(|row| register(row, true));
                let (fast, plain) = (decoded.bind(to, None, from), decoded.unvectorised().bind(to, Some(second), from));
                let result = |rows: &[Row], lane| self.result.extension().apply(to.get(rows, lane));
                let mut outcomes = Vec::with_capacity(operands.len());
                for warp in operands.as_chunks::<32>().0 {
                    let mut rows = [0, 1, 2, 3].map(|source| split(&warp.map(|sources| sources[source]))).concat();
                    rows.resize(11, Row::ZERO);
                    plain.run(&mut rows, u32::MAX);
                    outcomes.extend((0..32).map(|lane| [result(&rows, lane), second.get(&rows, lane)]));
                    // A few lanes at a time, since one rare case sends all that are active to the table.
                    for active in (0..8).map(|group| 0xf << (4 * group)) {
                        fast.run(&mut rows, active);
                    }
                    for (lane, [expected, _]) in outcomes[outcomes.len() - 32..].iter().enumerate() {
                        assert_eq!(result(&rows, lane), *expected, "{} vectorised, on {:x?}", self.name, warp[lane]);
                    }
                }
                outcomes
            }
        }
    }
}

fn forms_of(instruction: &Instruction) -> Vec<Form> {
    let mut spellings = vec![Vec::new()];
    for slot in instruction.slots() {
        let mut longer = if slot.is_optional { spellings.clone() } else { Vec::new() };
        for spelling in &spellings {
            longer.extend(slot.choices.iter().map(|choice| [spelling.as_slice(), &[*choice]].concat()));
        }
        spellings = longer;
    }
    spellings.iter().map(|modifiers| arithmetic(instruction, modifiers)).collect()
}

fn arithmetic(instruction: &Instruction, modifiers: &[&str]) -> Form {
    let opcode = instruction.opcode();
    let parsed = Modifiers::parse(modifiers).unwrap();
    let mut types = instruction.operands.iter().map(|operand| operand.resolve(&parsed));
    Form {
        name: format!("{opcode}.{}", modifiers.join(".")),
        result: types.next().unwrap(),
        sources: types.collect(),
        kind: Kind::Arithmetic { decoded: decode(opcode, modifiers).unwrap() },
    }
}

fn atomics() -> Vec<Form> {
    let mut forms = Vec::new();
    for (prefix, is_shared) in
        [("atom.global", false), ("atom.shared", true), ("red.global", false), ("red.shared", true)]
    {
        for operation in ["add", "inc", "dec", "min", "max", "and", "or", "xor", "exch", "cas"] {
            if prefix.starts_with("red") && matches!(operation, "exch" | "cas") {
                continue;
            }
            for dtype in
                ["b16", "b32", "b64", "u32", "u64", "s32", "s64", "f16", "f16x2", "bf16", "bf16x2", "f32", "f64"]
            {
                let Some(update) = super::super::atomic::atomic(operation, dtype, is_shared) else { continue };
                let noftz = if dtype.contains("f16") { ".noftz" } else { "" };
                let result = Type::parse(dtype).unwrap();
                forms.push(Form {
                    name: format!("{prefix}.{operation}{noftz}.{dtype}"),
                    result,
                    sources: vec![result; if operation == "cas" { 3 } else { 2 }],
                    kind: Kind::Atomic { update, is_shared },
                });
            }
        }
    }
    forms
}
