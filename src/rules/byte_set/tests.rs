//! A set beside a flag for each byte.

use proptest::prelude::*;

use super::*;

const LEN: usize = 6 * PAGE_BYTES;

/// Ends fall on and beside the edges of words and pages.
fn range() -> impl Strategy<Value = Range<usize>> {
    let end = || (0..6_usize, prop::sample::select(vec![0, 0, 1, 63, 64, 130, 4095]));
    (end(), end()).prop_map(|ends| {
        let [a, b] = [ends.0, ends.1].map(|(page, offset)| page * PAGE_BYTES + offset);
        a.min(b)..a.max(b)
    })
}

fn set() -> impl Strategy<Value = (ByteSet, Vec<bool>)> {
    let word = || prop_oneof![4 => Just(0), 4 => Just(u64::MAX), 1 => any::<u64>()];
    let packed = prop::option::of((0..2_usize, 5..7_u32, prop::collection::vec(word(), 8)));
    (packed, prop::collection::vec((range(), 0..3, any::<u64>()), 0..6)).prop_map(|(packed, changes)| {
        let (mut set, mut flags) = (ByteSet::default(), vec![false; LEN]);
        if let Some((page, shift, mut words)) = packed {
            words.truncate((4 * 64) >> shift);
            for (at, flag) in flags[page * PAGE_BYTES..][..4 * PAGE_BYTES].iter_mut().enumerate() {
                *flag = words[at >> shift >> 6] >> ((at >> shift) % 64) & 1 == 1;
            }
            set.insert_packed(page, shift, words);
        }
        for (range, how, mask) in changes {
            let at = range.start / 64 * 64;
            match how {
                0 => (set.insert(range.clone()), flags[range].fill(true)),
                1 => (set.remove(range.clone()), flags[range].fill(false)),
                _ => (set.insert_masks(at, &[mask]), (0..64).for_each(|bit| flags[at + bit] |= mask >> bit & 1 == 1)),
            };
        }
        (set, flags)
    })
}

fn runs(within: Range<usize>, has: impl Fn(usize) -> bool) -> Vec<Range<usize>> {
    joined(within.filter(|&at| has(at)).map(|at| at..at + 1)).collect()
}

proptest! {
    #[test]
    fn it_agrees_with_a_flag_for_each_byte((set, flags) in set(), (other, theirs) in set(), within in range()) {
        let all = runs(0..LEN, |at| flags[at]);
        prop_assert_eq!((set.is_empty(), set.has_more_ranges_than(5)), (all.is_empty(), all.len() > 5));
        prop_assert_eq!(set.hull(), all.first().map_or(0..0, |first| first.start..all[all.len() - 1].end));
        prop_assert_eq!(Vec::from_iter(set.ranges_in(within.clone())), runs(within.clone(), |at| flags[at]));
        prop_assert_eq!(Vec::from_iter(set.gaps(within.clone())), runs(within, |at| !flags[at]));
        prop_assert_eq!(set.first_shared_with(&other), (0..LEN).find(|&at| flags[at] && theirs[at]));
        let (mut union, mut rest) = (set.clone(), set);
        union.insert_all(&other);
        rest.remove_all(&other);
        prop_assert_eq!(rest.is_empty(), rest.ranges().next().is_none());
        prop_assert_eq!(Vec::from_iter(union.ranges()), runs(0..LEN, |at| flags[at] || theirs[at]));
        prop_assert_eq!(Vec::from_iter(rest.ranges()), runs(0..LEN, |at| flags[at] && !theirs[at]));
    }
}

#[test]
fn full_pages_are_one_entry_however_they_were_filled() {
    let mut set = ByteSet::from(1 << 40..1 << 41);
    (0..LEN).step_by(64).for_each(|at| set.insert_masks((1 << 41) + at, &[u64::MAX]));
    assert_eq!((set.0.len(), set.hull()), (1, 1 << 40..(1 << 41) + LEN));
}
