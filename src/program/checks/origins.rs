//! For a bad access that is sure to be a mistake: the earlier line that set it up, where the evidence shows one.

use std::collections::BTreeSet;

use super::{places, tell};
use crate::emulator::Run;
use crate::explain::{InProgram, Undersized};
use crate::program::debug::Function;
use crate::program::here::Here;
use crate::program::host::stack;
use crate::program::source::element_in;
use crate::program::state::Runtime;
use crate::rules::{AllocationId, Site, Type};

/// True if an overrun at `used_at`, as far as the byte `end`, is the fault of the allocation's size.
pub fn undersized(runtime: &mut Runtime, allocation: AllocationId, end: i64, used_at: Site) -> bool {
    if runtime.record(allocation).is_undersized {
        return true;
    }
    let (Some(at), Some(why)) =
        (runtime.cuda.allocations[allocation].allocated_at(), why_undersized(runtime, allocation, end, used_at))
    else {
        return false;
    };
    runtime.record(allocation).is_undersized = true;
    runtime.suspects.has_skipped_work = true;
    tell::in_program(runtime, at, &InProgram::Undersized { allocation, why, used_at });
    true
}

fn why_undersized(runtime: &Runtime, id: AllocationId, end: i64, used_at: Site) -> Option<Undersized> {
    let (name, bytes) = (runtime.names.allocation(id), runtime.cuda.allocations[id].bytes);
    let size = runtime.memory.records.get(&id)?.size_text.as_deref().filter(|_| end > bytes)?;
    let element_bytes = name.dtype.map(Type::size).map(|size| size as i64);
    if size == format!("sizeof({})", name.name) && bytes == 8 {
        Some(Undersized::SizeOfPointer)
    } else if let Some(counted) = element_in(size) {
        let is_narrower = (counted.size() as i64) < element_bytes?;
        (is_narrower && end * counted.size() as i64 == bytes * element_bytes?).then_some(Undersized::OtherType(counted))
    } else {
        let element_bytes = element_bytes.filter(|&it| it > 1 && !runtime.source.has_sizeof_in(size))?;
        let is_count = end == bytes * element_bytes || runtime.source.loops_up_to(used_at, size);
        is_count.then_some(Undersized::Elements)
    }
}

/// True if the null pointer that `here` uses has the name of another, whose function took its allocation with it.
pub fn hidden_variable(runtime: &mut Runtime, here: &Here, lost: &BTreeSet<AllocationId>) -> bool {
    let is_namesake = |&&id: &&AllocationId| {
        let is_ours = |it: &Function| runtime.memory.records[&id].allocated_in.as_ref() == Some(&it.name);
        !here.function(&runtime.debug).is_some_and(is_ours)
            && runtime.memory.records[&id].is_into_local
            && runtime.source.mentions(here.at, &runtime.names.allocation(id).name)
    };
    let Some(&allocation) = lost.iter().find(is_namesake) else { return false };
    let function = runtime.record(allocation).allocated_in.clone().unwrap_or_default();
    let at = runtime.cuda.allocations[allocation].allocated_at().unwrap_or(here.at);
    tell::in_program(runtime, at, &InProgram::AllocatedIntoNamesake { allocation, function, used_at: here.at });
    true
}

/// True if a kernel got to `address`, which is in the host memory `target`, through a pointer that a copy brought along.
pub fn shallow_copy(runtime: &mut Runtime, run: &Run, target: AllocationId, offset: i64, used_at: Site) -> bool {
    /// How far past a pointer into memory of no known size the kernel may have been.
    const REACH_BYTES: u64 = 1024;
    let start = places::address_of(runtime, target);
    let pointers = match runtime.is_elsewhere(target) {
        true => (offset as u64).saturating_sub(REACH_BYTES)..offset as u64 + 1,
        false => start..start + runtime.cuda.allocations[target].bytes as u64,
    };
    let carried = run.touched.iter().find_map(|touched| {
        let at = runtime.memory.records.get(&touched.id)?.uploaded_at?;
        let mut words = touched.bytes.data.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        words.any(|word| pointers.contains(&word)).then_some((touched.id, at))
    });
    let Some((holder, at)) = carried else { return false };
    // The program's own image has no other nameless data that a struct would point to.
    let is_in_image = runtime.is_elsewhere(target) && stack::library_base(offset as u64) == runtime.debug.base;
    let mistake = match is_in_image && runtime.source.mentions_any(&["virtual"]) {
        true => InProgram::CopiedVirtualObject { holder, used_at },
        false => InProgram::ShallowCopy { holder, target, used_at },
    };
    tell::in_program(runtime, at, &mistake);
    true
}
