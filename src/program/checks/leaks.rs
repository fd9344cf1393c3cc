//! Looks for CUDA's allocations that no pointer leads to any more. Any word that could be a pointer counts as one.

use std::collections::BTreeSet;
use std::ops::Range;

use super::tell;
use crate::emulator::place_at;
use crate::explain::InProgram;
use crate::program::here::Here;
use crate::program::host::{raw, stack};
use crate::program::state::Runtime;
use crate::rules::{AllocationId, Space};

/// Called as `main` returns, while its variables still count. What is merely left for the exit to free is no leak.
pub fn report(runtime: &mut Runtime, here: &Here) {
    // After an error, the program may well have skipped its frees.
    if runtime.findings.has_error() || runtime.findings.report.has_failed_call {
        return;
    }
    for allocation in lost(runtime, here) {
        let Some(allocated_at) = runtime.cuda.allocations[allocation].allocated_at() else { continue };
        let record = runtime.record(allocation);
        let (at, holder) = record.repointed_at.map_or((allocated_at, record.allocated_in.clone()), |at| (at, None));
        tell::in_program(runtime, at, &InProgram::Leak { allocation, holder });
    }
}

pub fn lost(runtime: &Runtime, here: &Here) -> BTreeSet<AllocationId> {
    // Below the user's innermost frame lies what earlier functions left there.
    let Some(innermost) = here.frames.first() else { return BTreeSet::new() };
    let Some(stack_from) =
        runtime.debug.function(innermost.resumes_at).and_then(|it| it.lowest_address(innermost.base))
    else {
        return BTreeSet::new();
    };
    let is_users = |id: &AllocationId| runtime.memory.records.get(id).is_some_and(|it| it.allocated_in.is_some());
    let live = || runtime.cuda.allocations.iter().filter(|(_, it)| it.is_live() && it.space != Space::Host);
    let mut lost = BTreeSet::from_iter(live().map(|(id, _)| id).filter(is_users));
    if runtime.host.has_threads || runtime.debug.has_thread_locals {
        return BTreeSet::new();
    }
    let mut search = |bytes: &[u8]| {
        for word in bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)) {
            if lost.is_empty() {
                return;
            }
            let place = place_at(word, &runtime.cuda.allocations);
            place.and_then(|place| place.allocation()).map(|id| lost.remove(&id));
        }
    };
    let words_of = |range: Range<u64>| &*raw::bytes(range.start.next_multiple_of(8).min(range.end)..range.end);
    let on_host = std::iter::once(stack_from..stack::bounds().end).chain(runtime.debug.writable());
    on_host.chain(runtime.host.blocks.live()).for_each(|range| search(words_of(range)));
    for (allocation, record) in live().filter_map(|(id, it)| Some((it, runtime.memory.records.get(&id)?))) {
        record.address.iter().for_each(|&start| search(words_of(start..start + allocation.bytes as u64)));
        record.contents.iter().for_each(|contents| search(&contents.data));
    }
    runtime.memory.late.iter().for_each(|(_, store)| search(&store.contents.data));
    lost
}
