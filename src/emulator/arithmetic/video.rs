//! The SIMD video instructions, on the two halves or four bytes of a word, with their default selectors and mask.

use super::instruction::Operand::U32;
use super::instruction::{Instruction, Operand};
use super::modifiers::Modifiers;
use super::types::Type;

const WORDS: &[Operand] = &[U32; 4];

pub const INSTRUCTIONS: &[Instruction] = &[
    Instruction::new("vadd2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, add)),
    Instruction::new("vadd2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, add)),
    Instruction::new("vadd4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, add)),
    Instruction::new("vadd4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, add)),
    Instruction::new("vsub2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, sub)),
    Instruction::new("vsub2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, sub)),
    Instruction::new("vsub4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, sub)),
    Instruction::new("vsub4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, sub)),
    Instruction::new("vavrg2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, avrg)),
    Instruction::new("vavrg2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, avrg)),
    Instruction::new("vavrg4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, avrg)),
    Instruction::new("vavrg4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, avrg)),
    Instruction::new("vabsdiff2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, absdiff)),
    Instruction::new("vabsdiff2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, absdiff)),
    Instruction::new("vabsdiff4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, absdiff)),
    Instruction::new("vabsdiff4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, absdiff)),
    Instruction::new("vmin2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, i128::min)),
    Instruction::new("vmin2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, i128::min)),
    Instruction::new("vmin4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, i128::min)),
    Instruction::new("vmin4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, i128::min)),
    Instruction::new("vmax2 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 2, abc, i128::max)),
    Instruction::new("vmax2 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 2, abc, i128::max)),
    Instruction::new("vmax4 $int32 $int32 $int32 sat?", WORDS, |m, abc| merge(m, 4, abc, i128::max)),
    Instruction::new("vmax4 $int32 $int32 $int32 add", WORDS, |m, abc| accumulate(m, 4, abc, i128::max)),
    Instruction::new("vset2 $int32 $int32 $cmp", WORDS, |m, abc| vset(m, 2, abc).fold(0, |d, bit| (d << 16) | bit)),
    Instruction::new("vset4 $int32 $int32 $cmp", WORDS, |m, abc| vset(m, 4, abc).fold(0, |d, bit| (d << 8) | bit)),
    Instruction::new("vset2 $int32 $int32 $cmp add", WORDS, |m, abc| abc[2] + vset(m, 2, abc).sum::<u64>()),
    Instruction::new("vset4 $int32 $int32 $cmp add", WORDS, |m, abc| abc[2] + vset(m, 4, abc).sum::<u64>()),
];

fn add(a: i128, b: i128) -> i128 {
    a + b
}

fn sub(a: i128, b: i128) -> i128 {
    a - b
}

/// Halves round away from zero.
fn avrg(a: i128, b: i128) -> i128 {
    (a + b + (a + b).signum()) / 2
}

fn absdiff(a: i128, b: i128) -> i128 {
    (a - b).abs()
}

fn merge(m: &Modifiers, count: u8, [a, b, ..]: [u64; 4], operation: fn(i128, i128) -> i128) -> u64 {
    let element = m.dtype.with_bits(32 / count);
    let mut word = 0;
    for (a, b) in elements(m.atype, count, a).zip(elements(m.btype, count, b)) {
        let result = if m.sat { element.saturate(operation(a, b)) } else { operation(a, b) as u64 };
        word = (word << element.bits()) | (result & element.mask());
    }
    word
}

fn accumulate(m: &Modifiers, count: u8, [a, b, c, _]: [u64; 4], operation: fn(i128, i128) -> i128) -> u64 {
    let pairs = elements(m.atype, count, a).zip(elements(m.btype, count, b));
    c.wrapping_add(pairs.map(|(a, b)| operation(a, b)).sum::<i128>() as u64)
}

/// It names no type for its destination, so the first is that of `a`.
fn vset(m: &Modifiers, count: u8, [a, b, ..]: [u64; 4]) -> impl Iterator<Item = u64> {
    elements(m.dtype, count, a).zip(elements(m.btype, count, b)).map(|(a, b)| m.comparison.holds(a, b).into())
}

/// From the highest down.
fn elements(word_type: Type, count: u8, word: u64) -> impl Iterator<Item = i128> {
    let bits = 32 / count;
    (0..count).rev().map(move |index| word_type.with_bits(bits).integer(word >> (index * bits)))
}
