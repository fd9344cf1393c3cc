//! Looks for CUDA's allocations that no pointer leads to any more. Any word that could be a pointer counts as one.

use std::collections::BTreeSet;

use super::{memory, tell};
use crate::emulator::place_at;
use crate::explain::InProgram;
use crate::program::here::Here;
use crate::program::host::{raw, stack};
use crate::program::state::Runtime;
use crate::rules::{AllocationId, Space};

/// Called as `main` returns, at an `exit` and at a reset of the device, while the callers' variables still count. What
/// is merely left for those to free is no leak.
pub fn report(runtime: &mut Runtime, here: &Here) {
    // A fault has ended every allocation.
    if runtime.cuda.errors.sticky_error().is_some() {
        return;
    }
    let mut lost = lost(runtime, here);
    lost.retain(|id| !runtime.memory.records[id].is_loss_explained);
    if !lost.is_empty() && runtime.findings.has_error() && runtime.findings.report.has_failed_call {
        let why = "Allocations that were lost are not reported, since the program may have skipped its frees when a call failed.";
        return runtime.findings.lapse(why.into());
    }
    for allocation in lost {
        let Some(allocated_at) = runtime.cuda.allocations[allocation].allocated_at() else { continue };
        let (at, holder) = match runtime.record(allocation).repointed_at {
            Some(at) => (at, None),
            None => (allocated_at, runtime.allocated_in(allocation)),
        };
        tell::in_program(runtime, at, &InProgram::Leak { allocation, holder });
    }
}

pub fn lost(runtime: &mut Runtime, here: &Here) -> BTreeSet<AllocationId> {
    // Below the user's innermost frame lies what earlier functions left there.
    let innermost = here.frames.first().filter(|_| !here.is_in_library);
    let lowest = innermost.and_then(|frame| runtime.debug.function(frame.resumes_at)?.lowest_address(frame.base));
    let mut on_host =
        vec![lowest.unwrap_or(stack::bounds().start)..stack::bounds().end, runtime.threads.own().thread_locals.clone()];
    on_host.extend(
        runtime.threads.others().flat_map(|it| [stack::mapped_part(it.stack.clone()), it.thread_locals.clone()]),
    );
    on_host.extend(runtime.debug.writable().chain(runtime.host.blocks.live()));

    let runtime = &*runtime;
    let is_users = |id: &AllocationId| runtime.memory.records.get(id).is_some_and(|it| it.is_users);
    let live = || runtime.cuda.allocations.iter().filter(|(_, it)| it.is_live() && it.space != Space::Host);
    let mut lost = BTreeSet::from_iter(live().map(|(id, _)| id).filter(is_users));
    // A variable-length array is gone before its function's return is seen, but counts as its other variables do.
    if let Some(frame) = innermost.filter(|_| lowest.is_none()) {
        let records = &runtime.memory.records;
        lost.retain(|id| records[id].in_array_of != Some(frame.base) || records[id].repointed_at.is_some());
    }
    // Every live allocation is searched, so what only a lost one points to is no further leak.
    let in_cuda = runtime.cuda.allocations.iter().filter(|(_, it)| it.is_live());
    let words = on_host.into_iter().flat_map(raw::words).chain(in_cuda.flat_map(|(id, _)| memory::words(runtime, id)));
    let mut held = words.filter_map(|word| place_at(word, &runtime.cuda.allocations)?.allocation());
    while !lost.is_empty()
        && let Some(id) = held.next()
    {
        lost.remove(&id);
    }
    lost
}
