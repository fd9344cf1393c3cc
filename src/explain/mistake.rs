//! Explains a `rules::Mistake`: its kind and severity, the function that words it, and the other places that it
//! involves.
//!
//! The wording itself is in `access`, `calls` and `contents`. Every match here is exhaustive but that of `related`, so
//! the compiler points to what a new mistake needs.

use super::finding::{Finding, FindingKind, Severity, Words};
use super::names::Scene;
use super::{access, calls, contents};
use crate::rules::{Agent, AllocationId, Allocations, BadFree, Direction, Missing, Mistake, Site};

pub fn explain(scene: Scene, at: Site, mistake: &Mistake) -> Finding {
    let (kind, severity) = classify(mistake);
    let Words { message, fix, cure } = words(scene, at, mistake);
    Finding { kind, severity, at, message, fix, cure, source: None }
}

pub fn classify(mistake: &Mistake) -> (FindingKind, Severity) {
    use FindingKind as Kind;
    use Severity::{Error, Warning};
    let warning_if = |may_be_right| if may_be_right { Warning } else { Error };
    match *mistake {
        Mistake::NullPointer(_) | Mistake::NoMemory { why: Missing::Null, .. } => (Kind::NullPointer, Error),
        Mistake::EmptyAllocation(_) | Mistake::NullArgument(_) => (Kind::NullPointer, Warning),
        Mistake::UseAfterFree { .. } | Mistake::NoMemory { why: Missing::Freed(_), .. } => (Kind::UseAfterFree, Error),
        Mistake::HostAccessToDeviceMemory { .. } => (Kind::HostAccessToDeviceMemory, Error),
        Mistake::DeviceAccessToHostMemory { works_here, .. } => {
            (Kind::DeviceAccessToHostMemory, warning_if(works_here))
        }
        Mistake::MemsetOfPageableMemory(_) => (Kind::DeviceAccessToHostMemory, Error),
        Mistake::HeapPointerInCopy { .. } => (Kind::HeapPointerInCopy, Error),
        Mistake::OutOfBounds { .. }
        | Mistake::NoMemory { why: Missing::Outside(_), .. }
        | Mistake::GuardChanged { .. }
        | Mistake::GuardHit(_) => (Kind::OutOfBounds, Error),
        Mistake::Misaligned { access, .. } => (Kind::MisalignedAccess, warning_if(access.agent != Agent::Kernel)),
        Mistake::Unordered { .. } | Mistake::ManagedWhileBusy(_) => (Kind::MissingSync, Error),
        Mistake::ImplicitSync { .. } | Mistake::EarlyUpload { .. } | Mistake::UnregisterInUse { .. } => {
            (Kind::MissingSync, Warning)
        }
        Mistake::HostFreeInUse { waited, .. } => (Kind::MissingSync, warning_if(waited.is_some())),
        Mistake::HeapExhausted { .. } => (Kind::HeapExhausted, Error),
        Mistake::BadFree { why: BadFree::Again { .. }, .. } => (Kind::DoubleFree, Error),
        Mistake::BadFree { .. } | Mistake::NotRegistered(_) => (Kind::InvalidFree, Error),
        Mistake::FreeWhileRegistered { .. } => (Kind::InvalidFree, Warning),
        Mistake::RegisterOfCudaMemory { .. } | Mistake::RegisteredTwice { .. } => (Kind::AlreadyRegistered, Error),
        Mistake::NotManaged { .. } => (Kind::NotManaged, Error),
        Mistake::WrongDirection { .. } => (Kind::WrongDirection, Error),
        Mistake::OverlappingCopy { .. }
        | Mistake::LostUpdates { .. }
        | Mistake::OverlappingArrays { .. }
        | Mistake::OverwritesFollowedPointer(_) => (Kind::DataRace, Error),
        Mistake::InvalidLaunch { .. } => (Kind::InvalidLaunch, Error),
        Mistake::UninitializedRead { .. } => (Kind::UninitializedRead, Error),
        // Looking at an object's bytes, or carving objects out of bytes, is allowed in C++.
        Mistake::Reinterpreted { declared, used_as, .. } => {
            (Kind::TypeMismatch, warning_if(declared.size().min(used_as.size()) == 1))
        }
        Mistake::CopyBetweenTypes { .. } | Mistake::NumbersAsPointer(_) => (Kind::TypeMismatch, Error),
        Mistake::ElementsForBytes { may_be_update, .. } => (Kind::ShortCopy, warning_if(may_be_update)),
        Mistake::PartlyFilled { .. } => (Kind::ShortCopy, Error),
        Mistake::MemsetIsBytewise { .. } => (Kind::MemsetIsBytewise, Warning),
        Mistake::IncompleteLaunch { .. } => (Kind::IncompleteLaunch, Error),
        Mistake::CopyStillNull { .. } | Mistake::CopyStillOld { .. } => (Kind::PointerRepointed, Error),
        Mistake::Leak { .. } => (Kind::Leak, Warning),
    }
}

fn words(scene: Scene, at: Site, mistake: &Mistake) -> Words {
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

        Unordered { access, with, theirs } => access::unordered(scene, &access, with, theirs),
        ImplicitSync { access, with, theirs, waited_at, waiter } => {
            access::ordered_without_promise(scene, &access, with, theirs, (waited_at, waiter))
        }
        ManagedWhileBusy(access) => access::managed_while_busy(scene, &access),
        EarlyUpload { from, writer } => access::early_upload(scene, from, writer),
        HostFreeInUse { allocation, user, waited } => access::host_free_in_use(scene, allocation, user, waited),
        UnregisterInUse { pointer, user } => access::unregister_in_use(scene, pointer, user),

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
        WrongDirection { marked, real, wrong_end, is_refused, unwritten_source, has_written_destination } => {
            let directions = [marked, real].map(|(from, to)| Direction::between(from, to));
            calls::wrong_direction(
                scene,
                at,
                directions,
                wrong_end,
                is_refused,
                unwritten_source,
                has_written_destination,
            )
        }
        OverlappingCopy { to, from, bytes } => calls::overlapping_copy(scene, to, from, bytes),

        InvalidLaunch { shape, why } => calls::invalid_launch(scene, shape, why),
        IncompleteLaunch { shape, len } => calls::incomplete_launch(scene, shape, len),
        LostUpdates { counter, threads } => calls::lost_updates(scene, counter, threads),
        OverlappingArrays { written, read } => calls::overlapping_arrays(scene, written, read),
        OverwritesFollowedPointer(written) => calls::overwrites_followed_pointer(scene, written),
        NullArgument(pointer) => calls::null_argument(scene, pointer),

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

/// The other places that a mistake involves, each with a label.
pub fn related(mistake: &Mistake, allocations: &Allocations) -> Vec<(Site, &'static str)> {
    use Mistake::*;
    let allocated = |id: AllocationId| allocations[id].allocated_at().map(|at| (at, "allocated here"));
    let places = match *mistake {
        UseAfterFree { freed, freed_at, .. } => [Some((freed_at, "freed here")), allocated(freed)],
        NoMemory { why: Missing::Freed(at), .. } => [Some((at, "freed here")), None],
        Mistake::BadFree { why: self::BadFree::Again { first_at, .. }, pointer, .. } => {
            [Some((first_at, "first freed here")), pointer.place.allocation().and_then(allocated)]
        }
        Mistake::BadFree { pointer, .. } | WrongDirection { wrong_end: pointer, .. } => {
            [pointer.place.allocation().and_then(allocated), None]
        }
        HostAccessToDeviceMemory { allocation, .. }
        | DeviceAccessToHostMemory { allocation, .. }
        | HeapPointerInCopy { allocation, .. }
        | OutOfBounds { allocation, .. }
        | RegisterOfCudaMemory { allocation, .. }
        | NotManaged { allocation, .. }
        | UninitializedRead { origin: allocation, .. }
        | Leak { allocation, .. } => [allocated(allocation), None],
        Unordered { with: work, .. }
        | ImplicitSync { with: work, .. }
        | EarlyUpload { writer: work, .. }
        | HostFreeInUse { user: work, .. }
        | UnregisterInUse { user: work, .. } => [Some((work.queued_at, "that work is queued here")), None],
        FreeWhileRegistered { registered_at: at, .. } | RegisteredTwice { first_at: at, .. } => {
            [Some((at, "registered here")), None]
        }
        PartlyFilled { needed_at, .. } => [Some((needed_at, "the rest is needed here")), None],
        _ => [None, None],
    };
    places.into_iter().flatten().collect()
}
