//! What `atom` and `red` store. Making that indivisible is the caller's job.

use super::float;
use super::ieee::each_half;
use super::types::{Modifiers, Type};

/// The function takes the old value, the operand and the second operand of `cas`, and gives the new value.
pub fn atomic(operation: &str, dtype: &str, is_shared: bool) -> Option<fn(u64, u64, u64) -> u64> {
    Some(match (operation, dtype) {
        ("add", "u32") => |old, b, _| unsigned(old.wrapping_add(b)),
        ("add", "s32") => |old, b, _| signed(old.wrapping_add(b)) as u64,
        ("add", "u64") => |old, b, _| old.wrapping_add(b),
        ("add", "f16") => |old, b, _| add_floats(Type::F16, false, old, b),
        ("add", "f16x2") => |old, b, _| add_floats(Type::F16x2, false, old, b),
        ("add", "bf16") => |old, b, _| add_floats(Type::BF16, false, old, b),
        ("add", "bf16x2") => |old, b, _| add_floats(Type::BF16x2, false, old, b),
        // Global memory has an adder of its own, which flushes subnormals. Shared memory loops on `cas`.
        ("add", "f32") if is_shared => |old, b, _| add_floats(Type::F32, false, old, b),
        ("add", "f32") => |old, b, _| add_floats(Type::F32, true, old, b),
        ("add", "f64") if is_shared => |old, b, _| add_floats(Type::F64, false, b, old),
        ("add", "f64") => |old, b, _| add_f64_in_global_memory(old, b),
        ("inc", "u32") => |old, b, _| if unsigned(old) >= unsigned(b) { 0 } else { unsigned(old) + 1 },
        ("dec", "u32") => |old, b, _| unsigned(old).wrapping_sub(1).min(unsigned(b)),
        ("min", "u32") => |old, b, _| unsigned(old).min(unsigned(b)),
        ("min", "s32") => |old, b, _| signed(old).min(signed(b)) as u64,
        ("min", "u64") => |old, b, _| old.min(b),
        ("min", "s64") => |old, b, _| (old as i64).min(b as i64) as u64,
        ("max", "u32") => |old, b, _| unsigned(old).max(unsigned(b)),
        ("max", "s32") => |old, b, _| signed(old).max(signed(b)) as u64,
        ("max", "u64") => |old, b, _| old.max(b),
        ("max", "s64") => |old, b, _| (old as i64).max(b as i64) as u64,
        ("and", "b32") => |old, b, _| unsigned(old & b),
        ("and", "b64") => |old, b, _| old & b,
        ("or", "b32") => |old, b, _| unsigned(old | b),
        ("or", "b64") => |old, b, _| old | b,
        ("xor", "b32") => |old, b, _| unsigned(old ^ b),
        ("xor", "b64") => |old, b, _| old ^ b,
        ("exch", "b32") => |_, b, _| unsigned(b),
        ("exch", "b64") => |_, b, _| b,
        ("cas", "b16") => |old, b, c| (if old as u16 == b as u16 { c } else { old }) & 0xffff,
        ("cas", "b32") => |old, b, c| unsigned(if old as u32 == b as u32 { c } else { old }),
        ("cas", "b64") => |old, b, c| if old == b { c } else { old },
        _ => return None,
    })
}

#[inline(always)]
fn add_floats(dtype: Type, ftz: bool, old: u64, b: u64) -> u64 {
    // The usual case, where neither flushing nor a NaN's bits come into it.
    let (x, y) = (f32::from_bits(old as u32), f32::from_bits(b as u32));
    if dtype == Type::F32 && (x + y).is_normal() && !x.is_subnormal() && !y.is_subnormal() {
        return (x + y).to_bits().into();
    }
    each_half(&Modifiers { ftz, ..Modifiers::plain(dtype) }, [old, b, 0, 0], float::add)
}

/// It passes a NaN on as it is, even a signalling one.
fn add_f64_in_global_memory(old: u64, b: u64) -> u64 {
    let nan = [b, old].into_iter().find(|source| f64::from_bits(*source).is_nan());
    nan.unwrap_or_else(|| add_floats(Type::F64, false, old, b))
}

fn unsigned(register: u64) -> u64 {
    (register as u32).into()
}

fn signed(register: u64) -> i64 {
    (register as i32).into()
}
