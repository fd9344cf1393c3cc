//! Undefined values in host memory. To copy one is no mistake, and the copy is undefined too. To compute with one, pass
//! it on or write it out is.

use std::ops::Range;
use std::sync::Arc;

use super::blame::{self, UsedBy};
use super::{frames, memory, places};
use crate::device::Cause;
use crate::program::here::Here;
use crate::program::host::shadow::{self, FRESH, UNDEFINED, UNSET};
use crate::program::host::stack::{self, Frame};
use crate::program::host::{machine_code, raw};
use crate::program::state::Runtime;
use crate::rules::{Access, Agent, AllocationId, Pointer};

/// Where the elements' size is not known, a shorter run of undefined bytes may be a struct's padding.
const LEAST_OUTPUT_BYTES: u64 = 16;

/// What is undefined of some bytes that are being copied.
pub struct Carried {
    from: u64,
    flags: Vec<u8>,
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
        let (from, flags) = (range.start, shadow::get(range.clone()));
        let causes = runtime.host.causes.overlapping(&range);
        let causes =
            causes.map(|(part, &cause)| (part.start.max(range.start)..part.end.min(range.end), cause)).collect();
        Self { from, flags, causes }
    }

    /// Once the bytes themselves have been copied, or are about to be.
    pub fn put(self, runtime: &mut Runtime, caller: Frame, to: u64) {
        let Self { from, flags, causes } = self;
        // Poison only shows at its own place in a word.
        let mut kept = if to % 4 == from % 4 { FRESH | UNDEFINED } else { UNDEFINED };
        if !runtime.host.arena.contains(to) && runtime.host.blocks.around(to).is_none() {
            let is_undefined = flags.iter().any(|flag| flag & UNDEFINED != 0);
            if !is_undefined || !can_flag(runtime, caller, to..to + flags.len() as u64) {
                kept = 0;
            }
        }
        kept |= if stack::whole().contains(&to) { UNSET } else { 0 };
        let mut start = to;
        for run in flags.chunk_by(|a, b| a & kept == b & kept) {
            if run[0] & kept != 0 {
                shadow::set(start..start + run.len() as u64, run[0] & kept);
            }
            start += run.len() as u64;
        }
        for (part, cause) in causes.into_iter().filter(|(part, _)| !part.is_empty()) {
            runtime.host.causes.insert(to + (part.start - from)..to + (part.end - from), cause);
        }
    }
}

/// Only memory whose end will be seen, or that has none, can hold flags.
fn can_flag(runtime: &mut Runtime, caller: Frame, range: Range<u64>) -> bool {
    let is_static = runtime.debug.writable().any(|data| data.contains(&range.start));
    if is_static || runtime.host.arena.contains(range.start) || runtime.host.blocks.around(range.start).is_some() {
        return true;
    }
    let here = Here::new(&runtime.debug, "", caller);
    frames::watch(runtime, &here, range)
}

/// For a load, after its hook in `caller`, of bytes of which some may be undefined. Gives where they go next.
pub fn load(
    runtime: &mut Runtime,
    here: &Here,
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
    let is_used = fate.is_computed_with || (fate.is_passed_on && !here.is_in_library);
    if is_used && fate.may_be_unused {
        let at = runtime.scene().site(here.at);
        runtime.findings.lapse(format!(
            "An undefined value is copied to a local variable at {at}. Whether it is then used depends on a branch, and was not followed."
        ));
    } else if is_used {
        blame::undefined(runtime, here.at, cause, UsedBy::Host(*access));
        shadow::clear(range, UNDEFINED);
        return Vec::new();
    }
    fate.stored_after.iter().map(|&hook| InTransit { hook, cause }).collect()
}

/// For the store of a value that was in transit.
pub fn store(runtime: &mut Runtime, caller: Frame, range: Range<u64>, cause: Cause) {
    if can_flag(runtime, caller, range.clone()) {
        shadow::set(range.clone(), UNDEFINED);
        runtime.host.causes.insert(range, cause);
    }
}

/// For bytes that are printed or written to a file. `element_bytes` is what the call says, or zero.
pub fn output(runtime: &mut Runtime, caller: Frame, range: Range<u64>, element_bytes: u64) {
    let here = Here::new(&runtime.debug, "", caller);
    let pointer = places::pointer(runtime, &here, range.start, None);
    let Some(id) = pointer.place.allocation() else { return };
    let causes = settle(runtime, id, range);
    let size = match (runtime.record(id).element_bytes, element_bytes) {
        (0, given @ 2..=LEAST_OUTPUT_BYTES) | (given @ 1.., _) => given,
        (0, _) => LEAST_OUTPUT_BYTES,
    };
    let mut elements = causes.chunks_exact(size as usize).map(cause_of_all).enumerate();
    if let Some((index, Some(cause))) = elements.find(|(_, cause)| cause.is_some_and(|it| it != Cause::Reported)) {
        let pointer = Pointer { place: pointer.place.moved((index as u64 * size) as i64), ..pointer };
        blame::undefined(runtime, here.at, cause, UsedBy::Host(Access::read(Agent::Host, pointer, size)));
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
