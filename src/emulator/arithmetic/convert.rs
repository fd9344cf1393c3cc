//! `cvt`, between every pair of integer and float types.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;

use super::float::{directed, native};
use super::ieee::{self, F32_NAN, Format, propagate_nan, round_to_integer};
use super::instruction::Operand::{A, D};
use super::instruction::{Instruction, Operand};
use super::types::{Modifiers, Type};

const CONVERSION: &[Operand] = &[D, A];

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
];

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
