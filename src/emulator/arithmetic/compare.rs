//! Comparing, classifying and selecting.

use super::ieee::{self, Format};
use super::instruction::Operand::{A, D, Pred};
use super::instruction::{Instruction, Operand};
use super::types::{BoolOp, Modifiers};

const SET: &[Operand] = &[D, A, A];
const SET_COMBINED: &[Operand] = &[D, A, A, Pred];
const TEST: &[Operand] = &[Pred, D];

pub const INSTRUCTIONS: &[Instruction] = &[
    setp("setp eq|ne $bits"),
    setp("setp $cmp s16|s32|s64"),
    setp("setp $ucmp u16|u32|u64"),
    setp("setp $fcmp ftz? f16x2|f32"),
    Instruction::new("setp $fcmp ftz? f16", &[Pred, D, D], setp_p),
    setp("setp $fcmp bf16x2|f64"),
    Instruction::new("setp $fcmp bf16", &[Pred, D, D], setp_p),
    setp_combined("setp eq|ne and|or|xor $bits"),
    setp_combined("setp $cmp and|or|xor s16|s32|s64"),
    setp_combined("setp $ucmp and|or|xor u16|u32|u64"),
    setp_combined("setp $fcmp and|or|xor ftz? f16x2|f32"),
    Instruction::new("setp $fcmp and|or|xor ftz? f16", &[Pred, D, D, Pred], setp_p),
    setp_combined("setp $fcmp and|or|xor f64"),
    Instruction::new("set eq|ne u32|s32|f32 $bits", SET, set),
    Instruction::new("set $cmp u32|s32|f32 s16|s32|s64", SET, set),
    Instruction::new("set $ucmp u32|s32|f32 u16|u32|u64", SET, set),
    Instruction::new("set $fcmp ftz? u32|s32|f32 f32", SET, set),
    Instruction::new("set $fcmp u32|s32|f32 f64", SET, set),
    Instruction::new("set $fcmp ftz? u16|s16|u32|s32|f16 f16", SET, set),
    Instruction::new("set $fcmp ftz? u32|s32|f16x2 f16x2", SET, set),
    Instruction::new("set $fcmp u16|s16|u32|s32 bf16", SET, set),
    Instruction::new("set $fcmp u32|s32|bf16x2 bf16x2", SET, set),
    Instruction::new("set $fcmp bf16 bf16", SET, set),
    Instruction::new("set eq|ne and|or|xor u32|s32|f32 $bits", SET_COMBINED, set),
    Instruction::new("set $cmp and|or|xor u32|s32|f32 s16|s32|s64", SET_COMBINED, set),
    Instruction::new("set $ucmp and|or|xor u32|s32|f32 u16|u32|u64", SET_COMBINED, set),
    Instruction::new("set $fcmp and|or|xor ftz? u32|s32|f32 f32", SET_COMBINED, set),
    Instruction::new("set $fcmp and|or|xor u32|s32|f32 f64", SET_COMBINED, set),
    Instruction::new("selp b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64", &[D, D, D, Pred], selp),
    Instruction::new("slct b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64 s32", &[D, D, D, A], slct),
    Instruction::new("slct ftz? b16|b32|b64|u16|u32|u64|s16|s32|s64|f32|f64 f32", &[D, D, D, A], slct),
    Instruction::new("testp finite f32|f64", TEST, |m, [a, ..]| read(m, a).is_finite().into()),
    Instruction::new("testp infinite f32|f64", TEST, |m, [a, ..]| read(m, a).is_infinite().into()),
    Instruction::new("testp number f32|f64", TEST, |m, [a, ..]| (!read(m, a).is_nan()).into()),
    Instruction::new("testp notanumber f32|f64", TEST, |m, [a, ..]| read(m, a).is_nan().into()),
    // PTX counts zero as normal.
    Instruction::new("testp normal f32|f64", TEST, |m, [a, ..]| (read(m, a).is_finite() && !is_subnormal(m, a)).into()),
    Instruction::new("testp subnormal f32|f64", TEST, |m, [a, ..]| is_subnormal(m, a).into()),
];

const fn setp(syntax: &'static str) -> Instruction {
    Instruction::new(syntax, &[Pred, D, D], setp_p).with_second(setp_q)
}

const fn setp_combined(syntax: &'static str) -> Instruction {
    Instruction::new(syntax, &[Pred, D, D, Pred], setp_p).with_second(setp_q)
}

fn setp_p(m: &Modifiers, [a, b, c, _]: [u64; 4]) -> u64 {
    combine(m, holds(m, a, b), c).into()
}

/// The opposite of `p`, except that with pairs it is the upper halves' result.
fn setp_q(m: &Modifiers, [a, b, c, _]: [u64; 4]) -> u64 {
    let outcome = if m.atype.is_pair() { holds(m, a >> 16, b >> 16) } else { !holds(m, a, b) };
    combine(m, outcome, c).into()
}

fn set(m: &Modifiers, [a, b, c, _]: [u64; 4]) -> u64 {
    let truth = if m.dtype.is_float() { ieee::write(m, 1.0) } else { u64::MAX };
    let result = |a, b| if combine(m, holds(m, a, b), c) { truth } else { 0 };
    if m.atype.is_pair() { (result(a >> 16, b >> 16) << 16) | (result(a, b) & 0xffff) } else { result(a, b) }
}

fn selp(_: &Modifiers, [a, b, c, _]: [u64; 4]) -> u64 {
    if c == 1 { a } else { b }
}

fn slct(m: &Modifiers, [a, b, c, _]: [u64; 4]) -> u64 {
    let is_first = if m.atype.is_float() { read(m, c) >= 0.0 } else { c as i64 >= 0 };
    if is_first { a } else { b }
}

/// Of pairs, it compares the lower halves.
fn holds(m: &Modifiers, a: u64, b: u64) -> bool {
    if m.atype.is_float() {
        m.comparison.holds(read(m, a), read(m, b))
    } else {
        m.comparison.holds(m.atype.integer(a), m.atype.integer(b))
    }
}

fn combine(m: &Modifiers, outcome: bool, predicate: u64) -> bool {
    match m.bool_op {
        None => outcome,
        Some(BoolOp::And) => outcome & (predicate == 1),
        Some(BoolOp::Or) => outcome | (predicate == 1),
        Some(BoolOp::Xor) => outcome ^ (predicate == 1),
    }
}

fn is_subnormal(m: &Modifiers, a: u64) -> bool {
    let magnitude = read(m, a).abs();
    magnitude > 0.0 && magnitude < Format::of(m.atype).min_normal
}

fn read(m: &Modifiers, register: u64) -> f64 {
    ieee::read(m.atype, register, m.ftz)
}
