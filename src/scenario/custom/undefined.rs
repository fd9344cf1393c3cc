//! Tells undefined values that a kernel leaves in a buffer from what may be only a struct's padding.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::emulator::Mark;

/// No struct has this much padding in a row, unless it is aligned to more than a cache line.
const OVER_ANY_PADDING_BYTES: usize = 128;

/// The indices, among the launch's undefined values, of those that are surely no padding.
pub fn surely_values(undefined: &[(Range<usize>, Mark)], holds_only_numbers: bool) -> BTreeSet<usize> {
    let least_bytes = if holds_only_numbers { 1 } else { OVER_ANY_PADDING_BYTES };
    let runs = undefined
        .chunk_by(|(a, first), (b, next)| a.end == b.start && first.value().is_some() == next.value().is_some());
    let long = runs.filter(|run| run[run.len() - 1].0.end - run[0].0.start >= least_bytes);
    long.flatten().filter_map(|(_, mark)| mark.value()).collect()
}
