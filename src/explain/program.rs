//! The mistakes that only a whole program can make: their data, kinds, related lines and messages.

use super::cure::Cure;
use super::finding::{FindingKind, Severity, Words};
use super::libraries::InLibrary;
use super::names::{Scene, deallocator};
use super::textures::InTexture;
use crate::rules::{AllocationId, Intent, Pointer, Site, StreamId, Ticket, Type};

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
    /// The allocation went into a local variable of `function`, which shadows the pointer that is used later.
    AllocatedIntoNamesake {
        allocation: AllocationId,
        function: String,
        used_at: Site,
    },
    /// A memset whose value and size are swapped: the size is zero, and the value is the allocation's size.
    SwappedMemset(AllocationId),
    /// The host uses a `__device__` or `__constant__` variable directly.
    StandIn {
        variable: AllocationId,
        intent: Intent,
    },
    /// A `__device__` variable's name, or its address on the host, is passed where device memory is wanted.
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
    InChildren(super::children::InChildren),
    InLaunch(super::launches::InLaunch),
    OnHost(super::host::OnHost),
    InTexture(InTexture),
    /// A copy in rows into the allocation gives as its width the number of elements, which have this size.
    WidthInElements {
        allocation: AllocationId,
        width: u64,
        element_bytes: u64,
    },
    /// The array of a launch's arguments has only `given` entries.
    TooFewArguments {
        kernel: String,
        given: u64,
        wanted: u64,
    },
    CallInHostFunction(&'static str),
    /// The handle of a CUDA array is passed where memory is wanted.
    ArrayAsPointer(Pointer),
    /// Along `axis`, which counts the bytes of a row, rows or slices, a copy reaches as far as `wanted`.
    OutsideArray {
        array: AllocationId,
        axis: usize,
        wanted: u64,
        has: u64,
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
    /// A wait for an event that has no record, or whose `record` does not come after the `other` work.
    IdleWait {
        used_at: Site,
        other: Ticket,
        record: Option<(Site, StreamId)>,
    },
    /// `cudaEventElapsedTime` comes before anything has waited for the event.
    TimedTooEarly,
    /// An asynchronous upload from pageable memory, which a host function before it in the stream writes.
    StagedBeforeHostFunction {
        pointer: Pointer,
        function: Ticket,
    },
    /// Two host threads queue work on the allocation, in no set order, and one of them overwrites it.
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
    /// A destructor freed the allocation at the finding's own line.
    FreedByDestructor {
        allocation: AllocationId,
        destructor: String,
        called_at: Option<Site>,
        used_at: Site,
    },
    /// `holder` is the function whose return lost the last pointer. It is `None` if an assignment lost it.
    Leak {
        allocation: AllocationId,
        holder: Option<String>,
    },
    HostStackOverflow,
    InLibrary(InLibrary),
    /// A function of libc, or the like, crashed on an address in this allocation.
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

/// What was passed as an allocation's size, where its size in bytes was needed.
#[derive(Debug, Clone, Copy)]
pub enum Undersized {
    Elements,
    SizeOfPointer,
    /// The `sizeof` of this, which is narrower than its elements.
    OtherType(Type),
}

fn kind(mistake: &InProgram) -> FindingKind {
    use {FindingKind as Kind, InProgram::*};
    match mistake {
        AllocatedOver { .. } | AllocatedIntoParameter { .. } | AllocatedIntoNamesake { .. } => Kind::PointerRepointed,
        SwappedMemset(_) | WidthInElements { .. } => Kind::ShortCopy,
        TooFewArguments { .. } | CallInHostFunction(_) => Kind::InvalidArgument,
        InTexture(mistake) => mistake.kind(),
        AllocatedIntoVariable { .. } => Kind::NullPointer,
        StandIn { .. } | VariableAsPointer(_) | DevicePointerInLibrary(_) => Kind::HostAccessToDeviceMemory,
        ShallowCopy { .. } | CopiedVirtualObject { .. } => Kind::DeviceAccessToHostMemory,
        IgnoredFailure { is_out_of_memory: true, .. } => Kind::OutOfMemory,
        NotASymbol { .. } | NarrowPitch { .. } | ArrayAsPointer(_) | IgnoredFailure { .. } => Kind::InvalidArgument,
        DestroyedHandle { .. } | FreedByDestructor { .. } => Kind::UseAfterFree,
        StaleError { .. } => Kind::StaleError,
        IdleWait { .. } | UsedBeforeAllocated { .. } | FreedOutOfOrder { .. } => Kind::MissingSync,
        TimedTooEarly | StagedBeforeHostFunction { .. } | SharedByThreads { .. } => Kind::MissingSync,
        Leak { .. } => Kind::Leak,
        InLibrary(mistake) => mistake.kind(),
        InChildren(mistake) => mistake.kind(),
        InLaunch(mistake) => mistake.grade().0,
        OnHost(mistake) => mistake.kind(),
        HostStackOverflow | Undersized { .. } | OutsideArray { .. } => Kind::OutOfBounds,
    }
}

fn related(scene: Scene, mistake: &InProgram) -> Vec<(Site, &'static str)> {
    use InProgram::*;
    let made = |id: AllocationId, label| Vec::from_iter(scene.allocations[id].allocated_at().map(|at| (at, label)));
    match *mistake {
        AllocatedOver { old, .. } => made(old, "it pointed here before"),
        AllocatedIntoVariable { used_at, .. } => vec![(used_at, "it is still null here")],
        AllocatedIntoParameter { used_at, .. } => vec![(used_at, "the caller's pointer is used here")],
        AllocatedIntoNamesake { used_at, .. } => vec![(used_at, "the other is used here")],
        DestroyedHandle { destroyed_at, .. } => vec![(destroyed_at, "destroyed here")],
        StaleError { failed_at, .. } => vec![(failed_at, "the error comes from here")],
        IdleWait { used_at, other, record } => {
            let sides = [(other.queued_at, "this is not waited for"), (used_at, "this may come too early")];
            sides.into_iter().chain(record.map(|(at, _)| (at, "the event is recorded here"))).collect()
        }
        Undersized { used_at, .. } => vec![(used_at, "this goes past its end")],
        ShallowCopy { used_at, .. } | CopiedVirtualObject { used_at, .. } => vec![(used_at, "the kernel faults here")],
        UsedBeforeAllocated { allocation, .. } | Leak { allocation, .. } | DevicePointerInLibrary(allocation) => {
            made(allocation, "allocated here")
        }
        InLibrary(ref mistake) => mistake.related(scene),
        StagedBeforeHostFunction { function, .. } => vec![(function.queued_at, "this queues the function")],
        SharedByThreads { other, .. } => vec![(other.queued_at, "the other thread uses it here")],
        FreedOutOfOrder { user, .. } => vec![(user.queued_at, "this may still use it")],
        FreedByDestructor { called_at, used_at, .. } => {
            called_at.map(|at| (at, "the object ends here")).into_iter().chain([(used_at, "used again here")]).collect()
        }
        StandIn { .. } | VariableAsPointer(_) | NotASymbol { .. } | NarrowPitch { .. } => Vec::new(),
        ArrayAsPointer(_) | OutsideArray { .. } | TooFewArguments { .. } | CallInHostFunction(_) => Vec::new(),
        WidthInElements { allocation, .. } => made(allocation, "allocated here"),
        InTexture(ref mistake) => mistake.related(scene),
        InChildren(ref mistake) => mistake.related(),
        InLaunch(ref mistake) => mistake.related(),
        OnHost(ref mistake) => mistake.related(scene),
        IgnoredFailure { .. } | HostStackOverflow | SwappedMemset(_) | TimedTooEarly => Vec::new(),
    }
}

/// A finding, less its place, which the front end knows.
pub struct Explanation {
    pub kind: FindingKind,
    pub severity: Severity,
    pub words: Words,
    pub related: Vec<(Site, &'static str)>,
}

pub fn explain_in_program(scene: Scene, at: Site, mistake: &InProgram) -> Explanation {
    let mut words = words(scene, at, mistake);
    words.cure = words.cure.or_else(|| cure(scene, at, mistake));
    let severity = match mistake {
        InProgram::Leak { .. } => Severity::Warning,
        InProgram::InChildren(it) if it.is_warning() => Severity::Warning,
        InProgram::InLaunch(it) => it.grade().1,
        _ => Severity::Error,
    };
    Explanation { kind: kind(mistake), severity, words, related: related(scene, mistake) }
}

fn cure(scene: Scene, at: Site, mistake: &InProgram) -> Option<Cure> {
    use InProgram::*;
    let name = |id| scene.name(id).to_owned();
    Some(match *mistake {
        AllocatedIntoParameter { ref parameter, .. } => Cure::ByReference { parameter: parameter.clone() },
        AllocatedIntoNamesake { allocation, .. } => Cure::Undeclare { name: name(allocation) },
        SwappedMemset(_) => Cure::SwapArguments { line: at.line(), positions: [1, 2] },
        StandIn { variable, .. } | VariableAsPointer(variable) => Cure::ThroughSymbol { name: name(variable) },
        NotASymbol { pointer, .. } => {
            let old = scene.text(pointer);
            Cure::Argument { old: old.into(), new: old.trim_matches(['&', '"']).into() }
        }
        NarrowPitch { pointer, .. } => Cure::SizeInBytes { pointer: scene.text(pointer).into() },
        WidthInElements { allocation, .. } | Undersized { allocation, why: self::Undersized::Elements, .. } => {
            Cure::SizeInBytes { pointer: name(allocation) }
        }
        Undersized { allocation, .. } => Cure::SizeOfElement { pointer: name(allocation), whole: None },
        StaleError { failed_at, .. } => Cure::ClearError { failed: failed_at.line() },
        IdleWait { other, .. } => Cure::RecordEvent { work: other.queued_at.line() },
        TimedTooEarly => Cure::WaitForEvent,
        StagedBeforeHostFunction { function: work, .. }
        | UsedBeforeAllocated { made: work, .. }
        | FreedOutOfOrder { user: work, .. } => Cure::Wait { work: work.queued_at.line() },
        FreedByDestructor { ref destructor, called_at, .. } => {
            Cure::ObjectByReference { class: destructor.trim_start_matches('~').into(), call: called_at?.line() }
        }
        Leak { allocation, .. } => {
            Cure::Free { pointer: name(allocation), function: deallocator(scene.allocations[allocation].space).into() }
        }
        _ => return None,
    })
}

fn words(scene: Scene, at: Site, mistake: &InProgram) -> Words {
    use InProgram::*;
    match *mistake {
        AllocatedOver { fresh, old } => {
            let (name, space, old) = (scene.name(fresh), scene.allocations[fresh].space, scene.name(old));
            let old = if old == name { "the old memory".into() } else { format!("`{old}`") };
            Words::new(
                format!(
                    "An allocator does not convert the memory that `{name}` pointed to: it makes new {space} memory, and re-points `{name}` at it. So kernels never see or change {old}, with no error."
                ),
                format!("Allocate first, and then use `{name}` for every access, on the host and in kernels."),
            )
        }
        AllocatedIntoVariable { variable, used_at } => {
            let name = scene.name(variable);
            Words::new(
                format!(
                    "`{name}` is a {} pointer, and host code has only a stand-in for it. This allocation sets the stand-in, so on the GPU `{name}` is still null when {} uses it, and the kernel faults.",
                    scene.qualifier(variable),
                    scene.site(used_at)
                ),
                format!(
                    "Allocate into an ordinary pointer, and copy that with cudaMemcpyToSymbol({name}, &pointer, sizeof pointer). Or pass it to the kernel."
                ),
            )
        }
        AllocatedIntoParameter { ref parameter, ref function, used_at } => Words::new(
            format!(
                "`{parameter}` is a parameter of `{function}`, and so a copy of the caller's pointer. This allocation changes only the copy: the caller's is still unset when {} uses it.",
                scene.site(used_at)
            ),
            format!("Take `{parameter}` by reference (`T *&{parameter}`), or return the new pointer."),
        ),
        AllocatedIntoNamesake { allocation, ref function, used_at } => {
            let name = scene.name(allocation);
            Words::new(
                format!(
                    "This `{name}` is a local variable of `{function}`, and ends with it. The `{name}` that {} uses is another variable, which is still unset.",
                    scene.site(used_at)
                ),
                format!("Remove the declaration of `{name}` in `{function}`, or hand the pointer back."),
            )
        }
        SwappedMemset(allocation) => Words::new(
            format!(
                "This sets 0 bytes of `{}`, with no error: its size stands where the value belongs.",
                scene.name(allocation)
            ),
            "The order is cudaMemset(pointer, value, bytes).",
        ),
        StandIn { variable, intent } => {
            let name = scene.name(variable);
            let (effect, fix) = match intent {
                Intent::Read => ("reads a stand-in that kernels never change", format!("FromSymbol(&value, {name}")),
                Intent::Write => ("writes a stand-in that kernels never see", format!("ToSymbol({name}, &value")),
            };
            Words::new(
                format!("`{name}` lives on the device. Host code that names it {effect}, with no error."),
                format!("Use cudaMemcpy{fix}, bytes). Or declare it __managed__."),
            )
        }
        VariableAsPointer(variable) => {
            let name = scene.name(variable);
            Words::new(
                format!(
                    "`{name}` lives on the device, but in host code its address is that of a stand-in in host memory. So this does not reach the real `{name}`."
                ),
                format!(
                    "To copy its values, use cudaMemcpyToSymbol or cudaMemcpyFromSymbol. For a pointer to it, use cudaGetSymbolAddress((void **)&pointer, {name}). Kernels can name it directly."
                ),
            )
        }
        NotASymbol { pointer, function } => Words::new(
            format!(
                "{function} wants a __device__ or __constant__ variable itself, and `{}` is not one. The call fails with cudaErrorInvalidSymbol.",
                scene.text(pointer)
            ),
            "Pass the variable's bare name, with no &, quotes or offset. For memory from cudaMalloc, use cudaMemcpy.",
        ),
        NarrowPitch { pointer, pitch, width } => Words::new(
            format!(
                "The pitch given for `{}` is {pitch} bytes, but a row is {width} bytes wide, so the rows would overlap. The call fails, and does nothing.",
                scene.text(pointer)
            ),
            "Give pitches and widths in bytes, not elements. A plain array's pitch is its width in bytes.",
        ),
        ArrayAsPointer(pointer) => Words::new(
            format!(
                "`{}` is the handle of a CUDA array, and no pointer to its contents. The call fails, and does nothing.",
                scene.text(pointer)
            ),
            "Copy with cudaMemcpy2DToArray, cudaMemcpy2DFromArray or cudaMemcpy3D, and free with cudaFreeArray.",
        ),
        OutsideArray { array, axis, wanted, has } => Words::new(
            format!(
                "This copy needs {wanted} {}, but the CUDA array `{}` has {has}. The call fails, and does nothing.",
                ["bytes in a row", "rows", "slices"][axis],
                scene.names.allocation(array).name
            ),
            "A 2D copy counts its width and its x offset in bytes. cudaMemcpy3D counts them in the array's elements.",
        ),
        DestroyedHandle { what, destroyed_at } => Words::new(
            format!("This uses the {what} that {} destroyed. The call fails, or crashes.", scene.site(destroyed_at)),
            match what {
                "node" => "A node ends with its graph. Keep the graph for as long as its nodes are used, as they are to update an executable graph.".into(),
                _ => format!("Destroy the {what} once, after its last use."),
            },
        ),
        InTexture(ref mistake) => mistake.words(scene),
        WidthInElements { allocation, width, element_bytes } => Words::new(
            format!(
                "This copy's width counts bytes, and {width} is the number of elements. So it fills only the start of each row of `{}`, with no error, and the program goes on to use what was never written.",
                scene.name(allocation)
            ),
            format!("Multiply the width by the size of an element, to give {}. Pitches count bytes too.", width * element_bytes),
        ),
        TooFewArguments { ref kernel, given, wanted } => Words::new(
            format!(
                "`{kernel}` has {wanted} parameters, but its array of arguments has the addresses of only {given}. CUDA takes whatever follows for the rest, so the process crashes, or the kernel gets garbage."
            ),
            "Put the address of every argument in that array, such as kernelParams, in the order of the kernel's parameters.",
        ),
        CallInHostFunction(function) => Words::new(
            format!(
                "{function} comes from a function that a stream or a graph runs on the host, and such a function must not call CUDA. The call fails with cudaErrorNotPermitted, and does nothing."
            ),
            "Queue that work on the stream after the host function, or have the function signal another thread to make the call.",
        ),
        InLibrary(ref mistake) => mistake.words(scene),
        InChildren(ref mistake) => mistake.words(scene),
        InLaunch(ref mistake) => mistake.words(scene, at),
        OnHost(ref mistake) => mistake.words(scene),
        IgnoredFailure { function, ref failure, ref why, .. } => Words::new(
            format!(
                "{function} fails with {failure}{}. The program ignores that, and goes on as if it had worked.",
                why.as_ref().map(|why| format!(": {why}")).unwrap_or_default()
            ),
            "Remove that cause, and check what every CUDA call returns.",
        ),
        StaleError { ref failure, function, failed_at, launched_at } => Words::new(
            format!(
                "This gives {failure}, which is left over from {function} at {}. The launch at {} was fine: the last error stays until it is fetched, however many calls succeed.",
                scene.site(failed_at),
                scene.site(launched_at)
            ),
            "After handling a failed call, clear its error with cudaGetLastError().",
        ),
        IdleWait { used_at, other, record: Some((recorded_at, on)) } => Words::new(
            format!(
                "An event only stands for the work that is already queued on its stream, and this one is recorded {}. So {} can run before {} has ended, and they use the same memory.",
                if on == other.stream { "too early".into() } else { format!("on {} itself", scene.stream(on)) },
                scene.site(used_at),
                scene.site(other.queued_at)
            ),
            format!(
                "Move the cudaEventRecord of {}, so that it is on {}, after {} and before this wait.",
                scene.site(recorded_at),
                scene.stream(other.stream),
                scene.site(other.queued_at)
            ),
        ),
        IdleWait { used_at, other, record: None } => Words::new(
            format!(
                "The event has not been recorded yet, so this waits for nothing, with no error. {} can then run before {} has ended, and they use the same memory.",
                scene.site_capitalized(used_at),
                scene.site(other.queued_at)
            ),
            format!("Call cudaEventRecord on {} after that work, and before this wait.", scene.stream(other.stream)),
        ),
        TimedTooEarly => Words::new(
            "Nothing has waited for these events, so cudaEventElapsedTime gives cudaErrorNotReady, and sets no time."
                .into(),
            "Call cudaEventSynchronize on the later event first.",
        ),
        StagedBeforeHostFunction { pointer, function } => Words::new(
            format!(
                "`{}` is pageable, so this upload may read it as soon as it is queued. The host function of {}, which writes it, may not have run by then, and the old values arrive, with no error.",
                scene.text(pointer),
                scene.site(function.queued_at)
            ),
            "Allocate it with cudaMallocHost, so that it is read in the stream's order. Or wait for the stream before the upload.",
        ),
        SharedByThreads { allocation, other } => Words::new(
            format!(
                "Another host thread uses `{}` too, at {}, and nothing decides which of the two comes first. One overwrites it, so the other may work on the wrong values, with no error.",
                scene.name(allocation),
                scene.site(other.queued_at)
            ),
            "Give each thread memory of its own, or hold a mutex from the first call that uses it to the last.",
        ),
        UsedBeforeAllocated { allocation, made } => Words::new(
            format!(
                "`{}` is allocated in the order of {}, and nothing makes this work wait for that. The memory may not exist yet.",
                scene.name(allocation),
                scene.stream(made.stream)
            ),
            "Allocate it on the stream that uses it, or make that stream wait for an event recorded after the allocation.",
        ),
        FreedOutOfOrder { allocation, user } => Words::new(
            format!(
                "This frees `{}` while {}, on {}, may still be using it. Memory from a pool is freed without waiting for other streams.",
                scene.name(allocation),
                scene.site(user.queued_at),
                scene.stream(user.stream)
            ),
            "Free it on the stream that last uses it, or wait for that stream first.",
        ),
        FreedByDestructor { allocation, ref destructor, used_at, .. } => Words::new(
            format!(
                "`{destructor}` frees `{}`, which {} then uses again. A copy of an object shares its pointers, so the first of the two to end frees the memory of both.",
                scene.name(allocation),
                scene.site(used_at)
            ),
            "Pass the object by reference, and keep it alive until the last use. Delete its copy constructor, so that the compiler finds the copies.",
        ),
        Leak { allocation, ref holder } => {
            let (name, size) = (scene.name(allocation), scene.size(allocation));
            let message = match holder {
                Some(function) => format!(
                    "This allocation in `{function}`, of {size} for `{name}`, is never freed, and the last pointer to it is lost."
                ),
                None => {
                    format!("This re-points `{name}`, which was the last pointer to {size}. Nothing can free that now.")
                }
            };
            Words::new(message, format!("Free `{name}` before the pointer is overwritten or goes out of scope."))
        }
        HostStackOverflow => Words::new(
            "The host's stack, of about 8 MiB, overflows here, so the process crashes with a segmentation fault."
                .into(),
            "Keep large arrays in a std::vector or in malloc's memory, not in local variables, and see that recursion ends.",
        ),
        DevicePointerInLibrary(allocation) => Words::new(
            format!(
                "The function called here runs on the host, and is given an address in {}. That means nothing to the CPU, so the process crashes with a segmentation fault.",
                scene.memory(allocation)
            ),
            "Give it host memory, and move the data with cudaMemcpy. Or allocate it as managed memory.",
        ),
        Undersized { allocation, why, used_at } => undersized(scene, allocation, why, used_at),
        ShallowCopy { holder, target, used_at } => Words::new(
            format!(
                "This copies a pointer into `{}`, but not what it points to, which is {}. The kernel follows it at {}, and faults, unless the system has HMM or ATS.",
                scene.name(holder),
                scene.memory(target),
                scene.site(used_at)
            ),
            "Copy that data to device memory of its own, and put the device pointer in what is copied here. Or allocate both as managed memory.",
        ),
        CopiedVirtualObject { holder, used_at } => Words::new(
            format!(
                "This copies an object with virtual functions into `{}`. It was built on the host, so it points to the host's table of them, and the virtual call at {} faults.",
                scene.name(holder),
                scene.site(used_at)
            ),
            "Construct the object in a kernel, with new or placement new, or do without virtual functions.",
        ),
    }
}

fn undersized(scene: Scene, id: AllocationId, why: Undersized, used_at: Site) -> Words {
    let name = scene.name(id);
    let size = match why {
        Undersized::Elements => "The size counts bytes, and this gives the number of elements".into(),
        Undersized::SizeOfPointer => format!("`sizeof({name})` is the size of a pointer, and not of what it points to"),
        Undersized::OtherType(counted) => format!("This takes the size of {}, a narrower type", scene.dtype(counted)),
    };
    Words::new(
        format!(
            "{size}. So `{name}` has room for only {}, and {} goes past its end.",
            scene.size(id),
            scene.site(used_at)
        ),
        format!("Allocate the number of elements times `sizeof(*{name})`."),
    )
}
