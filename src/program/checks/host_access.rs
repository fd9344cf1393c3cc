//! A closer look at a load or a store of host code whose bytes have flags.

use std::ops::Range;

use super::blame::{self, UsedBy};
use super::{memory, order, places, tell};
use crate::explain::{InProgram, OVERFLOWED_BYTES};
use crate::program::contents::CauseId;
use crate::program::here::Here;
use crate::program::host::shadow::{self, FORBIDDEN, FRESH, QUEUED_READ, QUEUED_WRITE, STAND_IN, UNDEFINED};
use crate::program::host::stack::Frame;
use crate::program::host::{arena, blocks, raw};
use crate::program::report::Stopped;
use crate::program::state::Runtime;
use crate::rules::{Access, Agent, AllocationId, Effect, Intent, Life, Place, Pointer, check_access};

/// A loop that reads one address this often, too early, is waiting for it to change.
const POLLING_READS: u32 = 1000;
/// Flags of work that is over are cleared this much at a time, or as much of that as is free of other work.
const CLEARED_BYTES: [u64; 3] = [1 << 20, 1 << 12, 1 << 6];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Manner {
    Plain,
    /// Of a whole struct or array, in which undefined bytes are harmless.
    Bulk,
    /// Volatile or atomic, and so meant to meet a kernel's accesses.
    Synchronizing,
    /// An allocator stores its result.
    Allocating,
}

pub fn examine(runtime: &mut Runtime, caller: Frame, address: u64, bytes: u64, intent: Intent, manner: Manner) {
    let bytes = bytes.min(OVERFLOWED_BYTES);
    let range = address..address.saturating_add(bytes);
    let flags = shadow::any(range.clone());
    let is_use = intent == Intent::Read && manner != Manner::Bulk;
    let is_cudas = runtime.host.arena.contains(address);
    let queued = if intent == Intent::Read { QUEUED_WRITE } else { QUEUED_WRITE | QUEUED_READ };
    let uses_undefined = is_use && (flags & UNDEFINED != 0 || (flags & FRESH != 0 && is_cudas));
    if flags & FORBIDDEN != 0 {
        return forbidden(runtime, caller, range, intent, manner);
    } else if flags & (queued | STAND_IN) != 0 || uses_undefined {
        let here = Here::new(&runtime.debug, "", caller);
        let access =
            Access { intent, ..Access::read(Agent::Host, places::pointer(runtime, &here, address, None), bytes) };
        if flags & STAND_IN != 0 {
            stand_in(runtime, &here, &access, manner);
        }
        if flags & queued != 0 && !is_in_order(runtime, &here, &access, address, manner) {
            return show_fresh_as_zeros(range, intent);
        } else if is_use {
            use_value(runtime, &here, &access, range.clone());
        }
    }
    if intent == Intent::Write {
        shadow::clear(range, FRESH | UNDEFINED);
    } else if is_use {
        show_fresh_as_zeros(range, intent);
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
    if !runtime.host.reported.insert(caller.resumes_at) && !would_corrupt && manner == Manner::Plain {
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
        runtime.suspects.stand_in_writes.insert(variable, (here.at, manner == Manner::Allocating));
        let start = places::address_of(runtime, own).wrapping_add_signed(access.pointer.place.offset);
        return shadow::clear(start..start + access.bytes, STAND_IN);
    }
    let offset = access.pointer.place.offset;
    let [ours, theirs] =
        [own, variable].map(|id| memory::load(runtime, here.at, Place::start_of(id).moved(offset), access.bytes));
    if ours.data != theirs.data {
        tell::in_program(runtime, here.at, &InProgram::StandIn { variable, intent: Intent::Read });
    }
}

fn is_in_order(runtime: &mut Runtime, here: &Here, access: &Access, address: u64, manner: Manner) -> bool {
    blame::note_fetched(runtime, access.allocation());
    if manner == Manner::Synchronizing && access.intent == Intent::Write {
        return true;
    }
    let conflicts = runtime.cuda.pending.conflicts(access, runtime.cuda.order.host());
    if manner == Manner::Synchronizing {
        conflicts.iter().for_each(|conflict| runtime.cuda.order.host_sees(conflict.with));
        memory::deliver(runtime);
    } else if !conflicts.is_empty() {
        order::check(runtime, here.at, access, &runtime.cuda.order.host().clone(), None);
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
            return shadow::clear(
                window,
                if access.intent == Intent::Read { QUEUED_WRITE } else { QUEUED_WRITE | QUEUED_READ },
            );
        }
    }
}

/// To copy a value is no use of it. If only part of it is undefined, that is most likely a struct's padding.
fn use_value(runtime: &mut Runtime, here: &Here, access: &Access, range: Range<u64>) {
    let Some(id) = access.allocation().filter(|_| !runtime.source.only_copies(here.at)) else { return };
    let flags = shadow::get(range.clone()).into_iter().zip(range.clone());
    let causes = Vec::from_iter(flags.map(|(flags, address)| memory::cause_on_host(runtime, id, address, flags)));
    // A header's own loads are mostly copies, as when a vector grows.
    if !causes.contains(&CauseId::DEFINED) && !here.is_in_library {
        blame::undefined(runtime, here.at, causes[0], UsedBy::Host(*access));
    }
    shadow::clear(range, UNDEFINED);
}

/// After a `memcpy`: the bytes keep the flags that they had, if they are now in memory whose end will be seen.
pub fn carry_flags(runtime: &mut Runtime, to: u64, from: u64, flags: &[u8]) {
    if flags.is_empty() || !(runtime.host.arena.contains(to) || runtime.host.blocks.around(to).is_some()) {
        return;
    }
    let bytes = flags.len() as u64;
    // Poison only shows at its own place in a word.
    let kept = if to % 4 == from % 4 { FRESH | UNDEFINED } else { UNDEFINED };
    let mut start = to;
    for run in flags.chunk_by(|a, b| a & kept == b & kept) {
        shadow::set(start..start + run.len() as u64, run[0] & kept);
        start += run.len() as u64;
    }
    if let Some(cause) = runtime.host.causes.overlapping(from..from + bytes).next().map(|(_, cause)| *cause) {
        runtime.host.causes.insert(to..to + bytes, cause);
    }
}
