//! The float formats: reading them, rounding to them, and their NaNs.
//!
//! All float arithmetic is done in `f64` and then rounded to its format. Rounding twice is harmless there: in one
//! direction always, and to nearest because `f64` has over twice the digits. Only `fma` and 64-bit
//! integers need more care.

use half::f16;

use super::types::{Modifiers, Rounding, Type};

pub const F32_NAN: u64 = 0x7fff_ffff;
const TF32_NAN: u64 = 0x7fff_e000;
/// What an invalid `f64` operation gives.
const F64_NAN: u64 = 0xfff8_0000_0000_0000;
const F64_QUIET_BIT: u64 = 1 << 51;

/// The constants of a float type.
pub struct Format {
    pub fraction_bits: u32,
    pub min_normal: f64,
    pub max: f64,
}

impl Format {
    #[inline(always)]
    pub fn of(dtype: Type) -> Self {
        let like_f32 = |fraction_bits: u32| {
            let max = f32::from_bits(f32::MAX.to_bits() >> (23 - fraction_bits) << (23 - fraction_bits));
            Self { fraction_bits, min_normal: f32::MIN_POSITIVE.into(), max: max.into() }
        };
        match dtype.scalar() {
            Type::F64 => Self { fraction_bits: 52, min_normal: f64::MIN_POSITIVE, max: f64::MAX },
            Type::F32 => like_f32(23),
            Type::TF32 => like_f32(10),
            Type::BF16 => like_f32(7),
            Type::E4M3 => Self { fraction_bits: 3, min_normal: 1.0 / 64.0, max: 448.0 },
            Type::E5M2 => Self { fraction_bits: 2, min_normal: 1.0 / 16384.0, max: 57344.0 },
            _ => Self { fraction_bits: 10, min_normal: 1.0 / 16384.0, max: 65504.0 },
        }
    }

    /// To this format's precision, with no upper limit. Below `floor` the spacing stops shrinking.
    fn round(&self, value: f64, floor: f64, rounding: Rounding) -> f64 {
        let power_of_two = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits()).max(floor);
        let spacing = power_of_two / (1u64 << self.fraction_bits) as f64;
        round_to_integer(value / spacing, rounding) * spacing
    }
}

/// A register's value, exactly. With `ftz`, a subnormal is a zero of its sign.
pub fn read(dtype: Type, register: u64, ftz: bool) -> f64 {
    let half = |bits: u64| f16::from_bits(bits as u16).to_f64();
    let value = match dtype.scalar() {
        Type::F64 => f64::from_bits(register),
        Type::F32 => f32::from_bits(register as u32).into(),
        Type::TF32 => f32::from_bits(register as u32 >> 13 << 13).into(),
        Type::BF16 => f32::from_bits((register as u32) << 16).into(),
        // It has no infinity, and its exponent's bias is 8 less than a half's.
        Type::E4M3 if register & 0x7f == 0x7f => f64::NAN,
        Type::E4M3 => half((register & 0x80) << 8 | (register & 0x7f) << 7) * 256.0,
        Type::E5M2 => half(register << 8),
        _ => half(register),
    };
    if ftz && value.abs() < Format::of(dtype).min_normal { 0f64.copysign(value) } else { value }
}

/// Rounds to `dtype`, as the modifiers say. Only `f64` keeps a NaN's payload.
pub fn write(m: &Modifiers, value: f64) -> u64 {
    let value = if m.sat { saturate(value) } else { value };
    let value = if m.relu && value <= 0.0 { 0.0 } else { value };
    let value = if m.satfinite { value.clamp(-Format::of(m.dtype).max, Format::of(m.dtype).max) } else { value };
    let (single, half) = (|it: f64| u64::from((it as f32).to_bits()), |it| u64::from(f16::from_f64(it).to_bits()));
    match m.dtype.scalar() {
        Type::F64 => value.to_bits(),
        Type::TF32 if value.is_nan() => TF32_NAN,
        dtype if value.is_nan() => dtype.top_bit() - 1,
        Type::F32 | Type::TF32 => single(narrow(m, value)),
        Type::BF16 => single(narrow(m, value)) >> 16,
        Type::E4M3 => u64::from(value.is_sign_negative()) << 7 | half(narrow(m, value).abs() / 256.0) >> 7,
        Type::E5M2 => half(narrow(m, value)) >> 8,
        _ => half(narrow(m, value)),
    }
}

/// An `f64` result, with the hardware's NaN in place of the host's: the first NaN of `sources`, made quiet.
///
/// Where two sources are NaNs, the order is that of the machine's instruction, whose sources ptxas is free to swap.
#[inline]
pub fn propagate_nan(result: f64, sources: [u64; 3]) -> u64 {
    let mut nan = F64_NAN;
    for source in [sources[2], sources[1], sources[0]] {
        if f64::from_bits(source).is_nan() {
            nan = source | F64_QUIET_BIT;
        }
    }
    if result.is_nan() { nan } else { result.to_bits() }
}

pub fn round_to_integer(value: f64, rounding: Rounding) -> f64 {
    match rounding {
        Rounding::Nearest => value.round_ties_even(),
        Rounding::Zero => value.trunc(),
        Rounding::Down => value.floor(),
        Rounding::Up => value.ceil(),
    }
}

/// Runs a scalar instruction once, or on each half of pairs.
pub fn each_half(m: &Modifiers, sources: [u64; 4], scalar: impl Fn(&Modifiers, [u64; 4]) -> u64) -> u64 {
    if !m.dtype.is_pair() {
        return scalar(m, sources);
    }
    let half = Modifiers { dtype: m.dtype.scalar(), atype: m.atype.scalar(), ..*m };
    let low = scalar(&half, sources.map(|source| source & half.atype.mask()));
    let high = scalar(&half, sources.map(|source| (source >> half.atype.bits()) & half.atype.mask()));
    (high << half.dtype.bits()) | low
}

/// NaN and -0 become +0.
fn saturate(value: f64) -> f64 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}

/// Gives a value that `dtype` holds exactly.
fn narrow(m: &Modifiers, value: f64) -> f64 {
    if value.is_infinite() || value == 0.0 {
        return value;
    }
    let format = Format::of(m.dtype);
    if m.dtype == Type::F32 && m.rounding == Rounding::Nearest && value.abs() >= format.min_normal {
        return (value as f32).into();
    }
    // A result is tiny if it would be so with an unlimited exponent.
    if m.ftz && format.round(value, format.min_normal / 2.0, m.rounding).abs() < format.min_normal {
        return 0f64.copysign(value);
    }
    let rounded = format.round(value, format.min_normal, m.rounding);
    if rounded.abs() <= format.max {
        return rounded;
    }
    let overflows_to_infinity = match m.rounding {
        Rounding::Nearest => true,
        Rounding::Zero => false,
        Rounding::Down => value < 0.0,
        Rounding::Up => value > 0.0,
    };
    if overflows_to_infinity { f64::INFINITY } else { format.max }.copysign(value)
}
