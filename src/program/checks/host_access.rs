//! A closer look at a load or a store of host code whose bytes have flags.

use std::ops::Range;

use super::undefined_on_host::{self, InTransit, LastStore};
use super::{blame, memory, nulls, order, places, tell};
use crate::explain::{InProgram, OVERFLOWED_BYTES};
use crate::program::here::{Here, site_of};
use crate::program::host::shadow::{
    self, FORBIDDEN, FRESH, OF_VALUE, QUEUED_READ, QUEUED_WRITE, STAND_IN, UNDEFINED, UNTESTED,
};
use crate::program::host::stack::Frame;
use crate::program::host::{arena, blocks, machine_code, raw};
use crate::program::report::Stopped;
use crate::program::state::{EarlyResult, Runtime};
use crate::program::threads::own_number;
use crate::rules::{Access, Agent, AllocationId, Effect, Intent, Life, Place, Pointer, check_access};

/// A loop that reads one address this often, too early, is waiting for it to change.
const POLLING_READS: u32 = 1000;
/// Flags of work that is over are cleared this much at a time, or as much of that as is free of other work.
const CLEARED_BYTES: [u64; 3] = [1 << 20, 1 << 12, 1 << 6];

#[derive(Clone, Copy)]
pub enum Manner {
    /// An ordinary load or store, of a number or of a whole struct.
    Plain(LastStore),
    /// The store of a struct that a call returns. Its hook comes before that call.
    OfResult,
    /// By libc or by the runtime, to which undefined bytes are harmless.
    Bulk,
    /// Volatile or atomic, and so meant to meet a kernel's accesses.
    Synchronizing(LastStore),
    /// An allocator stores its result.
    Allocating,
}

/// For a load, gives where any undefined value goes next.
pub fn examine(
    runtime: &mut Runtime,
    caller: Frame,
    address: u64,
    bytes: u64,
    intent: Intent,
    manner: Manner,
) -> Vec<InTransit> {
    let bytes = bytes.min(OVERFLOWED_BYTES);
    let range = address..address.saturating_add(bytes);
    let (flags, mut in_transit) = (shadow::any(range.clone()), Vec::new());
    let load = match (intent, manner) {
        (Intent::Read, Manner::Plain(last_store) | Manner::Synchronizing(last_store)) => Some(last_store),
        _ => None,
    };
    let is_cudas = runtime.host.arena.contains(address);
    let queued = if intent == Intent::Read { QUEUED_WRITE } else { QUEUED_WRITE | QUEUED_READ };
    let loads_undefined = load.is_some() && (flags & UNDEFINED != 0 || (flags & FRESH != 0 && is_cudas));
    if flags & FORBIDDEN != 0 {
        forbidden(runtime, caller, range, intent, manner);
        return in_transit;
    } else if flags & (queued | STAND_IN) != 0 || loads_undefined {
        let here = Here::new(&runtime.debug, "", caller);
        let access =
            Access { intent, ..Access::read(Agent::Host, places::pointer(runtime, &here, address, None), bytes) };
        if flags & STAND_IN != 0 {
            stand_in(runtime, &here, &access, manner);
        }
        let resumes_at =
            matches!(manner, Manner::OfResult).then(|| machine_code::after_next_call(caller.resumes_at)).flatten();
        if let Some(resumes_at) = resumes_at {
            let early = EarlyResult { here, bytes: range.clone(), waiting: Frame { resumes_at, ..caller } };
            check_early_result(runtime, None);
            runtime.host.early_results.insert(own_number(), early);
        } else if flags & queued != 0 && !is_in_order(runtime, &here, &access, address, manner) {
            show_fresh_as_zeros(range, intent);
            return in_transit;
        } else if let Some(last_store) = load {
            in_transit = undefined_on_host::load(runtime, &here, caller, &access, range.clone(), last_store);
        }
    }
    if intent == Intent::Write {
        shadow::clear(range, OF_VALUE);
    } else if load.is_some() {
        show_fresh_as_zeros(range, intent);
        if flags & UNTESTED != 0 {
            nulls::note_load(runtime, caller, address);
        }
    }
    in_transit
}

/// Holds the store of a call's result against queued work, unless `caller` is still within that call.
pub fn check_early_result(runtime: &mut Runtime, caller: Option<Frame>) {
    let thread = own_number();
    let is_within =
        |early: &EarlyResult| caller.is_some_and(|caller| caller.and_callers().any(|frame| frame == early.waiting));
    if runtime.host.early_results.get(&thread).is_some_and(is_within) {
        return;
    }
    if let Some(EarlyResult { here, bytes, .. }) = runtime.host.early_results.remove(&thread) {
        let access =
            Access::write(Agent::Host, places::pointer(runtime, &here, bytes.start, None), bytes.end - bytes.start);
        is_in_order(runtime, &here, &access, bytes.start, Manner::Bulk);
    }
}

/// Fresh memory usually is zeros, and a program that relies on that should print what it does on a real machine.
fn show_fresh_as_zeros(range: Range<u64>, intent: Intent) {
    let is_fresh = |&address: &u64| shadow::any(address..address + 1) & FRESH != 0 && memory::is_untouched(address);
    if intent == Intent::Read && range.end - range.start <= 16 {
        Vec::from_iter(range.clone().filter(is_fresh)).into_iter().for_each(|address| raw::write(address, 0_u8));
        shadow::clear(range, FRESH);
    }
}

fn forbidden(runtime: &mut Runtime, caller: Frame, range: Range<u64>, intent: Intent, manner: Manner) {
    let block = runtime.host.blocks.around(range.start).map(|(start, block)| start + block.bytes);
    let would_corrupt = intent == Intent::Write && block.is_some_and(|end| range.end >= end + blocks::BYTES_AFTER - 8);
    let is_new = runtime.host.reported.insert((caller.resumes_at, site_of(&runtime.debug, caller)));
    if !is_new && !would_corrupt && matches!(manner, Manner::Plain(_) | Manner::OfResult) {
        return;
    }
    let here = Here::new(&runtime.debug, "", caller);
    let pointer = places::pointer(runtime, &here, range.start, None);
    let bytes = range.end - range.start;
    let declared = pointer.place.allocation().and_then(|id| runtime.names.allocation(id).dtype);
    let dtype = declared.filter(|dtype| dtype.size() == bytes && (pointer.place.offset as u64).is_multiple_of(bytes));
    let mut effect = Effect::default();
    check_access(&runtime.cuda, &Access { intent, dtype, ..Access::read(Agent::Host, pointer, bytes) }, &mut effect);
    effect.mistakes.iter().for_each(|mistake| blame::mistake(runtime, &here, mistake));
    if would_corrupt {
        tell::stop(runtime, Stopped::Unchecked, here.at, "the overrun would go on into other memory");
    }
    // Freed pages usually stay mapped while they have a neighbour.
    let has_neighbour = |&id: &AllocationId| {
        runtime.cuda.allocations.iter().any(|(_, it)| it.is_live() && it.space == runtime.cuda.allocations[id].space)
    };
    let freed =
        pointer.place.allocation().filter(|&id| matches!(runtime.cuda.allocations[id].life, Life::Freed { .. }));
    if let Some(id) = freed.filter(|_| runtime.host.arena.contains(range.start)).filter(has_neighbour) {
        arena::open(places::address_of(runtime, id), runtime.cuda.allocations[id].bytes as u64);
    }
}

/// Host code may keep a value of its own in a stand-in. It is only wrong to take that for the device's.
fn stand_in(runtime: &mut Runtime, here: &Here, access: &Access, manner: Manner) {
    let Some((own, variable)) = access.allocation().and_then(|id| Some((id, runtime.record(id).stands_in_for?))) else {
        return;
    };
    if access.intent == Intent::Write {
        runtime.suspects.stand_in_writes.insert(variable, (here.at, matches!(manner, Manner::Allocating)));
        let start = places::address_of(runtime, own).wrapping_add_signed(access.pointer.place.offset);
        return shadow::clear(start..start + access.bytes, STAND_IN);
    }
    let offset = access.pointer.place.offset;
    if memory::differ(runtime, [own, variable].map(|id| Place::start_of(id).moved(offset)), access.bytes) {
        tell::in_program(runtime, here.at, &InProgram::StandIn { variable, intent: Intent::Read });
    }
}

fn is_in_order(runtime: &mut Runtime, here: &Here, access: &Access, address: u64, manner: Manner) -> bool {
    blame::note_fetched(runtime, access.allocation());
    let is_synchronizing = matches!(manner, Manner::Synchronizing(_));
    if is_synchronizing && access.intent == Intent::Write {
        return true;
    }
    let host = runtime.cuda.order.host().clone();
    let conflicts = order::conflicts(runtime, access, None, &host);
    if is_synchronizing {
        conflicts.iter().for_each(|conflict| runtime.cuda.order.host_sees(conflict.with));
        memory::deliver(runtime);
    } else if !conflicts.is_empty() {
        order::check(runtime, here.at, access, None, &host, None);
        let (last, times) = runtime.host.polled;
        runtime.host.polled = (address, if last == address { times + 1 } else { 0 });
        if runtime.host.polled.1 == POLLING_READS {
            memory::deliver_stores(runtime, |_| true);
        }
        return false;
    }
    if let Some(id) = access.allocation() {
        clear_queued(runtime, id, access, address);
    }
    true
}

fn clear_queued(runtime: &mut Runtime, id: AllocationId, access: &Access, address: u64) {
    let (start, end) = (places::address_of(runtime, id), runtime.cuda.allocations[id].bytes as u64);
    let around = CLEARED_BYTES
        .map(|bytes| (address / bytes * bytes).max(start)..(address / bytes * bytes + bytes).min(start + end));
    let windows = around.into_iter().filter(|_| !runtime.is_elsewhere(id)).chain(Some(address..address + access.bytes));
    for window in Vec::from_iter(windows) {
        let pointer = Pointer { place: Place::start_of(id).moved((window.start - start) as i64), ..access.pointer };
        let all = Access { pointer, bytes: window.end - window.start, ..*access };
        if runtime.cuda.pending.conflicts(&all, runtime.cuda.order.host()).is_empty() {
            runtime.threads.own().cleared.iter_mut().for_each(|cleared| cleared.push(window.clone()));
            return shadow::clear(
                window,
                if access.intent == Intent::Read { QUEUED_WRITE } else { QUEUED_WRITE | QUEUED_READ },
            );
        }
    }
}
