//! The bytes of one allocation, or of a piece of one, and why each undefined byte is undefined.
//! It knows nothing of spaces, streams or launches.

use std::ops::Range;

use rangemap::RangeMap;

use super::causes::Cause;
use crate::emulator::{Mark, PAGE_BYTES, PageMarks};
use crate::rules::ByteSet;

#[derive(Debug, Default)]
pub struct Contents {
    len: usize,
    /// Empty until something needs real bytes. The system then commits its pages as they are touched.
    data: Vec<u8>,
    /// Ranges that hold one value, whatever `data` says. They cover everything while it is empty.
    fills: RangeMap<usize, u8>,
    pub undefined: Undefined,
}

/// How some of the bytes are held.
pub(super) enum Part<'a> {
    Bytes(&'a [u8]),
    Fill(u8),
}

/// Which bytes are undefined, and the cause of each.
#[derive(Debug, Default)]
pub struct Undefined {
    bytes: ByteSet,
    /// A cause counts only for the bytes in the set. So one entry covers the padding of a whole array of structs.
    causes: RangeMap<usize, Cause>,
}

impl Contents {
    pub fn defined(data: Vec<u8>) -> Self {
        Self { len: data.len(), data, ..Self::default() }
    }

    pub fn filled(len: usize, value: u8) -> Self {
        Self { len, fills: (len > 0).then_some((0..len, value)).into_iter().collect(), ..Self::default() }
    }

    /// It reads as zeros, which is what fresh memory usually holds.
    pub fn undefined(len: usize, cause: Cause) -> Self {
        let mut contents = Self::filled(len, 0);
        contents.undefined.insert(0..len, cause);
        contents
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_all_undefined(&self) -> bool {
        self.len > 0 && self.undefined.bytes.gaps(0..self.len).next().is_none()
    }

    pub fn read(&self, at: usize, into: &mut [u8]) {
        let range = at..at + into.len();
        for (part, held) in self.parts(&range) {
            match held {
                Part::Bytes(bytes) => into[part.start - at..part.end - at].copy_from_slice(bytes),
                Part::Fill(value) => into[part.start - at..part.end - at].fill(value),
            }
        }
    }

    /// Together they cover the range, in no order.
    pub(super) fn parts<'a>(&'a self, range: &'a Range<usize>) -> impl Iterator<Item = (Range<usize>, Part<'a>)> {
        let bytes = self.fills.gaps(range).map(|gap| (gap.clone(), Part::Bytes(&self.data[gap])));
        bytes.chain(clipped(&self.fills, range.clone()).map(|(part, value)| (part, Part::Fill(value))))
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        self.read(0, &mut bytes);
        bytes
    }

    /// The aligned eight-byte words that lie in `within`, each with its offset. Constant fills are left out, since
    /// this serves to look for pointers.
    pub fn words(&self, within: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
        Vec::from_iter(self.fills.gaps(&within)).into_iter().flat_map(|gap| {
            let start = gap.start.next_multiple_of(8).min(gap.end);
            (start..)
                .step_by(8)
                .zip(self.data[start..gap.end].as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)))
        })
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        let mut slice = Self::filled(range.len(), 0);
        slice.write(0, self, range);
        slice
    }

    /// Copies `part` of `from` to `at`. What is a constant fill there stays one here.
    pub fn write(&mut self, at: usize, from: &Self, part: Range<usize>) {
        let moved = |range: &Range<usize>| range.start - part.start + at..range.end - part.start + at;
        for gap in from.fills.gaps(&part) {
            self.bytes_mut(moved(&gap)).copy_from_slice(&from.data[gap]);
        }
        for (range, value) in clipped(&from.fills, part.clone()) {
            match range.len() < PAGE_BYTES && self.has_data() {
                true => self.bytes_mut(moved(&range)).fill(value),
                false => self.fills.insert(moved(&range), value),
            }
        }
        self.undefined.replace(at, &from.undefined, part);
    }

    pub(super) fn has_data(&self) -> bool {
        !self.data.is_empty()
    }

    /// Moves the bytes out, until `put_data`. Each page is stale until `apply_fills` has seen it.
    pub(super) fn take_data(&mut self) -> Vec<u8> {
        self.allocate();
        std::mem::take(&mut self.data)
    }

    pub(super) fn put_data(&mut self, data: Vec<u8>) {
        if data.len() == self.len {
            self.data = data;
        }
    }

    /// `bytes` are those from `at` on, of what `take_data` gave.
    pub(super) fn apply_fills(&mut self, at: usize, bytes: &mut [u8]) {
        let range = at..at + bytes.len();
        if self.fills.overlaps(&range) {
            for (part, value) in clipped(&self.fills, range.clone()) {
                bytes[part.start - at..part.end - at].fill(value);
            }
            self.fills.remove(range);
        }
    }

    /// The mark of these bytes, if they all have the same and no fill has yet to be applied to them.
    pub(super) fn current_mark(&self, bytes: Range<usize>) -> Option<Mark> {
        if self.fills.overlaps(&bytes) { None } else { self.undefined.common_mark(bytes) }
    }

    /// For the caller to overwrite.
    pub(super) fn bytes_mut(&mut self, range: Range<usize>) -> &mut [u8] {
        self.allocate();
        self.fills.remove(range.clone());
        &mut self.data[range]
    }

    fn allocate(&mut self) {
        if !self.has_data() {
            self.data = vec![0; self.len];
            self.fills = std::mem::take(&mut self.fills).into_iter().filter(|(_, value)| *value != 0).collect();
        }
    }
}

impl Undefined {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(super) fn bytes(&self) -> &ByteSet {
        &self.bytes
    }

    pub fn cause_at(&self, at: usize) -> Option<Cause> {
        self.bytes.first_in(at..at + 1).and_then(|at| self.causes.get(&at).copied())
    }

    /// Each run of undefined bytes in `within` that have one cause, in order.
    pub fn runs(&self, within: Range<usize>) -> impl Iterator<Item = (Range<usize>, Cause)> {
        clipped(&self.causes, within).flat_map(|(part, cause)| self.bytes.ranges_in(part).map(move |run| (run, cause)))
    }

    pub fn insert(&mut self, range: Range<usize>, cause: Cause) {
        self.set_cause(range.clone(), cause);
        self.bytes.insert(range);
    }

    /// Gives this cause to those of the bytes that are undefined.
    pub fn set_cause(&mut self, range: Range<usize>, cause: Cause) {
        let is_set =
            self.causes.get_key_value(&range.start).is_some_and(|(old, it)| *it == cause && old.end >= range.end);
        if !is_set && !range.is_empty() {
            // It reaches as far as it can, so that later runs with the same cause need no entry.
            let end = self.bytes.first_in(range.end..usize::MAX).unwrap_or(usize::MAX);
            self.causes.insert(range.start..end, cause);
        }
    }

    pub(super) fn remove_all(&mut self, bytes: &ByteSet) {
        self.bytes.remove_all(bytes);
    }

    /// Makes the bytes from `at` on as `part` of `from` is.
    pub fn replace(&mut self, at: usize, from: &Self, part: Range<usize>) {
        self.bytes.remove(at..at + part.len());
        for (run, cause) in from.runs(part.clone()) {
            self.insert(run.start - part.start + at..run.end - part.start + at, cause);
        }
    }

    /// One page, as the emulator is to see it.
    pub(super) fn marks(&self, page: Range<usize>) -> PageMarks {
        let runs =
            || self.runs(page.clone()).map(|(run, cause)| (run.start - page.start..run.end - page.start, mark(cause)));
        self.common_mark(page.clone()).map_or_else(|| PageMarks::mixed(runs()), PageMarks::Uniform)
    }

    fn common_mark(&self, bytes: Range<usize>) -> Option<Mark> {
        match self.runs(bytes.clone()).next() {
            None => Some(Mark::DEFINED),
            Some((run, cause)) => (run == bytes).then(|| mark(cause)),
        }
    }
}

fn mark(cause: Cause) -> Mark {
    if cause == Cause::Unknown { Mark::UNKNOWN } else { Mark::NEVER_WRITTEN }
}

/// The entries that overlap `within`, cut to fit it.
fn clipped<T: Copy + Eq>(map: &RangeMap<usize, T>, within: Range<usize>) -> impl Iterator<Item = (Range<usize>, T)> {
    let Range { start, end } = within;
    let parts = map.overlapping(within).map(move |(part, value)| (part.start.max(start)..part.end.min(end), *value));
    parts.filter(|(part, _)| !part.is_empty())
}
