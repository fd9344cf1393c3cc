//! `mma`: the product that a tensor core makes of a whole warp's registers, `D = A B + C`, with an H100's bits.
//!
//! A register holds one *tile* of 8 rows, or of B's 8 columns. Each of those is spread over four lanes in a row. So a
//! tile is 8 halves deep, 16 bytes, or 4 larger elements. A tile of C or D is 8 by 8, and a lane has two neighbours of it.

use std::array::from_fn;

use super::ieee;
use super::matrix_floats::{Factors, ROW_LANES, SIDE, Tile, add_terms};
use super::types::{Modifiers, Type};
use crate::emulator::lanes::{Register, Row};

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
            Type::F16 => operands.add_floats(sums, Type::F16),
            Type::BF16 => operands.add_floats(sums, Type::BF16),
            Type::TF32 => operands.add_floats(sums, Type::TF32),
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
    fn add_floats(&self, sums: &mut [Tile], dtype: Type) {
        let words = |registers: &[Register], first: usize, step: usize| {
            let deep = self.product.tiles_deep - 1;
            [registers[first].low(self.rows), registers[first + deep * step].low(self.rows)]
        };
        let (down, deep) = (self.product.tiles_down, self.product.tiles_deep);
        let columns = Factors::new(&words(self.b, 0, 1)[..deep], dtype);
        for (index, tile) in sums.iter_mut().enumerate() {
            add_terms(tile, self.product.sum, &Factors::new(&words(self.a, index, down)[..deep], dtype), &columns);
        }
    }

    /// An H100 makes halves of them, and sums those in two turns. C is added last, as by an ordinary instruction.
    fn add_byte_floats(&self, sums: &mut [Tile]) {
        let Product { factors: [a_type, b_type], sum: dtype, tiles_down, .. } = *self.product;
        let halves = |registers: &[Register], step, byte_type, turn: u32| {
            let half =
                |byte: u32| ieee::write(&Modifiers::plain(Type::F16), ieee::read(byte_type, byte.into(), false)) as u32;
            let pair = |word: u32| half(word >> (16 * turn)) | half(word >> (16 * turn + 8)) << 16;
            let rows = Vec::from_iter(registers.iter().step_by(step).map(|it| Row(it.low(self.rows).0.map(pair))));
            Factors::new(&Vec::from_iter(&rows), Type::F16)
        };
        for (index, tile) in sums.iter_mut().enumerate() {
            let mut products = Tile::default();
            for turn in 0..2 {
                add_terms(
                    &mut products,
                    dtype,
                    &halves(&self.a[index..], tiles_down, a_type, turn),
                    &halves(self.b, 1, b_type, turn),
                );
            }
            for (sum, product) in tile.as_flattened_mut().iter_mut().zip(products.as_flattened()) {
                *sum = super::float::add(&Modifiers::plain(dtype), [*sum, *product, 0, 0]);
            }
        }
    }
}

/// How many elements a register holds.
#[inline(always)]
fn in_register(dtype: Type) -> usize {
    (32 / dtype.bits() as usize).max(1)
}
