//! `cvt`, between every pair of integer and float types.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;

use super::float::{directed, native, sum_rounded_to_odd};
use super::ieee::{self, F32_NAN, Format, each_half, propagate_nan, round_to_integer};
use super::instruction::Operand::{A, D};
use super::instruction::{Instruction, Operand};
use super::types::{Modifiers, Type};

const CONVERSION: &[Operand] = &[D, A];
const PACKING: &[Operand] = &[D, A, A];

pub const INSTRUCTIONS: &[Instruction] = &[
    Instruction::new("cvt $anyint $anyint", CONVERSION, |_, [a, ..]| a),
    // `.sat` is allowed only where the source has values that the destination lacks.
    Instruction::new("cvt sat u8 u16|u32|u64|s8|s16|s32|s64", CONVERSION, saturate),
    Instruction::new("cvt sat u16 u32|u64|s8|s16|s32|s64", CONVERSION, saturate),
    Instruction::new("cvt sat u32 u64|s8|s16|s32|s64", CONVERSION, saturate),
    Instruction::new("cvt sat u64 s8|s16|s32|s64", CONVERSION, saturate),
    Instruction::new("cvt sat s8 u8|u16|u32|u64|s16|s32|s64", CONVERSION, saturate),
    Instruction::new("cvt sat s16 u16|u32|u64|s32|s64", CONVERSION, saturate),
    Instruction::new("cvt sat s32 u32|u64|s64", CONVERSION, saturate),
    Instruction::new("cvt sat s64 u64", CONVERSION, saturate),
    Instruction::new("cvt $irnd sat? $anyint f16|f64", CONVERSION, float_to_integer),
    Instruction::new("cvt $irnd ftz? sat? $anyint f32", CONVERSION, float_to_integer),
    Instruction::new("cvt $rnd sat? f16|f64 $anyint", CONVERSION, integer_to_float),
    Instruction::new("cvt $rnd ftz? sat? f32 $anyint", CONVERSION, integer_to_float),
    Instruction::new("cvt $irnd sat? f16 f16", CONVERSION, float_to_whole_float),
    Instruction::new("cvt $irnd ftz? sat? f32 f32", CONVERSION, float_to_whole_float),
    Instruction::new("cvt $irnd sat? f64 f64", CONVERSION, float_to_whole_float),
    Instruction::new("cvt sat? f16|f64 f16", CONVERSION, float_to_float),
    Instruction::new("cvt ftz? sat? f32 f16|f32", CONVERSION, float_to_float),
    Instruction::new("cvt ftz? sat? f64 f32", CONVERSION, float_to_float),
    Instruction::new("cvt sat? f64 f64", CONVERSION, float_to_float),
    Instruction::new("cvt $rnd ftz? sat? f16 f32", CONVERSION, float_to_float),
    Instruction::new("cvt $rnd sat? f16 f64", CONVERSION, float_to_float),
    Instruction::new("cvt $rnd ftz? sat? f32 f64", CONVERSION, float_to_float),
    Instruction::new("cvt $irnd u16|u32|u64|s16|s32|s64 bf16", CONVERSION, float_to_integer),
    Instruction::new("cvt $rnd bf16 u16|u32|u64|s16|s32|s64", CONVERSION, integer_to_float),
    Instruction::new("cvt $irnd bf16 bf16", CONVERSION, float_to_whole_float),
    Instruction::new("cvt f32 bf16", CONVERSION, |_, [a, ..]| a << 16),
    Instruction::new("cvt $rnd bf16 f32|f64", CONVERSION, float_to_float),
    Instruction::new("cvt rn|rz relu satfinite? f16|bf16 f32", CONVERSION, float_to_float),
    Instruction::new("cvt rn|rz satfinite f16|bf16 f32", CONVERSION, float_to_float),
    Instruction::new("cvt rna satfinite? tf32 f32", CONVERSION, round_away_to_tf32),
    Instruction::new("cvt rn|rz relu? tf32 f32", CONVERSION, float_to_float),
    Instruction::new("cvt rn|rz relu? satfinite? f16x2|bf16x2 f32", PACKING, pack),
    Instruction::new("cvt rn satfinite relu? e4m3x2|e5m2x2 f32", PACKING, pack),
    Instruction::new("cvt rn satfinite relu? e4m3x2|e5m2x2 f16x2", CONVERSION, pair_to_pair),
    Instruction::new("cvt rn relu? f16x2 e4m3x2|e5m2x2", CONVERSION, pair_to_pair),
];

/// The first source goes in the upper half.
fn pack(m: &Modifiers, [a, b, ..]: [u64; 4]) -> u64 {
    write(m, read(m, a)) << m.dtype.scalar().bits() | write(m, read(m, b))
}

fn pair_to_pair(m: &Modifiers, sources: [u64; 4]) -> u64 {
    each_half(m, sources, float_to_float)
}

/// The hardware does it with integers, so a NaN is cut short too, and may become a number.
fn round_away_to_tf32(m: &Modifiers, [a, ..]: [u64; 4]) -> u64 {
    const STEP: u64 = 1 << 13;
    let is_finite = |bits: u64| f32::from_bits(bits as u32).is_finite();
    let rounded = if is_finite(a) { a + STEP / 2 } else { a } / STEP * STEP;
    if m.satfinite && !is_finite(rounded) { rounded - STEP } else { rounded }
}

fn saturate(m: &Modifiers, [a, ..]: [u64; 4]) -> u64 {
    m.dtype.saturate(m.atype.integer(a))
}

fn float_to_integer(m: &Modifiers, [a, ..]: [u64; 4]) -> u64 {
    let value = read(m, a);
    if value.is_nan() {
        return if m.atype == Type::F64 || m.dtype.bits() == 64 { m.dtype.top_bit() } else { 0 };
    }
    m.dtype.saturate(round_to_integer(value, m.rounding) as i128)
}

fn integer_to_float(m: &Modifiers, [a, ..]: [u64; 4]) -> u64 {
    let integer = m.atype.integer(a);
    let value = match directed(m) {
        _ if m.atype.bits() < 64 => a as i64 as f64,
        // By way of `f64`, it would round twice.
        None if m.dtype == Type::F32 => (integer as f32).into(),
        None if m.dtype == Type::BF16 => sum_rounded_to_odd((integer >> 32 << 32) as f64, (integer as u32).into()),
        None => integer as f64,
        Some(round) => native(Double::from_i128_r(integer, round).value),
    };
    write(m, value)
}

fn float_to_whole_float(m: &Modifiers, [a, ..]: [u64; 4]) -> u64 {
    let whole = round_to_integer(read(m, a), m.rounding);
    if m.dtype == Type::F64 && !m.sat { propagate_nan(whole, [a, 0, 0]) } else { write(m, whole) }
}

fn float_to_float(m: &Modifiers, [a, ..]: [u64; 4]) -> u64 {
    let value = read(m, a);
    if m.dtype == m.atype && m.dtype != Type::F16 && !m.ftz && !m.sat {
        a
    } else if value.is_nan() && !m.sat && (m.dtype == Type::F64 || m.atype == Type::F64) {
        // Flushing is an `f32` operation of its own, which loses the payload.
        convert_nan(m, if m.ftz && m.atype == Type::F32 { F32_NAN } else { a })
    } else {
        write(m, value)
    }
}

/// Keeps the sign and the payload's leading bits, and makes it quiet.
fn convert_nan(m: &Modifiers, a: u64) -> u64 {
    let (from, to) = (Format::of(m.atype).fraction_bits, Format::of(m.dtype).fraction_bits);
    let sign = if a & m.atype.top_bit() == 0 { 0 } else { m.dtype.top_bit() };
    let payload = (a << (64 - from)) >> (64 - to);
    let exponent_and_quiet_bit = m.dtype.top_bit() - (1 << (to - 1));
    sign | exponent_and_quiet_bit | payload
}

/// Here `.ftz` applies to `f32` alone, and the hardware ignores it on the way to `f16`.
fn read(m: &Modifiers, a: u64) -> f64 {
    ieee::read(m.atype, a, m.ftz && m.atype == Type::F32 && m.dtype != Type::F16)
}

fn write(m: &Modifiers, value: f64) -> u64 {
    ieee::write(&Modifiers { ftz: m.ftz && m.dtype == Type::F32, ..*m }, value)
}
