//! Any choice of an allocation's bytes, such as one member of each struct in an array.
//!
//! A run of full pages is one entry, a page that is partly in the set has a bit for each byte, and an empty page has
//! nothing. So a set costs what is in it, wherever that lies. Many partial pages that come from the GPU stay `Packed`.

mod packed;
mod page;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;

use self::packed::Packed;
use self::page::{Bits, PAGE_BYTES, Page, Part, end_of_bits};

/// A run with no more partial pages than this is unpacked at once.
const MAX_UNPACKED_PAGES: usize = if cfg!(test) { 1 } else { 32 };

/// Each entry is under the number of its first page.
#[derive(Debug, Default, Clone)]
pub struct ByteSet(BTreeMap<usize, Entry>);

#[derive(Debug, Clone)]
enum Entry {
    /// All pages up to this one.
    Full(usize),
    /// One page, neither full nor empty.
    Partial(Box<Bits>),
    /// Pages of any kind, but not all empty.
    Packed(Box<Packed>),
}

impl ByteSet {
    pub const PAGE_BYTES: usize = PAGE_BYTES;
    pub const EMPTY: Self = Self(BTreeMap::new());

    #[inline]
    pub fn insert(&mut self, range: Range<usize>) {
        let (pages, edges) = split(range);
        for edge in edges.into_iter().filter(|edge| !edge.is_empty()) {
            self.add_to_page(edge.start / PAGE_BYTES, |bits| masks(edge).for_each(|(word, mask)| bits[word] |= mask));
        }
        if !pages.is_empty() {
            self.fill_pages(pages);
        }
    }

    /// Their bits stand for the bytes from `at` on, which is a multiple of 64. They must not leave its page.
    #[inline]
    pub fn insert_masks(&mut self, at: usize, masks: &[u64]) {
        if masks.iter().any(|&mask| mask != 0) {
            let add =
                |bits: &mut Bits| bits[at % PAGE_BYTES / 64..].iter_mut().zip(masks).for_each(|(own, new)| *own |= new);
            self.add_to_page(at / PAGE_BYTES, add);
        }
    }

    /// Each bit stands for 2^`shift` bytes, up to 64. They cover whole pages from this one on, where the set has nothing.
    pub fn insert_packed(&mut self, page: usize, shift: u32, words: Vec<u64>) {
        let packed = Packed::new(shift, words);
        match packed.has_more_partial_pages_than(MAX_UNPACKED_PAGES) {
            true => drop(self.0.insert(page, Entry::Packed(Box::new(packed)))),
            false => self.insert_parts(packed.parts(page, 0..usize::MAX)),
        }
    }

    pub fn insert_all(&mut self, other: &Self) {
        self.insert_parts(other.parts(0..usize::MAX));
    }

    fn insert_parts<'a>(&mut self, parts: impl Iterator<Item = (usize, Part<'a>)>) {
        for (page, part) in parts {
            match part {
                Part::Full(end) => self.fill_pages(page..end),
                Part::Partial(theirs) => {
                    self.add_to_page(page, |bits| bits.iter_mut().zip(&*theirs).for_each(|(own, new)| *own |= new))
                }
            }
        }
    }

    pub fn remove(&mut self, range: Range<usize>) {
        let (pages, edges) = split(range);
        for edge in edges.into_iter().filter(|edge| !edge.is_empty()) {
            let page = edge.start / PAGE_BYTES;
            self.take_from_page(page, |bits| masks(edge).for_each(|(word, mask)| bits[word] &= !mask));
        }
        if !pages.is_empty() {
            self.clear_pages(pages);
        }
    }

    pub fn remove_all(&mut self, other: &Self) {
        let hull = self.hull();
        for (first, entry) in other.entries(hull.clone()) {
            // Launch after launch touches much the same pages.
            if let (Entry::Packed(theirs), Some(Entry::Packed(own))) = (entry, self.0.get_mut(&first))
                && let Some(is_any_left) = own.remove_alike(theirs)
            {
                if !is_any_left {
                    self.0.remove(&first);
                }
                continue;
            }
            for (page, part) in entry.parts(first, hull.clone()) {
                match part {
                    Part::Full(end) => self.clear_pages(page..end),
                    Part::Partial(theirs) => self
                        .take_from_page(page, |bits| bits.iter_mut().zip(&*theirs).for_each(|(own, old)| *own &= !old)),
                }
            }
        }
    }

    /// Sets a bit for each of its bytes, as far as there are words.
    pub fn write_bits(&self, words: &mut [u64]) {
        for (page, part) in self.parts(0..words.len() * 64) {
            let words = words[page * PAGE_BYTES / 64..].iter_mut();
            match part {
                Part::Full(end) => words.take((end - page) * PAGE_BYTES / 64).for_each(|word| *word = u64::MAX),
                Part::Partial(bits) => words.zip(&*bits).for_each(|(word, bits)| *word = *bits),
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_more_ranges_than(&self, most: usize) -> bool {
        let has_by_itself = |entry: &Entry| matches!(entry, Entry::Packed(it) if it.has_more_ranges_than(most));
        self.0.values().take(most).any(has_by_itself) || self.ranges().nth(most).is_some()
    }

    /// From its first byte to its last.
    pub fn hull(&self) -> Range<usize> {
        let end = self.0.last_key_value().map_or(0, |(page, entry)| match entry {
            Entry::Full(end) => end * PAGE_BYTES,
            Entry::Partial(bits) => page * PAGE_BYTES + end_of_bits(&**bits),
            Entry::Packed(packed) => page * PAGE_BYTES + packed.end(),
        });
        self.first_in(0..end).unwrap_or(0)..end
    }

    pub fn first_in(&self, within: Range<usize>) -> Option<usize> {
        self.pieces(within).next().map(|piece| piece.start)
    }

    /// In order.
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.ranges_in(0..usize::MAX)
    }

    pub fn ranges_in(&self, within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        joined(self.pieces(within))
    }

    /// The parts of `within` that are not in the set, in order.
    pub fn gaps(&self, within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let Range { mut start, end } = within;
        let ranges = self.ranges_in(within).chain(std::iter::once(end..end));
        ranges.map(move |range| std::mem::replace(&mut start, range.end)..range.start).filter(|gap| !gap.is_empty())
    }

    /// As `ranges`, with each widened to whole pages, or to a whole packed run.
    pub fn page_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        joined(self.0.iter().map(|(&page, entry)| page * PAGE_BYTES..entry.end(page) * PAGE_BYTES))
    }

    pub fn first_shared_with(&self, other: &Self) -> Option<usize> {
        let (small, large) = if self.0.len() <= other.0.len() { (self, other) } else { (other, self) };
        small.parts(large.hull()).find_map(|(page, part)| {
            let Part::Partial(own) = &part else { return large.first_in(part.bytes(page)) };
            let offset = match large.parts(part.bytes(page)).next()?.1 {
                Part::Full(_) => find_bit(own, 0, true),
                Part::Partial(theirs) => find_bit(&std::array::from_fn(|word| own[word] & theirs[word]), 0, true),
            };
            (offset < PAGE_BYTES).then_some(page * PAGE_BYTES + offset)
        })
    }

    fn parts(&self, bytes: Range<usize>) -> impl Iterator<Item = (usize, Part<'_>)> {
        self.entries(bytes.clone()).flat_map(move |(first, entry)| entry.parts(first, bytes.clone()))
    }

    /// The entries whose pages overlap these bytes.
    fn entries(&self, bytes: Range<usize>) -> impl Iterator<Item = (usize, &Entry)> {
        let page = bytes.start / PAGE_BYTES;
        let before = self.0.range(..page).next_back().filter(|(first, entry)| entry.end(**first) > page);
        let entries = before.into_iter().chain(self.0.range(page..)).map(|(&first, entry)| (first, entry));
        entries.take_while(move |(first, _)| (first * PAGE_BYTES).max(bytes.start) < bytes.end)
    }

    /// As `ranges_in`, but a range may be cut where an entry ends.
    fn pieces(&self, within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.parts(within.clone()).flat_map(move |(page, part)| {
            let all = part.bytes(page);
            let (mut at, end) = (all.start.max(within.start), all.end.min(within.end));
            std::iter::from_fn(move || {
                let piece = match &part {
                    Part::Full(_) => at..end,
                    Part::Partial(bits) => {
                        let start = find_bit(bits, at - all.start, true);
                        all.start + start..end.min(all.start + find_bit(bits, start, false))
                    }
                };
                at = piece.end;
                (!piece.is_empty()).then_some(piece)
            })
        })
    }

    #[inline]
    fn add_to_page(&mut self, page: usize, add: impl FnOnce(&mut Bits)) {
        // Most sets are filled in ascending order, which needs no search.
        let nearest = match self.0.last_entry() {
            Some(last) if *last.key() <= page => Some((*last.key(), last.into_mut())),
            _ => self.0.range_mut(..=page).next_back().map(|(&first, entry)| (first, entry)),
        };
        let bits = match nearest {
            Some((_, Entry::Full(end))) if page < *end => return,
            Some((first, Entry::Partial(bits))) if first == page => bits,
            Some((first, Entry::Packed(packed))) if page < first + packed.pages() => {
                return self.unpack_and_add(page, add);
            }
            _ => match self.0.entry(page).or_insert(Entry::Partial(Box::new([0; _]))) {
                Entry::Partial(bits) => bits,
                Entry::Full(_) | Entry::Packed(_) => return,
            },
        };
        add(bits);
        if bits.iter().rev().all(|word| *word == u64::MAX) {
            self.fill_pages(page..page + 1);
        }
    }

    #[cold]
    fn unpack_and_add(&mut self, page: usize, add: impl FnOnce(&mut Bits)) {
        self.unpack_around(page);
        self.add_to_page(page, add);
    }

    /// A packed run is never changed in part.
    fn unpack_around(&mut self, page: usize) {
        if let Some((&first, Entry::Packed(packed))) = self.0.range(..=page).next_back()
            && page < first + packed.pages()
            && let Some(entry) = self.0.remove(&first)
        {
            self.insert_parts(entry.parts(first, 0..usize::MAX));
        }
    }

    fn take_from_page(&mut self, page: usize, take: impl FnOnce(&mut Bits)) {
        self.unpack_around(page);
        if matches!(self.0.range(..=page).next_back(), Some((_, Entry::Full(end))) if page < *end) {
            self.clear_pages(page..page + 1);
            self.0.insert(page, Entry::Partial(Box::new([u64::MAX; _])));
        }
        if let Some(Entry::Partial(bits)) = self.0.get_mut(&page) {
            take(bits);
            if bits.iter().all(|word| *word == 0) {
                self.0.remove(&page);
            }
        }
    }

    fn fill_pages(&mut self, mut pages: Range<usize>) {
        self.clear_pages(pages.clone());
        if let Some(&Entry::Full(end)) = self.0.get(&pages.end) {
            self.0.remove(&pages.end);
            pages.end = end;
        }
        match self.0.range_mut(..pages.start).next_back() {
            Some((_, Entry::Full(end))) if *end == pages.start => *end = pages.end,
            _ => drop(self.0.insert(pages.start, Entry::Full(pages.end))),
        }
    }

    fn clear_pages(&mut self, pages: Range<usize>) {
        for edge in [pages.start, pages.end] {
            if !self.0.contains_key(&edge) {
                self.unpack_around(edge);
            }
        }
        let mut last_end = 0;
        if let Some((_, Entry::Full(end))) = self.0.range_mut(..pages.start).next_back() {
            last_end = *end;
            *end = last_end.min(pages.start);
        }
        for (first, entry) in self.0.extract_if(pages.clone(), |_, _| true) {
            last_end = entry.end(first);
        }
        if last_end > pages.end {
            self.0.insert(pages.end, Entry::Full(last_end));
        }
    }
}

impl From<Range<usize>> for ByteSet {
    fn from(range: Range<usize>) -> Self {
        let mut set = Self::default();
        set.insert(range);
        set
    }
}

impl Entry {
    /// The page after its last.
    fn end(&self, first: usize) -> usize {
        match self {
            Self::Full(end) => *end,
            Self::Partial(_) => first + 1,
            Self::Packed(packed) => first + packed.pages(),
        }
    }

    /// Of a packed one, only those that overlap these bytes.
    fn parts(&self, first: usize, bytes: Range<usize>) -> impl Iterator<Item = (usize, Part<'_>)> {
        let (whole, packed) = match self {
            Self::Full(end) => (Some(Part::Full(*end)), None),
            Self::Partial(bits) => (Some(Part::Partial(Page::Kept(bits))), None),
            Self::Packed(packed) => (None, Some(packed.parts(first, bytes))),
        };
        whole.map(|part| (first, part)).into_iter().chain(packed.into_iter().flatten())
    }
}

/// The numbers of the whole pages in a range, and the bytes before and after them.
#[inline]
fn split(Range { start, end }: Range<usize>) -> (Range<usize>, [Range<usize>; 2]) {
    let pages = start.div_ceil(PAGE_BYTES)..end / PAGE_BYTES;
    let head_end = end.min(pages.start * PAGE_BYTES);
    (pages.clone(), [start..head_end, head_end.max(pages.end * PAGE_BYTES)..end])
}

/// Each word that some bytes of one page fall in, with their bits.
#[inline]
fn masks(bytes: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    let (first, last) = (bytes.start % PAGE_BYTES, (bytes.end - 1) % PAGE_BYTES);
    (first / 64..last / 64 + 1).map(move |word| {
        let (low, high) = (first.max(word * 64) % 64, last.min(word * 64 + 63) % 64);
        (word, (u64::MAX >> (63 - high)) & (u64::MAX << low))
    })
}

/// The first bit from `from` on that has this value, or the end of the page.
fn find_bit(bits: &Bits, from: usize, is_set: bool) -> usize {
    let mut wanted = u64::MAX << (from % 64);
    for (index, &word) in bits.iter().enumerate().skip(from / 64) {
        let found = wanted & if is_set { word } else { !word };
        if found != 0 {
            return index * 64 + found.trailing_zeros() as usize;
        }
        wanted = u64::MAX;
    }
    PAGE_BYTES
}

fn joined(pieces: impl Iterator<Item = Range<usize>>) -> impl Iterator<Item = Range<usize>> {
    let mut pieces = pieces.peekable();
    std::iter::from_fn(move || {
        let mut range = pieces.next()?;
        while let Some(next) = pieces.next_if(|next| next.start == range.end) {
            range.end = next.end;
        }
        Some(range)
    })
}
