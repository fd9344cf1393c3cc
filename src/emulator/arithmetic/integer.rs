//! Integer arithmetic: with and without the carry flag, and on the parts of a word.

use super::instruction::Operand::{Carry, D, U32, Wide};
use super::instruction::{BINARY, Instruction, Operand, TERNARY, UNARY};
use super::types::{Modifiers, Type};

pub const INSTRUCTIONS: &[Instruction] = &[
    Instruction::new("add $int", BINARY, |_, [a, b, ..]| a.wrapping_add(b)),
    Instruction::new("sub $int", BINARY, |_, [a, b, ..]| a.wrapping_sub(b)),
    Instruction::new("add sat s32", BINARY, |_, [a, b, ..]| saturating_add(a, b)),
    Instruction::new("sub sat s32", BINARY, |_, [a, b, ..]| saturating_add(a, b.wrapping_neg())),
    Instruction::new("mul lo $int", BINARY, |_, [a, b, ..]| a.wrapping_mul(b)),
    Instruction::new("mul hi $int", BINARY, |m, [a, b, ..]| mul_hi(m, a, b)),
    Instruction::new("mul wide u16|u32|s16|s32", &[Wide, D, D], |_, [a, b, ..]| a.wrapping_mul(b)),
    Instruction::new("mad lo $int", TERNARY, |_, [a, b, c, _]| a.wrapping_mul(b).wrapping_add(c)),
    Instruction::new("mad hi $int", TERNARY, |m, [a, b, c, _]| mul_hi(m, a, b).wrapping_add(c)),
    Instruction::new("mad hi sat s32", TERNARY, |m, [a, b, c, _]| saturating_add(mul_hi(m, a, b), c)),
    Instruction::new("mad wide u16|u32|s16|s32", &[Wide, D, D, Wide], |_, [a, b, c, _]| {
        a.wrapping_mul(b).wrapping_add(c)
    }),
    Instruction::new("mul24 lo $int32", BINARY, |m, [a, b, ..]| mul24(m, a, b)),
    Instruction::new("mul24 hi $int32", BINARY, |m, [a, b, ..]| mul24(m, a, b) >> 16),
    Instruction::new("mad24 lo $int32", TERNARY, |m, [a, b, c, _]| mul24(m, a, b).wrapping_add(c)),
    Instruction::new("mad24 hi $int32", TERNARY, |m, [a, b, c, _]| (mul24(m, a, b) >> 16).wrapping_add(c)),
    Instruction::new("mad24 hi sat s32", TERNARY, |m, [a, b, c, _]| {
        saturating_add((mul24(m, a, b) as i64 >> 16) as u64, c)
    }),
    Instruction::new("div $int", BINARY, div),
    Instruction::new("rem $int", BINARY, rem),
    Instruction::new("abs s16|s32|s64", UNARY, |_, [a, ..]| (a as i64).unsigned_abs()),
    Instruction::new("neg s16|s32|s64", UNARY, |_, [a, ..]| a.wrapping_neg()),
    Instruction::new("min $int", BINARY, |m, [a, b, ..]| m.dtype.integer(a).min(m.dtype.integer(b)) as u64),
    Instruction::new("max $int", BINARY, |m, [a, b, ..]| m.dtype.integer(a).max(m.dtype.integer(b)) as u64),
    Instruction::new("sad $int", TERNARY, sad),
    Instruction::new("dp4a $int32 $int32", &[U32; 4], dp4a),
    Instruction::new("dp2a lo $int32 $int32", &[U32; 4], |m, [a, b, c, _]| dp2a(m, a, b, c)),
    Instruction::new("dp2a hi $int32 $int32", &[U32; 4], |m, [a, b, c, _]| dp2a(m, a, b >> 16, c)),
    // The hardware subtracts by adding the complement, so its flag is set when there is no borrow. That shows when
    // `addc` follows `sub.cc`.
    Instruction::new("add cc $int32or64", BINARY, |_, [a, b, ..]| a.wrapping_add(b))
        .with_second(|m, [a, b, ..]| carry_out(m, a, b, 0)),
    Instruction::new("sub cc $int32or64", BINARY, |_, [a, b, ..]| a.wrapping_sub(b))
        .with_second(|m, [a, b, ..]| carry_out(m, a, !b, 1)),
    Instruction::new("mad lo cc $int32or64", TERNARY, |_, [a, b, c, _]| sum(a.wrapping_mul(b), c, 0))
        .with_second(|m, [a, b, c, _]| carry_out(m, a.wrapping_mul(b), c, 0)),
    Instruction::new("mad hi cc $int32or64", TERNARY, |m, [a, b, c, _]| sum(mul_hi(m, a, b), c, 0))
        .with_second(|m, [a, b, c, _]| carry_out(m, mul_hi(m, a, b), c, 0)),
    Instruction::new("addc $int32or64", &[D, D, D, Carry], addc),
    Instruction::new("addc cc $int32or64", &[D, D, D, Carry], addc)
        .with_second(|m, [a, b, carry, _]| carry_out(m, a, b, carry)),
    Instruction::new("subc $int32or64", &[D, D, D, Carry], subc),
    Instruction::new("subc cc $int32or64", &[D, D, D, Carry], subc)
        .with_second(|m, [a, b, carry, _]| carry_out(m, a, !b, carry)),
    Instruction::new("madc lo $int32or64", &[D, D, D, D, Carry], madc_lo),
    Instruction::new("madc lo cc $int32or64", &[D, D, D, D, Carry], madc_lo)
        .with_second(|m, [a, b, c, carry]| carry_out(m, a.wrapping_mul(b), c, carry)),
    Instruction::new("madc hi $int32or64", &[D, D, D, D, Carry], madc_hi),
    Instruction::new("madc hi cc $int32or64", &[D, D, D, D, Carry], madc_hi)
        .with_second(|m, [a, b, c, carry]| carry_out(m, mul_hi(m, a, b), c, carry)),
];

fn saturating_add(a: u64, b: u64) -> u64 {
    (a as i64 + b as i64).clamp(i32::MIN.into(), i32::MAX.into()) as u64
}

fn mul_hi(m: &Modifiers, a: u64, b: u64) -> u64 {
    (m.dtype.integer(a).wrapping_mul(m.dtype.integer(b)) >> m.dtype.bits()) as u64
}

/// All 48 bits of the product.
fn mul24(m: &Modifiers, a: u64, b: u64) -> u64 {
    let factor = m.dtype.with_bits(24);
    (factor.integer(a) * factor.integer(b)) as u64
}

/// PTX leaves division by zero to the machine, which gives all ones.
fn div(m: &Modifiers, [a, b, ..]: [u64; 4]) -> u64 {
    match b {
        0 => u64::MAX,
        _ if m.dtype.is_signed() => (a as i64).wrapping_div(b as i64) as u64,
        _ => a / b,
    }
}

fn rem(m: &Modifiers, [a, b, ..]: [u64; 4]) -> u64 {
    match b {
        0 => u64::MAX,
        _ if m.dtype.is_signed() => (a as i64).wrapping_rem(b as i64) as u64,
        _ => a % b,
    }
}

fn sad(m: &Modifiers, [a, b, c, _]: [u64; 4]) -> u64 {
    c.wrapping_add(m.dtype.integer(a).abs_diff(m.dtype.integer(b)) as u64)
}

fn dp4a(m: &Modifiers, [a, b, c, _]: [u64; 4]) -> u64 {
    c.wrapping_add(dot_product(m.dtype.with_bits(8), a, m.atype.with_bits(8), b))
}

fn dp2a(m: &Modifiers, a: u64, b: u64, c: u64) -> u64 {
    c.wrapping_add(dot_product(m.dtype.with_bits(16), a, m.atype.with_bits(8), b))
}

/// Of all the elements in `a` with as many from `b`.
fn dot_product(a_element: Type, a: u64, b_element: Type, b: u64) -> u64 {
    let product =
        |index| a_element.integer(a >> (index * a_element.bits())) * b_element.integer(b >> (index * b_element.bits()));
    (0..32 / a_element.bits()).map(product).sum::<i128>() as u64
}

fn addc(_: &Modifiers, [a, b, carry, _]: [u64; 4]) -> u64 {
    sum(a, b, carry)
}

fn subc(_: &Modifiers, [a, b, carry, _]: [u64; 4]) -> u64 {
    sum(a, !b, carry)
}

fn madc_lo(_: &Modifiers, [a, b, c, carry]: [u64; 4]) -> u64 {
    sum(a.wrapping_mul(b), c, carry)
}

fn madc_hi(m: &Modifiers, [a, b, c, carry]: [u64; 4]) -> u64 {
    sum(mul_hi(m, a, b), c, carry)
}

fn sum(a: u64, b: u64, carry: u64) -> u64 {
    a.wrapping_add(b).wrapping_add(carry)
}

fn carry_out(m: &Modifiers, a: u64, b: u64, carry: u64) -> u64 {
    let unsigned = |term: u64| u128::from(term & m.dtype.mask());
    ((unsigned(a) + unsigned(b) + unsigned(carry)) >> m.dtype.bits()) as u64
}

const WORDS: &[Operand] = &[U32; 4];

/// The SIMD video instructions, on the two halves or four bytes of a word, with their default selectors and mask.
pub const VIDEO: &[Instruction] = &[
    Instruction::new("vadd2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, add)),
    Instruction::new("vadd2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, add)),
    Instruction::new("vadd4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, add)),
    Instruction::new("vadd4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, add)),
    Instruction::new("vsub2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, sub)),
    Instruction::new("vsub2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, sub)),
    Instruction::new("vsub4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, sub)),
    Instruction::new("vsub4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, sub)),
    Instruction::new("vavrg2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, avrg)),
    Instruction::new("vavrg2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, avrg)),
    Instruction::new("vavrg4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, avrg)),
    Instruction::new("vavrg4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, avrg)),
    Instruction::new("vabsdiff2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, absdiff)),
    Instruction::new("vabsdiff2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, absdiff)),
    Instruction::new("vabsdiff4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, absdiff)),
    Instruction::new("vabsdiff4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, absdiff)),
    Instruction::new("vmin2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, i128::min)),
    Instruction::new("vmin2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, i128::min)),
    Instruction::new("vmin4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, i128::min)),
    Instruction::new("vmin4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, i128::min)),
    Instruction::new("vmax2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, i128::max)),
    Instruction::new("vmax2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, i128::max)),
    Instruction::new("vmax4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, i128::max)),
    Instruction::new("vmax4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, i128::max)),
    Instruction::new("vset2 $int32 $int32 $cmp", WORDS, |m, abc| vset(m, 2, abc).fold(0, |d, bit| (d << 16) | bit)),
    Instruction::new("vset4 $int32 $int32 $cmp", WORDS, |m, abc| vset(m, 4, abc).fold(0, |d, bit| (d << 8) | bit)),
    Instruction::new("vset2 $int32 $int32 $cmp add", WORDS, |m, abc| abc[2] + vset(m, 2, abc).sum::<u64>()),
    Instruction::new("vset4 $int32 $int32 $cmp add", WORDS, |m, abc| abc[2] + vset(m, 4, abc).sum::<u64>()),
];

fn add(a: i128, b: i128) -> i128 {
    a + b
}

fn sub(a: i128, b: i128) -> i128 {
    a - b
}

/// Halves round away from zero.
fn avrg(a: i128, b: i128) -> i128 {
    (a + b + (a + b).signum()) / 2
}

fn absdiff(a: i128, b: i128) -> i128 {
    (a - b).abs()
}

fn merge(m: &Modifiers, count: u8, [a, b, ..]: [u64; 4], operation: fn(i128, i128) -> i128) -> u64 {
    let element = m.dtype.with_bits(32 / count);
    let mut word = 0;
    for (a, b) in elements(m.atype, count, a).zip(elements(m.btype, count, b)) {
        let result = if m.sat { element.saturate(operation(a, b)) } else { operation(a, b) as u64 };
        word = (word << element.bits()) | (result & element.mask());
    }
    word
}

fn accumulate(m: &Modifiers, count: u8, [a, b, c, _]: [u64; 4], operation: fn(i128, i128) -> i128) -> u64 {
    let pairs = elements(m.atype, count, a).zip(elements(m.btype, count, b));
    c.wrapping_add(pairs.map(|(a, b)| operation(a, b)).sum::<i128>() as u64)
}

/// It names no type for its destination, so the first is that of `a`.
fn vset(m: &Modifiers, count: u8, [a, b, ..]: [u64; 4]) -> impl Iterator<Item = u64> {
    elements(m.dtype, count, a).zip(elements(m.btype, count, b)).map(|(a, b)| m.comparison.holds(a, b).into())
}

/// From the highest down.
fn elements(word_type: Type, count: u8, word: u64) -> impl Iterator<Item = i128> {
    let bits = 32 / count;
    (0..count).rev().map(move |index| word_type.with_bits(bits).integer(word >> (index * bits)))
}
