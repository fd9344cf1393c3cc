//! The instructions for which PTX promises only a bound on the error.
//!
//! We give the nearest value to the true one, and follow the hardware on zeros, infinities, NaNs and subnormals.

use super::float::{div, rcp, read, sqrt, write};
use super::ieee::each_half;
use super::instruction::{BINARY, Instruction, UNARY};
use super::modifiers::Modifiers;

pub const INSTRUCTIONS: &[Instruction] = &[
    Instruction::new("div approx ftz? f32", BINARY, div_approx),
    Instruction::new("div full ftz? f32", BINARY, div),
    Instruction::new("rcp approx ftz? f32", UNARY, rcp),
    Instruction::new("rcp approx ftz f64", UNARY, |m, [a, ..]| on_upper_word(m, a, f64::recip)),
    Instruction::new("sqrt approx ftz? f32", UNARY, sqrt),
    Instruction::new("rsqrt approx ftz? f32", UNARY, |m, [a, ..]| apply(m, a, rsqrt)),
    Instruction::new("rsqrt approx f64", UNARY, |m, [a, ..]| apply(m, a, rsqrt)),
    Instruction::new("rsqrt approx ftz f64", UNARY, |m, [a, ..]| on_upper_word(m, a, rsqrt)),
    Instruction::new("sin approx ftz? f32", UNARY, |m, [a, ..]| apply(&Modifiers { ftz: true, ..*m }, a, f64::sin)),
    Instruction::new("cos approx ftz? f32", UNARY, |m, [a, ..]| apply(m, a, f64::cos)),
    Instruction::new("lg2 approx ftz? f32", UNARY, |m, [a, ..]| apply(m, a, f64::log2)),
    Instruction::new("ex2 approx ftz? f32", UNARY, |m, [a, ..]| apply(m, a, f64::exp2)),
    Instruction::new("ex2 approx f16|f16x2", UNARY, |m, sources| {
        each_half(m, sources, |m, [a, ..]| apply(m, a, f64::exp2))
    }),
    Instruction::new("tanh approx f16|f16x2|f32", UNARY, |m, sources| {
        each_half(m, sources, |m, [a, ..]| apply(m, a, f64::tanh))
    }),
];

fn apply(m: &Modifiers, a: u64, function: fn(f64) -> f64) -> u64 {
    write(m, function(read(m, a)), [a, 0, 0])
}

fn rsqrt(x: f64) -> f64 {
    x.sqrt().recip()
}

/// It multiplies by the reciprocal, which is zero where it would be subnormal.
fn div_approx(m: &Modifiers, [a, b, ..]: [u64; 4]) -> u64 {
    let (x, y) = (read(m, a), read(m, b));
    let is_huge = y.abs() > f64::from(f32::MIN_POSITIVE).recip();
    write(m, if is_huge { x * 0f64.copysign(y) } else { x / y }, [0; 3])
}

/// The seeds of the math library's Newton iterations read and write only the upper 32 bits.
fn on_upper_word(m: &Modifiers, a: u64, function: fn(f64) -> f64) -> u64 {
    const UPPER_WORD: u64 = 0xffff_ffff_0000_0000;
    let result = function(read(m, a & UPPER_WORD));
    if result.is_nan() { 0x7fff_ffff_0000_0000 } else { read(m, result.to_bits()).to_bits() & UPPER_WORD }
}
