//! Allocating, freeing, pinning and prefetching.

use super::access::{AllocationId, Base, Place, Pointer, Site, StreamId, intersection};
use super::allocation::{Allocation, Life, Made, Origin, Space};
use super::context::{Context, HEAP_BYTES};
use super::effect::{Effect, Odds, Status};
use super::mistake::{BadFree, Missing, Mistake};
use super::order::Ticket;
use super::waits::Waiter;

/// An allocation that fails has an id too, so that a use of its null pointer can be traced back to it.
pub fn allocate(
    cuda: &mut Context,
    at: Site,
    space: Space,
    bytes: u64,
    is_guarded: bool,
    effect: &mut Effect,
) -> AllocationId {
    let id = cuda.allocations.add(Allocation { is_guarded, ..Allocation::new(space, bytes, Origin::Allocated(at)) });
    match space {
        Space::Host => return id,
        Space::Heap => allocate_on_heap(cuda, at, id, effect),
        _ if bytes == 0 => {
            cuda.allocations[id].life = Life::Null;
            effect.fail(Status::InvalidValue, if space == Space::Pinned { Odds::Possible } else { Odds::Likely });
            effect.mistakes.push(Mistake::EmptyAllocation(id));
        }
        _ => cuda.placement.note_allocated(&cuda.allocations, id),
    }
    if cuda.errors.sticky_error().is_some() {
        let has_surfaced = cuda.errors.has_struck_by(cuda.order.host());
        cuda.allocations[id].made = if has_surfaced { Made::Never } else { Made::Perhaps };
    }
    id
}

fn allocate_on_heap(cuda: &mut Context, at: Site, id: AllocationId, effect: &mut Effect) {
    cuda.wait(at, Waiter::HeapCall, StreamId::DEFAULT);
    let (bytes, used_bytes) = (cuda.allocations[id].bytes as u64, cuda.used_heap_bytes);
    if used_bytes + bytes >= HEAP_BYTES {
        cuda.allocations[id].life = Life::Null;
        effect.mistakes.push(Mistake::HeapExhausted { allocation: id, used_bytes });
        return;
    }
    cuda.used_heap_bytes += bytes;
    // How much the heap keeps for its records, and how it fragments, is not documented.
    effect.heap_is_in_doubt = bytes == 0 || cuda.used_heap_bytes > HEAP_BYTES / 4 * 3;
}

/// `malloc` or `new` in a kernel that is running. `None` is null.
pub fn malloc_in_kernel(cuda: &mut Context, at: Site, bytes: u64) -> Option<AllocationId> {
    cuda.used_heap_bytes = cuda.used_heap_bytes.checked_add(bytes).filter(|&used| used < cuda.heap_bytes)?;
    Some(cuda.allocations.add(Allocation::new(Space::Heap, bytes, Origin::Allocated(at))))
}

pub fn free_in_kernel(cuda: &mut Context, at: Site, place: Place) -> Result<(), BadFree> {
    if let Some((why, _)) = bad_free(cuda, place, Space::Heap) {
        return Err(why);
    }
    if let Some(id) = place.allocation().filter(|&id| cuda.allocations[id].is_live()) {
        cuda.used_heap_bytes -= cuda.allocations[id].bytes as u64;
        cuda.allocations[id].life = Life::Freed { at, first_later: cuda.allocations.next_id() };
    }
    Ok(())
}

pub fn check_free(cuda: &Context, pointer: Pointer, deallocator: Space, effect: &mut Effect) {
    let Some((why, may_free_another)) = bad_free(cuda, pointer.place, deallocator) else {
        if let Some(id) = pointer.place.allocation().filter(|&id| cuda.allocations[id].space == Space::Host) {
            effect.mistakes.extend(host_free_too_soon(cuda, id));
        }
        return;
    };
    if deallocator.deallocator_checks_pointers() {
        effect.fail(Status::InvalidValue, Odds::certain_unless(may_free_another));
        effect.undefined_after |= may_free_another;
    } else {
        effect.fail(Status::Segfault, Odds::Likely);
        effect.undefined_after = true;
    }
    effect.mistakes.push(Mistake::BadFree { pointer, deallocator, why });
}

/// Also says whether the address may be that of another allocation.
fn bad_free(cuda: &Context, place: Place, deallocator: Space) -> Option<(BadFree, bool)> {
    let id = match place.base {
        Base::Unknown => return None,
        Base::Allocation(id) if cuda.allocations[id].life != Life::Null => id,
        Base::Allocation(_) | Base::Null => return (place.offset != 0).then_some((BadFree::NeverAllocated, false)),
    };
    let allocation = &cuda.allocations[id];
    if allocation.origin == Origin::Variable {
        Some((BadFree::Variable(id), false))
    } else if let Life::Freed { at, .. } = allocation.life {
        let may_be_reused = cuda.placement.may_be_reused(allocation);
        Some((BadFree::Again { first_at: at, may_be_reused }, may_be_reused))
    } else if !deallocator.shares_deallocator_with(allocation.space) {
        Some((BadFree::WrongDeallocator(id), false))
    } else if place.offset != 0 {
        Some((BadFree::Interior(id), !allocation.whole().contains(&place.offset)))
    } else {
        None
    }
}

fn host_free_too_soon(cuda: &Context, id: AllocationId) -> Option<Mistake> {
    if let Some(user) = unfinished_user(cuda, id) {
        let has_usually_ended = cuda.order.host().has_seen(user);
        let waited = cuda.order.unpromised_wait_for(user).filter(|_| has_usually_ended);
        return Some(Mistake::HostFreeInUse { allocation: id, user, waited });
    }
    let &(_, registered_at) = cuda.allocations[id].registered.first()?;
    Some(Mistake::FreeWhileRegistered { allocation: id, registered_at })
}

/// Work on the allocation that is not promised to have ended; for choice, work that usually has not.
fn unfinished_user(cuda: &Context, id: AllocationId) -> Option<Ticket> {
    let host = cuda.order.host();
    let users = cuda.pending.users(id).map(|(ticket, _)| ticket);
    users.filter(|&ticket| !host.is_sure_of(ticket)).min_by_key(|&ticket| host.has_seen(ticket))
}

pub fn free(cuda: &mut Context, at: Site, place: Place, deallocator: Space) {
    if deallocator == Space::Heap {
        cuda.wait(at, Waiter::HeapCall, StreamId::DEFAULT);
    }
    let Some(id) = place.allocation().filter(|&id| cuda.allocations[id].is_live()) else { return };
    match cuda.allocations[id].space {
        Space::Host => {}
        Space::Heap => cuda.used_heap_bytes -= cuda.allocations[id].bytes as u64,
        Space::Pinned | Space::Managed => cuda.wait(at, Waiter::Free, StreamId::DEFAULT),
        Space::Device => {
            cuda.wait(at, Waiter::Free, StreamId::DEFAULT);
            cuda.placement.note_device_free(id);
        }
    }
    cuda.allocations[id].life = Life::Freed { at, first_later: cuda.allocations.next_id() };
    cuda.pending.forget_if_over(id, cuda.order.host());
}

/// A free in a stream's order waits for nothing.
pub fn free_async(cuda: &mut Context, at: Site, place: Place) {
    if let Some(id) = place.allocation().filter(|&id| cuda.allocations[id].is_live()) {
        cuda.allocations[id].life = Life::Freed { at, first_later: cuda.allocations.next_id() };
    }
}

pub fn check_register(cuda: &Context, pointer: Pointer, bytes: u64, effect: &mut Effect) {
    let Some(id) = live_allocation(cuda, pointer, effect) else { return };
    let (allocation, range) = (&cuda.allocations[id], pointer.place.range(bytes));
    let earlier = allocation.registered.iter().find(|(other, _)| !intersection(other, &range).is_empty());
    if allocation.space != Space::Host {
        effect.fail(Status::InvalidValue, Odds::Certain);
        effect.fail(Status::AlreadyRegistered, Odds::Possible);
        effect.mistakes.push(Mistake::RegisterOfCudaMemory { pointer, allocation: id });
    } else if let Some(&(_, first_at)) = earlier {
        effect.fail(Status::AlreadyRegistered, Odds::Certain);
        effect.mistakes.push(Mistake::RegisteredTwice { allocation: id, first_at });
    }
}

pub fn register(cuda: &mut Context, at: Site, place: Place, bytes: u64) {
    if let Some(id) = place.allocation() {
        cuda.allocations[id].registered.push((place.range(bytes), at));
        cuda.allocations[id].has_device_alias = cuda.platform.registered_needs_device_pointer;
    }
}

pub fn check_unregister(cuda: &Context, pointer: Pointer, effect: &mut Effect) {
    let place = pointer.place;
    let starts_here = |id: &AllocationId| cuda.allocations[*id].registered.iter().any(|it| it.0.start == place.offset);
    if let Some(id) = place.allocation().filter(starts_here) {
        effect.mistakes.extend(unfinished_user(cuda, id).map(|user| Mistake::UnregisterInUse { pointer, user }));
        return;
    }
    if live_allocation(cuda, pointer, effect).is_some() {
        let is_unknown_to_cuda = cuda.allocations.is_pageable(place);
        effect.fail(if is_unknown_to_cuda { Status::NotRegistered } else { Status::InvalidValue }, Odds::Certain);
        effect.mistakes.push(Mistake::NotRegistered(pointer));
    }
    effect.may_also_be.extend([Status::NotRegistered, Status::InvalidValue]);
}

pub fn unregister(cuda: &mut Context, at: Site, place: Place) {
    cuda.wait(at, Waiter::Unregister, StreamId::DEFAULT);
    if let Some(id) = place.allocation() {
        cuda.allocations[id].registered.retain(|(range, _)| range.start != place.offset);
    }
}

pub fn check_prefetch(cuda: &Context, pointer: Pointer, effect: &mut Effect) {
    let Some(id) = live_allocation(cuda, pointer, effect) else { return };
    match cuda.allocations[id].space {
        Space::Managed if cuda.platform.concurrent_managed_access => {}
        Space::Managed => effect.fail(Status::InvalidDevice, Odds::Likely),
        Space::Host if cuda.platform.kernels_reach_pageable_memory() => {}
        space => {
            let may_work = space == Space::Host && cuda.platform.pageable_access.is_none();
            effect.fail(Status::InvalidValue, Odds::certain_unless(may_work));
            effect.mistakes.push(Mistake::NotManaged { pointer, allocation: id });
        }
    }
}

/// For calls that name memory without touching it. Anything but the inside of a live allocation is a mistake.
fn live_allocation(cuda: &Context, pointer: Pointer, effect: &mut Effect) -> Option<AllocationId> {
    let why = match pointer.place.base {
        Base::Unknown => return None,
        Base::Null => Missing::Null,
        Base::Allocation(id) => match cuda.allocations[id].life {
            Life::Null => Missing::Null,
            Life::Freed { at, .. } => Missing::Freed(at),
            Life::Live if cuda.allocations[id].holds(&pointer.place.range(1)) => return Some(id),
            Life::Live => Missing::Outside(id),
        },
    };
    let is_plain_null = why == Missing::Null && pointer.place.offset == 0;
    effect.fail(Status::InvalidValue, Odds::certain_unless(!is_plain_null));
    effect.mistakes.push(Mistake::NoMemory { pointer, why });
    None
}
