//! How far an approximate instruction may be from ours: the error that the PTX manual allows it.

use std::f64::consts::PI;

use super::super::ieee::{Format, read};
use super::super::types::Type;
use super::forms::Form;

/// `a` is the first source.
pub fn is_within(form: &Form, a: u64, ours: u64, hardware: u64) -> bool {
    if form.result == Type::F16x2 {
        let half = |register: u64, shift: u32| (register >> shift) & 0xffff;
        let agrees = |shift| is_close(&form.name, Type::F16, half(a, shift), half(ours, shift), half(hardware, shift));
        return agrees(0) && agrees(16);
    }
    is_close(&form.name, form.result, a, ours, hardware)
}

fn is_close(name: &str, dtype: Type, a: u64, our_bits: u64, hardware_bits: u64) -> bool {
    let [a, ours, hardware] = [a, our_bits, hardware_bits].map(|register| read(dtype, register, false));
    if our_bits == hardware_bits || ours.is_nan() || hardware.is_nan() || ours == hardware {
        return our_bits == hardware_bits;
    }
    let ulps = our_bits.abs_diff(hardware_bits);
    let format = Format::of(dtype);
    let own_rounding = ours.abs().clamp(format.min_normal, format.max) / (2u64 << format.fraction_bits) as f64;
    let error = (ours - hardware).abs() - own_rounding;
    let is_absolute_within = |log2: f64| error <= log2.exp2();
    let is_relative_within = |log2: f64| error <= log2.exp2() * ours.abs().clamp(format.min_normal, format.max);
    match (name.split('.').next().unwrap(), dtype) {
        ("rcp" | "rsqrt", Type::F64) if name.contains("ftz") => ulps == 1 << 32,
        ("rcp", _) => ulps <= 1,
        ("div", _) | ("ex2", Type::F32) | ("rsqrt", Type::F64) => ulps <= 2,
        ("sqrt", _) => is_relative_within(-23.0),
        ("rsqrt", _) => is_relative_within(-22.9),
        ("ex2", _) => is_relative_within(-9.9),
        ("lg2", _) if 0.5 < a && a < 2.0 => is_absolute_within(-22.0),
        ("lg2", _) => is_relative_within(-22.0),
        ("sin" | "cos", _) if a.abs() <= 2.0 * PI => is_absolute_within(-20.5),
        ("sin" | "cos", _) if a.abs() <= 100.0 * PI => is_absolute_within(-14.7),
        // Nothing is promised further out.
        ("sin" | "cos", _) => true,
        ("tanh", Type::F32) => is_relative_within(-11.0),
        ("tanh", _) => is_absolute_within(-10.987),
        _ => panic!("{name} needs a tolerance"),
    }
}
