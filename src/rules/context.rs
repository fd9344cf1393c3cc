//! All that the rules remember about one process, and the question that every load, store and copy asks of it: may
//! this agent touch these bytes? `check_access` looks at null, lifetime, space, bounds and alignment.

use super::access::{Access, Agent, AllocationId, Base, Intent, Site, StreamId, intersection};
use super::allocation::{Allocations, Life, Made, NEAR_BYTES, Placement, Space, has_live_neighbour, neighbour_at};
use super::effect::{Effect, Errors, Exposed, Odds, Status};
use super::mistake::{AfterFree, Mistake, Overrun};
use super::order::Order;
use super::pending::{Conflict, Pending};
use super::platform::Platform;
use super::waits::Waiter;

/// The driver's default for `new` and `malloc` in kernels.
pub const HEAP_BYTES: u64 = 8 << 20;

pub struct Context {
    pub platform: Platform,
    pub allocations: Allocations,
    pub placement: Placement,
    pub order: Order,
    pub pending: Pending,
    pub errors: Errors,
    /// For `new` and `malloc` in kernels.
    pub heap_bytes: u64,
    pub(super) used_heap_bytes: u64,
}

impl Context {
    pub fn free_heap_bytes(&self) -> u64 {
        self.heap_bytes.saturating_sub(self.used_heap_bytes)
    }

    pub fn new(platform: Platform) -> Self {
        Self {
            platform,
            allocations: Allocations::default(),
            placement: Placement::default(),
            order: Order::default(),
            pending: Pending::default(),
            errors: Errors::default(),
            heap_bytes: HEAP_BYTES,
            used_heap_bytes: 0,
        }
    }

    pub fn note_store(&mut self, at: Site, access: &Access) {
        if let Some(id) = access.allocation().filter(|_| access.intent == Intent::Write)
            && !intersection(&access.range(), &self.allocations[id].whole()).is_empty()
        {
            self.allocations[id].last_write = Some(at);
        }
    }

    /// The mistake in a conflict whose work has usually ended by the time of the access.
    pub fn implicit_sync(&self, access: &Access, conflict: &Conflict) -> Option<Mistake> {
        let (waited_at, waiter) = self.order.unpromised_wait_for(conflict.with)?;
        Some(Mistake::ImplicitSync { access: *access, with: conflict.with, theirs: conflict.intent, waited_at, waiter })
    }

    /// As after a reset of the device.
    pub fn reset_heap(&mut self) {
        (self.heap_bytes, self.used_heap_bytes) = (HEAP_BYTES, 0);
    }

    /// For a call that queues nothing.
    pub(super) fn wait(&mut self, at: Site, waiter: Waiter, stream: StreamId) {
        self.order.wait(at, waiter, stream, &self.order.before(stream));
    }
}

/// It allocates nothing unless it finds something.
pub fn check_access(cuda: &Context, access: &Access, effect: &mut Effect) {
    match access.pointer.place.base {
        _ if access.bytes == 0 => return,
        Base::Unknown => return,
        Base::Null => through_null(access, effect),
        Base::Allocation(id) => match cuda.allocations[id].life {
            Life::Null => through_null(access, effect),
            Life::Freed { at, first_later } => {
                let then = after_free(cuda, access, id, first_later, effect);
                effect.mistakes.push(Mistake::UseAfterFree { access: *access, freed: id, freed_at: at, then });
            }
            Life::Live => {
                if can_reach(cuda, access, id, effect) && !cuda.allocations[id].holds(&access.range()) {
                    let then = overrun(cuda, access, id, effect);
                    effect.mistakes.push(Mistake::OutOfBounds { access: *access, allocation: id, then });
                }
            }
        },
    }
    if let Some(dtype) = access.dtype.filter(|dtype| access.range().start % dtype.size() as i64 != 0) {
        if access.agent == Agent::Kernel {
            effect.fault(Status::MisalignedAddress, Odds::Certain);
        }
        effect.mistakes.push(Mistake::Misaligned { access: *access, dtype });
    }
}

fn through_null(access: &Access, effect: &mut Effect) {
    match access.agent {
        Agent::Host => effect.fail(Status::Segfault, Odds::Certain),
        Agent::Kernel => effect.fault(Status::IllegalAddress, Odds::Certain),
        Agent::Driver if access.range().start == 0 => effect.fail(Status::InvalidValue, Odds::Certain),
        // The driver takes any other address that it does not know for host memory.
        Agent::Driver => {
            effect.fail(Status::InvalidValue, Odds::Likely);
            effect.fail(Status::Segfault, Odds::Possible);
        }
    }
    effect.mistakes.push(Mistake::NullPointer(*access));
}

fn after_free(
    cuda: &Context,
    access: &Access,
    id: AllocationId,
    first_later: AllocationId,
    effect: &mut Effect,
) -> AfterFree {
    let space = cuda.allocations[id].space;
    let may_be_reused = cuda.placement.may_be_reused(&cuda.allocations[id]);
    match (access.agent, space) {
        (_, Space::Host) => {
            can_reach(cuda, access, id, effect);
            effect.fail(Status::Segfault, Odds::Possible);
            AfterFree::StillInHostHeap
        }
        (Agent::Kernel, Space::Device | Space::Heap) => {
            let is_mapped = space == Space::Heap || may_be_reused || has_live_neighbour(&cuda.allocations, id);
            effect.fault(Status::IllegalAddress, if is_mapped { Odds::Possible } else { Odds::Likely });
            if access.intent == Intent::Write {
                effect.stray_stores.push(Exposed::Since(first_later));
                if space == Space::Heap {
                    effect.stray_stores.push(Exposed::Heap);
                    // It may have overwritten the heap's own records.
                    effect.undefined_after = true;
                }
            }
            AfterFree::StillMapped
        }
        (Agent::Driver, Space::Device | Space::Heap) => {
            effect.fail(Status::InvalidValue, Odds::certain_unless(may_be_reused));
            effect.fail(Status::Segfault, Odds::Possible);
            effect.undefined_after |= may_be_reused;
            AfterFree::Refused
        }
        _ => {
            effect.undefined_after = true;
            AfterFree::Unknown
        }
    }
}

/// False if the agent cannot reach this kind of memory at all.
fn can_reach(cuda: &Context, access: &Access, id: AllocationId, effect: &mut Effect) -> bool {
    let allocation = &cuda.allocations[id];
    let access = *access;
    match (access.agent, allocation.space) {
        (Agent::Host, Space::Device | Space::Heap) => {
            effect.fail(Status::Segfault, Odds::Certain);
            effect.mistakes.push(Mistake::HostAccessToDeviceMemory { access, allocation: id });
            false
        }
        (Agent::Driver, Space::Heap) => {
            effect.fail(Status::InvalidValue, Odds::Certain);
            effect.mistakes.push(Mistake::HeapPointerInCopy { access, allocation: id });
            false
        }
        (Agent::Kernel, Space::Host)
            if allocation.is_pageable_at(access.range().start) || allocation.has_device_alias =>
        {
            let works_here = cuda.platform.kernels_reach_pageable_memory();
            if !works_here {
                // Registering pins whole pages, so a kernel may reach more than was asked for.
                let may_work = cuda.platform.pageable_access.is_none() || !allocation.registered.is_empty();
                effect.fault(Status::IllegalAddress, Odds::certain_unless(may_work));
            }
            effect.mistakes.push(Mistake::DeviceAccessToHostMemory { access, allocation: id, works_here });
            works_here
        }
        (Agent::Host, _) if allocation.made == Made::Never => {
            effect.fail(Status::Segfault, Odds::Certain);
            false
        }
        (Agent::Host, Space::Managed) if !cuda.platform.concurrent_managed_access && !cuda.order.is_idle() => {
            effect.fail(Status::Segfault, Odds::Likely);
            effect.mistakes.push(Mistake::ManagedWhileBusy(access));
            false
        }
        (Agent::Host, Space::Managed | Space::Pinned) => {
            // After a fault the driver may drop managed pages.
            let may_be_dropped = allocation.space == Space::Managed && cuda.errors.sticky_error().is_some();
            if may_be_dropped || allocation.made == Made::Perhaps {
                effect.may_also_be.extend([Status::Segfault, Status::BusError]);
            }
            true
        }
        _ => true,
    }
}

fn overrun(cuda: &Context, access: &Access, id: AllocationId, effect: &mut Effect) -> Overrun {
    let (allocation, range) = (&cuda.allocations[id], access.range());
    let is_in_padding = range.start >= 0 && range.end <= allocation.padded_bytes();
    let starts_inside = allocation.whole().contains(&range.start);
    match (access.agent, allocation.space) {
        (Agent::Driver, _) if starts_inside && !allocation.is_pageable_at(range.start) => {
            effect.fail(Status::InvalidValue, Odds::certain_unless(allocation.is_guarded));
            Overrun::Refused
        }
        (Agent::Driver, Space::Device) => {
            effect.fail(Status::InvalidValue, Odds::Likely);
            effect.fail(Status::Segfault, Odds::Possible);
            effect.undefined_after = true;
            Overrun::RefusedUnlessAllocated
        }
        (Agent::Host | Agent::Driver, Space::Host) => {
            effect.fail(Status::Segfault, if is_in_padding { Odds::Possible } else { Odds::Likely });
            Overrun::InHostMemory
        }
        (Agent::Kernel, _) if is_in_padding => {
            effect.fault(Status::IllegalAddress, Odds::Possible);
            Overrun::KernelInPadding
        }
        (Agent::Kernel, Space::Device | Space::Heap) => {
            let distance = (-range.start).max(range.end - allocation.padded_bytes());
            let meets_guard = allocation.is_guarded && range.start >= 0;
            let is_near = !meets_guard && distance < NEAR_BYTES && allocation.bytes <= NEAR_BYTES;
            effect.fault(Status::IllegalAddress, if is_near { Odds::Possible } else { Odds::Likely });
            if access.intent == Intent::Write {
                effect.stray_stores.push(Exposed::AllButPageable);
                effect.undefined_after |= allocation.space == Space::Heap;
            }
            let neighbour = neighbour_at(&cuda.allocations, &cuda.placement, id, range.end - 1);
            Overrun::InDeviceMemory { neighbour: neighbour.map(|(other, _)| other) }
        }
        (Agent::Host, _) if is_in_padding => {
            effect.fail(Status::Segfault, Odds::Possible);
            Overrun::HostInPadding
        }
        _ => {
            effect.undefined_after = true;
            Overrun::Unknown
        }
    }
}
