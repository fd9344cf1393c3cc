//! Memory that a reported mistake kept from being written. To use it is only a consequence, and is not reported again.
//!
//! That is known only of an allocation as a whole, so it could hide a second mistake there. The report says so.

use super::memory;
use crate::device::lints;
use crate::emulator::place_of;
use crate::program::state::Runtime;
use crate::rules::{AllocationId, Site};

/// A larger allocation holds data, and is not searched for pointers.
const MOST_SEARCHED_BYTES: u64 = 1 << 20;

pub fn leave_unwritten(runtime: &mut Runtime, at: Site, allocations: impl IntoIterator<Item = AllocationId>) {
    for id in allocations {
        runtime.record(id).left_unwritten_by.get_or_insert(at);
    }
}

/// For a mistake that the program turns out to deal with.
pub fn withdraw(runtime: &mut Runtime, at: Site) {
    for record in runtime.memory.records.values_mut() {
        record.left_unwritten_by.take_if(|by| *by == at);
    }
}

/// What a kernel could write if it is given these: they, and what pointers in them lead to.
pub fn reachable(runtime: &Runtime, given: impl Iterator<Item = AllocationId>) -> Vec<AllocationId> {
    let allocations = &runtime.cuda.allocations;
    let pointers_in = |id| {
        let words = (allocations[id].bytes as u64 <= MOST_SEARCHED_BYTES).then(|| memory::words(runtime, id));
        words.into_iter().flatten().filter_map(|word| place_of(word, allocations)?.allocation())
    };
    let reached = lints::reachable(&runtime.cuda, given, pointers_in);
    reached.filter(|&id| allocations[id].is_live() && !runtime.is_elsewhere(id)).collect()
}

/// True if an undefined value that comes from the allocation is put down to an earlier mistake.
pub fn excuses(runtime: &mut Runtime, origin: AllocationId) -> bool {
    let Some(by) = runtime.record(origin).left_unwritten_by else { return false };
    let scene = runtime.scene();
    let (name, site) = (scene.name(origin), scene.site(by));
    runtime
        .findings
        .lapse(format!("The undefined values in `{name}` are put down to the mistake at {site}, and not reported."));
    true
}

/// True if a kernel has faulted, after which no call or launch does anything.
pub fn follows_fault(runtime: &mut Runtime) -> bool {
    let has_faulted = runtime.cuda.errors.sticky_error().is_some();
    if has_faulted {
        runtime.findings.lapse(
            "Values and pointers that are unset after the kernel's fault are put down to it, and not reported.".into(),
        );
    }
    has_faulted
}
