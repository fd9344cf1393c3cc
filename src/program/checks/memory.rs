//! Moves contents in and out of allocations, wherever their bytes are kept.
//!
//! Queued work runs at once, so that what it touches is known. What it stores where the host can read is held back
//! until the host has waited for it, so that a read which comes too early sees the old value, as on a GPU.

use std::ops::Range;
use std::sync::Arc;

use super::{frames, places, tell};
use crate::program::contents::{Cause, CauseId, Contents};
use crate::program::here::Here;
use crate::program::host::raw;
use crate::program::host::shadow::{self, FRESH, OF_VALUE, UNDEFINED, UNSET};
use crate::program::state::{LateStore, Runtime};
use crate::rules::{Allocation, AllocationId, ByteSet, Place, Site, Space, Ticket, intersection};

/// With more, the oldest is shown early. Only a read that is reported could tell.
const MOST_SCATTERED_STORES: usize = 8;

/// As queued work sees it. What lies outside a live allocation reads as zeros.
pub fn load(runtime: &mut Runtime, at: Site, place: Place, bytes: u64) -> Contents {
    let Some((id, range)) = inside(runtime, place, bytes) else { return Contents::defined(vec![0; bytes as usize]) };
    let part = match runtime.record(id).address {
        Some(start) => load_from_host(runtime, id, start + range.start..start + range.end),
        None => on_device(runtime, at, id).slice(range.start as usize..range.end as usize),
    };
    if part.len() as u64 == bytes {
        return part;
    }
    let mut whole = Contents::defined(vec![0; bytes as usize]);
    whole.write((range.start as i64 - place.offset) as usize, &part);
    whole
}

/// `by` is the work that stores it, if the host may not have waited for that yet.
pub fn store(runtime: &mut Runtime, here: &Here, place: Place, contents: Contents, by: Option<Ticket>) {
    let Some((id, range)) = inside(runtime, place, contents.len() as u64) else { return };
    let skipped = (range.start as i64 - place.offset) as usize;
    let len = (range.end - range.start) as usize;
    let contents = if len == contents.len() { contents } else { contents.slice(skipped..skipped + len) };
    let Some(start) = runtime.record(id).address.map(|start| start + range.start) else {
        if runtime.record(id).contents.is_none() && len as i64 == runtime.cuda.allocations[id].bytes {
            take_room(runtime, here.at, len as u64);
            return runtime.record(id).contents = Some(contents);
        }
        return on_device(runtime, here.at, id).write(range.start as usize, &contents);
    };
    let addresses = start..start + len as u64;
    match by.filter(|&ticket| !runtime.cuda.order.host().has_seen(ticket)) {
        Some(by) => {
            let store = late_store(runtime, by, start, contents);
            runtime.memory.late.insert(addresses, store);
        }
        None => {
            // Earlier work's stores must not come after it.
            deliver(runtime);
            runtime.memory.late.remove(addresses.clone());
            // Nothing would ever clear the flags of memory whose end is not seen.
            let can_flag = contents.undefined(0..len).next().is_none()
                || !runtime.is_elsewhere(id)
                || frames::watch(runtime, here, addresses);
            if !can_flag && !here.is_in_library {
                let site = runtime.scene().site(here.at);
                runtime.findings.lapse(format!("Undefined values reach host memory of no known variable or block at {site}, and are not followed there."));
            }
            store_to_host(runtime, start, &if can_flag { contents } else { Contents::defined(contents.data) }, 0..len);
        }
    }
}

/// For a launch that wrote these `bytes` of an allocation that the host can read. `contents` are of all of it.
pub fn store_scattered(runtime: &mut Runtime, id: AllocationId, contents: Contents, bytes: ByteSet, by: Ticket) {
    let Some(start) = runtime.record(id).address else { return };
    let (store, stores) = (late_store(runtime, by, start, contents), &mut runtime.memory.late_scattered);
    stores.iter_mut().filter(|(earlier, _)| earlier.start == start).for_each(|(_, earlier)| earlier.remove_all(&bytes));
    stores.retain(|(_, earlier)| !earlier.is_empty());
    stores.push((store, bytes));
    if stores.len() > MOST_SCATTERED_STORES {
        let oldest = stores[0].0.number;
        deliver_stores(runtime, |store| store.number <= oldest);
    }
}

fn late_store(runtime: &mut Runtime, by: Ticket, start: u64, contents: Contents) -> LateStore {
    runtime.memory.late_stores += 1;
    LateStore { by, number: runtime.memory.late_stores, start, contents: Arc::new(contents) }
}

/// For memory that has ended.
pub fn forget_late_stores(runtime: &mut Runtime, addresses: Range<u64>) {
    runtime.memory.late_scattered.retain(|(store, _)| !addresses.contains(&store.start));
    runtime.memory.late.remove(addresses);
}

/// Shows the host all that it has waited for.
pub fn deliver(runtime: &mut Runtime) {
    if *runtime.cuda.order.host() == runtime.memory.delivered_by {
        return;
    }
    let host = runtime.cuda.order.host().clone();
    runtime.memory.delivered_by = host.clone();
    deliver_stores(runtime, |store| host.has_seen(store.by));
    for (_, output, errors) in runtime.queues.output.extract_if(.., |(launch, ..)| host.has_seen(*launch)) {
        raw::print(&output, &errors);
    }
}

pub fn deliver_stores(runtime: &mut Runtime, is_due: impl Fn(&LateStore) -> bool) {
    let memory = &mut runtime.memory;
    let listed = memory.late.iter().filter(|(_, store)| is_due(store));
    let mut due = Vec::from_iter(listed.map(|(addresses, store)| (store.clone(), store.part(addresses), None)));
    due.iter().for_each(|(store, part, _)| {
        memory.late.remove(store.start + part.start as u64..store.start + part.end as u64)
    });
    let scattered = memory.late_scattered.extract_if(.., |(store, _)| is_due(store));
    due.extend(scattered.map(|(store, bytes)| (store, 0..usize::MAX, Some(bytes))));
    due.sort_by_key(|(store, ..)| store.number);
    for (store, part, only) in due {
        each_part(part, only.as_ref(), |part| store_to_host(runtime, store.start, &store.contents, part));
    }
}

fn each_part(within: Range<usize>, only: Option<&ByteSet>, mut action: impl FnMut(Range<usize>)) {
    match only {
        Some(bytes) => bytes.ranges_in(within).for_each(action),
        None => action(within),
    }
}

/// The contents of memory that the host cannot read. They take no room until they are first needed.
pub fn on_device(runtime: &mut Runtime, at: Site, id: AllocationId) -> &mut Contents {
    let bytes = runtime.cuda.allocations[id].bytes as u64;
    if runtime.record(id).contents.is_none() {
        take_room(runtime, at, bytes);
    }
    let record = runtime.record(id);
    record.contents.get_or_insert_with(|| Contents::fresh(bytes as usize, record.unwritten))
}

/// The whole of an allocation, for a launch, which has the context meanwhile. `None` if there is no room for it.
pub fn lend(runtime: &mut Runtime, allocation: &Allocation, id: AllocationId) -> Option<Contents> {
    let bytes = allocation.bytes as u64;
    if let Some(start) = runtime.record(id).address {
        return Some(load_from_host(runtime, id, start..start + bytes));
    }
    let record = runtime.record(id);
    let (contents, unwritten) = (record.contents.take(), record.unwritten);
    contents.or_else(|| {
        runtime.memory.resident_bytes += bytes;
        (runtime.memory.resident_bytes <= runtime.room_bytes()).then(|| Contents::fresh(bytes as usize, unwritten))
    })
}

pub fn take_room(runtime: &mut Runtime, at: Site, bytes: u64) {
    if runtime.memory.resident_bytes.saturating_add(bytes) > runtime.room_bytes() {
        tell::out_of_room(runtime, at, &format!("an array needs {} more", crate::units::Bytes(bytes)));
    }
    runtime.memory.resident_bytes += bytes;
}

/// Why the byte at `address`, which is in `id` and has these flags, is undefined.
pub fn cause_on_host(runtime: &mut Runtime, id: AllocationId, address: u64, flags: u8) -> CauseId {
    if flags & FRESH != 0 && !is_untouched(address) {
        CauseId::DEFINED
    } else if flags & UNDEFINED != 0 {
        runtime.host.causes.get(&address).copied().unwrap_or_default()
    } else if flags & FRESH != 0 && runtime.cuda.allocations[id].space != Space::Host {
        places::unwritten_cause(runtime, id)
    } else {
        CauseId::DEFINED
    }
}

/// One byte may match the poison by chance, so the rest of its word has to as well, unless checked code wrote that.
pub fn is_untouched(address: u64) -> bool {
    let mut word = address & !3..(address & !3) + 4;
    word.all(|byte| shadow::any(byte..byte + 1) & FRESH == 0 || raw::is_poisoned(byte))
}

fn load_from_host(runtime: &mut Runtime, id: AllocationId, range: Range<u64>) -> Contents {
    let mut contents = Contents::defined(raw::bytes(range.clone()).to_vec());
    let flags = shadow::any(range.clone());
    if flags & (FRESH | UNDEFINED) != 0 {
        contents.causes = vec![CauseId::DEFINED; contents.len()];
        let unwritten = places::unwritten_cause(runtime, id);
        mark_fresh(&mut contents, range.start, &shadow::get(range.clone()), unwritten);
        for (part, &cause) in runtime.host.causes.overlapping(&range) {
            let part = part.start.max(range.start)..part.end.min(range.end);
            let causes = contents.causes[(part.start - range.start) as usize..].iter_mut();
            for (own, flags) in causes.zip(shadow::get(part)) {
                let is_overwritten = flags & FRESH != 0 && *own == CauseId::DEFINED;
                if flags & UNDEFINED != 0 && !is_overwritten {
                    *own = cause;
                }
            }
        }
    }
    if flags & UNSET != 0 && has_words(runtime, id) && range.start.is_multiple_of(4) {
        mark_unset(&mut contents, &shadow::get(range.clone()), places::unwritten_cause(runtime, id));
    }
    if runtime.host.blocks.around(range.start).is_some_and(|(_, block)| block.is_unwatched) {
        let name = runtime.scene().name(id).to_owned();
        runtime.findings.lapse(format!("`{name}` is too large to be checked for bytes that the host never wrote."));
    }
    let listed = runtime.memory.late.overlapping(&range).map(|(addresses, store)| (store, addresses.clone(), None));
    let scattered = runtime
        .memory
        .late_scattered
        .iter()
        .map(|(store, bytes)| (store, store.start..store.start + store.contents.len() as u64, Some(bytes)));
    let mut late = Vec::from_iter(listed.chain(scattered));
    late.sort_by_key(|(store, ..)| store.number);
    for (store, addresses, only) in late {
        let addresses = addresses.start.max(range.start)..addresses.end.min(range.end);
        if !addresses.is_empty() {
            each_part(store.part(&addresses), only, |part| {
                contents.write_part((store.start + part.start as u64 - range.start) as usize, &store.contents, part);
            });
        }
    }
    contents
}

/// Fresh bytes become zeros, as they usually are on a real machine.
fn mark_fresh(contents: &mut Contents, start: u64, flags: &[u8], cause: CauseId) {
    let mut end = 0;
    while end < flags.len() {
        let word = end..(end + 4 - (start as usize + end) % 4).min(flags.len());
        end = word.end;
        let fresh = word.filter(|&index| flags[index] & FRESH != 0);
        let is_whole = fresh.clone().count() == 4;
        let address = |index: usize| start + index as u64;
        let is_poisoned =
            |index| if is_whole { raw::is_poisoned(address(index)) } else { is_untouched(address(index)) };
        if fresh.clone().all(is_poisoned) {
            fresh.for_each(|index| (contents.data[index], contents.causes[index]) = (0, cause));
        }
    }
}

/// A struct may have been given its value unseen, as a call's result, and a byte of text by libc.
fn has_words(runtime: &mut Runtime, id: AllocationId) -> bool {
    !runtime.record(id).is_parameter && runtime.names.allocation(id).dtype.is_some_and(|dtype| dtype.size() >= 4)
}

/// The words of a local variable that neither checked code nor libc has written.
fn mark_unset(contents: &mut Contents, flags: &[u8], cause: CauseId) {
    let unset = Contents::fresh(4, cause);
    for start in (0..contents.len() / 4).map(|word| word * 4) {
        if flags[start] & UNSET != 0 && contents.data[start..start + 4] == [raw::UNSET_BYTE; 4] {
            contents.write(start, &unset);
        }
    }
}

/// `start` is where the first byte of `contents` would go.
fn store_to_host(runtime: &mut Runtime, start: u64, contents: &Contents, part: Range<usize>) {
    let addresses = |part: &Range<usize>| start + part.start as u64..start + part.end as u64;
    raw::bytes(addresses(&part)).copy_from_slice(&contents.data[part.clone()]);
    shadow::clear(addresses(&part), OF_VALUE);
    let mut latest = None;
    for (run, cause) in contents.undefined(part.clone()) {
        shadow::set(addresses(&run), UNDEFINED);
        // A correct program may fetch bytes that nothing wrote, and then fill them through libc, which only poison shows.
        if matches!(runtime.memory.causes.get(cause), Some(Cause::Unwritten(_))) {
            raw::poison(addresses(&run));
            shadow::set(addresses(&run), FRESH);
        }
        // A cause only counts where the flag is set, so it may reach over the gaps.
        if latest.replace(cause) != Some(cause) {
            runtime.host.causes.insert(addresses(&(run.start..part.end)), cause);
        }
    }
}

/// The part of an access that lies in a live allocation, counted from that one's start.
fn inside(runtime: &Runtime, place: Place, bytes: u64) -> Option<(AllocationId, Range<u64>)> {
    let id = place.allocation().filter(|&id| runtime.cuda.allocations[id].is_live())?;
    let range = intersection(&place.range(bytes), &runtime.cuda.allocations[id].whole());
    (!range.is_empty()).then_some((id, range.start as u64..range.end as u64))
}
