//! The pages of a set as they are read, however they are kept.

use std::ops::{Deref, Range};

pub const PAGE_BYTES: usize = 4096;

pub type Bits = [u64; PAGE_BYTES / 64];

/// What is read of an entry, or of one page of a packed one.
pub enum Part<'a> {
    Full(usize),
    Partial(Page<'a>),
}

/// Like a `Cow`, but small, since sets are read at every launch.
pub enum Page<'a> {
    Kept(&'a Bits),
    Unpacked(Box<Bits>),
}

impl Deref for Page<'_> {
    type Target = Bits;

    fn deref(&self) -> &Bits {
        match self {
            Self::Kept(bits) => bits,
            Self::Unpacked(bits) => bits,
        }
    }
}

impl Part<'_> {
    pub fn bytes(&self, first: usize) -> Range<usize> {
        let end = if let Self::Full(end) = self { *end } else { first + 1 };
        first * PAGE_BYTES..end * PAGE_BYTES
    }
}

/// The number of the bit after the last that is set.
pub fn end_of_bits(words: &[u64]) -> usize {
    words.iter().rposition(|word| *word != 0).map_or(0, |last| last * 64 + 64 - words[last].leading_zeros() as usize)
}
