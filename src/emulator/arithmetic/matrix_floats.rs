//! How an H100's tensor cores sum products of floats.
//!
//! The products are exact. They and the sum so far are cut off at one place, which the largest exponent among them sets,
//! and then added exactly. An `f32` is cut short again, and an `f16` is rounded.
//!
//! Loops over a row's eight columns are written plainly, and the compiler vectorises them.
#![expect(clippy::needless_range_loop, reason = "iterators and closures would not be compiled for AVX2")]

use super::ieee::{self, Format};
use super::types::{Modifiers, Rounding, Type};
use crate::emulator::lanes::{Row, WARP_THREADS};

pub const SIDE: usize = 8;
pub const ROW_LANES: usize = WARP_THREADS / SIDE;
/// So many products are summed at once.
const MAX_TERMS: usize = 16;
/// Each term is cut to so many bits below the largest one's exponent.
const KEPT_BITS: u32 = 25;
/// Of a factor's significand.
const FRACTION_BITS: u32 = 10;
const ZERO_EXPONENT: i32 = -10_000;

/// Of C or D, by row and by column.
pub type Tile = [[u64; SIDE]; SIDE];

/// Eight rows of A, or columns of B.
pub struct Factors {
    dtype: Type,
    count: usize,
    /// By term, and then by row. The terms may come in any order that is the same for A and B.
    bits: [[u32; SIDE]; MAX_TERMS],
    terms: [Parts; MAX_TERMS],
    are_finite: bool,
}

/// Eight floats, taken apart.
#[derive(Clone, Copy, Default)]
struct Parts {
    exponent: [i32; SIDE],
    /// With its sign.
    significand: [i32; SIDE],
}

impl Factors {
    /// Of tiles that lie side by side.
    #[inline(always)]
    pub fn new(tiles: &[&Row], dtype: Type) -> Self {
        let (bits, terms) = ([[0; SIDE]; MAX_TERMS], [Parts::default(); MAX_TERMS]);
        let mut all = Self { dtype, count: 0, bits, terms, are_finite: true };
        for tile in tiles {
            for word in 0..ROW_LANES {
                let mut words = [0; SIDE];
                for row in 0..SIDE {
                    words[row] = tile.0[row * ROW_LANES + word];
                }
                for half in 0..32 / dtype.bits() {
                    let bits = &mut all.bits[all.count];
                    for row in 0..SIDE {
                        bits[row] = words[row] >> (16 * half);
                    }
                    all.are_finite &= all.terms[all.count].set(bits, dtype, FRACTION_BITS);
                    all.count += 1;
                }
            }
        }
        all
    }
}

impl Parts {
    /// The significands get `fraction_bits`. False if there is an infinity or a NaN.
    #[inline(always)]
    fn set(&mut self, floats: &[u32; SIDE], dtype: Type, fraction_bits: u32) -> bool {
        let (own_bits, exponent_bits) = (Format::of(dtype).fraction_bits, if dtype == Type::F16 { 5 } else { 8 });
        let (unused, all_ones) = (dtype.bits() - 1 - exponent_bits - own_bits, (1 << exponent_bits) - 1);
        let mut largest = 0;
        for index in 0..SIDE {
            let bits = (floats[index] >> unused) as i32;
            let (biased, sign) = (bits >> own_bits & all_ones, -(bits >> (own_bits + exponent_bits) & 1));
            let magnitude = (bits & ((1 << own_bits) - 1)) | biased.min(1) << own_bits;
            self.exponent[index] = if magnitude == 0 { ZERO_EXPONENT } else { biased.max(1) - all_ones / 2 };
            self.significand[index] = (magnitude << (fraction_bits - own_bits) ^ sign).wrapping_sub(sign);
            largest = largest.max(biased);
        }
        largest != all_ones
    }
}

#[inline(always)]
pub fn add_terms(sums: &mut Tile, dtype: Type, rows: &Factors, columns: &Factors) {
    for (row, sums) in sums.iter_mut().enumerate() {
        let (mut added, mut before) = (Parts::default(), [0; SIDE]);
        for column in 0..SIDE {
            before[column] = sums[column] as u32;
        }
        let is_finite = match dtype {
            Type::F32 => added.set(&before, Type::F32, KEPT_BITS),
            _ => added.set(&before, Type::F16, KEPT_BITS),
        };
        let exact = dot_products((&rows.terms[..rows.count], row), &columns.terms, &added);
        let mut is_usual = is_finite && rows.are_finite && columns.are_finite && dtype == Type::F32;
        for column in 0..SIDE {
            sums[column] = cut_to_f32(exact[column]).to_bits().into();
            is_usual &= (exact[column] == 0.0) | (exact[column].abs() >= f32::MIN_POSITIVE.into());
        }
        if !is_usual {
            *sums = round_with_care(exact, dtype, (rows, row), columns, before);
        }
    }
}

/// Of one of A's rows with each column.
#[inline(always)]
fn dot_products((rows, row): (&[Parts], usize), columns: &[Parts], added: &Parts) -> [f64; SIDE] {
    let (mut largest, mut sums, mut exact) = (added.exponent, [0_i32; SIDE], [0.0; SIDE]);
    for (a, b) in rows.iter().zip(columns) {
        for column in 0..SIDE {
            largest[column] = largest[column].max(a.exponent[row].wrapping_add(b.exponent[column]));
        }
    }
    for (a, b) in rows.iter().zip(columns) {
        let (exponent, significand) = (a.exponent[row], a.significand[row] << (KEPT_BITS - 2 * FRACTION_BITS));
        for column in 0..SIDE {
            let below = largest[column].wrapping_sub(exponent).wrapping_sub(b.exponent[column]);
            sums[column] = sums[column].wrapping_add(cut(significand.wrapping_mul(b.significand[column]), below));
        }
    }
    for column in 0..SIDE {
        let added = cut(added.significand[column], largest[column].wrapping_sub(added.exponent[column]));
        let unit = f64::from_bits(((largest[column].max(-900) + 1023 - KEPT_BITS as i32) as u64) << 52);
        exact[column] = (f64::from(sums[column]) + f64::from(added)) * unit;
    }
    exact
}

/// Toward zero.
#[inline(always)]
fn cut(significand: i32, bits: i32) -> i32 {
    let sign = significand >> 31;
    ((significand.unsigned_abs() >> (bits as u32).min(31)) as i32 ^ sign).wrapping_sub(sign)
}

/// For a sum that is not subnormal there. Beyond the largest it gives an infinity, as a tensor core does.
#[inline(always)]
fn cut_to_f32(sum: f64) -> f32 {
    f64::from_bits(sum.to_bits() >> 29 << 29) as f32
}

/// For halves, subnormals, infinities and NaNs. `exact` is of no use where a term is one of the last two.
#[inline(never)]
fn round_with_care(
    exact: [f64; SIDE],
    dtype: Type,
    (rows, row): (&Factors, usize),
    columns: &Factors,
    before: [u32; SIDE],
) -> [u64; SIDE] {
    let plain = Modifiers::plain(dtype);
    let read =
        |factors: &Factors, term: usize, at: usize| ieee::read(factors.dtype, factors.bits[term][at].into(), false);
    let terms = if rows.are_finite && columns.are_finite { 0 } else { rows.count };
    std::array::from_fn(|column| {
        let products = (0..terms).map(|term| read(rows, term, row) * read(columns, term, column));
        let rough = products.sum::<f64>() + ieee::read(dtype, before[column].into(), false);
        match dtype {
            _ if !rough.is_finite() => ieee::write(&plain, rough),
            Type::F32 if cut_to_f32(exact[column]).is_finite() => {
                ieee::write(&Modifiers { rounding: Rounding::Zero, ..plain }, exact[column])
            }
            _ => ieee::write(&plain, exact[column]),
        }
    })
}
