//! From an address to the allocation that it was derived from, and to the user's name for it.
//!
//! Host memory only becomes an allocation here, when something first asks about it. What is known of stack memory is
//! forgotten when its function returns, since the next function will use it afresh.

use std::ops::Range;

use crate::emulator::{self, NULL_REACH_BYTES};
use crate::explain::{AllocationName, Lineage, OperandName};
use crate::program::call_site::{CallSite, LiveVariable, NOWHERE};
use crate::program::host::{raw, shadow, stack};
use crate::program::source::{element_in, pointer_text};
use crate::program::state::Runtime;
use crate::program::threads::own_number;
use crate::rules::{Allocation, AllocationId, Base, Life, Operand, Origin, Place, Pointer, Space};

const UNNAMED_BLOCK: &str = "a block from the heap";
pub const UNNAMED_ALLOCATION: &str = "an allocation";
/// Linux maps nothing below it.
const LOWEST_MAPPING: u64 = 1 << 16;

/// `written` is the argument as the source has it, if that is known.
pub fn pointer(runtime: &mut Runtime, call_site: &CallSite, address: u64, written: Option<&String>) -> Pointer {
    let place = place(runtime, call_site, address);
    let allocation = place.allocation().filter(|&id| !runtime.is_elsewhere(id));
    let (start, bytes) = match allocation {
        Some(id) => (address.wrapping_sub(place.offset as u64), runtime.cuda.allocations[id].bytes as u64),
        None => (address, 1),
    };
    let text = written.and_then(|text| pointer_text(text));
    if let Some(id) = allocation.filter(|&id| [UNNAMED_BLOCK, UNNAMED_ALLOCATION].contains(&runtime.scene().name(id))) {
        // A container, such as Thrust's, allocates before it holds the pointer. It says more than a pointer into it does.
        let holder =
            call_site.holders(&runtime.debug, start, 1).filter(|it| it.shape.bytes > 8 && !it.shape.is_array).last();
        let name = holder.map(|it| &*it.name).or(text.filter(|_| place.offset == 0));
        if let Some(name) = name {
            let dtype = runtime.names.allocation(id).dtype;
            runtime.names.name_allocation(id, AllocationName { name: name.into(), dtype });
        }
    }
    // Many variables may be null, so only the source can tell which one this is.
    let holder = || call_site.holder(&runtime.debug, start, bytes).filter(|_| place.base != Base::Null);
    let text = text.or_else(|| holder().map(|variable| &*variable.name));
    let text =
        text.or_else(|| allocation.map(|id| &*runtime.names.allocation(id).name)).unwrap_or("a pointer").to_owned();
    Pointer { place, operand: operand(runtime, text) }
}

/// To its start, under its own name.
pub fn start_of(runtime: &mut Runtime, id: AllocationId) -> Pointer {
    let name = runtime.names.allocation(id).name.clone();
    Pointer { place: Place::start_of(id), operand: operand(runtime, name) }
}

pub fn address_of(runtime: &mut Runtime, id: AllocationId) -> u64 {
    let on_device = emulator::address_of(Place::start_of(id), &runtime.cuda.allocations);
    runtime.record(id).address.or(on_device).unwrap_or(0)
}

pub fn place(runtime: &mut Runtime, call_site: &CallSite, address: u64) -> Place {
    if raw::is_unset_pointer(address) {
        return Place::NULL;
    }
    let on_host = &runtime.cuda.allocations.on_host;
    let known = match on_host.elsewhere {
        _ if address >= NULL_REACH_BYTES => {
            emulator::place_at(address, &runtime.cuda.allocations).unwrap_or(Place::UNKNOWN)
        }
        // A program that is not position-independent, as many a Python is, has its data and its heap down here.
        Some(elsewhere) if address >= LOWEST_MAPPING && raw::is_mapped(address) => {
            on_host.place(address).unwrap_or(Place::start_of(elsewhere).moved(address as i64))
        }
        _ => return Place::NULL.moved(address as i64),
    };
    match known.allocation() {
        Some(id) if runtime.is_elsewhere(id) => {
            let found = block_at(runtime, call_site, address).or_else(|| variable_at(runtime, call_site, address));
            let Some((start, id)) = found else { return known };
            if address < NULL_REACH_BYTES {
                // So that a kernel which is handed it does not take it for null.
                let end = start + runtime.cuda.allocations[id].bytes as u64;
                runtime.cuda.allocations.on_host.add_low(start..end);
            }
            Place::start_of(id).moved(address.wrapping_sub(start) as i64)
        }
        Some(id) if !runtime.memory.records.contains_key(&id) => Place::UNKNOWN,
        _ => known,
    }
}

fn block_at(runtime: &mut Runtime, call_site: &CallSite, address: u64) -> Option<(u64, AllocationId)> {
    let (start, block) = runtime.host.blocks.around(address)?;
    if let Some(id) = block.allocation {
        return Some((start, id));
    }
    let (bytes, at, freed_at) = (block.bytes, block.allocated_at, block.freed_at);
    let (holder, size_text) = (call_site.holder(&runtime.debug, start, 1), runtime.source.host_size(at));
    // A struct may only borrow it. A container that owns it knows its end too.
    let owner = call_site.holders(&runtime.debug, start, 1).find(|variable| {
        holder.is_some_and(|it| it.shape.bytes > 8)
            && call_site.holders(&runtime.debug, start + bytes, 1).any(|it| std::ptr::eq(it, *variable))
    });
    let name = runtime.source.assigned(at).filter(|_| size_text.is_some());
    let name = name.or(owner.or(holder).map(|it| it.name.clone()));
    let dtype = holder.and_then(|it| it.shape.pointee).or(size_text.as_deref().and_then(element_in));
    let element_bytes = holder.map_or(0, |it| it.shape.pointee_bytes);
    let name = AllocationName { name: name.unwrap_or(UNNAMED_BLOCK.into()), dtype };
    let id = add_host_allocation(runtime, Allocation::new(Space::Host, bytes, Origin::Allocated(at)), name, start);
    runtime.names.details_mut(id).size_text = size_text;
    runtime.names.details_mut(id).element_bytes = element_bytes;
    if let Some(at) = freed_at {
        runtime.cuda.allocations[id].life = Life::Freed { at, first_later: runtime.cuda.allocations.next_id() };
    }
    runtime.host.blocks.around(start)?.1.allocation = Some(id);
    Some((start, id))
}

fn variable_at(runtime: &mut Runtime, call_site: &CallSite, address: u64) -> Option<(u64, AllocationId)> {
    let found = call_site.variable_at(&runtime.debug, address).or_else(|| {
        (!call_site.callee.is_empty()).then(|| runtime.debug.read_statics_around(address))?;
        call_site.variable_at(&runtime.debug, address)
    });
    let Some(LiveVariable { address: start, variable, frame }) = found else {
        // It may be another thread's.
        let (&start, &id) = runtime.host.variables.range(..=address).next_back()?;
        let is_inside = address - start < runtime.cuda.allocations[id].bytes as u64;
        return (is_inside && !stack::whole().contains(&address)).then_some((start, id));
    };
    if let Some(&id) = runtime.host.variables.get(&start) {
        return Some((start, id));
    }
    let (bytes, origin) = (variable.shape.bytes, Origin::Allocated(variable.declared_at.unwrap_or(NOWHERE)));
    let name = AllocationName { name: variable.name, dtype: variable.shape.element };
    let id = add_host_allocation(runtime, Allocation::new(Space::Host, bytes, origin), name, start);
    runtime.host.variables.insert(start, id);
    runtime.names.details_mut(id).element_bytes = variable.shape.element_bytes;
    runtime.record(id).is_parameter = variable.is_parameter;
    if frame.is_some() {
        watch_frame(runtime, call_site, start..start + bytes);
    }
    Some((start, id))
}

pub fn add_host_allocation(
    runtime: &mut Runtime,
    allocation: Allocation,
    name: AllocationName,
    start: u64,
) -> AllocationId {
    let id = runtime.add_allocation(allocation, name, Some(start));
    // Host code may have written it, for all that the rules have seen.
    runtime.cuda.allocations[id].last_write = Some(NOWHERE);
    id
}

fn operand(runtime: &mut Runtime, text: String) -> Operand {
    let lineage = Lineage(runtime.operands.len());
    let name = |text: &String| OperandName { text: text.clone(), lineage, held_by_variable: None };
    *runtime.operands.entry(text).or_insert_with_key(|text| runtime.names.add_operand(name(text)))
}

pub fn is_static_or_allocated(runtime: &mut Runtime, address: u64) -> bool {
    let is_static = runtime.debug.writable().any(|data| data.contains(&address));
    is_static || runtime.host.arena.contains(address) || runtime.host.blocks.around(address).is_some()
}

/// False for memory that is on no frame of this thread, or on a library's.
pub fn watch_frame(runtime: &mut Runtime, call_site: &CallSite, range: Range<u64>) -> bool {
    let stack = stack::bounds();
    let Some(frame) = call_site.frames.iter().find(|frame| frame.base >= range.end && stack.contains(&range.start))
    else {
        return false;
    };
    // Below the user's innermost frame lie a library's, which come and go unwatched.
    if call_site.variable_at(&runtime.debug, range.start).is_none() && call_site.is_in_library {
        return false;
    }
    runtime.host.on_stack.entry(own_number()).or_default().insert((frame.base, range));
    watch_return(frame.base);
    true
}

pub fn watch_return(frame_base: u64) {
    stack::LOWEST_WATCHED_FRAME.set(stack::LOWEST_WATCHED_FRAME.get().min(frame_base));
}

/// For every frame up to this one. `main` is watched whatever is known of its memory.
pub fn leave_frames(runtime: &mut Runtime, frame_base: u64, main: Option<u64>) {
    let watched = runtime.host.on_stack.entry(own_number()).or_default();
    for (_, range) in watched.extract_if(|(base, _)| *base <= frame_base) {
        shadow::clear(range.clone(), u8::MAX);
        if let Some(id) = runtime.host.variables.remove(&range.start) {
            runtime.memory.records.entry(id).or_default().has_ended = true;
            runtime.cuda.allocations.on_host.remove(range);
        }
    }
    let still_watched = watched.iter().map(|(base, _)| *base).chain(main.filter(|&base| base > frame_base));
    stack::LOWEST_WATCHED_FRAME.set(still_watched.min().unwrap_or(u64::MAX));
}
