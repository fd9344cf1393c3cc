//! The allocators.

use super::{Caller, streams};
use crate::device::{Cause, Contents};
use crate::emulator::{self, skip_host_windows};
use crate::explain::AllocationName;
use crate::program::checks::host_access::Manner;
use crate::program::checks::{blame, memory, places, tell};
use crate::program::codes::{Code, Outcome};
use crate::program::host::{raw, shadow};
use crate::program::report::Stopped;
use crate::program::source::{element_in, pointer_text};
use crate::program::state::Runtime;
use crate::rules::{self, Allocation, AllocationId, Call, Effect, GRANULE_BYTES, Origin, Site, Space};
use crate::units::Bytes;

/// Portable, mapped and write-combined.
const HOST_ALLOC_FLAGS: u32 = 7;

pub fn device(caller: &mut Caller, out: u64, bytes: u64) -> Outcome {
    allocate(caller, out, Space::Device, bytes).map(drop)
}

pub fn managed(caller: &mut Caller, out: u64, bytes: u64, flags: u32) -> Outcome {
    caller.sets_pointer = Some(out).filter(|&out| out != 0);
    caller.require(
        matches!(flags, 1 | 2),
        Code::InvalidValue,
        "its flags are neither cudaMemAttachGlobal nor cudaMemAttachHost",
    )?;
    allocate(caller, out, Space::Managed, bytes).map(drop)
}

pub fn pinned(caller: &mut Caller, out: u64, bytes: u64, flags: u32) -> Outcome {
    caller.require(flags & !HOST_ALLOC_FLAGS == 0, Code::InvalidValue, "its flags are not those of cudaHostAlloc")?;
    // The header turns one call into the other.
    if caller.written.is_empty() {
        caller.find_arguments("cudaMallocHost", out);
        caller.here.callee = if caller.written.is_empty() { caller.here.callee } else { "cudaMallocHost" };
    }
    allocate(caller, out, Space::Pinned, bytes).map(drop)
}

pub fn pitched(caller: &mut Caller, out: u64, pitch_out: u64, width: u64, height: u64) -> Outcome {
    let pitch = width.checked_next_multiple_of(GRANULE_BYTES).unwrap_or(u64::MAX);
    caller.give(pitch_out, pitch)?;
    caller.written.truncate(1);
    allocate(caller, out, Space::Device, pitch.saturating_mul(height)).map(drop)
}

/// `out` is a `cudaPitchedPtr`.
pub fn pitched_3d(caller: &mut Caller, out: u64, [width, height, depth]: [u64; 3]) -> Outcome {
    caller.check_out(out, 32, Manner::Bulk)?;
    raw::write(out + 16, [width, height]);
    pitched(caller, out, out + 8, width, height.saturating_mul(depth))
}

pub fn in_stream_order(caller: &mut Caller, out: u64, bytes: u64, stream: u64) -> Outcome {
    caller.sets_pointer = Some(out).filter(|&out| out != 0);
    let stream = streams::resolve(caller, stream)?;
    if let Some(id) = allocate(caller, out, Space::Device, bytes)? {
        caller.runtime.record(id).is_from_pool = true;
        caller.runtime.record(id).allocated_by = caller.make(Call::Mark(stream))?.map(|queued| queued.ticket);
    }
    Ok(())
}

/// `None` for no bytes, which succeeds and gives null.
fn allocate(caller: &mut Caller, out: u64, space: Space, bytes: u64) -> Outcome<Option<AllocationId>> {
    caller.check_out(out, 8, Manner::Allocating)?;
    caller.sets_pointer = Some(out);
    let free_bytes = caller.runtime.gpu.memory_bytes.saturating_sub(caller.runtime.memory.device_bytes);
    if bytes == 0 || bytes > free_bytes {
        raw::write(out, 0_u64);
        let why = format!("it asks for {bytes} bytes, and only {} are free", Bytes(free_bytes));
        return caller.require(bytes == 0, Code::MemoryAllocation, &why).map(|()| None);
    }
    if !emulator::has_addresses_for(caller.runtime.cuda.allocations.next_id()) {
        tell::stop(
            caller.runtime,
            Stopped::Unchecked,
            caller.here.at,
            "the emulator has addresses for only eight million allocations",
        );
    }
    let (name, Caller { runtime, here, written, .. }) = (name_for(caller, out), caller);
    let id = match space {
        Space::Device => {
            skip_host_windows(&mut runtime.cuda.allocations, here.at);
            let id = rules::allocate(&mut runtime.cuda, here.at, space, bytes, false, &mut Effect::default());
            runtime.names.name_allocation(id, name);
            let contents = match here.is_in_library {
                true => Contents::filled(bytes as usize, 0),
                false => Contents::undefined(bytes as usize, Cause::Unwritten(id)),
            };
            runtime.device.memory.add(id, contents);
            id
        }
        _ => on_host(runtime, here.at, Allocation::new(space, bytes, Origin::Allocated(here.at)), name),
    };
    runtime.memory.device_bytes += if space == Space::Pinned { 0 } else { bytes };
    // A library knows what it does with its own scratch memory.
    if !here.is_in_library {
        runtime.record(id).is_users = here.function(&runtime.debug).is_some();
        runtime.record(id).size_text = written.get(1).cloned();
        runtime.record(id).element_bytes =
            here.variable_at(&runtime.debug, out).map_or(0, |it| it.variable.shape.pointee_bytes);
        blame::note_allocation(runtime, here, out, id);
        if let Some(start) = runtime.record(id).address {
            raw::poison(start..start + bytes);
            shadow::set(start..start + bytes, shadow::FRESH);
        }
    }
    raw::write(out, places::address_of(runtime, id));
    Ok(Some(id))
}

/// Gives managed or pinned memory a real address. It holds zeros.
pub fn on_host(runtime: &mut Runtime, at: Site, allocation: Allocation, name: AllocationName) -> AllocationId {
    memory::take_room(runtime, at, allocation.bytes as u64);
    let Some(mapping) = runtime.host.arena.map(allocation.bytes as u64) else {
        tell::out_of_room(runtime, at, &format!("{} more cannot be mapped", Bytes(allocation.bytes as u64)))
    };
    let id = runtime.add_allocation(allocation, name, Some(mapping.start));
    runtime.cuda.allocations.on_host.add(id, mapping.start, mapping.reach);
    runtime.cuda.allocations[id].last_write = Some(at);
    id
}

fn name_for(caller: &Caller, out: u64) -> AllocationName {
    let variable = caller.here.variable_at(&caller.runtime.debug, out).map(|found| found.variable);
    let written = caller.written.first().and_then(|text| pointer_text(text));
    let name = written.and_then(|text| text.strip_prefix('&')).map(|text| text.trim_matches([' ', '(', ')']));
    let name = name.or(variable.as_ref().map(|it| &*it.name)).or(written).unwrap_or("an allocation");
    let dtype = variable.as_ref().and_then(|it| it.shape.pointee).or_else(|| element_in(caller.written.get(1)?));
    AllocationName { name: name.to_owned(), dtype }
}
