//! One piece of global or shared memory, with all that is watched of it.

use std::ops::Range;

use super::bytes::Bytes;
use super::lanes::each_lane;
use super::mistake::Memory;
use super::pattern::Pattern;
use super::races::Shadow;

pub struct Region {
    pub memory: Memory,
    pub bytes: Bytes,
    pub shadow: Shadow,
    pub is_constant: bool,
    /// Only atomics have touched it.
    pub is_only_atomic: bool,
    /// As in `Touched`.
    pub float_sizes: u32,
    /// These two stay empty for shared memory.
    pub read: ByteSet,
    pub written: ByteSet,
}

/// A bit for each byte.
#[derive(Debug, Default)]
pub struct ByteSet(Vec<u64>);

impl Region {
    pub fn new(memory: Memory, bytes: Bytes, is_constant: bool) -> Self {
        let shadow = Shadow::new(bytes.data.len(), memory.is_shared());
        Self {
            memory,
            bytes,
            shadow,
            is_constant,
            is_only_atomic: true,
            float_sizes: 0,
            read: ByteSet::default(),
            written: ByteSet::default(),
        }
    }

    /// Whether every lane is inside it, and aligned.
    #[inline]
    pub fn admits(&self, first: i64, pattern: &Pattern) -> bool {
        let end = first.saturating_add(pattern.highest).saturating_add(pattern.bytes.into());
        let is_aligned = pattern.is_aligned && first & i64::from(pattern.bytes - 1) == 0;
        is_aligned && first.saturating_add(pattern.lowest) >= 0 && end <= self.bytes.data.len() as i64
    }
}

impl ByteSet {
    #[inline(always)]
    pub(super) fn add(&mut self, first: i64, pattern: &Pattern) {
        let (start, bytes) = (|delta: i64| (first + delta) as usize, pattern.bytes as usize);
        let end = start(pattern.highest) + bytes;
        if self.0.len() * 64 < end {
            self.0.resize(end.div_ceil(64), 0);
        }
        if !pattern.is_dense {
            // An aligned element lies within one word.
            let starts = each_lane(pattern.active).map(|lane| start(pattern.deltas[lane]));
            return starts.for_each(|at| self.0[at / 64] |= ((1 << bytes) - 1) << (at % 64));
        }
        let mut at = start(pattern.lowest);
        while at < end {
            let count = (64 - at % 64).min(end - at);
            self.0[at / 64] |= (u64::MAX >> (64 - count)) << (at % 64);
            at += count;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// In order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let mut at = 0;
        std::iter::from_fn(move || {
            let start = self.next(at, true)?;
            at = self.next(start, false).unwrap_or(self.0.len() * 64);
            Some(start..at)
        })
    }

    fn next(&self, from: usize, is_set: bool) -> Option<usize> {
        self.0.iter().enumerate().skip(from / 64).find_map(|(index, &word)| {
            let before = if index == from / 64 { from % 64 } else { 0 };
            let bits = (if is_set { word } else { !word }) >> before << before;
            (bits != 0).then(|| index * 64 + bits.trailing_zeros() as usize)
        })
    }
}
