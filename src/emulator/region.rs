//! One piece of global or shared memory, with all that is watched of it.

use super::bytes::Bytes;
use super::lanes::each_lane;
use super::mistake::Memory;
use super::pattern::Pattern;
use super::races::Shadow;
use crate::rules::ByteSet;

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

/// Adds the bytes of one request to a set.
#[inline(always)]
pub fn add_request(set: &mut ByteSet, first: i64, pattern: &Pattern) {
    let (start, bytes) = (|delta: i64| (first + delta) as usize, pattern.bytes as usize);
    if pattern.is_dense {
        return set.insert(start(pattern.lowest)..start(pattern.highest) + bytes);
    }
    for at in each_lane(pattern.active).map(|lane| start(pattern.deltas[lane])) {
        match at % 64 + bytes <= 64 {
            true => set.insert_mask(at / 64 * 64, u64::MAX >> (64 - bytes) << (at % 64)),
            false => set.insert(at..at + bytes),
        }
    }
}
