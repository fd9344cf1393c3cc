//! From an opcode and its modifiers to an operation, and running that on a warp.

use std::sync::Arc;

use super::instruction::{Compute, Instruction, Operand};
use super::types::{Modifiers, Type};
use super::vectorised::{self, Registers, WarpLoop};
use super::{bits, compare, convert, float, integer};
use crate::emulator::lanes::{Register, Row, each_lane};

/// One form of an instruction, not yet given its registers.
#[derive(Clone)]
pub struct Decoded {
    lane_loop: LaneLoop,
    warp_loop: Option<WarpLoop>,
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

#[derive(Clone)]
pub struct Operation {
    warp_loop: Option<WarpLoop>,
    registers: Registers,
    /// Takes the `q` of `setp p|q`, or the carry out.
    pub second: Option<Register>,
    /// A GPU may give other bits.
    pub is_inexact: bool,
    lane_loop: Arc<LaneLoop>,
}

/// The one loop that runs any form, straight from its table.
#[derive(Clone, Copy)]
struct LaneLoop {
    compute: Compute,
    second: Option<Compute>,
    modifiers: Modifiers,
    result: Type,
    sources: [Type; 4],
}

/// Takes `cvt.rzi.s32.f32` as `"cvt"` and `["rzi", "s32", "f32"]`. `None` for what is not arithmetic or not supported.
pub fn decode(opcode: &str, names: &[&str]) -> Option<Decoded> {
    let instruction = instructions().find(|row| row.opcode() == opcode && row.accepts(names))?;
    let modifiers = Modifiers::parse(names)?;
    let (destination, sources) = instruction.operands.split_first()?;
    let written = sources.iter().filter(|source| **source != Operand::Carry);
    let lane_loop = LaneLoop {
        compute: instruction.compute,
        second: instruction.second,
        modifiers,
        result: destination.resolve(&modifiers),
        sources: std::array::from_fn(|index| sources.get(index).map_or(Type::Pred, |of| of.resolve(&modifiers))),
    };
    Some(Decoded {
        lane_loop,
        warp_loop: vectorised::find(opcode, names),
        sources: written.map(|source| literal(source.resolve(&modifiers))).collect(),
        reads_carry: sources.contains(&Operand::Carry),
        writes_carry: names.contains(&"cc"),
        is_approximate: names.contains(&"approx") || names.contains(&"full"),
    })
}

/// A copy of all the bits that `to` has room for.
pub fn copy(to: Register, from: Register) -> Operation {
    let dtype = if to.is_wide { "u64" } else { "u32" };
    decode("cvt", &[dtype, dtype]).expect("a type converts to itself").bind(to, None, [from; 4])
}

pub fn instructions() -> impl Iterator<Item = &'static Instruction> {
    let tables = [
        integer::INSTRUCTIONS,
        bits::INSTRUCTIONS,
        compare::INSTRUCTIONS,
        convert::INSTRUCTIONS,
        float::INSTRUCTIONS,
        float::APPROXIMATE,
        integer::VIDEO,
    ];
    tables.into_iter().flatten()
}

impl Decoded {
    pub fn has_second(&self) -> bool {
        self.lane_loop.second.is_some()
    }

    /// Unused sources may be any register.
    pub fn bind(&self, to: Register, second: Option<Register>, from: [Register; 4]) -> Operation {
        let LaneLoop { result, sources, modifiers, .. } = self.lane_loop;
        let second = second.filter(|_| self.has_second());
        let sources_fit = from.iter().zip(sources).all(|(register, dtype)| register.is_wide || dtype.bits() < 64);
        let is_plain = second.is_none() && sources_fit && to.is_wide == (result.bits() == 64);
        Operation {
            warp_loop: if is_plain { self.warp_loop } else { None },
            registers: Registers { to, from, flushes_subnormals: modifiers.ftz },
            second,
            is_inexact: self.is_approximate,
            lane_loop: Arc::new(self.lane_loop),
        }
    }

    #[cfg(test)]
    pub fn unvectorised(&self) -> Self {
        Self { warp_loop: None, ..self.clone() }
    }
}

impl Operation {
    pub fn to(&self) -> Register {
        self.registers.to
    }

    pub fn for_each_register(&mut self, visit: &mut impl FnMut(&mut Register)) {
        let Registers { to, from, .. } = &mut self.registers;
        from.iter_mut().chain([to]).chain(&mut self.second).for_each(visit);
    }

    /// `rows` are those of the function's frame. Only the `active` lanes change.
    #[inline(always)]
    pub fn run(&self, rows: &mut [Row], active: u32) {
        if !self.warp_loop.is_some_and(|warp_loop| warp_loop.try_run(&self.registers, rows, active)) {
            self.run_each_lane(rows, active);
        }
    }

    #[inline(never)]
    fn run_each_lane(&self, rows: &mut [Row], active: u32) {
        let (LaneLoop { compute, second, modifiers, result, sources }, Registers { to, from, .. }) =
            (&*self.lane_loop, self.registers);
        let (result, extensions) = (result.extension(), sources.map(Type::extension));
        for lane in each_lane(active) {
            let source = |position: usize| extensions[position].apply(from[position].get(rows, lane));
            let sources = [source(0), source(1), source(2), source(3)];
            if let (Some(compute), Some(to)) = (second, self.second) {
                to.put(rows, lane, compute(modifiers, sources) & 1);
            }
            to.put(rows, lane, result.apply(compute(modifiers, sources)));
        }
    }
}

fn literal(source: Type) -> Literal {
    match source {
        Type::F32 => Literal::F32,
        Type::F64 => Literal::F64,
        _ => Literal::Integer,
    }
}
