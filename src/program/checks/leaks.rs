//! Looks for CUDA's allocations that no pointer leads to any more. Any word that could be a pointer counts as one.

use std::collections::BTreeSet;

use super::tell;
use crate::emulator::place_at;
use crate::explain::InProgram;
use crate::program::here::Here;
use crate::program::host::{raw, stack};
use crate::program::state::Runtime;
use crate::rules::{AllocationId, Place, Space};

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
        let record = runtime.record(allocation);
        let (at, holder) = record.repointed_at.map_or((allocated_at, record.allocated_in.clone()), |at| (at, None));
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
    let is_users = |id: &AllocationId| runtime.memory.records.get(id).is_some_and(|it| it.allocated_in.is_some());
    let live = || runtime.cuda.allocations.iter().filter(|(_, it)| it.is_live() && it.space != Space::Host);
    let mut lost = BTreeSet::from_iter(live().map(|(id, _)| id).filter(is_users));
    // A variable-length array is gone before its function's return is seen, but counts as its other variables do.
    if let Some(frame) = innermost.filter(|_| lowest.is_none()) {
        let records = &runtime.memory.records;
        lost.retain(|id| records[id].in_array_of != Some(frame.base) || records[id].repointed_at.is_some());
    }
    on_host.extend(live().filter_map(|(id, allocation)| {
        let start = runtime.memory.records.get(&id)?.address?;
        Some(start..start + allocation.bytes as u64)
    }));
    let on_device = runtime.cuda.allocations.iter().filter(|(_, it)| it.is_live());
    let on_device = on_device.flat_map(|(id, _)| runtime.device.memory.own_words(id));
    let mut words = on_host.into_iter().flat_map(raw::words).chain(on_device);
    words.any(|word| {
        if let Some(id) = place_at(word, &runtime.cuda.allocations).and_then(Place::allocation) {
            lost.remove(&id);
        }
        lost.is_empty()
    });
    lost
}
