//! What host code does to memory: the loads and stores whose bytes have flags, and `free`, `delete` and `realloc`.
//!
//! To copy an undefined value is no mistake, and the copy is undefined too. To compute with one, pass it on or write it
//! out is. A bad free is reported here because libc would let it pass, or die of it without a word.

use std::ops::Range;
use std::sync::Arc;

use super::blame::{self, UsedBy};
use super::{host_causes, memory, order, places, pointers, report, short_grids};
use crate::device::{Cause, pieces};
use crate::emulator::place_of;
use crate::explain::{InProgram, OVERFLOWED_BYTES, OnHost};
use crate::program::call_site::{CallSite, site_of};
use crate::program::findings::Stopped;
use crate::program::host::shadow::{
    self, FORBIDDEN, FRESH, OF_VALUE, QUEUED_READ, QUEUED_WRITE, UNDEFINED, UNSET, UNTESTED, WATCHED,
};
use crate::program::host::stack::{self, Frame};
use crate::program::host::{arena, blocks, machine_code, raw};
use crate::program::state::{EarlyResult, Runtime};
use crate::program::threads::own_number;
use crate::rules::{
    Access, Agent, AllocationId, BadFree, Base, Call, Effect, Intent, Life, Mistake, Place, Pointer, Space,
    check_access,
};

/// A loop that reads one address this often, too early, is waiting for it to change.
const POLLING_READS: u32 = 1000;
/// Flags of work that is over are cleared this much at a time, or as much of that as is free of other work.
const CLEARED_BYTES: [u64; 3] = [1 << 20, 1 << 12, 1 << 6];
/// Where the elements' size is not known, a shorter run of undefined bytes may be a struct's padding.
const LEAST_OUTPUT_BYTES: u64 = 16;

#[derive(Clone, Copy)]
pub enum AccessKind {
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
    kind: AccessKind,
) -> Vec<InTransit> {
    let bytes = bytes.min(OVERFLOWED_BYTES);
    let range = address..address.saturating_add(bytes);
    let (flags, mut in_transit) = (shadow::any(range.clone()), Vec::new());
    let load = match (intent, kind) {
        (Intent::Read, AccessKind::Plain(last_store) | AccessKind::Synchronizing(last_store)) => Some(last_store),
        _ => None,
    };
    let is_cudas = runtime.host.arena.contains(address);
    let queued = if intent == Intent::Read { QUEUED_WRITE } else { QUEUED_WRITE | QUEUED_READ };
    let loads_undefined = load.is_some() && (flags & UNDEFINED != 0 || (flags & FRESH != 0 && is_cudas));
    if flags & FORBIDDEN != 0 {
        forbidden(runtime, caller, range, intent, kind);
        return in_transit;
    } else if flags & (queued | WATCHED) != 0 || loads_undefined {
        let call_site = CallSite::new(&runtime.debug, "", caller);
        let access =
            Access { intent, ..Access::read(Agent::Host, places::pointer(runtime, &call_site, address, None), bytes) };
        if flags & WATCHED != 0 {
            stand_in(runtime, &call_site, &access, kind);
            short_grids::note_host_access(runtime, range.clone(), intent);
        }
        let resumes_at =
            matches!(kind, AccessKind::OfResult).then(|| machine_code::after_next_call(caller.resumes_at)).flatten();
        if let Some(resumes_at) = resumes_at {
            let early = EarlyResult { call_site, bytes: range.clone(), waiting: Frame { resumes_at, ..caller } };
            check_early_result(runtime, None);
            runtime.host.early_results.insert(own_number(), early);
        } else if flags & queued != 0 && !check_order(runtime, &call_site, &access, address, kind) {
            show_fresh_as_zeros(range, intent);
            return in_transit;
        } else if let Some(last_store) = load {
            in_transit = load_undefined(runtime, &call_site, caller, &access, range.clone(), last_store);
        }
    }
    if intent == Intent::Write {
        shadow::clear(range, OF_VALUE);
    } else if load.is_some() {
        show_fresh_as_zeros(range, intent);
        if flags & UNTESTED != 0 {
            pointers::note_load(runtime, caller, address);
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
    if let Some(EarlyResult { call_site, bytes, .. }) = runtime.host.early_results.remove(&thread) {
        let access = Access::write(
            Agent::Host,
            places::pointer(runtime, &call_site, bytes.start, None),
            bytes.end - bytes.start,
        );
        check_order(runtime, &call_site, &access, bytes.start, AccessKind::Bulk);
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

fn forbidden(runtime: &mut Runtime, caller: Frame, range: Range<u64>, intent: Intent, kind: AccessKind) {
    let block = runtime.host.blocks.around(range.start).map(|(start, block)| start + block.bytes);
    let would_corrupt = intent == Intent::Write && block.is_some_and(|end| range.end >= end + blocks::BYTES_AFTER - 8);
    let is_new = runtime.host.reported.insert((caller.resumes_at, site_of(&runtime.debug, caller)));
    if !is_new && !would_corrupt && matches!(kind, AccessKind::Plain(_) | AccessKind::OfResult) {
        return;
    }
    let call_site = CallSite::new(&runtime.debug, "", caller);
    let pointer = places::pointer(runtime, &call_site, range.start, None);
    let bytes = range.end - range.start;
    let declared = pointer.place.allocation().and_then(|id| runtime.names.allocation(id).dtype);
    let dtype = declared.filter(|dtype| dtype.size() == bytes && (pointer.place.offset as u64).is_multiple_of(bytes));
    let mut effect = Effect::default();
    check_access(&runtime.cuda, &Access { intent, dtype, ..Access::read(Agent::Host, pointer, bytes) }, &mut effect);
    for mistake in &effect.mistakes {
        match *mistake {
            Mistake::HostAccessToDeviceMemory { allocation, .. }
                if host_causes::blame_algorithm(runtime, call_site.at, caller, allocation) => {}
            _ => blame::mistake(runtime, &call_site, mistake),
        }
    }
    if would_corrupt {
        report::stop(runtime, Stopped::Unchecked, call_site.at, "the overrun would go on into other memory");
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
fn stand_in(runtime: &mut Runtime, call_site: &CallSite, access: &Access, kind: AccessKind) {
    let Some((own, variable)) = access.allocation().and_then(|id| Some((id, runtime.record(id).stands_in_for?))) else {
        return;
    };
    if access.intent == Intent::Write {
        runtime.suspects.stand_in_writes.insert(variable, (call_site.at, matches!(kind, AccessKind::Allocating)));
        let start = places::address_of(runtime, own).wrapping_add_signed(access.pointer.place.offset);
        return shadow::clear(start..start + access.bytes, WATCHED);
    }
    let offset = access.pointer.place.offset;
    if memory::differ(runtime, [own, variable].map(|id| Place::start_of(id).moved(offset)), access.bytes) {
        let is_pointer = runtime.cuda.allocations[variable].bytes == 8;
        let value = is_pointer.then(|| memory::words(runtime, variable).next()).flatten();
        let target = value.and_then(|value| place_of(value, &runtime.cuda.allocations)).filter(|it| it.offset == 0);
        let is_in_scope = |id: &AllocationId| {
            call_site
                .variables(&runtime.debug)
                .any(|(_, it, _)| runtime.memory.records.contains_key(id) && it.name == runtime.scene().name(*id))
        };
        let mistake = match target.and_then(Place::allocation).filter(is_in_scope) {
            Some(target) => InProgram::OnHost(OnHost::ReadsDevicePointer { variable, target }),
            None => InProgram::StandIn { variable, intent: Intent::Read },
        };
        report::in_program(runtime, call_site.at, &mistake);
    }
}

/// False if the access comes too early, which it reports.
fn check_order(runtime: &mut Runtime, call_site: &CallSite, access: &Access, address: u64, kind: AccessKind) -> bool {
    blame::note_fetched(runtime, access.allocation());
    let is_synchronizing = matches!(kind, AccessKind::Synchronizing(_));
    if is_synchronizing && access.intent == Intent::Write {
        return true;
    }
    let host = runtime.cuda.order.host().clone();
    let conflicts = order::conflicts(runtime, access, None, &host);
    if is_synchronizing {
        conflicts.iter().for_each(|conflict| runtime.cuda.order.host_sees(conflict.with));
        memory::deliver(runtime);
    } else if !conflicts.is_empty() {
        order::check(runtime, call_site.at, access, None, &host, None);
        let (last, times) = runtime.host.polled;
        runtime.host.polled = (address, if last == address { times + 1 } else { 0 });
        if runtime.host.polled.1 == POLLING_READS {
            memory::deliver_stores(runtime, None);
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

/// What is undefined of some bytes that host code is copying.
pub struct Carried {
    from: u64,
    bytes: u64,
    /// For each piece, the flags of every byte, or just one if they are all alike.
    flags: Vec<Vec<u8>>,
    causes: Vec<(Range<u64>, Cause)>,
}

/// The hook of the latest store that a thread has made.
#[derive(Clone, Copy)]
pub struct LastStore {
    pub address: u64,
    pub resumes_at: u64,
}

/// An undefined value that is on its way, in a register, to the store after this hook.
pub struct InTransit {
    pub hook: u64,
    pub cause: Cause,
}

impl Carried {
    pub fn at(runtime: &mut Runtime, range: Range<u64>) -> Self {
        let (from, bytes) = (range.start, range.end - range.start);
        let flags_of = |(offset, bytes): (i64, u64)| {
            let flags = shadow::get(from + offset as u64..from + offset as u64 + bytes);
            if flags[1..] == flags[..flags.len() - 1] { vec![flags[0]] } else { flags }
        };
        let flags = pieces(bytes).map(flags_of).collect();
        let causes = runtime.host.causes.overlapping(&range);
        let causes =
            causes.map(|(part, &cause)| (part.start.max(range.start)..part.end.min(range.end), cause)).collect();
        Self { from, bytes, flags, causes }
    }

    /// Once the bytes themselves have been copied, or are about to be.
    pub fn put(self, runtime: &mut Runtime, caller: Frame, to: u64) {
        let Self { from, bytes, flags, causes } = self;
        // Poison only shows at its own place in a word.
        let mut kept = if to % 4 == from % 4 { FRESH | UNDEFINED } else { UNDEFINED };
        if !runtime.host.arena.contains(to) && runtime.host.blocks.around(to).is_none() {
            let is_undefined = flags.iter().flatten().any(|flag| flag & UNDEFINED != 0);
            if !is_undefined || !can_flag(runtime, caller, to..to + bytes) {
                kept = 0;
            }
        }
        kept |= if stack::whole().contains(&to) { UNSET } else { 0 };
        for ((offset, bytes), flags) in pieces(bytes).zip(&flags) {
            let mut start = to + offset as u64;
            for run in flags.chunk_by(|a, b| a & kept == b & kept) {
                let end = start + if flags.len() == 1 { bytes } else { run.len() as u64 };
                if run[0] & kept != 0 {
                    shadow::set(start..end, run[0] & kept);
                }
                start = end;
            }
        }
        for (part, cause) in causes.into_iter().filter(|(part, _)| !part.is_empty()) {
            runtime.host.causes.insert(to + (part.start - from)..to + (part.end - from), cause);
        }
    }
}

/// Only memory whose end will be seen, or that has none, can hold flags.
fn can_flag(runtime: &mut Runtime, caller: Frame, range: Range<u64>) -> bool {
    if places::is_static_or_allocated(runtime, range.start) {
        return true;
    }
    let call_site = CallSite::new(&runtime.debug, "", caller);
    places::watch_frame(runtime, &call_site, range)
}

/// For a load, after its hook in `caller`, of bytes of which some may be undefined. Gives where they go next.
fn load_undefined(
    runtime: &mut Runtime,
    call_site: &CallSite,
    caller: Frame,
    access: &Access,
    range: Range<u64>,
    last_store: LastStore,
) -> Vec<InTransit> {
    let Some(id) = access.allocation() else { return Vec::new() };
    let causes = settle(runtime, id, range.clone());
    if causes.iter().all(Option::is_none) {
        return Vec::new();
    }
    let fate = runtime
        .host
        .fates
        .entry(caller.resumes_at)
        .or_insert_with(|| Arc::new(machine_code::fate_of_load(caller, range.clone())))
        .clone();
    if fate.is_stored_at_once && machine_code::are_one_statement(last_store.resumes_at, caller.resumes_at) {
        Carried::at(runtime, range).put(runtime, caller, last_store.address);
        return Vec::new();
    }
    // If only part of it is undefined, that is most likely a struct's padding.
    let Some(cause) = cause_of_all(&causes) else { return Vec::new() };
    // A header's own code hands values around freely, as when a vector grows.
    let is_used = fate.is_computed_with || (fate.is_passed_on && !call_site.is_in_library);
    if is_used && fate.may_be_unused {
        let at = runtime.scene().site(call_site.at);
        runtime.findings.lapse(format!(
            "An undefined value is copied to a local variable at {at}. Whether it is then used depends on \
             a branch, and was not followed."
        ));
    } else if is_used {
        blame::undefined(runtime, call_site.at, cause, UsedBy::Host(*access));
        shadow::clear(range, UNDEFINED);
        return Vec::new();
    }
    fate.stored_after.iter().map(|&hook| InTransit { hook, cause }).collect()
}

/// For the store of a value that was in transit.
pub fn store_undefined(runtime: &mut Runtime, caller: Frame, range: Range<u64>, cause: Cause) {
    if can_flag(runtime, caller, range.clone()) {
        shadow::set(range.clone(), UNDEFINED);
        runtime.host.causes.insert(range, cause);
    }
}

/// For bytes that are printed or written to a file. `element_bytes` is what the call says, or zero.
pub fn output_undefined(runtime: &mut Runtime, caller: Frame, range: Range<u64>, element_bytes: u64) {
    let call_site = CallSite::new(&runtime.debug, "", caller);
    let pointer = places::pointer(runtime, &call_site, range.start, None);
    let Some(id) = pointer.place.allocation() else { return };
    let size = match (runtime.names.details(id).element_bytes, element_bytes) {
        (0, given @ 2..=LEAST_OUTPUT_BYTES) | (given @ 1.., _) => given,
        (0, _) => LEAST_OUTPUT_BYTES,
    };
    let (piece_bytes, mut first) = (shadow::PAGE_BYTES.next_multiple_of(size), None);
    for start in range.clone().step_by(piece_bytes as usize) {
        let piece = start..range.end.min(start + piece_bytes);
        if shadow::any(piece.clone()) & (FRESH | UNDEFINED) != 0 {
            let causes = settle(runtime, id, piece);
            let offsets = (start - range.start..).step_by(size as usize);
            let mut elements = offsets.zip(causes.chunks_exact(size as usize).map(cause_of_all));
            first = first.or_else(|| elements.find(|(_, cause)| cause.is_some_and(|it| it != Cause::Reported)));
        }
    }
    if let Some((offset, Some(cause))) = first {
        let pointer = Pointer { place: pointer.place.moved(offset as i64), ..pointer };
        blame::undefined(runtime, call_site.at, cause, UsedBy::Host(Access::read(Agent::Host, pointer, size)));
    }
}

/// The first byte's cause, if every byte is undefined.
fn cause_of_all(causes: &[Option<Cause>]) -> Option<Cause> {
    if causes.contains(&None) { None } else { causes[0] }
}

/// Gives each byte's cause. Poison becomes zeros, which is what fresh memory usually holds on a real machine.
fn settle(runtime: &mut Runtime, id: AllocationId, range: Range<u64>) -> Vec<Option<Cause>> {
    let flags = shadow::get(range.clone());
    let bytes = || range.clone().zip(flags.iter().copied());
    let causes = Vec::from_iter(bytes().map(|(address, flags)| memory::cause_on_host(runtime, id, address, flags)));
    let poisoned = Vec::from_iter(bytes().map(|(address, flags)| flags & FRESH != 0 && memory::is_untouched(address)));
    range
        .clone()
        .zip(poisoned)
        .filter(|(_, is_poisoned)| *is_poisoned)
        .for_each(|(address, _)| raw::write(address, 0_u8));
    shadow::clear(range.clone(), FRESH | UNDEFINED);
    let mut start = range.start;
    for run in causes.chunk_by(|a, b| a == b) {
        let addresses = start..start + run.len() as u64;
        start = addresses.end;
        if let Some(cause) = run[0] {
            shadow::set(addresses.clone(), UNDEFINED);
            runtime.host.causes.insert(addresses, cause);
        }
    }
    causes
}

pub fn free(runtime: &mut Runtime, caller: Frame, address: u64) {
    let at = site_of(&runtime.debug, caller);
    if let Some((start, block)) = runtime.host.blocks.around(address)
        && (start, block.freed_at, block.allocation) == (address, None, None)
    {
        return runtime.host.blocks.free(address, at);
    }
    let call_site = CallSite::new(&runtime.debug, "free", caller);
    let written = runtime.source.arguments(at, "free");
    let pointer = places::pointer(runtime, &call_site, address, written.first());
    let is_block = runtime.host.blocks.around(address).is_some();
    let (call, mut effect) = (Call::Free { pointer, deallocator: Space::Host }, Effect::default());
    match pointer.place.base {
        Base::Allocation(id) if runtime.is_elsewhere(id) => return blocks::free_unknown(address),
        Base::Allocation(id) if is_block || runtime.cuda.allocations[id].space != Space::Host => {
            call.check(&runtime.cuda, &mut effect)
        }
        _ => effect.mistakes.push(Mistake::BadFree { pointer, deallocator: Space::Host, why: BadFree::NeverAllocated }),
    }
    effect.mistakes.iter().for_each(|mistake| blame::mistake(runtime, &call_site, mistake));
    if effect.mistakes.iter().any(|mistake| matches!(mistake, Mistake::BadFree { .. })) {
        // libc notices a bad pointer that it can read, and faults on any other.
        let signal = if raw::is_mapped(address) { libc::SIGABRT } else { libc::SIGSEGV };
        report::crash(runtime, signal);
    }
    call.apply(at, &mut runtime.cuda, &mut effect);
    if let Some((_, block)) = runtime.host.blocks.around(address).filter(|(_, block)| block.bytes > 0) {
        runtime.cuda.allocations.on_host.remove(address..address + block.bytes);
    }
    if let Some(id) = pointer.place.allocation() {
        runtime.device.memory.remove(id);
    }
    runtime.host.blocks.free(address, at);
}

pub fn reallocate(runtime: &mut Runtime, caller: Frame, old: u64, bytes: u64) -> u64 {
    let old_bytes = match runtime.host.blocks.around(old) {
        Some((_, block)) => block.bytes,
        None if old == 0 && !runtime.host.is_program_checked => return blocks::reallocate_unknown(old, bytes),
        None if old == 0 || runtime.host.arena.contains(old) || !raw::is_mapped(old) => 0,
        None => return blocks::reallocate_unknown(old, bytes),
    };
    let new = runtime.host.blocks.allocate(bytes, 0, false, site_of(&runtime.debug, caller));
    if new != 0 && old != 0 {
        let kept = old_bytes.min(bytes);
        shadow::clear(new..new + kept, shadow::FRESH);
        raw::bytes(new..new + kept).copy_from_slice(raw::bytes(old..old + kept));
        Carried::at(runtime, old..old + kept).put(runtime, caller, new);
        free(runtime, caller, old);
    }
    new
}
