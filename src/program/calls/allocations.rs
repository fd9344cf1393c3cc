//! Allocating, freeing and registering memory, and resetting the device. Hints about managed memory move nothing here,
//! but are checked as the driver checks them.
//!
//! A graph's memory is allocated once, with no contents, as its node is added. Each launch then brings it to life.

use super::call::Caller;
use super::{modules, streams};
use crate::device::{Cause, Contents};
use crate::emulator::{self, skip_host_windows};
use crate::explain::graphs::{InGraph, Need};
use crate::explain::{AllocationName, InProgram};
use crate::program::call_site::CallSite;
use crate::program::checks::host_access::AccessKind;
use crate::program::checks::{blame, graphs, memory, places, pointers, report, short_grids};
use crate::program::codes::{Code, Outcome};
use crate::program::findings::Stopped;
use crate::program::graphs::{Handle, Work};
use crate::program::host::{raw, shadow};
use crate::program::source::{element_in, pointer_text};
use crate::program::state::Runtime;
use crate::rules::{
    self, Allocation, AllocationId, BadFree, Call, Clock, Effect, GRANULE_BYTES, Life, Mistake, Origin, Place, Pointer,
    Space, StreamId,
};
use crate::units::Bytes;

/// Portable, mapped and write-combined.
const HOST_ALLOC_FLAGS: u32 = 7;
/// Portable, mapped, of a device's memory, and read-only.
const REGISTER_FLAGS: u32 = 15;

pub fn malloc(caller: &mut Caller, out: u64, bytes: u64) -> Outcome {
    allocate(caller, out, Space::Device, bytes).map(drop)
}

pub fn malloc_managed(caller: &mut Caller, out: u64, bytes: u64, flags: u32) -> Outcome {
    caller.sets_pointer = Some(out).filter(|&out| out != 0);
    caller.require(
        matches!(flags, 1 | 2),
        Code::InvalidValue,
        "its flags are neither cudaMemAttachGlobal nor cudaMemAttachHost",
    )?;
    allocate(caller, out, Space::Managed, bytes).map(drop)
}

pub fn malloc_host(caller: &mut Caller, out: u64, bytes: u64, flags: u32) -> Outcome {
    caller.require(flags & !HOST_ALLOC_FLAGS == 0, Code::InvalidValue, "its flags are not those of cudaHostAlloc")?;
    // The header turns one call into the other.
    if caller.written.is_empty() {
        caller.find_arguments("cudaMallocHost", out);
        caller.call_site.callee = if caller.written.is_empty() { caller.call_site.callee } else { "cudaMallocHost" };
    }
    allocate(caller, out, Space::Pinned, bytes).map(drop)
}

pub fn malloc_pitch(caller: &mut Caller, out: u64, pitch_out: u64, width: u64, height: u64) -> Outcome {
    let pitch = width.checked_next_multiple_of(GRANULE_BYTES).unwrap_or(u64::MAX);
    caller.give(pitch_out, pitch)?;
    caller.written.truncate(1);
    if let Some(id) = allocate(caller, out, Space::Device, pitch.saturating_mul(height))? {
        caller.runtime.names.details_mut(id).pitch = Some(pitch).filter(|_| height > 1);
    }
    Ok(())
}

/// `out` is a `cudaPitchedPtr`.
pub fn malloc_3d(caller: &mut Caller, out: u64, [width, height, depth]: [u64; 3]) -> Outcome {
    caller.check_out(out, 32, AccessKind::Bulk)?;
    raw::write(out + 16, [width, height]);
    malloc_pitch(caller, out, out + 8, width, height.saturating_mul(depth))
}

pub fn malloc_in_stream_order(caller: &mut Caller, out: u64, bytes: u64, stream: u64) -> Outcome {
    caller.sets_pointer = Some(out).filter(|&out| out != 0);
    let (stream, is_captured) = streams::for_work(caller, stream)?;
    if is_captured {
        if let Some(id) = reserve_for_graph(caller, out, bytes)? {
            caller.capture(stream, Work::Allocate(id));
        }
    } else if let Some(id) = allocate(caller, out, Space::Device, bytes)? {
        caller.runtime.record(id).is_from_pool = true;
        caller.runtime.record(id).allocated_by = Some(caller.mark(stream).ticket);
    }
    Ok(())
}

/// Gives an allocation node its address.
pub fn reserve_for_graph(caller: &mut Caller, out: u64, bytes: u64) -> Outcome<Option<AllocationId>> {
    let Some(id) = add_allocation(caller, out, Space::Device, bytes)? else { return Ok(None) };
    caller.runtime.record(id).is_from_pool = true;
    free_at_once(caller, id);
    Ok(Some(id))
}

/// Runs an allocation node.
pub fn bring_to_life(caller: &mut Caller, id: AllocationId, lane: StreamId) {
    let (ticket, Caller { runtime, call_site, .. }) = (caller.mark(lane).ticket, caller);
    let bytes = runtime.cuda.allocations[id].bytes as u64;
    if runtime.memory.device_bytes + bytes > runtime.gpu.memory_bytes {
        report::stop(runtime, Stopped::Unchecked, call_site.at, "a graph allocates more than the device has free");
    }
    runtime.cuda.allocations[id].life = Life::Live;
    runtime.device.memory.add(id, fresh_contents(call_site, id, bytes));
    runtime.record(id).allocated_by = Some(ticket);
    runtime.memory.device_bytes += bytes;
    runtime.graphs.footprint.add(bytes);
    runtime.graphs.memory.entry(id).and_modify(|memory| memory.has_been_live = true);
}

fn fresh_contents(call_site: &CallSite, id: AllocationId, bytes: u64) -> Contents {
    match call_site.is_in_library {
        true => Contents::filled(bytes as usize, 0),
        false => Contents::undefined(bytes as usize, Cause::Unwritten(id)),
    }
}

/// `None` for no bytes, which succeeds and gives null.
pub fn allocate(caller: &mut Caller, out: u64, space: Space, bytes: u64) -> Outcome<Option<AllocationId>> {
    if bytes > 0 {
        caller.sets_pointer = Some(out).filter(|&out| out != 0);
        caller.require_no_capture()?;
    }
    add_allocation(caller, out, space, bytes)
}

pub fn add_allocation(caller: &mut Caller, out: u64, space: Space, bytes: u64) -> Outcome<Option<AllocationId>> {
    caller.check_out(out, 8, AccessKind::Allocating)?;
    caller.sets_pointer = Some(out);
    let free_bytes = caller.runtime.gpu.memory_bytes.saturating_sub(caller.runtime.memory.device_bytes);
    if bytes == 0 || bytes > free_bytes {
        raw::write(out, 0_u64);
        let why = format!("it asks for {bytes} bytes, and only {} are free", Bytes(free_bytes));
        return caller.require(bytes == 0, Code::MemoryAllocation, &why).map(|()| None);
    }
    if !emulator::has_addresses_for(caller.runtime.cuda.allocations.next_id()) {
        report::stop(
            caller.runtime,
            Stopped::Unchecked,
            caller.call_site.at,
            "the emulator has addresses for only eight million allocations",
        );
    }
    let (name, Caller { runtime, call_site, written, .. }) = (name_for(caller, out), caller);
    let id = match space {
        Space::Device => {
            skip_host_windows(&mut runtime.cuda.allocations, call_site.at);
            let id = rules::allocate(&mut runtime.cuda, call_site.at, space, bytes, false, &mut Effect::default());
            runtime.names.name_allocation(id, name);
            runtime.device.memory.add(id, fresh_contents(call_site, id, bytes));
            id
        }
        _ => memory::map_on_host(
            runtime,
            call_site.at,
            Allocation::new(space, bytes, Origin::Allocated(call_site.at)),
            name,
        ),
    };
    runtime.memory.device_bytes += if space == Space::Pinned { 0 } else { bytes };
    // A library knows what it does with its own scratch memory.
    if !call_site.is_in_library {
        runtime.record(id).is_users = call_site.function(&runtime.debug).is_some();
        runtime.names.details_mut(id).size_text = written.get(1).cloned();
        runtime.names.details_mut(id).element_bytes =
            call_site.variable_at(&runtime.debug, out).map_or(0, |it| it.variable.shape.pointee_bytes);
        blame::note_allocation(runtime, call_site, out, id);
        if let Some(start) = runtime.record(id).address {
            raw::poison(start..start + bytes);
            shadow::set(start..start + bytes, shadow::FRESH);
        }
    }
    raw::write(out, places::address_of(runtime, id));
    Ok(Some(id))
}

pub fn name_for(caller: &Caller, out: u64) -> AllocationName {
    let variable = caller.call_site.variable_at(&caller.runtime.debug, out).map(|found| found.variable);
    let written = caller.written.first().and_then(|text| pointer_text(text));
    let name = written.and_then(|text| text.strip_prefix('&')).map(|text| text.trim_matches([' ', '(', ')']));
    let name = name.or(variable.as_ref().map(|it| &*it.name)).or(written).unwrap_or(places::UNNAMED_ALLOCATION);
    let dtype = variable.as_ref().and_then(|it| it.shape.pointee).or_else(|| element_in(caller.written.get(1)?));
    AllocationName { name: name.to_owned(), dtype }
}

pub fn free(caller: &mut Caller, address: u64, deallocator: Space) -> Outcome {
    let pointer = freed_pointer(caller, address, deallocator)?;
    caller.require_no_capture()?;
    let was_live = live(caller.runtime, pointer);
    if let Some(id) = was_live.filter(|&id| caller.runtime.record(id).allocated_by.is_some()) {
        let host = caller.runtime.cuda.order.before(StreamId::DEFAULT);
        check_users(caller, id, &host);
    }
    caller.make(Call::Free { pointer, deallocator })?;
    if let Some(id) = was_live {
        release(caller.runtime, id);
    }
    Ok(())
}

pub fn free_in_stream_order(caller: &mut Caller, address: u64, stream: u64) -> Outcome {
    let (stream, _) = streams::for_work(caller, stream)?;
    let pointer = freed_pointer(caller, address, Space::Device)?;
    match caller.runtime.graphs.captures.of(stream).map(|capture| capture.graph) {
        Some(_) if address == 0 => Ok(()),
        Some(graph) => free_node(caller, graph, pointer).map(|work| caller.capture(stream, work)),
        None => caller.require_no_capture().and_then(|()| free_on(caller, pointer, stream)),
    }
}

/// The work of a node of `graph` that frees the pointer.
pub fn free_node(caller: &mut Caller, graph: Handle, pointer: Pointer) -> Outcome<Work> {
    let allocation = pointer.place.allocation().filter(|_| pointer.place.offset == 0);
    let allocation =
        caller.require_some(allocation, Code::InvalidValue, "its pointer is not the start of an allocation")?;
    let mistake = match caller.runtime.graphs.memory.get(&allocation) {
        None => InGraph::FreeOfOtherMemory(allocation),
        // Several graphs may free it, unless the one that allocates it does.
        Some(memory) => match memory.freed_by.iter().find(|(by, _)| [graph, memory.graph].contains(by)) {
            Some(&(_, first_at)) => InGraph::SecondFreeNode { allocation, first_at },
            None => return Ok(Work::Free(allocation)),
        },
    };
    report::in_graph(caller.runtime, caller.call_site.at, &mistake);
    Err(Code::InvalidValue)
}

pub fn free_on(caller: &mut Caller, pointer: Pointer, stream: StreamId) -> Outcome {
    let was_live = live(caller.runtime, pointer);
    if let Some(id) = was_live {
        let after = caller.runtime.cuda.order.before(stream);
        check_users(caller, id, &after);
    }
    caller.make(Call::FreeAsync { pointer, stream })?;
    if let Some(id) = was_live {
        release(caller.runtime, id);
    }
    Ok(())
}

/// Ends what a context owns, as on an H100: allocations but those from a pool, registrations, streams, events and
/// limits. The last error and kernels' attributes stay.
pub fn reset(caller: &mut Caller) -> Outcome {
    caller.runtime.graphs.captures.active.clear();
    caller.make(Call::DeviceSync)?;
    memory::deliver(caller.runtime);
    pointers::report_leaks(caller.runtime, &caller.call_site);
    let (at, first_later) = (caller.call_site.at, caller.runtime.cuda.allocations.next_id());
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
    modules::reload_modules(caller);
    Ok(())
}

pub fn register(caller: &mut Caller, address: u64, bytes: u64, flags: u32) -> Outcome {
    caller.require(flags & !REGISTER_FLAGS == 0, Code::InvalidValue, "its flags are not those of cudaHostRegister")?;
    caller.require(bytes > 0, Code::InvalidValue, "its size is zero")?;
    caller.require_no_capture()?;
    let mut pointer = caller.pointer(0, address);
    if pointer.place.allocation().is_some_and(|id| caller.runtime.is_elsewhere(id)) {
        caller.require(raw::is_mapped(address) && bytes < 1 << 40, Code::InvalidValue, "there is no such memory")?;
        let name = AllocationName { name: caller.runtime.names.operand(pointer.operand).text.clone(), dtype: None };
        let allocation = Allocation::new(Space::Host, bytes, Origin::Allocated(caller.call_site.at));
        pointer.place = Place::start_of(places::add_host_allocation(caller.runtime, allocation, name, address));
        if places::watch_frame(caller.runtime, &caller.call_site, address..address + bytes) {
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
    caller.require_no_capture()?;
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
        if let Some(id) = pointer.place.allocation() {
            caller.runtime.record(id).is_loss_explained = true;
        }
        return Ok(pointer);
    }
    caller.runtime.findings.mistakes += 1;
    let (at, mistake) = (caller.call_site.at, Mistake::BadFree { pointer, deallocator, why: BadFree::NeverAllocated });
    match is_unset {
        true => blame::null_pointer(caller.runtime, &caller.call_site, Some(pointer.operand), |it| {
            report::mistake(it, at, &mistake)
        }),
        false => report::mistake(caller.runtime, at, &mistake),
    }
    Err(Code::InvalidValue)
}

fn live(runtime: &Runtime, pointer: Pointer) -> Option<AllocationId> {
    pointer.place.allocation().filter(|&id| runtime.cuda.allocations[id].is_live())
}

fn check_users(caller: &mut Caller, allocation: AllocationId, after: &Clock) {
    let (at, runtime) = (caller.call_site.at, &mut *caller.runtime);
    let late = runtime
        .cuda
        .pending
        .users(allocation)
        .map(|(user, _)| user)
        .find(|&user| !graphs::has_ended(runtime, user, after));
    if let Some(user) = late {
        if !graphs::blame_missing_dependency(runtime, at, user, Need::Freed(allocation)) {
            report::in_program(runtime, at, &InProgram::FreedOutOfOrder { allocation, user });
        }
    } else if let Some(made) =
        runtime.record(allocation).allocated_by.filter(|&made| !graphs::has_ended(runtime, made, after))
    {
        graphs::blame_missing_dependency(runtime, at, made, Need::Allocated(allocation));
    }
}

/// With no check, and no wait for the work that uses it.
pub fn free_at_once(Caller { runtime, call_site, .. }: &mut Caller, id: AllocationId) {
    let first_later = runtime.cuda.allocations.next_id();
    runtime.cuda.allocations[id].life = Life::Freed { at: call_site.at, first_later };
    release(runtime, id);
}

/// Once the rules have it as freed.
fn release(runtime: &mut Runtime, id: AllocationId) {
    memory::deliver(runtime);
    blame::settle_allocated_over(runtime, id);
    short_grids::leave_device(runtime, id);
    let Allocation { space, bytes, .. } = runtime.cuda.allocations[id];
    if let Some(start) = runtime.record(id).address {
        runtime.host.arena.unmap(start, bytes as u64);
        runtime.device.memory.release(bytes as u64);
    }
    runtime.device.memory.remove(id);
    if runtime.graphs.memory.contains_key(&id) {
        runtime.graphs.footprint.live_bytes -= bytes as u64;
    }
    runtime.memory.device_bytes -= if matches!(space, Space::Device | Space::Managed) { bytes as u64 } else { 0 };
}

/// A `cudaMemLocation`, or from an older toolkit a device's number.
#[derive(Clone, Copy)]
pub enum Destination {
    Location { kind: u32, id: i32 },
    Device(i32),
}

impl Destination {
    pub fn location(bits: u64) -> Self {
        Self::Location { kind: bits as u32, id: (bits >> 32) as i32 }
    }

    fn check(self, caller: &mut Caller) -> Outcome {
        const CPU: i32 = -1;
        match self {
            Self::Location { kind: 1, id: 0 } | Self::Location { kind: 2..=4, .. } | Self::Device(0 | CPU) => Ok(()),
            Self::Location { kind: 1, .. } | Self::Device(_) => {
                caller.require(false, Code::InvalidDevice, "there is no such device")
            }
            Self::Location { .. } => caller.require(false, Code::InvalidValue, "its location has no type"),
        }
    }
}

pub fn prefetch(caller: &mut Caller, address: u64, bytes: u64, to: Destination, stream: u64) -> Outcome {
    let stream = streams::resolve(caller, stream)?;
    to.check(caller)?;
    let call = check_range(caller, address, bytes, stream)?;
    caller.apply(call, &mut Effect::default());
    Ok(())
}

pub fn advise(caller: &mut Caller, address: u64, bytes: u64, advice: u32, about: Destination) -> Outcome {
    const NAMING_A_DEVICE: [u32; 3] = [3, 5, 6];
    caller.require((1..=6).contains(&advice), Code::InvalidValue, "there is no such advice")?;
    if NAMING_A_DEVICE.contains(&advice) {
        about.check(caller)?;
    }
    check_range(caller, address, bytes, StreamId::DEFAULT).map(drop)
}

pub fn attach(caller: &mut Caller, stream: u64, address: u64) -> Outcome {
    streams::resolve(caller, stream)?;
    let place = caller.pointer(1, address).place;
    let is_managed =
        caller.runtime.cuda.allocations.of(place).is_some_and(|it| it.space == Space::Managed && it.is_live());
    caller.require(is_managed, Code::InvalidValue, "the memory is not managed")
}

fn check_range(caller: &mut Caller, address: u64, bytes: u64, stream: StreamId) -> Outcome<Call> {
    let (pointer, mut effect) = (caller.pointer(0, address), Effect::default());
    let call = Call::Prefetch { pointer, stream };
    call.check(&caller.runtime.cuda, &mut effect);
    caller.judge(&effect)?;
    // The driver goes by whole pages.
    let room = caller.runtime.cuda.allocations.of(pointer.place).map_or(0, |it| it.bytes - pointer.place.offset) as u64;
    caller.require(bytes > 0, Code::InvalidValue, "its size is zero")?;
    caller.require(bytes <= room, Code::InvalidValue, &format!("it names {bytes} bytes, where there are {room}"))?;
    Ok(call)
}
