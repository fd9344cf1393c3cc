//! `mma`: the product that a tensor core makes of a whole warp's registers, `D = A B + C`, with an H100's bits.
//!
//! A register holds one *tile* of 8 rows, or of B's 8 columns. Each of those is spread over four lanes in a row. So a
//! tile is 8 halves deep, 16 bytes, or 4 larger elements. A tile of C or D is 8 by 8, and a lane has two neighbours of it.

use std::array::from_fn;

use super::ieee::{self, Format};
use super::types::{Modifiers, Rounding, Type};
use crate::emulator::lanes::{Register, Row, WARP_THREADS};

/// Of a tile, and of B and C.
const SIDE: usize = 8;
const ROW_LANES: usize = WARP_THREADS / SIDE;
/// So many products of floats are summed at once.
const MAX_TERMS: usize = 16;
/// Each term is cut to so many bits below the largest one's exponent.
const KEPT_BITS: i32 = 25;
/// Of a factor's significand.
const FRACTION_BITS: i32 = 10;
const ZERO_EXPONENT: i32 = -10_000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Product {
    /// A's rows, in tiles.
    pub tiles_down: usize,
    pub tiles_deep: usize,
    factors: [Type; 2],
    sum: Type,
    saturates: bool,
    /// For single bits: in place of `and`.
    is_xor: bool,
}

/// Eight lanes' worth of floats, taken apart.
#[derive(Clone, Copy, Default)]
struct Factors {
    /// All ones where it is negative.
    sign: [i32; SIDE],
    exponent: [i32; SIDE],
    significand: [u32; SIDE],
}

type Tile = [[u64; SIDE]; SIDE];

impl Product {
    /// `None` for what is not supported.
    pub fn decode(modifiers: &[&str]) -> Option<Self> {
        let parse = |name: &&str| match *name {
            "b1" => Some(Type::Unsigned(1)),
            "u4" => Some(Type::Unsigned(4)),
            "s4" => Some(Type::Signed(4)),
            _ => Type::parse(name),
        };
        let [sum, a, b, added] = Vec::from_iter(modifiers.iter().filter_map(parse))[..] else { return None };
        let shape = modifiers.iter().find_map(|it| it.strip_prefix('m')?.split_once("n8k"))?;
        let (rows, depth) = (shape.0.parse::<usize>().ok()?, shape.1.parse::<usize>().ok()?);
        let is_known = |it: &&str| {
            let words = ["sync", "aligned", "row", "col", "satfinite", "and", "xor", "popc", "rn"];
            words.contains(it) || parse(it).is_some() || it.contains("n8k")
        };
        let tiles_deep = depth / (ROW_LANES * in_register(a));
        let is_usual = match sum {
            Type::Signed(32) => !a.is_float() && !b.is_float() && a.bits() <= 8,
            Type::F16 | Type::F32 => [a, b].iter().all(|it| it.is_float() && !it.is_pair() && it.bits() <= 32),
            _ => [sum, a, b] == [Type::F64; 3],
        };
        let fits = [8, 16].contains(&rows) && (1..=if sum == Type::F64 { 4 } else { 2 }).contains(&tiles_deep);
        (modifiers.iter().all(is_known) && is_usual && fits && sum == added && a.bits() == b.bits()).then_some(Self {
            tiles_down: rows / SIDE,
            tiles_deep,
            factors: [a, b],
            sum,
            saturates: modifiers.contains(&"satfinite"),
            is_xor: modifiers.contains(&"xor"),
        })
    }

    /// How many registers one tile of C or D takes.
    pub fn sum_registers(&self) -> usize {
        if self.sum == Type::F16 { 1 } else { 2 }
    }

    /// Other GPUs than the H100 keep other bits.
    pub fn is_inexact(&self) -> bool {
        matches!(self.sum, Type::F16 | Type::F32)
    }

    /// `from` has A's registers, then B's, then C's.
    #[inline(always)]
    pub fn run(&self, rows: &mut [Row], to: &[Register], from: &[Register]) {
        let (a, rest) = from.split_at(self.tiles_down * self.tiles_deep);
        let (b, c) = rest.split_at(self.tiles_deep);
        let (mut sums, each) = ([Tile::default(); 2], self.sum_registers());
        let sums = &mut sums[..self.tiles_down];
        for (tile, c) in sums.iter_mut().zip(c.chunks(each)) {
            for (lane, pair) in tile.as_flattened_mut().as_chunks_mut().0.iter_mut().enumerate() {
                let first = c[0].get(rows, lane);
                *pair = if each == 1 { [first & 0xffff, first >> 16] } else { [first, c[1].get(rows, lane)] };
            }
        }
        let operands = Operands { product: self, rows, a, b };
        match self.factors[0] {
            Type::F16 => operands.add_floats(sums, [Type::F16; 2]),
            Type::BF16 => operands.add_floats(sums, [Type::BF16; 2]),
            Type::TF32 => operands.add_floats(sums, [Type::TF32; 2]),
            Type::F64 => operands.add_doubles(sums),
            Type::E4M3 | Type::E5M2 => operands.add_byte_floats(sums),
            _ => operands.add_integers(sums),
        }
        for (tile, to) in sums.iter().zip(to.chunks(each)) {
            for (lane, &[first, second]) in tile.as_flattened().as_chunks().0.iter().enumerate() {
                to[each - 1].put(rows, lane, second);
                to[0].put(rows, lane, if each == 1 { first | second << 16 } else { first });
            }
        }
    }
}

struct Operands<'o> {
    product: &'o Product,
    rows: &'o [Row],
    a: &'o [Register],
    b: &'o [Register],
}

impl Operands<'_> {
    #[inline(always)]
    fn depth(&self) -> usize {
        self.product.tiles_deep * ROW_LANES * in_register(self.product.factors[0])
    }

    /// The `k`-th element of each row of one of A's tiles, or with no `tile` of each column of B.
    #[inline(always)]
    fn elements(&self, tile: Option<usize>, k: usize, dtype: Type) -> [u64; SIDE] {
        let (word, shift) = (k / in_register(dtype), (k % in_register(dtype)) as u32 * dtype.bits());
        let deep = word / ROW_LANES;
        let register = tile.map_or_else(|| self.b[deep], |tile| self.a[deep * self.product.tiles_down + tile]);
        from_fn(|row| register.get(self.rows, row * ROW_LANES + word % ROW_LANES) >> shift & dtype.mask())
    }

    /// Gives `step` each sum with each of its pairs of factors, in order.
    fn for_each_term(&self, sums: &mut [Tile], mut step: impl FnMut(&mut u64, u64, u64)) {
        let [a_type, b_type] = self.product.factors;
        for k in 0..self.depth() {
            let columns = self.elements(None, k, b_type);
            for (index, tile) in sums.iter_mut().enumerate() {
                for (sums, a) in tile.iter_mut().zip(self.elements(Some(index), k, a_type)) {
                    sums.iter_mut().zip(columns).for_each(|(sum, b)| step(sum, a, b));
                }
            }
        }
    }

    fn add_doubles(&self, sums: &mut [Tile]) {
        self.for_each_term(sums, |sum, a, b| {
            *sum =
                ieee::propagate_nan(f64::from_bits(a).mul_add(f64::from_bits(b), f64::from_bits(*sum)), [b, *sum, a]);
        });
    }

    fn add_integers(&self, sums: &mut [Tile]) {
        let Product { factors, sum: dtype, saturates, is_xor, .. } = *self.product;
        let [extend_a, extend_b] = factors.map(Type::extension);
        sums.as_flattened_mut().as_flattened_mut().iter_mut().for_each(|sum| *sum = dtype.extension().apply(*sum));
        self.for_each_term(sums, |sum, a, b| {
            *sum = sum.wrapping_add(if is_xor { a ^ b } else { extend_a.apply(a).wrapping_mul(extend_b.apply(b)) });
        });
        for sum in sums.as_flattened_mut().as_flattened_mut().iter_mut().filter(|_| saturates) {
            *sum = dtype.saturate((*sum as i64).into());
        }
    }

    #[inline(always)]
    fn add_floats(&self, sums: &mut [Tile], types: [Type; 2]) {
        self.add_terms(sums, types[0], self.depth(), |tile, k| self.elements(tile, k, types[0]));
    }

    /// An H100 makes halves of them, and sums those in two turns. C is added last, as by an ordinary instruction.
    fn add_byte_floats(&self, sums: &mut [Tile]) {
        let (products, dtype) = (&mut [Tile::default(); 2][..sums.len()], self.product.sum);
        for turn in 0..2 {
            self.add_terms(products, Type::F16, self.depth() / 2, |tile, index| {
                let dtype = self.product.factors[usize::from(tile.is_none())];
                let bytes = self.elements(tile, index / 2 * 4 + turn * 2 + index % 2, dtype);
                bytes.map(|byte| ieee::write(&Modifiers::plain(Type::F16), ieee::read(dtype, byte, false)))
            });
        }
        for (sum, product) in
            sums.as_flattened_mut().as_flattened_mut().iter_mut().zip(products.as_flattened().as_flattened())
        {
            *sum = super::float::add(&Modifiers::plain(dtype), [*sum, *product, 0, 0]);
        }
    }

    /// The products are exact. They and the sum so far are cut off at one place, which the largest exponent among them
    /// sets, and then added exactly. An `f32` is cut short again, and an `f16` is rounded.
    #[inline(always)]
    fn add_terms(
        &self,
        sums: &mut [Tile],
        dtype: Type,
        terms: usize,
        elements: impl Fn(Option<usize>, usize) -> [u64; SIDE],
    ) {
        let (mut columns, mut rows) = ([Factors::default(); MAX_TERMS], [Factors::default(); MAX_TERMS]);
        let (columns, rows, sum_type) = (&mut columns[..terms], &mut rows[..terms], self.product.sum);
        let mut are_columns_finite = true;
        for (k, factors) in columns.iter_mut().enumerate() {
            are_columns_finite &= factors.set(elements(None, k), dtype, FRACTION_BITS);
        }
        for (index, tile) in sums.iter_mut().enumerate() {
            let mut are_finite = are_columns_finite;
            for (k, factors) in rows.iter_mut().enumerate() {
                are_finite &= factors.set(elements(Some(index), k), dtype, KEPT_BITS - FRACTION_BITS);
            }
            for (row, sums) in tile.iter_mut().enumerate() {
                let (mut added, before) = (Factors::default(), *sums);
                let is_added_finite = match sum_type {
                    Type::F32 => added.set(before, Type::F32, KEPT_BITS),
                    _ => added.set(before, Type::F16, KEPT_BITS),
                };
                *sums = round(dot_products(rows, row, columns, &added), sum_type);
                for column in (0..SIDE).filter(|_| !(are_finite && is_added_finite)) {
                    let read = |tile, k, at: usize| ieee::read(dtype, elements(tile, k)[at], false);
                    let products = (0..terms).map(|k| read(Some(index), k, row) * read(None, k, column));
                    let plain = products.sum::<f64>() + ieee::read(sum_type, before[column], false);
                    if !plain.is_finite() {
                        sums[column] = ieee::write(&Modifiers::plain(sum_type), plain);
                    }
                }
            }
        }
    }
}

impl Factors {
    /// The significands get `fraction_bits`. False if there is an infinity or a NaN.
    #[inline(always)]
    fn set(&mut self, elements: [u64; SIDE], dtype: Type, fraction_bits: i32) -> bool {
        let (own_bits, exponent_bits) = (Format::of(dtype).fraction_bits, if dtype == Type::F16 { 5 } else { 8 });
        let (unused, all_ones) = (dtype.bits() - 1 - exponent_bits - own_bits, (1 << exponent_bits) - 1);
        let mut are_finite = true;
        for (index, element) in elements.into_iter().enumerate() {
            let bits = element as u32 >> unused;
            let biased = bits >> own_bits & all_ones;
            let significand = (bits & ((1 << own_bits) - 1)) | u32::from(biased != 0) << own_bits;
            self.sign[index] = -((bits >> (own_bits + exponent_bits) & 1) as i32);
            self.exponent[index] =
                if significand == 0 { ZERO_EXPONENT } else { biased.max(1) as i32 - (all_ones / 2) as i32 };
            self.significand[index] = significand << (fraction_bits as u32 - own_bits);
            are_finite &= biased != all_ones;
        }
        are_finite
    }
}

/// Of one of A's rows with each column.
#[inline(always)]
fn dot_products(rows: &[Factors], row: usize, columns: &[Factors], added: &Factors) -> [f64; SIDE] {
    let cut =
        |significand: u32, below: i32, sign: i32| ((significand >> below.min(31)) as i32 ^ sign).wrapping_sub(sign);
    let (mut largest, mut sums) = (added.exponent, [0_i32; SIDE]);
    for (a, b) in rows.iter().zip(columns) {
        largest = from_fn(|column| largest[column].max(a.exponent[row] + b.exponent[column]));
    }
    for (a, b) in rows.iter().zip(columns) {
        sums = from_fn(|column| {
            let below = largest[column] - a.exponent[row] - b.exponent[column];
            sums[column] + cut(a.significand[row] * b.significand[column], below, a.sign[row] ^ b.sign[column])
        });
    }
    from_fn(|column| {
        let added = cut(added.significand[column], largest[column] - added.exponent[column], added.sign[column]);
        let unit = f64::from_bits(((largest[column] - KEPT_BITS).max(-1000) as i64 + 1023).cast_unsigned() << 52);
        (f64::from(sums[column]) + f64::from(added)) * unit
    })
}

#[inline(always)]
fn round(sums: [f64; SIDE], dtype: Type) -> [u64; SIDE] {
    let cut = sums.map(|sum| f64::from_bits(sum.to_bits() >> 29 << 29) as f32);
    // Beyond the largest `f32` that gives an infinity, as a tensor core does.
    if dtype == Type::F32 && sums.iter().all(|&sum| sum == 0.0 || sum.abs() >= f32::MIN_POSITIVE.into()) {
        return cut.map(|sum| sum.to_bits().into());
    }
    from_fn(|column| match dtype {
        Type::F32 if cut[column].is_infinite() => cut[column].to_bits().into(),
        Type::F32 => ieee::write(&Modifiers { rounding: Rounding::Zero, ..Modifiers::plain(dtype) }, sums[column]),
        _ => ieee::write(&Modifiers::plain(dtype), sums[column]),
    })
}

/// How many elements a register holds.
#[inline(always)]
fn in_register(dtype: Type) -> usize {
    (32 / dtype.bits() as usize).max(1)
}
