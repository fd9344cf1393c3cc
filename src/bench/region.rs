//! A region of the memory under test, and the few things that suites do to it. The GPU and the host each provide one,
//! so `stream`, `latency`, `access` and `memtest` are written once.

use std::ops::Range;
use std::time::Duration;

use super::Result;

pub const LINE_BYTES: u64 = 128;
pub const MAX_LOGGED: usize = 16;

pub trait Region {
    fn address(&self) -> u64;
    /// One pass over `words`, an even range of 8-byte words. Returns its time and what failed the check.
    fn sweep(&mut self, words: Range<u64>, sweep: Sweep) -> Result<(Duration, Faults)>;
    fn word(&mut self, index: u64) -> Result<u64>;
    fn set_word(&mut self, index: u64, value: u64) -> Result<()>;
    /// Runs a kernel on three arrays of `len` doubles that lie end to end, and waits. `Dot` gives its sum.
    fn stream(&mut self, kernel: StreamKernel, len: u64, scalar: f64) -> Result<f64>;
    /// Makes each of the first `len` 4-byte elements its own index.
    fn number(&mut self, len: u64) -> Result<()>;
    /// Sums the `count` elements that `walk` picks.
    fn gather(&mut self, walk: Walk, count: u64) -> Result<(Duration, u64)>;
    /// Links line `i` to line `next[i]`, and follows the chain from line 0. Returns each sample's time and the last line.
    fn chase(&mut self, next: &[u32], chase: Chase) -> Result<(Vec<Duration>, u32)>;
    /// The same in pinned host memory, where that is another memory.
    fn chase_across_bus(&mut self, next: &[u32], chase: Chase) -> Result<Option<(Vec<Duration>, u32)>>;
}

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum StreamKernel {
    Copy,
    Mul,
    Add,
    Triad,
    Dot,
}

/// Mirrored in `kernels/bench/sweep.cu`.
#[derive(Debug, Clone, Copy)]
pub enum Pattern {
    Constant(u64),
    /// Each word's address, with these bits flipped.
    Address(u64),
    Random(u64),
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Sweep {
    pub check: Option<Pattern>,
    pub write: Option<Pattern>,
    pub descending: bool,
}

#[derive(Debug, Default)]
pub struct Faults {
    pub count: u64,
    /// For up to `MAX_LOGGED`: the word, counted from the sweep's start, and its wrong bits.
    pub logged: Vec<(u64, u64)>,
}

#[derive(Debug, Clone, Copy)]
pub enum Walk {
    Strided {
        stride: u32,
        offset: u32,
    },
    /// Runs of `2^run_bits` neighbours, each of `2^place_bits` once, in a shuffled order.
    Shuffled {
        run_bits: u32,
        place_bits: u32,
    },
}

#[derive(Debug, Clone, Copy)]
pub struct Chase {
    pub warm_hops: u64,
    pub hops: u64,
    /// At most 64.
    pub samples: u64,
}

impl Pattern {
    pub fn word(self, start_address: u64, index: u64) -> u64 {
        match self {
            Self::Constant(value) => value,
            Self::Address(flipped) => (start_address + 8 * index) ^ flipped,
            Self::Random(seed) => {
                let x = seed.wrapping_add(index).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                (x ^ x >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93)
            }
        }
    }
}

impl Sweep {
    pub fn write(pattern: Pattern) -> Self {
        Self { write: Some(pattern), ..Self::default() }
    }

    pub fn check(pattern: Pattern) -> Self {
        Self { check: Some(pattern), ..Self::default() }
    }
}

impl Walk {
    /// Mirrored in `kernels/bench/access.cu`. Odd multipliers and the shift are reversible, so no place repeats.
    pub fn index(self, i: u32) -> u32 {
        match self {
            Self::Strided { stride, offset } => i * stride + offset,
            Self::Shuffled { run_bits, place_bits } => {
                let mask = (1 << place_bits) - 1;
                let place = (i >> run_bits).wrapping_mul(0x9e37_79b1) & mask;
                let place = (place ^ place >> (place_bits / 2 + 1)).wrapping_mul(0x85eb_ca6b) & mask;
                place << run_bits | (i & ((1 << run_bits) - 1))
            }
        }
    }
}
