//! The bytes of one piece of memory, and which of them are undefined.

use std::ops::Range;

/// What is known of a byte, or of a register's value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark(u8);

#[derive(Debug, Default)]
pub struct Bytes {
    pub data: Vec<u8>,
    /// Empty until some byte is not defined.
    marks: Vec<Mark>,
    marked: usize,
}

impl Mark {
    pub const DEFINED: Self = Self(0);
    /// It could be anything, for a reason that has been reported or that is nobody's mistake.
    pub const UNKNOWN: Self = Self(254);
    pub const NEVER_WRITTEN: Self = Self(255);

    /// It comes from the launch's `index`-th undefined value. There is room for only so many.
    pub fn from_value(index: usize) -> Self {
        u8::try_from(index + 1).map_or(Self::UNKNOWN, |mark| Self(mark.min(Self::UNKNOWN.0)))
    }

    pub fn value(self) -> Option<usize> {
        (1..Self::UNKNOWN.0).contains(&self.0).then(|| usize::from(self.0) - 1)
    }
}

impl Bytes {
    pub fn defined(data: Vec<u8>) -> Self {
        Self { data, marks: Vec::new(), marked: 0 }
    }

    pub fn never_written(len: usize) -> Self {
        Self { data: vec![0; len], marks: vec![Mark::NEVER_WRITTEN; len], marked: len }
    }

    pub fn is_all_defined(&self) -> bool {
        self.marked == 0
    }

    pub fn mark(&mut self, range: Range<usize>, mark: Mark) {
        if mark == Mark::DEFINED && self.is_all_defined() {
            return;
        }
        self.marks.resize(self.data.len(), Mark::DEFINED);
        let marks = &mut self.marks[range];
        // Counted in bytes, which vectorises far better.
        let count = |chunk: &[Mark]| chunk.iter().fold(0_u8, |count, old| count.wrapping_add(old.0.min(1)));
        self.marked -= marks.chunks(128).map(|chunk| usize::from(count(chunk))).sum::<usize>();
        self.marked += if mark == Mark::DEFINED { 0 } else { marks.len() };
        marks.fill(mark);
    }

    /// Empty if all are defined.
    pub fn marks(&self, range: Range<usize>) -> &[Mark] {
        if self.is_all_defined() { &[] } else { &self.marks[range] }
    }

    /// Of one element. If only part of it is undefined that is most likely a struct's padding, so it counts as defined.
    pub(super) fn mark_of(&self, range: Range<usize>) -> Mark {
        match self.marks(range) {
            marks if marks.contains(&Mark::UNKNOWN) => Mark::UNKNOWN,
            marks if marks.is_empty() || marks.contains(&Mark::DEFINED) => Mark::DEFINED,
            marks => marks[0],
        }
    }

    pub(super) fn grow_to(&mut self, len: usize) {
        if len > self.data.len() {
            self.data.resize(len, 0);
            if !self.marks.is_empty() {
                self.marks.resize(len, Mark::DEFINED);
            }
        }
    }

    /// Little-endian, of up to eight bytes.
    pub(super) fn read(&self, at: usize, bytes: usize) -> u64 {
        self.data[at..at + bytes].iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }

    pub(super) fn write(&mut self, at: usize, bytes: usize, value: u64, mark: Mark) {
        self.data[at..at + bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
        self.mark(at..at + bytes, mark);
    }
}
