//! The recording of an H100. Each line has a form's name, then a digest of its outcomes or, for an approximate form, a
//! sample of its results.

use std::f64::consts::PI;

use super::super::ieee::{Format, read};
use super::super::types::Type;
use super::forms::{Form, Outcome};
use super::operands::{Sources, mix};

pub const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/h100-arithmetic.txt");
/// For each form.
pub const OPERANDS: usize = 2048;

/// What follows the name.
pub fn record(form: &Form, outcomes: &[Outcome]) -> String {
    if form.is_approximate() {
        return sampled().map(|index| format!("{:x}", outcomes[index][0])).collect::<Vec<_>>().join(" ");
    }
    let digest = outcomes[..OPERANDS].iter().fold(1, |digest, [result, second]| mix(digest ^ result) ^ second);
    format!("{digest:016x}")
}

pub fn check(form: &Form, operands: &[Sources], recorded: &str) -> Result<(), String> {
    let ours = form.emulate(operands);
    if !form.is_approximate() {
        return if record(form, &ours) == recorded { Ok(()) } else { Err("differs from the recording".into()) };
    }
    let results: Vec<u64> = recorded.split(' ').map(|word| u64::from_str_radix(word, 16).unwrap()).collect();
    assert_eq!(results.len(), sampled().count(), "{}", form.name);
    sampled().zip(results).try_for_each(|(index, result)| compare(form, operands[index], ours[index], [result, 0]))
}

pub fn compare(form: &Form, sources: Sources, ours: Outcome, hardware: Outcome) -> Result<(), String> {
    if ours == hardware || (form.is_approximate() && is_within(form, sources[0], ours[0], hardware[0])) {
        return Ok(());
    }
    let sources: Vec<u64> = form.sources.iter().zip(sources).map(|(dtype, source)| source & dtype.mask()).collect();
    Err(format!("of {sources:x?} gives {ours:x?}, and the hardware {hardware:x?}"))
}

/// All the edge values of a single source, and a spread of the rest.
fn sampled() -> impl Iterator<Item = usize> {
    (0..32).chain((32..OPERANDS).step_by(7))
}

/// Whether an approximate instruction is within the error that the PTX manual allows it. `a` is the first source.
fn is_within(form: &Form, a: u64, ours: u64, hardware: u64) -> bool {
    if form.result.is_pair() {
        let half = |register: u64, shift: u32| (register >> shift) & 0xffff;
        let agrees = |shift| {
            is_close(&form.name, form.result.scalar(), half(a, shift), half(ours, shift), half(hardware, shift))
        };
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
        ("ex2", Type::BF16) => is_relative_within(-7.0),
        ("tanh", Type::BF16) => is_absolute_within(-8.0),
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
