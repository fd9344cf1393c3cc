//! What the driver moves: copies and memsets.

use super::access::{Access, Agent, Place, Pointer, StreamId};
use super::allocation::{Allocations, Space};
use super::context::{Context, check_access};
use super::effect::{Effect, Odds, Status};
use super::mistake::Mistake;
use super::order::Clock;
use super::waits::{INLINE_UPLOAD_BYTES, Memory, Waiter};
use crate::backend::Location;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    HostToHost,
}

#[derive(Debug, Clone, Copy)]
pub struct Transfer {
    pub to: Pointer,
    pub from: Pointer,
    pub bytes: u64,
    pub direction: Direction,
    pub stream: StreamId,
    pub is_async: bool,
}

impl Direction {
    pub fn between(from: Location, to: Location) -> Self {
        match (from, to) {
            (Location::Host, Location::Device) => Self::HostToDevice,
            (Location::Device, Location::Host) => Self::DeviceToHost,
            (Location::Device, Location::Device) => Self::DeviceToDevice,
            (Location::Host, Location::Host) => Self::HostToHost,
        }
    }

    /// An end that is in no allocation is taken to be opposite the other, as its author most likely meant.
    pub fn inferred(allocations: &Allocations, from: Place, to: Place) -> Self {
        let opposite = |side| if side == Some(Location::Device) { Location::Host } else { Location::Device };
        let (from, to) = (allocations.side(from), allocations.side(to));
        Self::between(from.unwrap_or(opposite(to)), to.unwrap_or(opposite(from)))
    }

    /// The source's side, then the destination's.
    pub fn ends(self) -> (Location, Location) {
        match self {
            Self::HostToDevice => (Location::Host, Location::Device),
            Self::DeviceToHost => (Location::Device, Location::Host),
            Self::DeviceToDevice => (Location::Device, Location::Device),
            Self::HostToHost => (Location::Host, Location::Host),
        }
    }
}

impl Transfer {
    pub fn load(&self) -> Access {
        Access::read(Agent::Driver, self.from, self.bytes)
    }

    pub fn store(&self) -> Access {
        Access::write(Agent::Driver, self.to, self.bytes)
    }

    /// Who reads the source, and after what. The host stages a pageable upload before the call returns, so the
    /// program may reuse that memory at once.
    pub fn scheduled_load(&self, cuda: &Context) -> (Access, Clock) {
        let is_staged = cuda.allocations.is_pageable(self.from.place) && self.is_upload(cuda);
        let agent = if is_staged { Agent::Host } else { Agent::Driver };
        let after = if is_staged && self.is_async {
            cuda.order.host_in_step_with(self.stream)
        } else {
            cuda.order.before(self.stream)
        };
        (Access { agent, ..self.load() }, after)
    }

    /// The driver reads a small pinned upload's source at once if its own stream is empty, and overlooks the order
    /// between the default stream and the blocking ones. For such a copy, gives what has surely ended by then.
    pub fn earliest_load(&self, cuda: &Context) -> Option<Clock> {
        let is_pinned = !cuda.allocations.is_pageable(self.from.place);
        let is_inline = self.is_async && is_pinned && self.is_upload(cuda) && self.bytes <= INLINE_UPLOAD_BYTES;
        is_inline.then(|| cuda.order.once_empty(self.stream))
    }

    pub fn overlap(&self) -> Option<Mistake> {
        let Self { to, from, bytes, .. } = *self;
        from.place.partly_overlaps(to.place, bytes).then_some(Mistake::OverlappingCopy { to, from, bytes })
    }

    pub(super) fn check(&self, cuda: &Context, effect: &mut Effect) {
        self.check_direction(cuda, effect);
        // The driver checks what it knows before it touches pageable memory.
        let mut ends = [self.load(), self.store()];
        ends.sort_by_key(|end| cuda.allocations.is_pageable(end.pointer.place));
        ends.iter().for_each(|end| check_access(cuda, end, effect));
    }

    pub(super) fn waiter(&self, cuda: &Context) -> Waiter {
        // A graph's launch stages and waits for pageable memory as a call does, but promises no wait within the host.
        let from = if cuda.order.is_lane(self.stream) { Memory::Device } else { memory_at(cuda, self.from.place) };
        Waiter::copy(from, memory_at(cuda, self.to.place), self.bytes, self.is_async)
    }

    fn is_upload(&self, cuda: &Context) -> bool {
        [self.from, self.to].map(|end| cuda.allocations.side(end.place)) == [Location::Host, Location::Device].map(Some)
    }

    fn check_direction(&self, cuda: &Context, effect: &mut Effect) {
        let allocations = &cuda.allocations;
        let marked = self.direction.ends();
        // Managed memory is on both sides.
        let contradicts = |(end, side): &(Pointer, Location)| {
            allocations.of(end.place).is_some_and(|it| it.space != Space::Managed && it.space.side() != *side)
        };
        let ends = [(self.from, marked.0), (self.to, marked.1)];
        let wrong: Vec<Pointer> = ends.into_iter().filter(contradicts).map(|(end, _)| end).collect();
        let Some(&wrong_end) = wrong.first() else { return };
        let is_refused =
            self.direction != Direction::HostToHost && wrong.iter().any(|end| allocations.is_pageable(end.place));
        if is_refused {
            effect.fail(Status::InvalidValue, Odds::certain_unless(cuda.platform.kernels_reach_pageable_memory()));
        } else {
            effect.may_also_be.extend([Status::InvalidValue, Status::Segfault]);
            effect.undefined_after = true;
        }
        let is_unwritten = allocations.of(self.from.place).is_some_and(|source| source.last_write.is_none());
        effect.mistakes.push(Mistake::WrongDirection {
            marked,
            real: Direction::inferred(allocations, self.from.place, self.to.place).ends(),
            wrong_end,
            is_refused,
            unwritten_source: (wrong.len() == 2 && is_unwritten).then_some(self.from),
            has_written_destination: allocations.of(self.to.place).is_some_and(|it| it.last_write.is_some()),
        });
    }
}

pub fn check_memset(cuda: &Context, access: &Access, effect: &mut Effect) {
    let live = cuda.allocations.of(access.pointer.place).filter(|allocation| allocation.is_live());
    if live.is_some_and(|allocation| allocation.is_pageable_at(access.range().start)) {
        effect.fail(Status::InvalidValue, Odds::certain_unless(cuda.platform.kernels_reach_pageable_memory()));
        effect.mistakes.push(Mistake::MemsetOfPageableMemory(access.pointer));
    }
    check_access(cuda, access, effect);
    // CUDA rules this out as it does a copy, but the driver usually lets it pass.
    if live.is_some_and(|allocation| allocation.space == Space::Heap) && !effect.crashes_host() {
        effect.may_also_be.extend(effect.failure.take());
        effect.undefined_after = true;
    }
}

/// Memory that is not known is taken as managed, which may be on either side.
pub fn memory_at(cuda: &Context, place: Place) -> Memory {
    match cuda.allocations.of(place).map(|allocation| allocation.space) {
        Some(Space::Host) if cuda.allocations.is_pageable(place) => Memory::Pageable,
        Some(Space::Host | Space::Pinned) => Memory::Pinned,
        Some(Space::Device | Space::Heap) => Memory::Device,
        Some(Space::Managed) | None => Memory::Managed,
    }
}
