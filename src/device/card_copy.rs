//! An allocation's bytes on the GPU, beside its contents on the host. Each side is brought up to date only when it is
//! used, so an array that kernels keep working on stays there.

use std::ops::Range;
use std::sync::Arc;

use super::contents::{Contents, Part};
use crate::backend::Result;
use crate::backend::card::{Card, CardMemory};
use crate::rules::ByteSet;

pub struct CardCopy {
    pub memory: CardMemory,
    /// No byte is in both.
    newer_here: ByteSet,
    newer_there: ByteSet,
}

impl CardCopy {
    /// Nothing has been sent to it yet.
    pub fn new(card: &Arc<dyn Card>, len: usize) -> Result<Self> {
        Ok(Self {
            memory: CardMemory::new(card, len as u64)?,
            newer_here: (0..len).into(),
            newer_there: ByteSet::default(),
        })
    }

    pub fn newer_there(&self) -> &ByteSet {
        &self.newer_there
    }

    pub fn note_store_here(&mut self, range: Range<usize>) {
        self.newer_there.remove(range.clone());
        self.newer_here.insert(range);
    }

    /// `results` began as a copy of this one, when that was current. A launch has since written these of its `len` bytes.
    pub fn replace(&mut self, results: CardMemory, written: &ByteSet, len: usize) {
        self.memory = results;
        written.page_ranges().for_each(|pages| self.newer_there.insert(pages.start..pages.end.min(len)));
    }

    /// Sends what is newer in the contents.
    pub fn update(&mut self, contents: &Contents) -> Result<()> {
        self.newer_here.ranges().try_for_each(|range| self.send(range.start, contents, range))?;
        self.newer_here = ByteSet::default();
        Ok(())
    }

    /// Puts `part` of `from` at `at`.
    pub fn send(&self, at: usize, from: &Contents, part: Range<usize>) -> Result<()> {
        let CardMemory { card, address } = &self.memory;
        let place = |range: &Range<usize>| address + (at + range.start - part.start) as u64;
        from.parts(&part).try_for_each(|(range, held)| match held {
            Part::Bytes(bytes) => card.upload(place(&range), bytes),
            Part::Fill(value) => card.fill(place(&range), value, range.len() as u64),
        })
    }

    /// Brings these bytes of the contents up to date.
    pub fn fetch(&mut self, contents: &mut Contents, within: Range<usize>) -> Result<()> {
        self.newer_there
            .ranges_in(within.clone())
            .try_for_each(|range| self.read(range.start, contents.bytes_mut(range)))?;
        self.newer_there.remove(within);
        Ok(())
    }

    /// Likewise for `bytes`, which are those from `at` on, while the contents are lent.
    pub fn fetch_into(&mut self, at: usize, bytes: &mut [u8]) -> Result<()> {
        let within = at..at + bytes.len();
        for range in self.newer_there.ranges_in(within.clone()) {
            self.read(range.start, &mut bytes[range.start - at..range.end - at])?;
        }
        self.newer_there.remove(within);
        Ok(())
    }

    pub fn read(&self, at: usize, into: &mut [u8]) -> Result<()> {
        self.memory.card.download(into, self.memory.address + at as u64)
    }
}
