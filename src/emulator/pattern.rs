//! How a warp's addresses lie relative to each other. An instruction's pattern seldom changes, so whatever depends
//! only on that is worked out once.

use super::lanes::{
    ALL_LANES, OCTET, Row, WARP_THREADS, each_lane, first_lane, first_of_each, lane_numbers, mask_of, with_simd,
};

/// So many bytes have their state in one word, a bit for each.
pub const LINE_BYTES: usize = 64;

/// Lanes that are further apart than this are taken as separate requests.
pub const MAX_SPREAD_BYTES: i64 = 1 << 30;

/// What every access needs comes first, to share a cache line.
#[derive(Default, Clone)]
#[repr(C)]
pub struct Pattern {
    /// Each lane's signed distance from the first active one. Zero for the others.
    deltas: Row,
    lowest: i32,
    highest: i32,
    step: Option<i32>,
    pub active: u32,
    /// Of one lane's access.
    pub bytes: u32,
    /// Its lanes are aligned to each other, and not too far apart. If not, nothing below is known.
    pub is_regular: bool,
    /// The lanes that are the first with their address.
    pub distinct: u32,
    /// It covers every byte from its lowest to its highest.
    pub is_dense: bool,
    span_count: u8,
    spans: [Span; WARP_THREADS],
}

/// Up to 64 of the bytes that a pattern covers, a bit for each.
#[derive(Default, Clone, Copy)]
struct Span {
    delta: i64,
    bytes: u64,
}

impl Pattern {
    /// `addresses` are the low words.
    #[inline(never)]
    pub fn set(&mut self, addresses: &Row, active: u32, bytes: u32) {
        with_simd(
            #[inline(always)]
            || {
                let (first, relevant) = (addresses.0[first_lane(active)], Row::from_mask(active));
                let deltas = Row::from_fn(|lane| addresses.0[lane].wrapping_sub(first) & relevant.0[lane]);
                let (mut lowest, mut highest, mut all_bits) = (0, 0, 0);
                for delta in deltas.0 {
                    (lowest, highest) = (lowest.min(delta as i32), highest.max(delta as i32));
                    all_bits |= delta;
                }
                (self.deltas, self.active, self.bytes) = (deltas, active, bytes);
                (self.lowest, self.highest, self.step) = (lowest, highest, None);
                let spread = i64::from(highest) - i64::from(lowest);
                self.is_regular = all_bits & (bytes - 1) == 0 && spread <= MAX_SPREAD_BYTES;
                if self.is_regular {
                    self.study(spread);
                }
            },
        );
    }

    #[inline(always)]
    fn study(&mut self, spread: i64) {
        let (deltas, step) = (self.deltas.0, self.deltas.0[1]);
        let is_stepped = |lane: usize| {
            deltas[lane] == deltas[lane - lane % OCTET].wrapping_add(step.wrapping_mul((lane % OCTET) as u32))
        };
        if spread == 0 {
            (self.step, self.distinct) = (Some(0), 1 << first_lane(self.active));
        } else {
            self.step = (self.active == ALL_LANES && mask_of(is_stepped) == ALL_LANES).then_some(step as i32);
            let keys =
                Row::from_fn(|lane| deltas[lane].wrapping_sub(self.lowest as u32) >> self.bytes.trailing_zeros());
            // Each lane has the element after that of the lane before, as in most accesses.
            let (numbers, first) = (lane_numbers(), first_lane(self.active) as u32);
            let counted = |lane: usize| numbers.0[lane].wrapping_sub(first).wrapping_mul(self.bytes);
            let is_counting = Row::from_fn(|lane| deltas[lane].wrapping_sub(counted(lane))).is_zero(self.active);
            self.distinct = if is_counting { self.active } else { first_of_each(&keys, self.active) };
        }
        let covered = (self.distinct.count_ones() * self.bytes) as usize;
        self.is_dense = covered as i64 == spread + i64::from(self.bytes);
        self.span_count = 0;
        if self.is_dense {
            for start in (0..covered).step_by(LINE_BYTES) {
                let bytes = low_bits((covered - start).min(LINE_BYTES));
                self.spans[usize::from(self.span_count)] = Span { delta: i64::from(self.lowest) + start as i64, bytes };
                self.span_count += 1;
            }
            return;
        }
        let (element, room) = (low_bits(self.bytes as usize), LINE_BYTES as u64 - u64::from(self.bytes));
        if spread < (WARP_THREADS / 2 * LINE_BYTES) as i64 {
            // Close together, in any order.
            let mut lines = [0; WARP_THREADS / 2];
            for lane in each_lane(self.distinct) {
                let at = (self.delta(lane) - i64::from(self.lowest)) as usize;
                lines[at / LINE_BYTES % lines.len()] |= element << (at % LINE_BYTES);
            }
            for (line, bytes) in lines.into_iter().enumerate().take(spread as usize / LINE_BYTES + 1) {
                let delta = i64::from(self.lowest) + (line * LINE_BYTES) as i64 + i64::from(bytes.trailing_zeros());
                self.spans[usize::from(self.span_count)] =
                    Span { delta, bytes: bytes.wrapping_shr(bytes.trailing_zeros()) };
                self.span_count += u8::from(bytes != 0);
            }
            return;
        }
        let mut span = Span { delta: 0, bytes: 0 };
        for lane in each_lane(self.distinct) {
            let within = (self.delta(lane) - span.delta) as u64;
            if within <= room {
                span.bytes |= element << within;
            } else {
                self.spans[usize::from(self.span_count)] = span;
                self.span_count += 1;
                span = Span { delta: self.delta(lane), bytes: element };
            }
        }
        self.spans[usize::from(self.span_count)] = span;
        self.span_count += 1;
    }

    #[inline(always)]
    pub fn matches(&self, addresses: &Row, active: u32) -> bool {
        active == self.active && self.differences(addresses, active).is_zero(active)
    }

    /// Zero in each lane that lies where the pattern has it.
    #[inline(always)]
    pub fn differences(&self, addresses: &Row, active: u32) -> Row {
        let first = addresses.0[first_lane(active)];
        Row::from_fn(|lane| addresses.0[lane].wrapping_sub(first) ^ self.deltas.0[lane])
    }

    #[inline(always)]
    pub fn delta(&self, lane: usize) -> i64 {
        (self.deltas.0[lane] as i32).into()
    }

    /// The lowest delta and the highest.
    #[inline(always)]
    pub fn reach(&self) -> (i64, i64) {
        (self.lowest.into(), self.highest.into())
    }

    /// From each lane to the next within each octet, if that is always the same. Unless it is zero, all are active.
    #[inline(always)]
    pub fn step(&self) -> Option<i32> {
        self.step
    }

    /// No two lanes have one address.
    #[inline(always)]
    pub fn is_distinct(&self) -> bool {
        self.distinct == self.active
    }

    /// Whether every lane is aligned, and inside memory of `len` bytes. `first` is the first active lane's offset.
    #[inline(always)]
    pub fn fits(&self, first: i64, len: usize) -> bool {
        let (lowest, highest) = self.reach();
        let is_inside = first >= -lowest && first <= len as i64 - highest - i64::from(self.bytes);
        self.is_regular && first & i64::from(self.bytes - 1) == 0 && is_inside
    }

    /// Gives each line of memory that it touches, by number, with a bit for each byte there. A line may come again.
    /// It stops at the first that `action` refuses.
    #[inline(always)]
    pub fn all_lines(&self, first: i64, mut action: impl FnMut(usize, u64) -> bool) -> bool {
        for span in &self.spans[..usize::from(self.span_count)] {
            let at = (first + span.delta) as usize;
            let (line, shift) = (at / LINE_BYTES, at % LINE_BYTES);
            let rest = span.bytes >> 1 >> (LINE_BYTES - 1 - shift);
            if !action(line, span.bytes << shift) || (rest != 0 && !action(line + 1, rest)) {
                return false;
            }
        }
        true
    }
}

#[inline(always)]
pub fn whole_line_if(holds: bool) -> u64 {
    if holds { u64::MAX } else { 0 }
}

/// From 1 to 64 of them.
#[inline(always)]
pub fn low_bits(count: usize) -> u64 {
    u64::MAX >> (64 - count)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn its_lines_hold_just_the_bytes_of_its_active_lanes(
            indices in prop_oneof![any::<[u8; 32]>(), (0..5_u8).prop_map(|step| std::array::from_fn(|it| it as u8 * step))],
            active in prop_oneof![Just(ALL_LANES), 1..ALL_LANES],
            shift in 0..5_u32,
            start in 0..64_u32,
        ) {
            let addresses = Row::from_fn(|lane| (start + u32::from(indices[lane])) << shift);
            let (mut pattern, mut covered) = (Pattern::default(), BTreeSet::new());
            pattern.set(&addresses, active, 1 << shift);
            pattern.all_lines(addresses.0[first_lane(active)].into(), |line, bytes| {
                covered.extend((0..64).filter(|bit| bytes >> bit & 1 != 0).map(|bit| line as u32 * 64 + bit));
                true
            });
            let expected = BTreeSet::from_iter(each_lane(active).flat_map(|lane| (addresses.0[lane]..).take(1 << shift)));
            prop_assert_eq!(pattern.distinct.count_ones() << shift, expected.len() as u32);
            prop_assert_eq!(covered, expected);
        }
    }
}
