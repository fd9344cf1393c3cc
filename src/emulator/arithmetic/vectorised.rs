//! The common instructions again, as straight loops over all 32 lanes, which the compiler vectorises.
//!
//! The tables define what is supported and what it computes: this file only makes it faster, and a test holds the two
//! together. A loop leaves the rare cases to the table: subnormals under `.ftz`, and the payload of a 64-bit NaN.

#![expect(unsafe_code, reason = "the loops use AVX2 and FMA, which are detected at run time")]

use super::float::sum_rounded_to_odd;
use super::ieee::F32_NAN;
use crate::emulator::lanes::{Register, Row, WARP_THREADS, join};

type Function = unsafe fn(&Registers, &mut [Row], u32) -> bool;

/// Only `find` makes one, and only if this CPU can run it.
#[derive(Clone, Copy)]
pub struct WarpLoop(Function);

#[derive(Clone, Copy)]
pub struct Registers {
    pub to: Register,
    pub from: [Register; 4],
    pub flushes_subnormals: bool,
}

impl WarpLoop {
    /// False, with nothing written, if some active lane is a rare case.
    #[inline(always)]
    pub fn try_run(self, registers: &Registers, rows: &mut [Row], active: u32) -> bool {
        // SAFETY: the function is safe but for its target features, and `find` saw that the CPU has them.
        unsafe { (self.0)(registers, rows, active) }
    }
}

/// Makes a `Function` from what one lane does with its sources.
macro_rules! warp_loop {
    (|$a:ident: $A:ty| $lane:expr) => {
        warp_loop!(|$a: $A, _b: (), _c: ()| $lane)
    };
    (|$a:ident: $A:ty, $b:ident: $B:ty| $lane:expr) => {
        warp_loop!(|$a: $A, $b: $B, _c: ()| $lane)
    };
    (|$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty| $lane:expr) => {
        warp_loop!(|$a: $A, $b: $B, $c: $C, _d: ()| $lane)
    };
    (|$a:ident: $A:ty, $b:ident: $B:ty, $c:ident: $C:ty, $d:ident: $D:ty| $lane:expr) => {{
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
        fn run(registers: &Registers, rows: &mut [Row], active: u32) -> bool {
            map(registers, rows, active, |$a: $A, $b: $B, $c: $C, $d: $D| $lane)
        }
        run as Function
    }};
}

/// The loop of `setp` for one type.
macro_rules! comparison {
    ($name:expr, $T:ty) => {
        match $name {
            "eq" => warp_loop!(|a: $T, b: $T| a == b),
            "lt" | "lo" => warp_loop!(|a: $T, b: $T| a < b),
            "le" | "ls" => warp_loop!(|a: $T, b: $T| a <= b),
            "gt" | "hi" => warp_loop!(|a: $T, b: $T| a > b),
            "ge" | "hs" => warp_loop!(|a: $T, b: $T| a >= b),
            "ne" => warp_loop!(|a: $T, b: $T| (a < b) | (b < a)),
            _ => return None,
        }
    };
}

/// Floats also have comparisons that hold for a NaN.
macro_rules! float_comparison {
    ($name:expr, $T:ty) => {
        match $name {
            "neu" => warp_loop!(|a: $T, b: $T| a != b),
            "ltu" => warp_loop!(|a: $T, b: $T| (a >= b) ^ true),
            "leu" => warp_loop!(|a: $T, b: $T| (a > b) ^ true),
            "gtu" => warp_loop!(|a: $T, b: $T| (a <= b) ^ true),
            "geu" => warp_loop!(|a: $T, b: $T| (a < b) ^ true),
            name => comparison!(name, $T),
        }
    };
}

/// The form must be one that the tables accept.
pub fn find(opcode: &str, names: &[&str]) -> Option<WarpLoop> {
    #[cfg(target_arch = "x86_64")]
    if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")) {
        return None;
    }
    let names = Vec::from_iter(names.iter().copied().filter(|name| !["rn", "ftz"].contains(name)));
    let finders = [find_narrow_integer, find_wide_integer, find_comparison, find_conversion, find_float];
    finders.into_iter().find_map(|find| find(opcode, &names)).map(WarpLoop)
}

fn find_narrow_integer(opcode: &str, names: &[&str]) -> Option<Function> {
    Some(match (opcode, names) {
        ("add", ["u32" | "s32"]) => warp_loop!(|a: u32, b: u32| a.wrapping_add(b)),
        ("sub", ["u32" | "s32"]) => warp_loop!(|a: u32, b: u32| a.wrapping_sub(b)),
        ("neg", ["s32"]) => warp_loop!(|a: u32| a.wrapping_neg()),
        ("abs", ["s32"]) => warp_loop!(|a: i32| a.wrapping_abs()),
        ("mul", ["lo", "u32" | "s32"]) => warp_loop!(|a: u32, b: u32| a.wrapping_mul(b)),
        ("mul", ["hi", "u32"]) => warp_loop!(|a: u32, b: u32| Halves::unsigned_product(a, b).high),
        ("mul", ["hi", "s32"]) => warp_loop!(|a: i32, b: i32| Halves::signed_product(a, b).high),
        ("mad", ["lo", "u32" | "s32"]) => warp_loop!(|a: u32, b: u32, c: u32| a.wrapping_mul(b).wrapping_add(c)),
        ("div", ["u32"]) => warp_loop!(|a: u32, b: u32| quotient(a.into(), b.into())),
        ("div", ["s32"]) => warp_loop!(|a: i32, b: i32| quotient(a.into(), b.into())),
        ("rem", ["u32"]) => warp_loop!(|a: u32, b: u32| remainder(a, b, quotient(a.into(), b.into()))),
        ("rem", ["s32"]) => warp_loop!(|a: i32, b: i32| remainder(a as u32, b as u32, quotient(a.into(), b.into()))),
        ("min", ["u32"]) => warp_loop!(|a: u32, b: u32| a.min(b)),
        ("min", ["s32"]) => warp_loop!(|a: i32, b: i32| a.min(b)),
        ("max", ["u32"]) => warp_loop!(|a: u32, b: u32| a.max(b)),
        ("max", ["s32"]) => warp_loop!(|a: i32, b: i32| a.max(b)),
        ("and", ["b32"]) => warp_loop!(|a: u32, b: u32| a & b),
        ("or", ["b32"]) => warp_loop!(|a: u32, b: u32| a | b),
        ("xor", ["b32"]) => warp_loop!(|a: u32, b: u32| a ^ b),
        ("not", ["b32"]) => warp_loop!(|a: u32| !a),
        ("shl", ["b32"]) => warp_loop!(|a: u32, b: u32| a.unbounded_shl(b)),
        ("shr", ["b32" | "u32"]) => warp_loop!(|a: u32, b: u32| a.unbounded_shr(b)),
        ("shr", ["s32"]) => warp_loop!(|a: i32, b: u32| a >> b.min(31)),
        ("shf", ["l", "wrap", _]) => warp_loop!(|a: u32, b: u32, c: u32| b << (c % 32) | a >> 1 >> (31 - c % 32)),
        ("shf", ["r", "wrap", _]) => warp_loop!(|a: u32, b: u32, c: u32| a >> (c % 32) | b << 1 << (31 - c % 32)),
        ("popc", ["b32"]) => warp_loop!(|a: u32| a.count_ones()),
        ("clz", ["b32"]) => warp_loop!(|a: u32| a.leading_zeros()),
        ("brev", ["b32"]) => warp_loop!(|a: u32| a.reverse_bits()),
        ("bfe", ["u32"]) => {
            warp_loop!(|a: u32, at: u8, len: u8| a.unbounded_shr(at.into()) & !u32::MAX.unbounded_shl(len.into()))
        }
        ("bfi", ["b32"]) => warp_loop!(|field: u32, target: u32, at: u8, len: u8| {
            let mask = (!u32::MAX.unbounded_shl(len.into())).unbounded_shl(at.into());
            target & !mask | field.unbounded_shl(at.into()) & mask
        }),
        ("prmt", ["b32"]) => warp_loop!(|a: u32, b: u32, c: u32| {
            picked_byte(a, b, c)
                | picked_byte(a, b, c >> 4) << 8
                | picked_byte(a, b, c >> 8) << 16
                | picked_byte(a, b, c >> 12) << 24
        }),
        ("selp", ["b32" | "u32" | "s32" | "f32"]) => warp_loop!(|a: u32, b: u32, c: bool| if c { a } else { b }),

        ("and", ["pred"]) => warp_loop!(|a: bool, b: bool| a & b),
        ("or", ["pred"]) => warp_loop!(|a: bool, b: bool| a | b),
        ("xor", ["pred"]) => warp_loop!(|a: bool, b: bool| a ^ b),
        ("not", ["pred"]) => warp_loop!(|a: bool| !a),

        // A source's bits above its type's width are ignored, so these need not clear them.
        ("add" | "sub", ["u16" | "s16"]) => return find_narrow_integer(opcode, &["u32"]),
        ("mul" | "mad", ["lo", "u16" | "s16"]) => return find_narrow_integer(opcode, &["lo", "u32"]),
        ("and" | "or" | "xor" | "not" | "shl" | "selp", ["b16" | "u16" | "s16"]) => {
            return find_narrow_integer(opcode, &["b32"]);
        }
        ("shr", ["b16" | "u16"]) => warp_loop!(|a: u16, b: u32| u32::from(a).unbounded_shr(b)),
        ("shr", ["s16"]) => warp_loop!(|a: i16, b: u32| i32::from(a) >> b.min(31)),
        ("min", ["u16"]) => warp_loop!(|a: u16, b: u16| a.min(b)),
        ("max", ["u16"]) => warp_loop!(|a: u16, b: u16| a.max(b)),
        ("mul", ["wide", "u16"]) => warp_loop!(|a: u16, b: u16| u32::from(a) * u32::from(b)),
        _ => return None,
    })
}

fn find_wide_integer(opcode: &str, names: &[&str]) -> Option<Function> {
    Some(match (opcode, names) {
        ("add", ["u64" | "s64"]) => warp_loop!(|a: Halves, b: Halves| a.plus(b)),
        ("sub", ["u64" | "s64"]) => warp_loop!(|a: Halves, b: Halves| a.minus(b)),
        ("neg", ["s64"]) => warp_loop!(|a: Halves| Halves { low: 0, high: 0 }.minus(a)),
        ("mul", ["wide", "u32"]) => warp_loop!(|a: u32, b: u32| Halves::unsigned_product(a, b)),
        ("mul", ["wide", "s32"]) => warp_loop!(|a: i32, b: i32| Halves::signed_product(a, b)),
        ("mad", ["wide", "u32"]) => warp_loop!(|a: u32, b: u32, c: Halves| Halves::unsigned_product(a, b).plus(c)),
        ("mad", ["wide", "s32"]) => warp_loop!(|a: i32, b: i32, c: Halves| Halves::signed_product(a, b).plus(c)),
        ("mul", ["lo", "u64" | "s64"]) => warp_loop!(|a: Halves, b: Halves| a.times(b)),
        ("mad", ["lo", "u64" | "s64"]) => warp_loop!(|a: Halves, b: Halves, c: Halves| a.times(b).plus(c)),
        ("mul", ["hi", "u64"]) => warp_loop!(|a: u64, b: u64| ((u128::from(a) * u128::from(b)) >> 64) as u64),
        ("min", ["u64"]) => warp_loop!(|a: u64, b: u64| a.min(b)),
        ("min", ["s64"]) => warp_loop!(|a: i64, b: i64| a.min(b)),
        ("max", ["u64"]) => warp_loop!(|a: u64, b: u64| a.max(b)),
        ("max", ["s64"]) => warp_loop!(|a: i64, b: i64| a.max(b)),
        ("and", ["b64"]) => warp_loop!(|a: Halves, b: Halves| Halves { low: a.low & b.low, high: a.high & b.high }),
        ("or", ["b64"]) => warp_loop!(|a: Halves, b: Halves| Halves { low: a.low | b.low, high: a.high | b.high }),
        ("xor", ["b64"]) => warp_loop!(|a: Halves, b: Halves| Halves { low: a.low ^ b.low, high: a.high ^ b.high }),
        ("not", ["b64"]) => warp_loop!(|a: Halves| Halves { low: !a.low, high: !a.high }),
        ("shl", ["b64"]) => warp_loop!(|a: Halves, b: u32| a.shifted_left(b)),
        ("shr", ["b64" | "u64"]) => warp_loop!(|a: u64, b: u32| a.unbounded_shr(b)),
        ("shr", ["s64"]) => warp_loop!(|a: i64, b: u32| a >> b.min(63)),
        ("selp", ["b64" | "u64" | "s64" | "f64"]) => warp_loop!(|a: Halves, b: Halves, c: bool| if c { a } else { b }),
        _ => return None,
    })
}

fn find_comparison(opcode: &str, names: &[&str]) -> Option<Function> {
    let ("setp", &[name, dtype]) = (opcode, names) else { return None };
    Some(match dtype {
        "b16" | "u16" => comparison!(name, u16),
        "s16" => comparison!(name, i16),
        "b32" | "u32" => comparison!(name, u32),
        "s32" => comparison!(name, i32),
        "b64" | "u64" => comparison!(name, u64),
        "s64" => comparison!(name, i64),
        "f32" => float_comparison!(name, f32),
        "f64" => float_comparison!(name, f64),
        _ => return None,
    })
}

fn find_conversion(opcode: &str, names: &[&str]) -> Option<Function> {
    if opcode != "cvt" {
        return None;
    }
    Some(match names {
        ["u32" | "s32", "u32" | "s32" | "u64" | "s64"] => warp_loop!(|a: u32| a),
        ["u64" | "s64", "u64" | "s64"] => warp_loop!(|a: Halves| a),
        ["u64" | "s64", "u32"] => warp_loop!(|a: u32| Halves { low: a, high: 0 }),
        ["u64" | "s64", "s32"] => warp_loop!(|a: i32| Halves { low: a as u32, high: (a >> 31) as u32 }),
        ["u64" | "s64", "u16"] => warp_loop!(|a: u16| Halves { low: a.into(), high: 0 }),
        ["u32" | "s32", "u16"] | ["u16", "u32" | "s32" | "u64" | "s64"] => warp_loop!(|a: u16| a),
        ["u32" | "s32", "s16"] | ["s16", "u32" | "s32" | "u64" | "s64"] => warp_loop!(|a: i16| a),
        ["u32" | "s32" | "u16" | "s16", "u8"] => warp_loop!(|a: u8| a),
        ["u32" | "s32" | "s16", "s8"] => warp_loop!(|a: i8| a),
        ["f32", "s32"] => warp_loop!(|a: i32| a as f32),
        ["f32", "u32"] => warp_loop!(|a: u32| a as f32),
        ["f32", "u16"] => warp_loop!(|a: u16| f32::from(a)),
        ["f64", "s32"] => warp_loop!(|a: i32| f64::from(a)),
        ["f64", "u32"] => warp_loop!(|a: u32| f64::from(a)),
        ["f64", "f32"] => warp_loop!(|a: f32| f64::from(a)),
        ["f32", "f64"] => warp_loop!(|a: f64| UnlessNan(a as f32)),
        ["rzi", "s32", "f32"] => warp_loop!(|a: f32| saturated(a.trunc(), i32::MIN.into(), i32::MAX.into())),
        ["rni", "s32", "f32"] => warp_loop!(|a: f32| saturated(a.round_ties_even(), i32::MIN.into(), i32::MAX.into())),
        ["rzi", "u32", "f32"] => warp_loop!(|a: f32| saturated(a.trunc(), 0.0, u32::MAX.into())),
        ["rzi", "s32", "f64"] => warp_loop!(|a: f64| saturated_double(a.trunc(), i32::MIN.into(), i32::MAX.into())),
        ["rni", "s32", "f64"] => {
            warp_loop!(|a: f64| saturated_double(a.round_ties_even(), i32::MIN.into(), i32::MAX.into()))
        }
        ["rzi", "u32", "f64"] => warp_loop!(|a: f64| saturated_double(a.trunc(), 0.0, u32::MAX.into())),
        ["rzi", "f64", "f64"] => warp_loop!(|a: f64| a.trunc()),
        ["rni", "f64", "f64"] => warp_loop!(|a: f64| a.round_ties_even()),
        ["rmi", "f64", "f64"] => warp_loop!(|a: f64| a.floor()),
        ["rzi", "f32", "f32"] => warp_loop!(|a: f32| a.trunc()),
        ["rni", "f32", "f32"] => warp_loop!(|a: f32| a.round_ties_even()),
        ["rmi", "f32", "f32"] => warp_loop!(|a: f32| a.floor()),
        ["rpi", "f32", "f32"] => warp_loop!(|a: f32| a.ceil()),
        ["sat", "f32", "f32"] => warp_loop!(|a: f32| if a > 0.0 { a.min(1.0) } else { 0.0 }),
        _ => return None,
    })
}

fn find_float(opcode: &str, names: &[&str]) -> Option<Function> {
    Some(match (opcode, names) {
        ("add", ["f32"]) => warp_loop!(|a: f32, b: f32| a + b),
        ("sub", ["f32"]) => warp_loop!(|a: f32, b: f32| a - b),
        ("mul", ["f32"]) => warp_loop!(|a: f32, b: f32| a * b),
        ("div", ["f32"] | ["full", "f32"]) => warp_loop!(|a: f32, b: f32| a / b),
        ("fma" | "mad", ["f32"]) => warp_loop!(|a: f32, b: f32, c: f32| a.mul_add(b, c)),
        // The math library's `expf` has one.
        ("fma", ["rm", "f32"]) => warp_loop!(|a: f32, b: f32, c: f32| fma_rounded_down(a, b, c)),
        ("neg", ["f32"]) => warp_loop!(|a: f32| -a),
        ("abs", ["f32"]) => warp_loop!(|a: f32| a.abs()),
        ("rcp", ["f32"] | ["approx", "f32"]) => warp_loop!(|a: f32| a.recip()),
        ("sqrt", ["f32"] | ["approx", "f32"]) => warp_loop!(|a: f32| a.sqrt()),
        ("rsqrt", ["approx", "f32"]) => warp_loop!(|a: f32| f64::from(a).sqrt().recip() as f32),
        ("ex2", ["approx", "f32"]) => warp_loop!(|a: f32| f64::from(a).exp2() as f32),
        ("min", ["f32"]) => warp_loop!(|a: f32, b: f32| min(a, b)),
        ("max", ["f32"]) => warp_loop!(|a: f32, b: f32| -min(-a, -b)),
        ("add", ["f64"]) => warp_loop!(|a: f64, b: f64| a + b),
        ("sub", ["f64"]) => warp_loop!(|a: f64, b: f64| a - b),
        ("mul", ["f64"]) => warp_loop!(|a: f64, b: f64| a * b),
        ("div", ["f64"]) => warp_loop!(|a: f64, b: f64| a / b),
        ("fma" | "mad", ["f64"]) => warp_loop!(|a: f64, b: f64, c: f64| a.mul_add(b, c)),
        ("neg", ["f64"]) => warp_loop!(|a: f64| -a),
        ("abs", ["f64"]) => warp_loop!(|a: f64| a.abs()),
        ("rcp", ["f64"]) => warp_loop!(|a: f64| a.recip()),
        ("sqrt", ["f64"]) => warp_loop!(|a: f64| a.sqrt()),
        _ => return None,
    })
}

#[inline(always)]
fn map<A: Value, B: Value, C: Value, D: Value, R: Value>(
    registers: &Registers,
    rows: &mut [Row],
    active: u32,
    compute: impl Fn(A, B, C, D) -> R,
) -> bool {
    let [a, b, c, d] = registers.from;
    let (a, b, c, d) = (A::source(rows, a), B::source(rows, b), C::source(rows, c), D::source(rows, d));
    let (mut low, mut high, mut has_payload) = (Row::ZERO, Row::ZERO, Row::ZERO);
    for lane in 0..WARP_THREADS {
        let result = compute(A::at(a, lane), B::at(b, lane), C::at(c, lane), D::at(d, lane));
        ([low.0[lane], high.0[lane]], has_payload.0[lane]) = (result.words(), result.has_payload().into());
    }
    let result = [&low, &high];
    if !has_payload.is_zero(active) {
        return false;
    }
    let is_tiny = |lane| {
        A::at(a, lane).is_tiny() | B::at(b, lane).is_tiny() | C::at(c, lane).is_tiny() | R::at(result, lane).is_tiny()
    };
    if registers.flushes_subnormals && !Row::from_fn(|lane| is_tiny(lane).into()).is_zero(active) {
        return false;
    }
    Register { is_wide: R::WORDS == 2, ..registers.to }.write(rows, &[low, high], active);
    true
}

/// What one lane of a register is taken as.
trait Value: Copy {
    const WORDS: usize = 1;

    fn from_words(low: u32, high: u32) -> Self;

    fn words(self) -> [u32; 2];

    /// Whether `.ftz` could make a difference to it.
    #[inline(always)]
    fn is_tiny(self) -> bool {
        false
    }

    /// Whether it is a NaN whose bits depend on the sources.
    #[inline(always)]
    fn has_payload(self) -> bool {
        false
    }

    #[inline(always)]
    fn source(rows: &[Row], register: Register) -> [&Row; 2] {
        let register = Register { is_wide: Self::WORDS == 2, ..register };
        if Self::WORDS == 0 { [&Row::ZERO; 2] } else { [register.low(rows), register.high(rows)] }
    }

    #[inline(always)]
    fn at([low, high]: [&Row; 2], lane: usize) -> Self {
        Self::from_words(low.0[lane], high.0[lane])
    }
}

macro_rules! values {
    ($($T:ty, $words:literal, |$low:pat_param, $high:pat_param| $from:expr, |$it:pat_param| $to:expr
        $(, $test:ident: $holds:expr)?;)*) => {$(
        impl Value for $T {
            const WORDS: usize = $words;

            #[inline(always)]
            fn from_words($low: u32, $high: u32) -> Self {
                $from
            }

            #[inline(always)]
            fn words(self) -> [u32; 2] {
                let $it = self;
                $to
            }

            $(
                #[inline(always)]
                fn $test(self) -> bool {
                    let $it = self;
                    $holds
                }
            )?
        }
    )*};
}

values! {
    (), 0, |_, _| (), |()| [0; 2];
    bool, 1, |low, _| low & 1 != 0, |it| [it.into(), 0];
    u8, 1, |low, _| low as u8, |it| [it.into(), 0];
    i8, 1, |low, _| low as i8, |it| [it as u32, 0];
    u16, 1, |low, _| low as u16, |it| [it.into(), 0];
    i16, 1, |low, _| low as i16, |it| [it as u32, 0];
    u32, 1, |low, _| low, |it| [it, 0];
    i32, 1, |low, _| low as i32, |it| [it as u32, 0];
    u64, 2, |low, high| join(low, high), |it| [it as u32, (it >> 32) as u32];
    i64, 2, |low, high| join(low, high) as i64, |it| (it as u64).words();
    Halves, 2, |low, high| Self { low, high }, |it| [it.low, it.high];
    f32, 1, |low, _| f32::from_bits(low), |it| [if it.is_nan() { F32_NAN as u32 } else { it.to_bits() }, 0],
        is_tiny: (it != 0.0) & (it.abs() <= f32::MIN_POSITIVE);
    f64, 2, |low, high| f64::from_bits(join(low, high)), |it| it.to_bits().words(), has_payload: it.is_nan();
    UnlessNan, 1, |low, _| Self(f32::from_bits(low)), |it| it.0.words(), has_payload: it.0.is_nan() | it.0.is_tiny();
}

/// A 64-bit integer that is worked on a word at a time, which saves interleaving its two rows.
#[derive(Clone, Copy)]
struct Halves {
    low: u32,
    high: u32,
}

/// A float that was narrowed, and keeps part of a NaN's payload. The table has to deal with that, and with flushing.
#[derive(Clone, Copy)]
struct UnlessNan(f32);

impl Halves {
    #[inline(always)]
    fn unsigned_product(a: u32, b: u32) -> Self {
        Self { low: a.wrapping_mul(b), high: ((u64::from(a) * u64::from(b)) >> 32) as u32 }
    }

    #[inline(always)]
    fn signed_product(a: i32, b: i32) -> Self {
        Self { low: a.wrapping_mul(b) as u32, high: ((i64::from(a) * i64::from(b)) >> 32) as u32 }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        let low = self.low.wrapping_add(other.low);
        Self { low, high: self.high.wrapping_add(other.high).wrapping_add((low < self.low).into()) }
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        let high = self.high.wrapping_sub(other.high).wrapping_sub((self.low < other.low).into());
        Self { low: self.low.wrapping_sub(other.low), high }
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        let Self { low, high } = Self::unsigned_product(self.low, other.low);
        let crossed = self.low.wrapping_mul(other.high).wrapping_add(self.high.wrapping_mul(other.low));
        Self { low, high: high.wrapping_add(crossed) }
    }

    #[inline(always)]
    fn shifted_left(self, by: u32) -> Self {
        let carried = self.low.unbounded_shr(32_u32.wrapping_sub(by)) | self.low.unbounded_shl(by.wrapping_sub(32));
        Self { low: self.low.unbounded_shl(by), high: self.high.unbounded_shl(by) | carried }
    }
}

/// The lowest nibble of `selector` picks one of the eight bytes, or with its top bit that byte's sign.
#[inline(always)]
fn picked_byte(low: u32, high: u32, selector: u32) -> u32 {
    let on_top = (if selector & 4 == 0 { low } else { high }) << (24 - 8 * (selector & 3));
    (if selector & 8 == 0 { on_top } else { (on_top as i32 >> 31) as u32 }) >> 24
}

/// The low word of a whole number. Adding this constant leaves it in the low bits, where a cast would not vectorise.
#[inline(always)]
fn low_word(whole: f64) -> u32 {
    (whole + (3_u64 << 51) as f64).to_bits() as u32
}

/// Of two 32-bit integers, whose quotient a double holds closely enough. Division by zero gives all ones.
#[inline(always)]
fn quotient(a: f64, b: f64) -> u32 {
    if b == 0.0 { u32::MAX } else { low_word((a / b).trunc()) }
}

#[inline(always)]
fn remainder(a: u32, b: u32, quotient: u32) -> u32 {
    if b == 0 { u32::MAX } else { a.wrapping_sub(quotient.wrapping_mul(b)) }
}

#[inline(always)]
fn saturated(whole: f32, least: f64, greatest: f64) -> u32 {
    if whole.is_nan() { 0 } else { low_word(f64::from(whole).clamp(least, greatest)) }
}

#[inline(always)]
fn saturated_double(whole: f64, least: f64, greatest: f64) -> u32 {
    if whole.is_nan() { 1 << 31 } else { low_word(whole.clamp(least, greatest)) }
}

/// Unlike `f32::min`, it orders the zeros.
#[inline(always)]
fn min(x: f32, y: f32) -> f32 {
    if y.is_nan() | (x < y) | ((x == y) & x.is_sign_negative()) { x } else { y }
}

#[inline(always)]
fn fma_rounded_down(a: f32, b: f32, c: f32) -> f32 {
    // Negating both terms gives an exact zero the sign that rounding down does.
    let sum = -sum_rounded_to_odd(-f64::from(a) * f64::from(b), -f64::from(c));
    let nearest = sum as f32;
    if f64::from(nearest) > sum { nearest.next_down() } else { nearest }
}
