//! For a bad access that is sure to be a mistake: the earlier line that set it up, where the evidence shows one.

use super::{consequences, places, tell};
use crate::emulator::Run;
use crate::explain::{InProgram, Undersized};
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
    consequences::leave_unwritten(runtime, at, [allocation]);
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
        let mut loaded = runtime.device.memory.words(touched.id, &touched.read);
        loaded.any(|(_, word)| pointers.contains(&word)).then_some((touched.id, at))
    });
    let Some((holder, at)) = carried else { return false };
    let mistake = match runtime.is_elsewhere(target) && runtime.debug.is_in_virtual_table(offset as u64) {
        true => InProgram::CopiedVirtualObject { holder, used_at },
        false => InProgram::ShallowCopy { holder, target, used_at },
    };
    tell::in_program(runtime, at, &mistake);
    true
}
