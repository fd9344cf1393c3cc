//! A program's mistakes as data, with the kind of each and the other lines that it involves.

use crate::explain::finding::FindingKind;
use crate::explain::names::Scene;
use crate::rules::{AllocationId, Intent, Pointer, Site, Ticket, Type};

#[derive(Debug, Clone)]
pub enum InProgram {
    /// The pointer that `fresh` was allocated into pointed at `old` until then.
    AllocatedOver {
        fresh: AllocationId,
        old: AllocationId,
    },
    /// An allocator was given the host's stand-in for a `__device__` pointer.
    AllocatedIntoVariable {
        variable: AllocationId,
        used_at: Site,
    },
    AllocatedIntoParameter {
        parameter: String,
        function: String,
        used_at: Site,
    },
    /// Into a local variable of `function`, and not into the pointer of the same name that is used later.
    AllocatedIntoNamesake {
        allocation: AllocationId,
        function: String,
        used_at: Site,
    },
    /// Its size is zero, and its value is the allocation's size.
    SwappedMemset(AllocationId),
    /// The host uses a `__device__` or `__constant__` variable directly.
    StandIn {
        variable: AllocationId,
        intent: Intent,
    },
    /// Its name, or its address on the host, is passed where device memory is wanted.
    VariableAsPointer(AllocationId),
    NotASymbol {
        pointer: Pointer,
        function: &'static str,
    },
    NarrowPitch {
        pointer: Pointer,
        pitch: u64,
        width: u64,
    },
    /// `what` is "stream" or "event".
    DestroyedHandle {
        what: &'static str,
        destroyed_at: Site,
    },
    /// `failure` is the error's name and description, and `why` what led to it, if that is known.
    IgnoredFailure {
        function: &'static str,
        failure: String,
        why: Option<String>,
        is_out_of_memory: bool,
    },
    StaleError {
        failure: String,
        function: &'static str,
        failed_at: Site,
        launched_at: Site,
    },
    WaitForUnrecordedEvent {
        used_at: Site,
        other: Ticket,
    },
    /// `cudaEventElapsedTime` comes before anything has waited for the event.
    TimedTooEarly,
    /// An asynchronous upload from pageable memory, which a host function before it in the stream writes.
    StagedBeforeHostFunction {
        pointer: Pointer,
        function: Ticket,
    },
    /// Two host threads queue work on it, in no set order, and one of them overwrites it.
    SharedByThreads {
        allocation: AllocationId,
        other: Ticket,
    },
    UsedBeforeAllocated {
        allocation: AllocationId,
        made: Ticket,
    },
    FreedOutOfOrder {
        allocation: AllocationId,
        user: Ticket,
    },
    /// A destructor freed it at the finding's own line.
    FreedByDestructor {
        allocation: AllocationId,
        destructor: String,
        called_at: Option<Site>,
        used_at: Site,
    },
    /// `holder` is the function whose return lost it, if an assignment did not.
    Leak {
        allocation: AllocationId,
        holder: Option<String>,
    },
    HostStackOverflow,
    /// A function of libc, or the like, crashed on an address in it.
    DevicePointerInLibrary(AllocationId),
    Undersized {
        allocation: AllocationId,
        why: Undersized,
        used_at: Site,
    },
    /// The copy into `holder` carried a pointer to the host memory `target`.
    ShallowCopy {
        holder: AllocationId,
        target: AllocationId,
        used_at: Site,
    },
    CopiedVirtualObject {
        holder: AllocationId,
        used_at: Site,
    },
}

/// What an allocation's size was, in place of its bytes.
#[derive(Debug, Clone, Copy)]
pub enum Undersized {
    Elements,
    SizeOfPointer,
    /// The `sizeof` of this, which is narrower than its elements.
    OtherType(Type),
}

pub fn kind(mistake: &InProgram) -> FindingKind {
    use {FindingKind as Kind, InProgram::*};
    match mistake {
        AllocatedOver { .. } | AllocatedIntoParameter { .. } | AllocatedIntoNamesake { .. } => Kind::PointerRepointed,
        SwappedMemset(_) => Kind::ShortCopy,
        AllocatedIntoVariable { .. } => Kind::NullPointer,
        StandIn { .. } | VariableAsPointer(_) | DevicePointerInLibrary(_) => Kind::HostAccessToDeviceMemory,
        ShallowCopy { .. } | CopiedVirtualObject { .. } => Kind::DeviceAccessToHostMemory,
        IgnoredFailure { is_out_of_memory: true, .. } => Kind::OutOfMemory,
        NotASymbol { .. } | NarrowPitch { .. } | IgnoredFailure { .. } => Kind::InvalidArgument,
        DestroyedHandle { .. } | FreedByDestructor { .. } => Kind::UseAfterFree,
        StaleError { .. } => Kind::StaleError,
        WaitForUnrecordedEvent { .. } | UsedBeforeAllocated { .. } | FreedOutOfOrder { .. } => Kind::MissingSync,
        TimedTooEarly | StagedBeforeHostFunction { .. } | SharedByThreads { .. } => Kind::MissingSync,
        Leak { .. } => Kind::Leak,
        HostStackOverflow | Undersized { .. } => Kind::OutOfBounds,
    }
}

pub fn related(scene: Scene, mistake: &InProgram) -> Vec<(Site, &'static str)> {
    use InProgram::*;
    let made = |id: AllocationId, label| Vec::from_iter(scene.allocations[id].allocated_at().map(|at| (at, label)));
    match *mistake {
        AllocatedOver { old, .. } => made(old, "it pointed here before"),
        AllocatedIntoVariable { used_at, .. } => vec![(used_at, "it is still null here")],
        AllocatedIntoParameter { used_at, .. } => vec![(used_at, "the caller's pointer is used here")],
        AllocatedIntoNamesake { used_at, .. } => vec![(used_at, "the other is used here")],
        DestroyedHandle { destroyed_at, .. } => vec![(destroyed_at, "destroyed here")],
        StaleError { failed_at, .. } => vec![(failed_at, "the error comes from here")],
        WaitForUnrecordedEvent { used_at, other } => {
            vec![(other.queued_at, "this is not waited for"), (used_at, "this may come too early")]
        }
        Undersized { used_at, .. } => vec![(used_at, "this goes past its end")],
        ShallowCopy { used_at, .. } | CopiedVirtualObject { used_at, .. } => vec![(used_at, "the kernel faults here")],
        UsedBeforeAllocated { allocation, .. } | Leak { allocation, .. } | DevicePointerInLibrary(allocation) => {
            made(allocation, "allocated here")
        }
        StagedBeforeHostFunction { function, .. } => vec![(function.queued_at, "this queues the function")],
        SharedByThreads { other, .. } => vec![(other.queued_at, "the other thread uses it here")],
        FreedOutOfOrder { user, .. } => vec![(user.queued_at, "this may still use it")],
        FreedByDestructor { called_at, used_at, .. } => {
            called_at.map(|at| (at, "the object ends here")).into_iter().chain([(used_at, "used again here")]).collect()
        }
        StandIn { .. } | VariableAsPointer(_) | NotASymbol { .. } | NarrowPitch { .. } => Vec::new(),
        IgnoredFailure { .. } | HostStackOverflow | SwappedMemset(_) | TimedTooEarly => Vec::new(),
    }
}
