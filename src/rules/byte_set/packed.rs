//! A run of pages as the GPU gives it, with a bit for each *granule* of several bytes.
//!
//! A stencil or a gather leaves thousands of pages partly touched. To give each an entry would take longer than the
//! launch, and mostly nothing looks at them. So a page is unpacked only when it is read.

use std::ops::Range;
use std::sync::Arc;

use super::page::{PAGE_BYTES, Page, Part, end_of_bits};

#[derive(Debug, Clone)]
pub struct Packed {
    /// A granule has 2^shift bytes.
    shift: u32,
    words: Arc<Vec<u64>>,
}

impl Packed {
    pub fn new(shift: u32, words: Vec<u64>) -> Self {
        Self { shift, words: Arc::new(words) }
    }

    pub fn pages(&self) -> usize {
        self.words.len() / self.page_words()
    }

    /// The offset after its last byte.
    pub fn end(&self) -> usize {
        end_of_bits(&self.words) << self.shift
    }

    pub fn has_more_partial_pages_than(&self, most: usize) -> bool {
        let is_partial = |page: &&[u64]| !is_all(page, 0) && !is_all(page, u64::MAX);
        self.words.chunks(self.page_words()).filter(is_partial).nth(most).is_some()
    }

    pub fn has_more_ranges_than(&self, most: usize) -> bool {
        let (mut starts, mut carry) = (0, 0);
        self.words.iter().any(|&word| {
            starts += (word & !(word << 1 | carry)).count_ones() as usize;
            carry = word >> 63;
            starts > most
        })
    }

    /// Says whether anything is left. `None`, with nothing changed, unless the two have the same size and granules.
    pub fn remove_alike(&mut self, other: &Self) -> Option<bool> {
        (self.shift == other.shift && self.words.len() == other.words.len()).then(|| {
            let rest = || self.words.iter().zip(other.words.iter()).map(|(own, old)| own & !old);
            let is_any_left = rest().fold(0, |all, word| all | word) != 0;
            if is_any_left {
                self.words = Arc::new(rest().collect());
            }
            is_any_left
        })
    }

    /// Its pages that overlap these bytes and are not empty, if it starts at page `first`.
    pub(super) fn parts(&self, first: usize, bytes: Range<usize>) -> impl Iterator<Item = (usize, Part<'_>)> {
        let pages = first.max(bytes.start / PAGE_BYTES)..(first + self.pages()).min(bytes.end.div_ceil(PAGE_BYTES));
        pages.filter_map(move |page| {
            let words = &self.words[(page - first) * self.page_words()..][..self.page_words()];
            match words {
                _ if is_all(words, 0) => None,
                _ if is_all(words, u64::MAX) => Some((page, Part::Full(page + 1))),
                _ => {
                    let bits = std::array::from_fn(|index| self.bytes_of(words, index));
                    Some((page, Part::Partial(Page::Unpacked(Box::new(bits)))))
                }
            }
        })
    }

    fn page_words(&self) -> usize {
        (PAGE_BYTES / 64) >> self.shift
    }

    /// The `index`-th word of a page's bits for bytes.
    fn bytes_of(&self, page: &[u64], index: usize) -> u64 {
        let (count, granule_bytes) = (64 >> self.shift, 1 << self.shift);
        let ones = |count: usize| u64::MAX >> (64 - count);
        match page[index * count / 64] >> (index * count % 64) & ones(count) {
            0 => 0,
            granules if granules == ones(count) => u64::MAX,
            granules => {
                (0..count).fold(0, |all, at| all | (granules >> at & 1) << (at << self.shift)) * ones(granule_bytes)
            }
        }
    }
}

fn is_all(words: &[u64], value: u64) -> bool {
    words.iter().all(|&word| word == value)
}
