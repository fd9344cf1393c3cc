//! The common instructions again, as straight loops over all 32 lanes, which the compiler vectorises.
//!
//! The tables define what is supported and what it computes: this file only makes it faster. Widths and comparisons are
//! data, not type parameters, which keeps the loops few.

#![expect(unsafe_code, reason = "the loops use AVX2 and FMA, which are detected at run time")]

use super::ieee::{F32_NAN, propagate_nan};
use super::modifiers::{Comparison, Modifiers};
use super::types::Extension;

type Row = [u64; 32];
type Function = unsafe fn(&Constants, &mut Row, &Row, &Row, &Row);

/// Only `find` makes one, and only if this CPU can run it.
#[derive(Clone, Copy)]
pub struct WarpLoop {
    function: Function,
    constants: Constants,
}

/// The modifiers, worked out beforehand: a `match` on a type inside a loop stops it from being vectorised.
#[derive(Clone, Copy)]
struct Constants {
    dtype: Extension,
    atype: Extension,
    comparison: Comparison,
}

impl WarpLoop {
    #[inline]
    pub fn run(&self, out: &mut Row, [a, b, c, _]: [&Row; 4]) {
        // SAFETY: the function is safe but for its target features, and `find` saw that the CPU has them.
        unsafe { (self.function)(&self.constants, out, a, b, c) }
    }
}

/// Makes a `Function` from what one lane does with the constants and its three sources, which are not yet extended.
macro_rules! warp_loop {
    (|$k:ident, $a:pat_param, $b:pat_param, $c:pat_param| $lane:expr) => {{
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
        fn run(&$k: &Constants, out: &mut Row, a: &Row, b: &Row, c: &Row) {
            for lane in 0..32 {
                let ($a, $b, $c) = (a[lane], b[lane], c[lane]);
                out[lane] = $lane;
            }
        }
        run as Function
    }};
    (|$a:pat_param, $b:pat_param, $c:pat_param| $lane:expr) => {
        warp_loop!(|_constants, $a, $b, $c| $lane)
    };
}

/// The form must be one that the tables accept.
pub fn find(opcode: &str, names: &[&str], modifiers: &Modifiers) -> Option<WarpLoop> {
    #[cfg(target_arch = "x86_64")]
    if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")) {
        return None;
    }
    let Modifiers { dtype, atype, comparison, .. } = *modifiers;
    let function = match opcode {
        "selp" => warp_loop!(|k, a, b, c| k.dtype.apply(if c & 1 == 1 { a } else { b })),
        _ if dtype.is_float() || atype.is_float() => find_float(opcode, names)?,
        _ => find_integer(opcode, names)?,
    };
    Some(WarpLoop { function, constants: Constants { dtype: dtype.extension(), atype: atype.extension(), comparison } })
}

fn find_integer(opcode: &str, names: &[&str]) -> Option<Function> {
    Some(match (opcode, names) {
        ("add", [_]) => warp_loop!(|k, a, b, _| k.dtype.apply(a.wrapping_add(b))),
        ("sub", [_]) => warp_loop!(|k, a, b, _| k.dtype.apply(a.wrapping_sub(b))),
        ("neg", [_]) => warp_loop!(|k, a, _, _| k.dtype.apply(a.wrapping_neg())),
        ("abs", ["s32"]) => warp_loop!(|a, _, _| (a as i32).wrapping_abs() as u64),
        ("mul", ["lo", "u64" | "s64"]) => warp_loop!(|a, b, _| a.wrapping_mul(b)),
        ("mul", ["lo", _]) => warp_loop!(|k, a, b, _| k.dtype.apply(wide_u32(a, b))),
        ("mul", ["hi", "u32"]) => warp_loop!(|a, b, _| wide_u32(a, b) >> 32),
        ("mul", ["hi", "s32"]) => warp_loop!(|a, b, _| (wide_s32(a, b) as i64 >> 32) as u64),
        ("mul", ["wide", "u16"]) => warp_loop!(|a, b, _| wide_u32(a & 0xffff, b & 0xffff)),
        ("mul", ["wide", "u32"]) => warp_loop!(|a, b, _| wide_u32(a, b)),
        ("mul", ["wide", "s32"]) => warp_loop!(|a, b, _| wide_s32(a, b)),
        ("mad", ["lo", "u64" | "s64"]) => warp_loop!(|a, b, c| a.wrapping_mul(b).wrapping_add(c)),
        ("mad", ["lo", _]) => warp_loop!(|k, a, b, c| k.dtype.apply(wide_u32(a, b).wrapping_add(c))),
        ("mad", ["wide", "u32"]) => warp_loop!(|a, b, c| wide_u32(a, b).wrapping_add(c)),
        ("mad", ["wide", "s32"]) => warp_loop!(|a, b, c| wide_s32(a, b).wrapping_add(c)),
        ("min", [_]) => warp_loop!(|k, a, b, _| k.dtype.apply(if k.dtype.rank(a) < k.dtype.rank(b) { a } else { b })),
        ("max", [_]) => warp_loop!(|k, a, b, _| k.dtype.apply(if k.dtype.rank(a) > k.dtype.rank(b) { a } else { b })),
        ("and", [_]) => warp_loop!(|k, a, b, _| k.dtype.truncate(a & b)),
        ("or", [_]) => warp_loop!(|k, a, b, _| k.dtype.truncate(a | b)),
        ("xor", [_]) => warp_loop!(|k, a, b, _| k.dtype.truncate(a ^ b)),
        ("not", [_]) => warp_loop!(|k, a, _, _| k.dtype.truncate(!a)),
        ("shl", [_]) => warp_loop!(|k, a, b, _| k.dtype.truncate(a.unbounded_shl(b as u32))),
        ("shr", ["s16" | "s32" | "s64"]) => {
            warp_loop!(|k, a, b, _| (k.dtype.apply(a) as i64 >> (b & 0xffff_ffff).min(63)) as u64)
        }
        ("shr", [_]) => warp_loop!(|k, a, b, _| k.dtype.truncate(a).unbounded_shr(b as u32)),
        ("shf", ["l", "wrap", _]) => warp_loop!(|a, b, c| (join(a, b) << (c % 32)) >> 32),
        ("shf", ["r", "wrap", _]) => warp_loop!(|a, b, c| (join(a, b) >> (c % 32)) & 0xffff_ffff),
        ("setp", [_, _]) => warp_loop!(|k, a, b, _| k.comparison.holds(k.dtype.rank(a), k.dtype.rank(b)).into()),
        ("cvt", [_, _]) => warp_loop!(|k, a, _, _| k.dtype.apply(k.atype.apply(a))),
        _ => return None,
    })
}

fn find_float(opcode: &str, names: &[&str]) -> Option<Function> {
    Some(match (opcode, names.strip_prefix(&["rn"]).unwrap_or(names)) {
        ("add", ["f32"]) => warp_loop!(|a, b, _| from_f32(to_f32(a) + to_f32(b))),
        ("sub", ["f32"]) => warp_loop!(|a, b, _| from_f32(to_f32(a) - to_f32(b))),
        ("mul", ["f32"]) => warp_loop!(|a, b, _| from_f32(to_f32(a) * to_f32(b))),
        ("div", ["f32"]) => warp_loop!(|a, b, _| from_f32(to_f32(a) / to_f32(b))),
        ("fma" | "mad", ["f32"]) => warp_loop!(|a, b, c| from_f32(to_f32(a).mul_add(to_f32(b), to_f32(c)))),
        ("neg", ["f32"]) => warp_loop!(|a, _, _| from_f32(-to_f32(a))),
        ("abs", ["f32"]) => warp_loop!(|a, _, _| from_f32(to_f32(a).abs())),
        ("sqrt", ["f32"]) => warp_loop!(|a, _, _| from_f32(to_f32(a).sqrt())),
        ("min", ["f32"]) => warp_loop!(|a, b, _| from_f32(min(to_f32(a), to_f32(b)))),
        ("max", ["f32"]) => warp_loop!(|a, b, _| from_f32(-min(-to_f32(a), -to_f32(b)))),
        ("setp", [_, "f32"]) => warp_loop!(|k, a, b, _| k.comparison.holds(to_f32(a), to_f32(b)).into()),
        ("add", ["f64"]) => warp_loop!(|a, b, _| propagate_nan(to_f64(a) + to_f64(b), [b, a, 0])),
        ("sub", ["f64"]) => warp_loop!(|a, b, _| propagate_nan(to_f64(a) - to_f64(b), [b, a, 0])),
        ("mul", ["f64"]) => warp_loop!(|a, b, _| propagate_nan(to_f64(a) * to_f64(b), [b, a, 0])),
        ("div", ["f64"]) => warp_loop!(|a, b, _| propagate_nan(to_f64(a) / to_f64(b), [a, b, 0])),
        ("fma" | "mad", ["f64"]) => {
            warp_loop!(|a, b, c| propagate_nan(to_f64(a).mul_add(to_f64(b), to_f64(c)), [b, c, a]))
        }
        ("setp", [_, "f64"]) => warp_loop!(|k, a, b, _| k.comparison.holds(to_f64(a), to_f64(b)).into()),
        ("cvt", ["f32", "s32"]) => warp_loop!(|a, _, _| (a as i32 as f32).to_bits().into()),
        ("cvt", ["f32", "u32"]) => warp_loop!(|a, _, _| (a as u32 as f32).to_bits().into()),
        ("cvt", ["f64", "s32"]) => warp_loop!(|a, _, _| f64::from(a as i32).to_bits()),
        ("cvt", ["rzi", "s32", "f32"]) => warp_loop!(|a, _, _| to_f32(a) as i32 as u64),
        _ => return None,
    })
}

#[inline]
fn wide_u32(a: u64, b: u64) -> u64 {
    u64::from(a as u32) * u64::from(b as u32)
}

#[inline]
fn wide_s32(a: u64, b: u64) -> u64 {
    (i64::from(a as i32) * i64::from(b as i32)) as u64
}

#[inline]
fn join(low: u64, high: u64) -> u64 {
    (high << 32) | (low & 0xffff_ffff)
}

#[inline]
fn to_f32(register: u64) -> f32 {
    f32::from_bits(register as u32)
}

#[inline]
fn from_f32(value: f32) -> u64 {
    if value.is_nan() { F32_NAN } else { value.to_bits().into() }
}

/// Unlike `f32::min`, it orders the zeros.
#[inline]
fn min(x: f32, y: f32) -> f32 {
    if y.is_nan() | (x < y) | ((x == y) & x.is_sign_negative()) { x } else { y }
}

#[inline]
fn to_f64(register: u64) -> f64 {
    f64::from_bits(register)
}
