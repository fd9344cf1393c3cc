//! The arena from which a launch's `malloc` takes its pieces. `kernels/screen/heap.cuh` says how.

use bytemuck::Zeroable;

use super::layout::{self, HEAP_RECORD_BYTES, HEAP_SLOT_BYTES, Kind, Plan};
use super::shadows::{Detail, Parts, Screen};
use super::unfit::Unfit;
use crate::backend::card::CardMemory;
use crate::emulator::MAX_GPU_HEAP_SLOTS;

const FIRST_SLOTS: u64 = 64;
/// A piece's size has to fit in half of its window.
const MAX_ROOM_BYTES: u64 = 1 << 30;

/// What the device's heap offers a launch.
#[derive(Clone, Copy)]
pub struct Heap {
    /// The address of its first slot.
    pub start: u64,
    pub free_bytes: u64,
}

/// As a kernel's launches so far have needed it.
pub struct Arena {
    slots: u64,
    detail: Detail,
}

impl Arena {
    pub const SMALLEST: Self = Self { slots: FIRST_SLOTS, detail: Detail::COARSEST };

    /// Gives its memory. `sharers` are the blocks that may hold some of the heap at once, and `number` is its place
    /// among the needs.
    pub fn add_to(
        &mut self,
        plan: &mut Plan,
        screen: &Screen,
        (heap, sharers): (Heap, u64),
        number: u32,
    ) -> Result<CardMemory, Unfit> {
        // If there is no room, the next launch starts small again.
        let slots = std::mem::replace(&mut self.slots, FIRST_SLOTS);
        let (bytes, mut parts) = (slots * HEAP_SLOT_BYTES, Parts::default());
        let offsets =
            [bytes, 8 * self.detail.granules(bytes), HEAP_RECORD_BYTES * slots].map(|bytes| parts.take(bytes));
        let memory = (slots <= MAX_GPU_HEAP_SLOTS).then(|| CardMemory::new(&screen.card, parts.bytes).ok()).flatten();
        let memory = memory.ok_or(Unfit::since("the GPU has no room for all that it allocates"))?;
        self.slots = slots;
        screen.card.fill(memory.address, 0, parts.bytes)?;
        let [data, shadow, records] = offsets.map(|offset| memory.address + offset);
        let (start, shift, kind) = (heap.start, self.detail.shift, Kind::Contested as u32);
        plan.heap = layout::Array { start, bytes, data, shadow, shift, kind, number, ..Zeroable::zeroed() };
        (plan.heap_records, plan.heap_room) = (records, (heap.free_bytes / sharers).min(MAX_ROOM_BYTES) as u32);
        Ok(memory)
    }

    /// `slots` are those that a launch asked for. If they were too many, its threads ended before they had asked for all.
    pub fn add(&mut self, needs: u32, slots: u64) {
        self.detail.add(needs);
        if slots > self.slots || (needs == 0 && slots < self.slots / 8) {
            self.slots = (2 * slots).clamp(FIRST_SLOTS, slots.max(MAX_GPU_HEAP_SLOTS));
        }
    }
}
