//! Which words go with which mistake.

use super::finding::{Finding, Words, classify};
use super::names::Scene;
use super::{access, calls, contents, launches, order};
use crate::rules::{Direction, Mistake, Site};

pub fn explain(scene: Scene, at: Site, mistake: &Mistake) -> Finding {
    let (kind, severity) = classify(mistake);
    let Words { message, fix } = words(scene, mistake);
    Finding { kind, severity, at, message, fix, source: None }
}

fn words(scene: Scene, mistake: &Mistake) -> Words {
    use Mistake::*;
    match *mistake {
        NullPointer(access) => access::null_pointer(scene, &access),
        UseAfterFree { access, freed_at, then, .. } => access::use_after_free(scene, &access, freed_at, then),
        HostAccessToDeviceMemory { access, allocation } => {
            access::host_access_to_device_memory(scene, &access, allocation)
        }
        DeviceAccessToHostMemory { access, allocation, works_here } => {
            access::device_access_to_host_memory(scene, &access, allocation, works_here)
        }
        HeapPointerInCopy { access, allocation } => access::heap_pointer_in_copy(scene, &access, allocation),
        OutOfBounds { access, allocation, then } => access::out_of_bounds(scene, &access, allocation, then),
        Misaligned { access, dtype } => access::misaligned(scene, &access, dtype),
        GuardChanged { allocation, offset } => access::guard_changed(scene, allocation, offset),
        GuardHit(ref passed) => access::guard_hit(scene, passed),

        Unordered { access, with, theirs } => order::unordered(scene, &access, with, theirs),
        OrderedByHabit { access, with, theirs, waited_at, waiter } => {
            order::ordered_by_habit(scene, &access, with, theirs, (waited_at, waiter))
        }
        ManagedWhileBusy(access) => order::managed_while_busy(scene, &access),
        EarlyUpload { from, writer } => order::early_upload(scene, from, writer),
        HostFreeInUse { allocation, user, waited } => order::host_free_in_use(scene, allocation, user, waited),
        UnregisterInUse { pointer, user } => order::unregister_in_use(scene, pointer, user),

        EmptyAllocation(allocation) => calls::empty_allocation(scene, allocation),
        HeapExhausted { allocation, used_bytes } => calls::heap_exhausted(scene, allocation, used_bytes),
        BadFree { pointer, deallocator, why } => calls::bad_free(scene, pointer, deallocator, why),
        FreeWhileRegistered { allocation, registered_at } => {
            calls::free_while_registered(scene, allocation, registered_at)
        }
        NoMemory { pointer, why } => calls::no_memory(scene, pointer, why),
        RegisterOfCudaMemory { pointer, allocation } => calls::register_of_cuda_memory(scene, pointer, allocation),
        RegisteredTwice { allocation, first_at } => calls::registered_twice(scene, allocation, first_at),
        NotRegistered(pointer) => calls::not_registered(scene, pointer),
        NotManaged { pointer, allocation } => calls::not_managed(scene, pointer, allocation),
        MemsetOfPageableMemory(pointer) => calls::memset_of_pageable_memory(scene, pointer),
        WrongDirection { marked, real, wrong_end, is_refused, unwritten_source } => {
            let directions = [marked, real].map(|(from, to)| Direction::between(from, to));
            calls::wrong_direction(scene, directions, wrong_end, is_refused, unwritten_source)
        }
        OverlappingCopy { to, from, bytes } => calls::overlapping_copy(scene, to, from, bytes),

        InvalidLaunch { shape, why } => launches::invalid_launch(shape, why),
        IncompleteLaunch { shape, len } => launches::incomplete_launch(shape, len),
        LostUpdates { counter, threads } => launches::lost_updates(scene, counter, threads),
        OverlappingArrays { written, read } => launches::overlapping_arrays(scene, written, read),
        OverwritesFollowedPointer(written) => launches::overwrites_followed_pointer(scene, written),
        NullArgument(pointer) => launches::null_argument(scene, pointer),

        UninitializedRead { access, ref bytes, origin } => contents::uninitialized_read(scene, &access, bytes, origin),
        Reinterpreted { pointer, allocation, declared, used_as } => {
            contents::reinterpreted(scene, pointer, allocation, declared, used_as)
        }
        CopyBetweenTypes { to, from, to_type, from_type } => {
            contents::copy_between_types(scene, (to, to_type), (from, from_type))
        }
        NumbersAsPointer(slot) => contents::numbers_as_pointer(scene, slot),
        ElementsForBytes { counted, dtype, bytes, is_memset, .. } => {
            contents::elements_for_bytes(scene, counted, dtype, bytes, is_memset)
        }
        PartlyFilled { allocation, bytes, needed_at } => contents::partly_filled(scene, allocation, bytes, needed_at),
        MemsetIsBytewise { to, dtype, value } => contents::memset_is_bytewise(scene, to, dtype, value),
        CopyStillNull { fresh, other, used_at } => contents::copy_still_null(scene, fresh, other, used_at),
        CopyStillOld { fresh, other, used_at } => contents::copy_still_old(scene, fresh, other, used_at),
        Leak { allocation, how } => contents::leak(scene, allocation, how),
    }
}
