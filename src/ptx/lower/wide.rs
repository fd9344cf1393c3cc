//! Instructions that do several plain things at once: on pairs of numbers, on 32 bytes, and `stmatrix`.

use super::operands::{address, registers, vector};
use crate::ptx::syntax::{Instruction, Operand, Space, type_bytes};

/// A text that has none of these has nothing for this module.
pub const WORDS: [&str; 17] = [
    ".s16x2",
    ".u16x2",
    ".f32x2",
    ".relu",
    ".bf16.f16",
    ".f16.bf16",
    "8.bf16",
    "add.v2.f32",
    "add.v4.f32",
    ".v8.",
    ".v4.f64",
    ".v4.b64",
    ".v4.s64",
    ".v4.u64",
    "stmatrix.",
    "discard.",
    "bulk.prefetch",
];

pub fn lower(written: &Instruction) -> Option<String> {
    let has = |modifier: &str| written.modifiers.contains(&modifier);
    match (written.opcode, &written.modifiers[..]) {
        // These are hints.
        ("discard", _) | ("cp", ["async", "bulk", "prefetch", "L2", ..]) => Some(String::new()),
        ("stmatrix", _) if has("m8n8") && has("b16") => store_matrix(written),
        ("cvt", [.., "bf16", "f16"] | [.., "f16" | "s8" | "u8", "bf16"]) => through_f32(written),
        ("atom" | "red", [.., "v2" | "v4", "f32"]) => in_parts(written, 1),
        ("ld" | "st", [.., "v8", dtype]) if type_bytes(dtype) == Some(4) => in_parts(written, 4),
        ("ld" | "st", [.., "v4", dtype]) if type_bytes(dtype) == Some(8) => in_parts(written, 2),
        ("add" | "sub" | "mul" | "fma" | "min" | "max", _) => {
            match ["s16x2", "u16x2", "f32x2"].into_iter().find(|&it| has(it)) {
                Some(pair) => by_halves(written, pair.strip_suffix("x2")?),
                None if has("relu") && has("s32") => Some(operation(written, "s32", &texts(&written.operands))),
                None => None,
            }
        }
        _ => None,
    }
}

fn texts(operands: &[Operand]) -> Vec<String> {
    operands.iter().map(ToString::to_string).collect()
}

/// The opcode with those of its modifiers that are wanted.
fn name_with(written: &Instruction, is_wanted: impl Fn(&str) -> bool) -> String {
    let modifiers = written.modifiers.iter().filter(|it| is_wanted(it)).map(|it| format!(".{it}"));
    written.opcode.to_owned() + &String::from_iter(modifiers)
}

/// On single numbers. `relu` makes zero of a negative result.
fn operation(written: &Instruction, dtype: &str, operands: &[String]) -> String {
    let (name, to) = (name_with(written, |it| it != "relu" && !it.starts_with(dtype)), &operands[0]);
    let clamp = if written.modifiers.contains(&"relu") { format!("max.{dtype} {to}, {to}, 0;") } else { String::new() };
    format!("{name}.{dtype} {}; {clamp}", operands.join(", "))
}

fn by_halves(written: &Instruction, dtype: &str) -> Option<String> {
    let (bits, operands) = (8 * type_bytes(dtype)?, texts(&written.operands));
    let whole = 2 * bits;
    let mut text = format!(".reg .b{bits} %lowered_low<4>, %lowered_high<4>; .reg .b{whole} %lowered_both;");
    for (index, operand) in operands.iter().enumerate().skip(1) {
        text += &format!(
            "mov.b{whole} %lowered_both, {operand}; mov.b{whole} {{%lowered_low{index}, %lowered_high{index}}}, %lowered_both;"
        );
    }
    for half in ["low", "high"] {
        let halves = Vec::from_iter((0..operands.len()).map(|index| format!("%lowered_{half}{index}")));
        text += &operation(written, dtype, &halves);
    }
    Some(text + &format!("mov.b{whole} {}, {{%lowered_low0, %lowered_high0}};", operands.first()?))
}

/// Widening is exact, so the result is still rounded only once.
fn through_f32(written: &Instruction) -> Option<String> {
    let ([to, from], [how @ .., to_type, from_type]) = (&written.operands[..], &written.modifiers[..]) else {
        return None;
    };
    let how = if how.is_empty() { "rn".into() } else { how.join(".") };
    Some(format!(
        ".reg .f32 %lowered_wide; cvt.f32.{from_type} %lowered_wide, {from}; cvt.{how}.{to_type}.f32 {to}, %lowered_wide;"
    ))
}

/// An access to a vector, so many elements at a time.
fn in_parts(written: &Instruction, elements: usize) -> Option<String> {
    let [.., _, dtype] = written.modifiers[..] else { return None };
    let name = name_with(written, |it| it != dtype && !["v2", "v4", "v8"].contains(&it) && !it.starts_with("L2::"));
    let form = if elements == 1 { dtype.into() } else { format!("v{elements}.{dtype}") };
    let operands = written.operands_before_hint()?;
    let (count, bytes) = (operands.iter().map(|it| registers(it).len()).max()?, type_bytes(dtype)? as usize);
    let part = |first: usize| {
        let operands = operands.iter().map(|operand| match address(operand) {
            Some((base, offset)) => Some(format!("[{base}+{}]", offset + (first * bytes) as i64)),
            None if elements == 1 => registers(operand).get(first).cloned(),
            None => registers(operand).get(first..first + elements).map(vector),
        });
        Some(format!("{name}.{form} {};", operands.collect::<Option<Vec<_>>>()?.join(", ")))
    };
    (0..count).step_by(elements).map(part).collect()
}

/// A lane holds two elements of each matrix, of the row whose address another lane has.
fn store_matrix(written: &Instruction) -> Option<String> {
    let [to, from] = &written.operands[..] else { return None };
    let (base, offset) = address(to).filter(|_| Space::among(&written.modifiers).is_some())?;
    let mut text = format!(
        ".reg .b32 %lowered_own, %lowered_lane, %lowered_row, %lowered_column, %lowered_at, %lowered_pair;
        cvt.u32.u32 %lowered_own, {base}; mov.u32 %lowered_lane, %laneid; shr.u32 %lowered_row, %lowered_lane, 2;
        and.b32 %lowered_column, %lowered_lane, 3; bar.warp.sync -1;"
    );
    let pick = if written.modifiers.contains(&"trans") { "movmatrix.sync.aligned.m8n8.trans.b16" } else { "mov.b32" };
    for held in registers(from) {
        text += &format!(
            "{pick} %lowered_pair, {held}; shfl.sync.idx.b32 %lowered_at, %lowered_own, %lowered_row, 31, -1;
            mad.lo.u32 %lowered_at, %lowered_column, 4, %lowered_at; st.shared.b32 [%lowered_at+{offset}], %lowered_pair;
            add.u32 %lowered_row, %lowered_row, 8;"
        );
    }
    Some(text)
}
