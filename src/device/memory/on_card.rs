//! How allocations get to the GPU for a screened launch, and back again when the host or the emulator wants them.

use std::ops::Range;
use std::sync::Arc;

use super::{Array, Backing, DeviceMemory, PIECE_BYTES, inside, note_loss, pieces};
use crate::backend;
use crate::backend::card::{CardMemory, OpenCard};
use crate::device::card_copy::CardCopy;
use crate::device::contents::Contents;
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
        card: &Arc<OpenCard>,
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

    /// For an allocation whose bytes are on the GPU to begin with, and all defined.
    pub fn add_on_card(&mut self, id: AllocationId, memory: CardMemory, len: usize) {
        self.add(id, Contents::filled(len, 0));
        self.array(id).on_card = Some(CardCopy::of(memory, len));
    }

    /// Of one that has been sent.
    pub(in crate::device) fn on_card(&self, id: AllocationId) -> &CardMemory {
        &self.arrays[&id].on_card.as_ref().expect("it was sent").memory
    }

    /// `None` if there are none.
    pub(in crate::device) fn undefined_bytes(&self, id: AllocationId) -> Option<&ByteSet> {
        self.contents(id).map(|it| it.undefined.bytes()).filter(|it| !it.is_empty())
    }

    /// Makes the contents current, so that the GPU's bytes may be spoilt. Gives their address.
    pub(in crate::device) fn give_up_card_copy(&mut self, id: AllocationId) -> backend::Result<u64> {
        self.fetch(id, 0..usize::MAX);
        let Array { contents, on_card, .. } = self.array(id);
        let copy = on_card.as_mut().expect("it was sent");
        copy.memory.make_writable()?;
        copy.note_store_here(0..contents.len());
        Ok(copy.memory.address)
    }

    /// These bytes were written on the GPU: in what `send_to_card` gave, or in `results`, which began as a copy of that.
    pub(in crate::device) fn take_from_card(
        &mut self,
        id: AllocationId,
        results: Option<CardMemory>,
        written: &ByteSet,
    ) {
        let copy = self.array(id).on_card.as_mut().expect("it was sent");
        if let Some(results) = results {
            copy.memory = results;
        }
        written.page_ranges().for_each(|pages| copy.note_store_there(pages));
        if self.is_mirror(id) {
            self.fetch(id, 0..usize::MAX);
        }
    }

    /// Makes room there.
    pub(in crate::device) fn evict_from_card(&mut self, may_go: impl Fn(AllocationId) -> bool) {
        for id in Vec::from_iter(self.arrays.keys().copied().filter(|&id| self.is_on_card(id) && may_go(id))) {
            self.fetch(id, 0..usize::MAX);
            self.array(id).on_card = None;
        }
    }

    /// Copies between two of the device's own arrays without leaving the GPU, if that is where the bytes are.
    pub(super) fn try_copy_on_card(&mut self, cuda: &Context, [to, from]: [Place; 2], bytes: u64) -> Option<()> {
        let whole =
            |place| inside(cuda, place, bytes).filter(|(id, it, _)| it.len() as u64 == bytes && !self.is_mirror(*id));
        let ((to_id, to, _), (from_id, from, _)) = (whole(to)?, whole(from)?);
        self.arrays[&from_id].on_card.as_ref()?.newer_there().first_in(from.clone())?;
        (to_id != from_id && to.len() > PIECE_BYTES && self.charge(cuda, to_id).is_ok()).then_some(())?;
        let [Some(target), Some(source)] = self.arrays.get_disjoint_mut([&to_id, &from_id]) else { return None };
        let theirs = source.on_card.as_mut()?;
        theirs.update(&source.contents).ok()?;
        if target.on_card.is_none() {
            target.on_card = CardCopy::new(&theirs.memory.card, target.contents.len()).ok();
        }
        let own = target.on_card.as_mut()?;
        own.memory
            .card
            .copy(own.memory.address + to.start as u64, theirs.memory.address + from.start as u64, bytes)
            .ok()?;
        target.contents.undefined.replace(to.start, &source.contents.undefined, from);
        own.note_store_there(to);
        Some(())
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
