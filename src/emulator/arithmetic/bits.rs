//! Logic, shifts, and the instructions that count, find and move bits and bytes.

use super::instruction::Operand::{D, U32};
use super::instruction::{BINARY, Instruction, TERNARY, UNARY};
use super::types::Modifiers;

/// What `bfind` and `fns` give when there is no such bit.
const NOT_FOUND: u64 = 0xffff_ffff;

pub const INSTRUCTIONS: &[Instruction] = &[
    Instruction::new("and pred|b16|b32|b64", BINARY, |_, [a, b, ..]| a & b),
    Instruction::new("or pred|b16|b32|b64", BINARY, |_, [a, b, ..]| a | b),
    Instruction::new("xor pred|b16|b32|b64", BINARY, |_, [a, b, ..]| a ^ b),
    Instruction::new("not pred|b16|b32|b64", UNARY, |_, [a, ..]| !a),
    Instruction::new("cnot $bits", UNARY, |_, [a, ..]| (a == 0).into()),
    Instruction::new("lop3 b32", &[D; 5], lop3),
    Instruction::new("shl $bits", &[D, D, U32], |_, [a, b, ..]| a.unbounded_shl(b as u32)),
    Instruction::new("shr b16|b32|b64|u16|u32|u64", &[D, D, U32], |_, [a, b, ..]| a.unbounded_shr(b as u32)),
    Instruction::new("shr s16|s32|s64", &[D, D, U32], |_, [a, b, ..]| (a as i64).unbounded_shr(b as u32) as u64),
    Instruction::new("shf l clamp b32", TERNARY, |_, [a, b, c, _]| (join(a, b) << c.min(32)) >> 32),
    Instruction::new("shf l wrap b32", TERNARY, |_, [a, b, c, _]| (join(a, b) << (c % 32)) >> 32),
    Instruction::new("shf r clamp b32", TERNARY, |_, [a, b, c, _]| join(a, b) >> c.min(32)),
    Instruction::new("shf r wrap b32", TERNARY, |_, [a, b, c, _]| join(a, b) >> (c % 32)),
    Instruction::new("popc b32|b64", &[U32, D], |_, [a, ..]| a.count_ones().into()),
    Instruction::new("clz b32|b64", &[U32, D], |m, [a, ..]| (a.leading_zeros() + m.dtype.bits() - 64).into()),
    Instruction::new("brev b32|b64", UNARY, |m, [a, ..]| a.reverse_bits() >> (64 - m.dtype.bits())),
    Instruction::new("bfind $int32or64", &[U32, D], |m, [a, ..]| bfind(m, a).map_or(NOT_FOUND, u64::from)),
    Instruction::new("bfind shiftamt $int32or64", &[U32, D], |m, [a, ..]| {
        bfind(m, a).map_or(NOT_FOUND, |position| (m.dtype.bits() - 1 - position).into())
    }),
    Instruction::new("fns b32", TERNARY, fns),
    Instruction::new("bfe $int32or64", &[D, D, U32, U32], bfe),
    Instruction::new("bfi b32|b64", &[D, D, D, U32, U32], bfi),
    Instruction::new("szext clamp $int32", &[D, D, U32], |m, [a, b, ..]| szext(m, a, b.min(32))),
    Instruction::new("szext wrap $int32", &[D, D, U32], |m, [a, b, ..]| szext(m, a, b % 32)),
    Instruction::new("bmsk clamp b32", BINARY, |_, [a, b, ..]| field_mask(a, b)),
    Instruction::new("bmsk wrap b32", BINARY, |_, [a, b, ..]| field_mask(a % 32, b % 32)),
    Instruction::new("prmt b32", TERNARY, |_, [a, b, c, _]| prmt(a, b, c)),
    Instruction::new("prmt b32 f4e", TERNARY, |_, abc| prmt_mode(abc, [0x3210, 0x4321, 0x5432, 0x6543])),
    Instruction::new("prmt b32 b4e", TERNARY, |_, abc| prmt_mode(abc, [0x5670, 0x6701, 0x7012, 0x0123])),
    Instruction::new("prmt b32 rc8", TERNARY, |_, abc| prmt_mode(abc, [0x0000, 0x1111, 0x2222, 0x3333])),
    Instruction::new("prmt b32 ecl", TERNARY, |_, abc| prmt_mode(abc, [0x3210, 0x3211, 0x3222, 0x3333])),
    Instruction::new("prmt b32 ecr", TERNARY, |_, abc| prmt_mode(abc, [0x0000, 0x1110, 0x2210, 0x3210])),
    Instruction::new("prmt b32 rc16", TERNARY, |_, abc| prmt_mode(abc, [0x1010, 0x3232, 0x1010, 0x3232])),
];

fn join(low: u64, high: u64) -> u64 {
    (high << 32) | low
}

/// `length` ones from `position` up, less those beyond 64 bits.
fn field_mask(position: u64, length: u64) -> u64 {
    (!u64::MAX.unbounded_shl(length as u32)).unbounded_shl(position as u32)
}

fn lop3(_: &Modifiers, [a, b, c, truth_table]: [u64; 4]) -> u64 {
    let mut result = 0;
    for row in (0..8).filter(|row| (truth_table >> row) & 1 == 1) {
        let agrees = |source: u64, column: u32| if row & column == 0 { !source } else { source };
        result |= agrees(a, 4) & agrees(b, 2) & agrees(c, 1);
    }
    result
}

/// The highest bit that is not a sign bit.
fn bfind(m: &Modifiers, a: u64) -> Option<u32> {
    if m.dtype.integer(a) < 0 { !a } else { a }.checked_ilog2()
}

fn fns(_: &Modifiers, [mask, base, offset, _]: [u64; 4]) -> u64 {
    let is_set = |position: &u64| mask.unbounded_shr(*position as u32) & 1 == 1;
    let offset = offset as i32;
    let found = match offset {
        // The hardware's answer to an offset that it cannot negate.
        i32::MIN => Some(0),
        _ if base > 31 => None,
        0 => Some(base).filter(is_set),
        1.. => (base..32).filter(is_set).nth(offset as usize - 1),
        _ => (0..=base).rev().filter(is_set).nth(offset.unsigned_abs() as usize - 1),
    };
    found.unwrap_or(NOT_FOUND)
}

fn bfe(m: &Modifiers, [a, position, length, _]: [u64; 4]) -> u64 {
    let shifted = m.dtype.integer(a).unbounded_shr(field_operand(m, position) as u32);
    szext(m, shifted as u64, field_operand(m, length).min(64))
}

fn bfi(m: &Modifiers, [field, target, position, length]: [u64; 4]) -> u64 {
    let (position, length) = (field_operand(m, position), field_operand(m, length));
    let mask = field_mask(position, length);
    (target & !mask) | (field.unbounded_shl(position as u32) & mask)
}

/// The manual says that only the low byte counts, but on the hardware that holds for the 32-bit forms alone.
fn field_operand(m: &Modifiers, operand: u64) -> u64 {
    if m.dtype.bits() == 32 { operand & 0xff } else { operand }
}

fn szext(m: &Modifiers, a: u64, length: u64) -> u64 {
    if length == 0 { 0 } else { m.dtype.with_bits(length as u8).extension().apply(a) }
}

/// Each nibble of `selector` picks one of the eight bytes, or with its top bit that byte's sign.
fn prmt(a: u64, b: u64, selector: u64) -> u64 {
    let bytes = join(a, b).to_le_bytes();
    let pick = |index: usize| {
        let nibble = (selector >> (4 * index)) as usize;
        let byte = bytes[nibble & 7];
        if nibble & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
    };
    u32::from_le_bytes(std::array::from_fn(pick)).into()
}

fn prmt_mode([a, b, c, _]: [u64; 4], selectors: [u64; 4]) -> u64 {
    prmt(a, b, selectors[c as usize % 4])
}
