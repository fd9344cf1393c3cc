//! From an opcode and its modifiers to the operations that run it.

use super::instruction::{Instruction, Operand};
use super::modifiers::Modifiers;
use super::operation::Operation;
use super::types::Type;
use super::{approximate, bits, compare, convert, float, integer, vectorised, video};

pub struct Decoded {
    pub result: Operation,
    /// From the same sources: the `q` of `setp p|q`, or the carry out when `writes_carry`.
    pub second: Option<Operation>,
    /// One for each written source operand, in order.
    pub sources: Vec<Literal>,
    /// The carry flag, 0 or 1, is then one more source, after those.
    pub reads_carry: bool,
    pub writes_carry: bool,
    /// The hardware's bits may differ from ours, within the error that PTX documents.
    pub is_approximate: bool,
}

/// How an immediate is encoded in a source's position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    Integer,
    F32,
    F64,
}

/// Takes `cvt.rzi.s32.f32` as `"cvt"` and `["rzi", "s32", "f32"]`. `None` for what is not arithmetic or not supported.
pub fn decode(opcode: &str, modifiers: &[&str]) -> Option<Decoded> {
    let mut decoded = decode_unvectorised(opcode, modifiers)?;
    let parsed = Modifiers::parse(modifiers)?;
    if let Some(warp_loop) = vectorised::find(opcode, modifiers, &parsed) {
        decoded.result = Operation::whole_warp(warp_loop);
    }
    Some(decoded)
}

pub fn decode_unvectorised(opcode: &str, modifiers: &[&str]) -> Option<Decoded> {
    let instruction = instructions().find(|row| row.opcode() == opcode && row.accepts(modifiers))?;
    let parsed = Modifiers::parse(modifiers)?;
    let (destination, sources) = instruction.operands.split_first()?;
    let written = sources.iter().filter(|source| **source != Operand::Carry);
    Some(Decoded {
        result: Operation::each_lane(instruction.compute, destination.resolve(&parsed), sources, parsed),
        second: instruction.second.map(|compute| Operation::each_lane(compute, Type::Pred, sources, parsed)),
        sources: written.map(|source| literal(source.resolve(&parsed))).collect(),
        reads_carry: sources.contains(&Operand::Carry),
        writes_carry: modifiers.contains(&"cc"),
        is_approximate: modifiers.contains(&"approx") || modifiers.contains(&"full"),
    })
}

pub fn instructions() -> impl Iterator<Item = &'static Instruction> {
    let tables = [
        integer::INSTRUCTIONS,
        bits::INSTRUCTIONS,
        compare::INSTRUCTIONS,
        convert::INSTRUCTIONS,
        float::INSTRUCTIONS,
        approximate::INSTRUCTIONS,
        video::INSTRUCTIONS,
    ];
    tables.into_iter().flatten()
}

fn literal(source: Type) -> Literal {
    match source {
        Type::F32 => Literal::F32,
        Type::F64 => Literal::F64,
        _ => Literal::Integer,
    }
}
