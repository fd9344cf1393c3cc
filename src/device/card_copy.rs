//! An allocation's bytes on the GPU, beside its contents on the host. Each side is brought up to date only when it is
//! used, so an array that kernels keep working on stays there.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::contents::{Contents, Part};
use crate::backend::Result;
use crate::backend::card::{CardMemory, OpenCard};
use crate::rules::ByteSet;

/// The emulator asks for a page at a time, and so many bytes take hardly longer to come.
const CHUNK_BYTES: usize = 64 << 10;
/// Enough for each of its threads to be at a few places.
const MAX_CHUNKS: usize = 64;

pub struct CardCopy {
    pub memory: CardMemory,
    /// No byte is in both.
    newer_here: ByteSet,
    newer_there: ByteSet,
    len: usize,
    /// What was read ahead, each with its offset. Oldest first.
    chunks: Vec<(usize, Vec<u8>)>,
}

impl CardCopy {
    /// Nothing has been sent to it yet.
    pub fn new(card: &Arc<OpenCard>, len: usize) -> Result<Self> {
        let (memory, newer_here) = (CardMemory::new(card, len as u64)?, (0..len).into());
        Ok(Self { memory, newer_here, newer_there: ByteSet::default(), len, chunks: Vec::new() })
    }

    /// All of it is newer there.
    pub fn of(memory: CardMemory, len: usize) -> Self {
        Self { memory, newer_here: ByteSet::default(), newer_there: (0..len).into(), len, chunks: Vec::new() }
    }

    pub fn newer_there(&self) -> &ByteSet {
        &self.newer_there
    }

    pub fn note_store_here(&mut self, range: Range<usize>) {
        self.newer_there.remove(range.clone());
        self.newer_here.insert(range);
    }

    pub fn note_store_there(&mut self, range: Range<usize>) {
        let range = range.start..range.end.min(self.len);
        self.newer_here.remove(range.clone());
        self.newer_there.insert(range);
        self.chunks.clear();
    }

    /// Sends what is newer in the contents.
    pub fn update(&mut self, contents: &Contents) -> Result<()> {
        self.update_within(contents, 0..self.len)
    }

    pub fn update_within(&mut self, contents: &Contents, within: Range<usize>) -> Result<()> {
        if self.newer_here.first_in(within.clone()).is_some() {
            self.memory.make_writable()?;
            self.newer_here.ranges_in(within.clone()).try_for_each(|range| self.send(range.start, contents, range))?;
            self.newer_here.remove(within);
        }
        Ok(())
    }

    /// Puts `part` of `from` at `at`.
    pub fn send(&self, at: usize, from: &Contents, part: Range<usize>) -> Result<()> {
        let CardMemory { card, address, .. } = &self.memory;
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

    /// Likewise for `bytes`, which are those of the page at `at`, while the contents are lent.
    pub fn fetch_into(&mut self, at: usize, bytes: &mut [u8]) -> Result<()> {
        let within = at..at + bytes.len();
        if self.newer_there.first_in(within.clone()).is_none() {
            return Ok(());
        }
        let start = at - at % CHUNK_BYTES;
        let index = match self.chunks.iter().rposition(|(own, _)| *own == start) {
            Some(index) => index,
            None => {
                let mut chunk = vec![0; CHUNK_BYTES.min(self.len - start)];
                self.read(start, &mut chunk)?;
                self.chunks.drain(..usize::from(self.chunks.len() == MAX_CHUNKS));
                self.chunks.push((start, chunk));
                self.chunks.len() - 1
            }
        };
        for range in self.newer_there.ranges_in(within.clone()) {
            let chunk = &self.chunks[index].1[range.start - start..range.end - start];
            bytes[range.start - at..range.end - at].copy_from_slice(chunk);
        }
        self.newer_there.remove(within);
        Ok(())
    }

    pub fn read(&self, at: usize, into: &mut [u8]) -> Result<()> {
        self.memory.card.fetched_bytes.fetch_add(into.len() as u64, Ordering::Relaxed);
        self.memory.card.download(into, self.memory.address + at as u64)
    }
}
