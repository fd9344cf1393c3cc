//! Float arithmetic in every format: what is exact or correctly rounded, and then what is approximate.

use std::cmp::Ordering;

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};

use super::ieee::{self, each_half, propagate_nan};
use super::instruction::{BINARY, Instruction, TERNARY, UNARY};
use super::types::{Modifiers, Rounding, Type};

pub const INSTRUCTIONS: &[Instruction] = &[
    Instruction::new("add rn? ftz? sat? f16|f16x2", BINARY, |m, sources| each_half(m, sources, add)),
    Instruction::new("add rn? bf16|bf16x2", BINARY, |m, sources| each_half(m, sources, add)),
    Instruction::new("add $rnd? ftz? sat? f32", BINARY, add),
    Instruction::new("add $rnd? f64", BINARY, add),
    Instruction::new("sub rn? ftz? sat? f16|f16x2", BINARY, |m, sources| each_half(m, sources, sub)),
    Instruction::new("sub rn? bf16|bf16x2", BINARY, |m, sources| each_half(m, sources, sub)),
    Instruction::new("sub $rnd? ftz? sat? f32", BINARY, sub),
    Instruction::new("sub $rnd? f64", BINARY, sub),
    Instruction::new("mul rn? ftz? sat? f16|f16x2", BINARY, |m, sources| each_half(m, sources, mul)),
    Instruction::new("mul rn? bf16|bf16x2", BINARY, |m, sources| each_half(m, sources, mul)),
    Instruction::new("mul $rnd? ftz? sat? f32", BINARY, mul),
    Instruction::new("mul $rnd? f64", BINARY, mul),
    Instruction::new("fma rn ftz? sat? f16|f16x2", TERNARY, |m, sources| each_half(m, sources, fma)),
    Instruction::new("fma rn ftz? relu f16|f16x2", TERNARY, |m, sources| each_half(m, sources, fma)),
    Instruction::new("fma rn relu? bf16|bf16x2", TERNARY, |m, sources| each_half(m, sources, fma)),
    Instruction::new("fma $rnd ftz? sat? f32", TERNARY, fma),
    Instruction::new("fma $rnd f64", TERNARY, fma),
    Instruction::new("mad $rnd ftz? sat? f32", TERNARY, fma),
    Instruction::new("mad $rnd f64", TERNARY, fma),
    Instruction::new("div $rnd ftz? f32", BINARY, div),
    Instruction::new("div $rnd f64", BINARY, div),
    Instruction::new("rcp $rnd ftz? f32", UNARY, rcp),
    Instruction::new("rcp $rnd f64", UNARY, rcp),
    Instruction::new("sqrt $rnd ftz? f32", UNARY, sqrt),
    Instruction::new("sqrt $rnd f64", UNARY, sqrt),
    Instruction::new("abs ftz? f16|f16x2|f32", UNARY, |m, sources| each_half(m, sources, abs)),
    Instruction::new("abs bf16|bf16x2|f64", UNARY, |m, sources| each_half(m, sources, abs)),
    Instruction::new("neg ftz? f16|f16x2|f32", UNARY, |m, sources| each_half(m, sources, neg)),
    Instruction::new("neg bf16|bf16x2|f64", UNARY, |m, sources| each_half(m, sources, neg)),
    Instruction::new("min ftz? NaN? f16|f16x2|f32", BINARY, |m, sources| each_half(m, sources, min)),
    Instruction::new("min ftz? NaN? xorsign abs f16|f16x2|f32", BINARY, |m, sources| each_half(m, sources, min)),
    Instruction::new("min NaN? bf16|bf16x2", BINARY, |m, sources| each_half(m, sources, min)),
    Instruction::new("min NaN? xorsign abs bf16|bf16x2", BINARY, |m, sources| each_half(m, sources, min)),
    Instruction::new("min f64", BINARY, min),
    Instruction::new("max ftz? NaN? f16|f16x2|f32", BINARY, |m, sources| each_half(m, sources, max)),
    Instruction::new("max ftz? NaN? xorsign abs f16|f16x2|f32", BINARY, |m, sources| each_half(m, sources, max)),
    Instruction::new("max NaN? bf16|bf16x2", BINARY, |m, sources| each_half(m, sources, max)),
    Instruction::new("max NaN? xorsign abs bf16|bf16x2", BINARY, |m, sources| each_half(m, sources, max)),
    Instruction::new("max f64", BINARY, max),
    Instruction::new("copysign f32|f64", BINARY, |m, [a, b, ..]| (a & m.dtype.top_bit()) | (b & !m.dtype.top_bit())),
];

pub fn add(m: &Modifiers, [a, b, ..]: [u64; 4]) -> u64 {
    write(m, sum(m, read(m, a), read(m, b)), [b, a, 0])
}

fn sub(m: &Modifiers, [a, b, ..]: [u64; 4]) -> u64 {
    write(m, sum(m, read(m, a), -read(m, b)), [b, a, 0])
}

fn mul(m: &Modifiers, [a, b, ..]: [u64; 4]) -> u64 {
    let (x, y) = (read(m, a), read(m, b));
    let product = match directed(m) {
        None => x * y,
        Some(round) => native(soft(x).mul_r(soft(y), round).value),
    };
    write(m, product, [b, a, 0])
}

fn fma(m: &Modifiers, [a, b, c, _]: [u64; 4]) -> u64 {
    let (x, y, z) = (read(m, a), read(m, b), read(m, c));
    let result = match directed(m) {
        None if matches!(m.dtype, Type::F32 | Type::BF16) => sum_rounded_to_odd(x * y, z),
        None => x.mul_add(y, z),
        Some(round) => native(soft(x).mul_add_r(soft(y), soft(z), round).value),
    };
    write(m, result, [b, c, a])
}

fn div(m: &Modifiers, [a, b, ..]: [u64; 4]) -> u64 {
    write(m, quotient(m, read(m, a), read(m, b)), [a, b, 0])
}

fn rcp(m: &Modifiers, [a, ..]: [u64; 4]) -> u64 {
    write(m, quotient(m, 1.0, read(m, a)), [a, 0, 0])
}

fn sqrt(m: &Modifiers, [a, ..]: [u64; 4]) -> u64 {
    let x = read(m, a);
    let nearest = x.sqrt();
    // rustc_apfloat has no square root. The scale keeps a small root's excess from underflowing.
    let scale = if x < 1.0 { (1u128 << 127) as f64 } else { 1.0 };
    let excess = || (nearest * scale).mul_add(nearest * scale, -x * scale * scale);
    let root = match m.rounding {
        Rounding::Zero | Rounding::Down if excess() > 0.0 => nearest.next_down(),
        Rounding::Up if excess() < 0.0 => nearest.next_up(),
        _ => nearest,
    };
    write(m, root, [a, 0, 0])
}

fn abs(m: &Modifiers, [a, ..]: [u64; 4]) -> u64 {
    write(m, read(m, a).abs(), [a, 0, 0])
}

fn neg(m: &Modifiers, [a, ..]: [u64; 4]) -> u64 {
    write(m, -read(m, a), [a, 0, 0])
}

fn min(m: &Modifiers, sources: [u64; 4]) -> u64 {
    choose(m, sources, Ordering::Less)
}

fn max(m: &Modifiers, sources: [u64; 4]) -> u64 {
    choose(m, sources, Ordering::Greater)
}

/// A number usually beats a NaN, and -0 is less than +0.
fn choose(m: &Modifiers, [a, b, ..]: [u64; 4], wanted: Ordering) -> u64 {
    let [x, y] = [a, b].map(|it| if m.xorsign { read(m, it).abs() } else { read(m, it) });
    let is_first = if x.is_nan() || y.is_nan() { y.is_nan() != m.prefers_nan } else { x.total_cmp(&y) == wanted };
    let chosen = if is_first { x } else { y };
    write(m, if m.xorsign && (a ^ b) & m.dtype.top_bit() != 0 { -chosen } else { chosen }, [b, a, 0])
}

fn read(m: &Modifiers, register: u64) -> f64 {
    ieee::read(m.dtype, register, m.ftz)
}

/// `nan_order` lists the sources in the order in which `f64` takes their payloads.
fn write(m: &Modifiers, result: f64, nan_order: [u64; 3]) -> u64 {
    if m.dtype == Type::F64 { propagate_nan(result, nan_order) } else { ieee::write(m, result) }
}

fn sum(m: &Modifiers, x: f64, y: f64) -> f64 {
    match directed(m) {
        None => x + y,
        Some(round) => native(soft(x).add_r(soft(y), round).value),
    }
}

fn quotient(m: &Modifiers, x: f64, y: f64) -> f64 {
    match directed(m) {
        None => x / y,
        Some(round) => native(soft(x).div_r(soft(y), round).value),
    }
}

/// An inexact sum gets an odd last digit, so that rounding it again cannot mistake it for a tie.
#[inline(always)]
pub fn sum_rounded_to_odd(x: f64, y: f64) -> f64 {
    let sum = x + y;
    let (larger, smaller) = if x.abs() > y.abs() { (x, y) } else { (y, x) };
    let lost = smaller - (sum - larger);
    let is_even = sum.to_bits() & 1 == 0;
    if is_even && lost > 0.0 {
        sum.next_up()
    } else if is_even && lost < 0.0 {
        sum.next_down()
    } else {
        sum
    }
}

/// `None` where the host's own arithmetic rounds as asked.
pub fn directed(m: &Modifiers) -> Option<Round> {
    match m.rounding {
        Rounding::Nearest => None,
        Rounding::Zero => Some(Round::TowardZero),
        Rounding::Down => Some(Round::TowardNegative),
        Rounding::Up => Some(Round::TowardPositive),
    }
}

fn soft(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

pub fn native(value: Double) -> f64 {
    f64::from_bits(value.to_bits() as u64)
}

/// PTX promises only a bound on the error of these. We give the nearest value to the true one, and follow the hardware on
/// zeros, infinities, NaNs and subnormals.
pub const APPROXIMATE: &[Instruction] = &[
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
    Instruction::new("ex2 approx ftz bf16|bf16x2", UNARY, |m, sources| {
        each_half(m, sources, |m, [a, ..]| apply(m, a, f64::exp2))
    }),
    Instruction::new("tanh approx f16|f16x2|bf16|bf16x2|f32", UNARY, |m, sources| {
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
