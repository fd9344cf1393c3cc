//! Every mistake, as data. `explain` words them.

use std::ops::Range;

use super::access::{Access, AllocationId, Intent, Operand, Pointer, Site, Type};
use super::allocation::Space;
use super::order::Ticket;
use super::platform::{BadLaunch, Shape};
use super::waits::Waiter;
use crate::array::DType;
use crate::backend::Location;

#[derive(Debug, Clone, PartialEq)]
pub enum Mistake {
    // Of a load, a store or one end of a copy.
    NullPointer(Access),
    UseAfterFree {
        access: Access,
        freed: AllocationId,
        freed_at: Site,
        then: AfterFree,
    },
    HostAccessToDeviceMemory {
        access: Access,
        allocation: AllocationId,
    },
    DeviceAccessToHostMemory {
        access: Access,
        allocation: AllocationId,
        works_here: bool,
    },
    HeapPointerInCopy {
        access: Access,
        allocation: AllocationId,
    },
    OutOfBounds {
        access: Access,
        allocation: AllocationId,
        then: Overrun,
    },
    Misaligned {
        access: Access,
        dtype: Type,
    },

    // Of order.
    Unordered {
        access: Access,
        with: Ticket,
        theirs: Intent,
    },
    /// Only a wait that CUDA does not promise orders the two.
    ImplicitSync {
        access: Access,
        with: Ticket,
        theirs: Intent,
        waited_at: Site,
        waiter: Waiter,
    },
    /// On a device without concurrent managed access.
    ManagedWhileBusy(Access),
    /// The driver may read a small pinned source before `writer` has run.
    EarlyUpload {
        from: Pointer,
        writer: Ticket,
    },
    /// `waited` is a call that usually waits for `user`, if there was one.
    HostFreeInUse {
        allocation: AllocationId,
        user: Ticket,
        waited: Option<(Site, Waiter)>,
    },
    UnregisterInUse {
        pointer: Pointer,
        user: Ticket,
    },

    // Of a call.
    EmptyAllocation(AllocationId),
    HeapExhausted {
        allocation: AllocationId,
        used_bytes: u64,
    },
    BadFree {
        pointer: Pointer,
        deallocator: Space,
        why: BadFree,
    },
    FreeWhileRegistered {
        allocation: AllocationId,
        registered_at: Site,
    },
    /// A call that names memory without touching it was given none.
    NoMemory {
        pointer: Pointer,
        why: Missing,
    },
    RegisterOfCudaMemory {
        pointer: Pointer,
        allocation: AllocationId,
    },
    RegisteredTwice {
        allocation: AllocationId,
        first_at: Site,
    },
    NotRegistered(Pointer),
    NotManaged {
        pointer: Pointer,
        allocation: AllocationId,
    },
    MemsetOfPageableMemory(Pointer),
    WrongDirection {
        /// The source's side and the destination's, as marked and as they are.
        marked: (Location, Location),
        real: (Location, Location),
        wrong_end: Pointer,
        is_refused: bool,
        /// The source, if both ends are wrong and nothing has been written to it.
        unwritten_source: Option<Pointer>,
        /// Something has been written to the destination.
        has_written_destination: bool,
    },
    OverlappingCopy {
        to: Pointer,
        from: Pointer,
        bytes: u64,
    },
    InvalidLaunch {
        shape: Shape,
        why: BadLaunch,
    },

    // The rest take knowledge of contents, types, names or a kernel's body, so a front end finds them.
    /// `bytes` is counted from the access's start, and was never written since `origin` was made.
    UninitializedRead {
        access: Access,
        bytes: Range<i64>,
        origin: AllocationId,
    },
    Reinterpreted {
        pointer: Pointer,
        allocation: AllocationId,
        declared: Type,
        used_as: Type,
    },
    CopyBetweenTypes {
        to: Pointer,
        from: Pointer,
        to_type: Type,
        from_type: Type,
    },
    NumbersAsPointer(Pointer),
    /// `bytes` is the number of elements at `counted`.
    ElementsForBytes {
        counted: Pointer,
        dtype: Type,
        bytes: u64,
        is_memset: bool,
        /// It sets one whole element of an array that has its values, as an update would.
        may_be_update: bool,
    },
    PartlyFilled {
        allocation: AllocationId,
        bytes: u64,
        needed_at: Site,
    },
    MemsetIsBytewise {
        to: Pointer,
        dtype: DType,
        value: i64,
    },
    IncompleteLaunch {
        shape: Shape,
        len: u64,
    },
    LostUpdates {
        counter: Pointer,
        threads: u64,
    },
    OverlappingArrays {
        written: Pointer,
        read: Pointer,
    },
    OverwritesFollowedPointer(Pointer),
    /// A kernel that cannot be seen into is given a null pointer by name.
    NullArgument(Pointer),
    /// `fresh` was allocated into one copy of a null pointer, and `other` is another.
    CopyStillNull {
        fresh: AllocationId,
        other: Operand,
        used_at: Site,
    },
    /// `fresh` was allocated into one copy of a pointer, and `other` still points at the old memory.
    CopyStillOld {
        fresh: AllocationId,
        other: Operand,
        used_at: Site,
    },
    Leak {
        allocation: AllocationId,
        how: Loss,
    },
    /// The pattern around a guarded allocation changed, `offset` bytes from its start.
    GuardChanged {
        allocation: AllocationId,
        offset: i64,
    },
    /// A kernel that was given these guarded allocations faulted.
    GuardHit(Vec<AllocationId>),
}

/// What a use of freed memory usually does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AfterFree {
    StillInHostHeap,
    StillMapped,
    Refused,
    Unknown,
}

/// What an access outside its allocation usually does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overrun {
    Refused,
    RefusedUnlessAllocated,
    InHostMemory,
    KernelInPadding,
    HostInPadding,
    InDeviceMemory { neighbour: Option<AllocationId> },
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadFree {
    NeverAllocated,
    Variable(AllocationId),
    Again { first_at: Site, may_be_reused: bool },
    WrongDeallocator(AllocationId),
    Interior(AllocationId),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Missing {
    Null,
    Freed(Site),
    Outside(AllocationId),
}

/// How the last pointer to an allocation was lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    Repointed(Operand),
    HolderFreed(AllocationId),
    HolderOverwritten(AllocationId),
}
