//! Freeing, registering and unregistering.

use super::{Caller, modules, streams};
use crate::explain::{AllocationName, InProgram};
use crate::program::checks::{blame, frames, leaks, memory, places, tell};
use crate::program::codes::{Code, Outcome};
use crate::program::host::raw;
use crate::program::state::Runtime;
use crate::rules::{
    Allocation, AllocationId, BadFree, Call, Clock, Life, Mistake, Origin, Place, Pointer, Space, StreamId,
};

/// Portable, mapped, of a device's memory, and read-only.
const REGISTER_FLAGS: u32 = 15;

pub fn free(caller: &mut Caller, address: u64, deallocator: Space) -> Outcome {
    let pointer = freed_pointer(caller, address, deallocator)?;
    let was_live = live(caller.runtime, pointer);
    if let Some(id) = was_live.filter(|&id| caller.runtime.record(id).allocated_by.is_some()) {
        let host = caller.runtime.cuda.order.before(StreamId::DEFAULT);
        check_users(caller, id, &host);
    }
    caller.make(Call::Free { pointer, deallocator })?;
    was_live.into_iter().for_each(|id| release(caller.runtime, id));
    Ok(())
}

pub fn free_in_stream_order(caller: &mut Caller, address: u64, stream: u64) -> Outcome {
    let (stream, pointer) = (streams::resolve(caller, stream)?, freed_pointer(caller, address, Space::Device)?);
    let was_live = live(caller.runtime, pointer);
    if let Some(id) = was_live {
        let after = caller.runtime.cuda.order.before(stream);
        check_users(caller, id, &after);
    }
    caller.make(Call::FreeAsync { pointer, stream })?;
    was_live.into_iter().for_each(|id| release(caller.runtime, id));
    Ok(())
}

/// Ends what a context owns, as on an H100: allocations but those from a pool, registrations, streams, events and
/// limits. The last error and kernels' attributes stay.
pub fn reset(caller: &mut Caller) -> Outcome {
    caller.make(Call::DeviceSync)?;
    memory::deliver(caller.runtime);
    leaks::report(caller.runtime, &caller.here);
    let (at, first_later) = (caller.here.at, caller.runtime.cuda.allocations.next_id());
    let live = caller.runtime.cuda.allocations.iter().filter(|(_, it)| it.is_live() && it.origin != Origin::Variable);
    for id in Vec::from_iter(live.map(|(id, _)| id)) {
        let is_from_pool = caller.runtime.record(id).is_from_pool;
        let allocation = &mut caller.runtime.cuda.allocations[id];
        if allocation.space != Space::Host && !is_from_pool {
            allocation.life = Life::Freed { at, first_later };
            release(caller.runtime, id);
        } else if !std::mem::take(&mut allocation.registered).is_empty() {
            forget_registration(caller.runtime, id);
        }
    }
    let Runtime { cuda, memory, queues, .. } = caller.runtime;
    cuda.reset_heap();
    (memory.limits, memory.first_since_reset) = (Default::default(), first_later.index());
    queues.resets.insert(at);
    let streams = queues.streams.values_mut().map(|stream| &mut stream.destroyed_at);
    for destroyed_at in streams.chain(queues.events.values_mut().map(|event| &mut event.destroyed_at)) {
        destroyed_at.get_or_insert(at);
    }
    modules::reload(caller);
    Ok(())
}

pub fn register(caller: &mut Caller, address: u64, bytes: u64, flags: u32) -> Outcome {
    caller.require(flags & !REGISTER_FLAGS == 0, Code::InvalidValue, "its flags are not those of cudaHostRegister")?;
    caller.require(bytes > 0, Code::InvalidValue, "its size is zero")?;
    let mut pointer = caller.pointer(0, address);
    if pointer.place.allocation().is_some_and(|id| caller.runtime.is_elsewhere(id)) {
        caller.require(raw::is_mapped(address) && bytes < 1 << 40, Code::InvalidValue, "there is no such memory")?;
        let name = AllocationName { name: caller.runtime.names.operand(pointer.operand).text.clone(), dtype: None };
        let allocation = Allocation::new(Space::Host, bytes, Origin::Allocated(caller.here.at));
        pointer.place = Place::start_of(places::add_host_allocation(caller.runtime, allocation, name, address));
        if frames::watch(caller.runtime, &caller.here, address..address + bytes) {
            caller.runtime.host.variables.extend(pointer.place.allocation().map(|id| (address, id)));
        }
    }
    caller.make(Call::Register { pointer, bytes: bytes.min(1 << 40) })?;
    if let Some(id) = pointer.place.allocation() {
        let (start, whole) = (places::address_of(caller.runtime, id), caller.runtime.cuda.allocations[id].bytes as u64);
        caller.runtime.cuda.allocations.on_host.add(id, start, start..start + whole);
    }
    Ok(())
}

pub fn unregister(caller: &mut Caller, address: u64) -> Outcome {
    let pointer = caller.pointer(0, address);
    caller.make(Call::Unregister(pointer))?;
    memory::deliver(caller.runtime);
    if let Some(id) = pointer.place.allocation().filter(|&id| caller.runtime.cuda.allocations[id].registered.is_empty())
    {
        forget_registration(caller.runtime, id);
    }
    Ok(())
}

fn forget_registration(runtime: &mut Runtime, id: AllocationId) {
    let (start, whole) = (places::address_of(runtime, id), runtime.cuda.allocations[id].bytes as u64);
    runtime.cuda.allocations.on_host.remove(start..start + whole);
}

/// The rules take an unset pointer for null, which may be freed, and know nothing of a wild one.
fn freed_pointer(caller: &mut Caller, address: u64, deallocator: Space) -> Outcome<Pointer> {
    let pointer = caller.pointer(0, address);
    let is_unset = raw::is_unset_pointer(address);
    if !is_unset && pointer.place != Place::UNKNOWN {
        // If it is still there afterwards, the free has a finding of its own.
        pointer.place.allocation().into_iter().for_each(|id| caller.runtime.record(id).is_loss_explained = true);
        return Ok(pointer);
    }
    caller.runtime.findings.mistakes += 1;
    let (at, mistake) = (caller.here.at, Mistake::BadFree { pointer, deallocator, why: BadFree::NeverAllocated });
    match is_unset {
        true => blame::null_pointer(caller.runtime, &caller.here, Some(pointer.operand), |it| {
            tell::mistake(it, at, &mistake)
        }),
        false => tell::mistake(caller.runtime, at, &mistake),
    }
    Err(Code::InvalidValue)
}

fn live(runtime: &Runtime, pointer: Pointer) -> Option<AllocationId> {
    pointer.place.allocation().filter(|&id| runtime.cuda.allocations[id].is_live())
}

fn check_users(caller: &mut Caller, allocation: AllocationId, after: &Clock) {
    let late = caller.runtime.cuda.pending.users(allocation).map(|(user, _)| user).find(|&user| !after.has_seen(user));
    if let Some(user) = late {
        tell::in_program(caller.runtime, caller.here.at, &InProgram::FreedOutOfOrder { allocation, user });
    }
}

/// Once the rules have it as freed.
fn release(runtime: &mut Runtime, id: AllocationId) {
    memory::deliver(runtime);
    blame::settle_allocated_over(runtime, id);
    let Allocation { space, bytes, .. } = runtime.cuda.allocations[id];
    if let Some(start) = runtime.record(id).address {
        runtime.host.arena.unmap(start, bytes as u64);
        runtime.device.memory.release(bytes as u64);
    }
    runtime.device.memory.remove(id);
    runtime.memory.device_bytes -= if matches!(space, Space::Device | Space::Managed) { bytes as u64 } else { 0 };
}
