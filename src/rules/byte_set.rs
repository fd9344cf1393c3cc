//! Any choice of an allocation's bytes, such as one member of each struct in an array.

use std::ops::Range;

/// A bit for each byte.
#[derive(Debug, Default, Clone)]
pub struct ByteSet(Vec<u64>);

impl ByteSet {
    #[inline(always)]
    pub fn insert(&mut self, Range { start: mut at, end }: Range<usize>) {
        if self.0.len() * 64 < end {
            self.0.resize(end.div_ceil(64), 0);
        }
        while at < end {
            let count = (64 - at % 64).min(end - at);
            self.0[at / 64] |= (u64::MAX >> (64 - count)) << (at % 64);
            at += count;
        }
    }

    pub fn remove_all(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, theirs)| *own &= !theirs);
        while self.0.pop_if(|word| *word == 0).is_some() {}
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// From its first byte to its last.
    pub fn hull(&self) -> Range<usize> {
        let end = self.0.last().map_or(0, |word| self.0.len() * 64 - word.leading_zeros() as usize);
        self.next(0..end, true).unwrap_or(0)..end
    }

    /// In order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.ranges_in(0..usize::MAX)
    }

    pub fn ranges_in(&self, within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let (mut at, end) = (within.start, within.end.min(self.0.len() * 64));
        std::iter::from_fn(move || {
            let start = self.next(at..end, true)?;
            at = self.next(start..end, false).unwrap_or(end);
            Some(start..at)
        })
    }

    pub fn first_shared_with(&self, other: &Self) -> Option<usize> {
        let mut shared = self.0.iter().zip(&other.0).map(|(own, theirs)| own & theirs).enumerate();
        shared.find(|(_, bits)| *bits != 0).map(|(index, bits)| index * 64 + bits.trailing_zeros() as usize)
    }

    fn next(&self, within: Range<usize>, is_set: bool) -> Option<usize> {
        let first = (within.start / 64..within.end.div_ceil(64)).find_map(|index| {
            let before = if index == within.start / 64 { within.start % 64 } else { 0 };
            let bits = (if is_set { self.0[index] } else { !self.0[index] }) >> before << before;
            (bits != 0).then(|| index * 64 + bits.trailing_zeros() as usize)
        });
        first.filter(|first| within.contains(first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(ranges: &[Range<usize>]) -> ByteSet {
        let mut set = ByteSet::default();
        ranges.iter().for_each(|range| set.insert(range.clone()));
        set
    }

    #[test]
    fn ranges_cross_words_and_can_be_taken_away() {
        let mut bytes = set(&[3..5, 60..130, 190..192]);
        assert_eq!((bytes.hull(), Vec::from_iter(bytes.ranges_in(4..191))), (3..192, vec![4..5, 60..130, 190..191]));
        assert_eq!(bytes.first_shared_with(&set(&[0..3, 129..140])), Some(129));
        bytes.remove_all(&set(&[0..64, 100..300]));
        assert_eq!((bytes.hull(), bytes.ranges().count()), (64..100, 1));
        bytes.remove_all(&set(&[0..1, 64..100]));
        assert!(bytes.is_empty());
    }
}
