//! How allocations get to the GPU for a screened launch, and back again when the host or the emulator wants them.

use std::ops::Range;
use std::sync::Arc;

use super::{Array, Backing, DeviceMemory, note_loss, pieces};
use crate::backend;
use crate::backend::card::{Card, CardMemory};
use crate::device::card_copy::CardCopy;
use crate::rules::{AllocationId, ByteSet, Context, Place};

impl DeviceMemory {
    pub(in crate::device) fn is_on_card(&self, id: AllocationId) -> bool {
        self.arrays.get(&id).is_some_and(|array| array.on_card.is_some())
    }

    /// Makes the allocation current on the GPU, and its undefined bytes current here. Gives its address there.
    pub(in crate::device) fn send_to_card(
        &mut self,
        cuda: &Context,
        backing: &mut dyn Backing,
        card: &Arc<dyn Card>,
        id: AllocationId,
    ) -> backend::Result<u64> {
        // What a launch writes there may have to come back.
        self.charge(cuda, id).map_err(|_| backend::Error::OutOfMemory)?;
        let len = cuda.allocations[id].bytes as usize;
        let mut copy = self.array(id).on_card.take().map_or_else(|| CardCopy::new(card, len), Ok)?;
        let sent = match self.is_mirror(id) {
            false => copy.update(&self.array(id).contents),
            true => pieces(len as u64).try_for_each(|(at, bytes)| {
                let piece = self.load(cuda, backing, Place::start_of(id).moved(at), bytes);
                self.array(id).contents.undefined.replace(at as usize, &piece.undefined, 0..piece.len());
                copy.send(at as usize, &piece, 0..piece.len())
            }),
        };
        let copy = self.array(id).on_card.insert(copy);
        sent.map(|()| copy.memory.address)
    }

    /// `results` began as a copy of what `send_to_card` gave.
    pub(in crate::device) fn take_from_card(&mut self, id: AllocationId, results: CardMemory, written: &ByteSet) {
        let Array { contents, on_card, .. } = self.array(id);
        on_card.as_mut().expect("it was sent").replace(results, written, contents.len());
        if self.is_mirror(id) {
            self.fetch(id, 0..usize::MAX);
        }
    }

    /// Brings these bytes back, if they are newer on the GPU.
    pub(in crate::device) fn fetch(&mut self, id: AllocationId, range: Range<usize>) {
        if let Some(Array { contents, on_card: Some(copy), .. }) = self.arrays.get_mut(&id) {
            let range = range.start..range.end.min(contents.len());
            note_loss(&self.loss, copy.fetch(contents, range));
        }
    }

    /// Those that are newer there, without keeping them.
    pub(super) fn words_on_card(&self, copy: &CardCopy) -> impl Iterator<Item = u64> {
        let aligned =
            copy.newer_there().ranges().map(|range| range.start.next_multiple_of(8).min(range.end)..range.end);
        let pieces =
            aligned.flat_map(|range| pieces(range.len() as u64).map(move |(at, len)| (range.start + at as usize, len)));
        pieces.flat_map(|(at, bytes)| {
            let mut words = vec![0; bytes as usize / 8];
            note_loss(&self.loss, copy.read(at, bytemuck::cast_slice_mut(&mut words)));
            words
        })
    }
}
