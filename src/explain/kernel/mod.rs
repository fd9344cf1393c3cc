//! Explains a mistake that the emulator found inside a kernel, in the user's own names and thread numbers.
//!
//! `explain_in_kernel` classifies it and picks its message. The messages follow: first bad accesses and frees, then
//! races, barriers and deadlocks.

use super::access::host_address_of_registered_memory;
use super::finding::{FAULTS, Finding, FindingKind, InSource, RaceSides, Severity, Words};
use super::names::{HEAP_BLOCK_NAME, OTHER_HOST_MEMORY, Scene, capitalized, extent};
use super::textures;
use crate::emulator::{
    Apart, CopyFault, Found, KernelMistake, Memory, PointerOrigin, Race, Side, Skip, Thread, Touch, UndefinedValue,
    Use, Verb, Wait,
};
use crate::rules::{AllocationId, Allocations, BadFree, Life, Pointer, Shape, Site, Space};
use crate::units::Bytes;

/// A mistake that the emulator found, with what the front end knows about it.
#[derive(Debug, Clone)]
pub struct InKernel {
    pub found: Found,
    pub shape: Shape,
    /// The argument that the address came from.
    pub argument: Option<Pointer>,
    /// For an undefined value: the allocation in which nothing was ever written, if it was copied from there.
    pub unwritten: Option<AllocationId>,
    /// Where the front end saw an undefined value used.
    pub used_at: Option<Site>,
    /// Its line uses a texture or a surface.
    pub is_at_texture: bool,
}

impl InKernel {
    pub fn new(found: Found, shape: Shape) -> Self {
        Self { found, shape, argument: None, unwritten: None, used_at: None, is_at_texture: false }
    }
}

pub fn classify(mistake: &KernelMistake) -> (FindingKind, Severity) {
    use FindingKind as Kind;
    let kind = match mistake {
        KernelMistake::OutOfBounds { .. } | KernelMistake::Wild { .. } | KernelMistake::StackOverflow { .. } => {
            Kind::OutOfBounds
        }
        KernelMistake::Misaligned(_) => Kind::MisalignedAccess,
        KernelMistake::NullPointer { .. } => Kind::NullPointer,
        KernelMistake::HeapExhausted { .. } => Kind::HeapExhausted,
        KernelMistake::UseAfterFree { .. } => Kind::UseAfterFree,
        KernelMistake::HostMemory(_) => Kind::DeviceAccessToHostMemory,
        KernelMistake::StoreToConstant(_) => Kind::ReadOnlyMemory,
        KernelMistake::BadFree { why: BadFree::Again { .. }, .. } => Kind::DoubleFree,
        KernelMistake::BadFree { .. } => Kind::InvalidFree,
        KernelMistake::Undefined { .. } => Kind::UninitializedRead,
        KernelMistake::Race(_) => Kind::DataRace,
        KernelMistake::Texture(misuse) => textures::kind_of_misuse(*misuse),
        KernelMistake::DivergentBarrier(_) => Kind::DivergentBarrier,
        KernelMistake::Deadlock { .. } => Kind::Deadlock,
        KernelMistake::AssertionFailed(_) | KernelMistake::Trap => Kind::AssertionFailed,
        KernelMistake::Endless => Kind::Timeout,
    };
    (kind, if mistake.is_error() { Severity::Error } else { Severity::Warning })
}

/// The related places in host code. Those inside the kernel are already in the finding's `InSource`.
pub fn related_in_kernel(mistake: &InKernel, allocations: &Allocations) -> Vec<(Site, String)> {
    if matches!(mistake.found.mistake, KernelMistake::Race(_)) {
        return Vec::new();
    }
    let Some(&Touch { memory: Memory::Global(id), .. }) = mistake.found.mistake.touch() else { return Vec::new() };
    let allocation = &allocations[mistake.unwritten.unwrap_or(id)];
    let freed = match (allocation.life, &mistake.found.mistake) {
        (Life::Freed { at, .. }, KernelMistake::UseAfterFree { freed_line: None, .. }) => {
            Some((at, "freed here".into()))
        }
        _ => None,
    };
    freed.into_iter().chain(allocation.allocated_at().map(|at| (at, "allocated here".into()))).collect()
}

pub fn explain_in_kernel(scene: Scene, at: Site, mistake: &InKernel) -> Finding {
    let Found { line, thread, count, ref also_at, .. } = mistake.found;
    let mut reporter = Reporter { scene, mistake, related: Vec::new() };
    let Words { message, fix, cure } = words(&mut reporter);
    let race = match &mistake.found.mistake {
        KernelMistake::Race(Race { touch, other, .. }) => {
            Some(RaceSides { place: reporter.place(touch), sides: [Side { thread, line, verb: touch.verb }, *other] })
        }
        _ => None,
    };
    let mut related = reporter.related;
    related.extend(also_at.iter().map(|&line| (line, "and again here".to_owned())));
    related.retain(|(line, _)| *line != 0);
    let (kind, severity) = classify(&mistake.found.mistake);
    let source = InSource { line, related, thread: thread.index, block: thread.block, count, race };
    Finding { kind, severity, at, message, fix, cure, source: Some(source) }
}

fn words(reporter: &mut Reporter) -> Words {
    use KernelMistake::*;
    let found = &reporter.mistake.found;
    let thread = capitalized(reporter.thread(found.thread));
    match &found.mistake {
        OutOfBounds { touch, furthest } => out_of_bounds(reporter, &thread, touch, *furthest),
        Wild { verb, origin, shared_name } => wild(reporter, &thread, *verb, *origin, shared_name),
        Misaligned(touch) => misaligned(reporter, &thread, touch),
        NullPointer { verb, origin } => null_pointer(reporter, &thread, *verb, *origin),
        HeapExhausted { bytes, heap_bytes, used_line } => heap_exhausted(reporter, *bytes, *heap_bytes, *used_line),
        UseAfterFree { touch, freed_line } => use_after_free(reporter, &thread, touch, *freed_line),
        HostMemory(touch) => host_memory(reporter, &thread, touch),
        StoreToConstant(touch) => Words::new(
            format!("{thread} {}, which kernels can only read.", reporter.access(touch)),
            "Keep what kernels write in a __device__ variable or in device memory.",
        ),
        BadFree { why, first_line } => bad_free(reporter, &thread, *why, *first_line),
        Undefined { value, used_as, used_line } => undefined(reporter, &thread, value, *used_as, *used_line),
        Race(race) => data_race(reporter, &thread, race),
        Texture(misuse) => textures::misuse(&thread, *misuse),
        DivergentBarrier(skip) => divergent_barrier(reporter, &thread, *skip),
        Deadlock { wait, other_lines } => deadlock(reporter, &thread, *wait, other_lines),
        AssertionFailed(text) => Words::new(
            format!(
                "{thread} finds that `{text}` is false. The kernel stops, and every CUDA call after the next wait fails."
            ),
            "Mend what the assertion guards against: the launch's arguments, or the code before it.",
        ),
        Trap => Words::new(
            format!("{thread} reaches a trap. The kernel stops, and every CUDA call after the next wait fails."),
            "Mend what leads here. The compiler also puts a trap where code is sure to be undefined.",
        ),
        StackOverflow { depth, stack_bytes } => Words::new(
            format!(
                "{thread} is {depth} calls deep, which overflows its stack of {}, so the kernel faults.",
                Bytes(*stack_bytes)
            ),
            "See that the recursion ends, or make it a loop. cudaLimitStackSize gives threads more stack.",
        ),
        Endless => Words::new(
            format!("{thread} was still in this loop when the emulator's budget ran out. It may never end."),
            "Check that the loop's condition can become false: an unsigned index is never below 0, and a flag that another thread sets must be volatile or atomic.",
        ),
    }
}

/// Holds what one finding's message is built from, and collects the other lines that it points to.
struct Reporter<'a> {
    scene: Scene<'a>,
    mistake: &'a InKernel,
    related: Vec<(u32, String)>,
}

impl Reporter<'_> {
    /// A line of 0 is unknown, and is dropped later.
    fn add_related(&mut self, line: u32, label: &str) {
        self.related.push((line, label.to_owned()));
    }

    /// As in "thread 10", or "thread (1, 2) of block 3".
    fn thread(&self, thread: Thread) -> String {
        let coordinates = |index: [u32; 3], extents: [u32; 3]| match (index, extents) {
            ([x, ..], [_, 1, 1]) => x.to_string(),
            ([x, y, _], [.., 1]) => format!("({x}, {y})"),
            ([x, y, z], _) => format!("({x}, {y}, {z})"),
        };
        let shape = self.mistake.shape;
        let block = (shape.blocks() > 1).then(|| format!(" of block {}", coordinates(thread.block, shape.grid)));
        format!("thread {}{}", coordinates(thread.index, shape.block), block.unwrap_or_default())
    }

    /// As in "stores element 10 of `d`".
    fn access(&self, touch: &Touch) -> String {
        format!("{} {}", thread_verb(touch.verb), self.place(touch))
    }

    fn place(&self, touch: &Touch) -> String {
        let part = extent(touch.offset..touch.offset + i64::from(touch.bytes), self.element_bytes(touch));
        format!("{part} of {}", self.memory(&touch.memory))
    }

    /// `None` if the access is not of whole elements.
    fn element_bytes(&self, touch: &Touch) -> Option<i64> {
        let declared = if let Memory::Global(id) = touch.memory { self.scene.names.allocation(id).dtype } else { None };
        let size = declared.map_or(touch.element_bytes.into(), |dtype| dtype.size() as i64);
        (touch.offset % size == 0 && i64::from(touch.bytes) % size == 0).then_some(size)
    }

    fn memory(&self, memory: &Memory) -> String {
        match memory {
            Memory::Global(id) if self.scene.name(*id) == HEAP_BLOCK_NAME => "a block from the device heap".into(),
            Memory::Global(id) => format!("`{}`", self.scene.name(*id)),
            Memory::Shared { name, .. } | Memory::DynamicShared { name, .. } => format!("`{name}`"),
            Memory::Local { .. } => "a local array".into(),
            Memory::Parameters { .. } => "the kernel's parameters".into(),
        }
    }

    fn pointer_name(&self, origin: PointerOrigin) -> Option<String> {
        match origin {
            PointerOrigin::Parameter(_) => self.mistake.argument.map(|pointer| self.scene.text(pointer).to_owned()),
            PointerOrigin::Variable(id) | PointerOrigin::StoredIn(id) => Some(self.scene.name(id).to_owned()),
            PointerOrigin::Unknown | PointerOrigin::Shared(_) | PointerOrigin::Local(_) => None,
        }
    }
}

fn thread_verb(verb: Verb) -> &'static str {
    match verb {
        Verb::Load => "loads",
        Verb::Store => "stores",
        Verb::Atomic => "atomically updates",
    }
}

const TEST_THE_INDEX: &str = "Check the index against the array's length. The usual slips are <= for <, and no `if (i < n)` for the last block's spare threads.";

fn out_of_bounds(reporter: &Reporter, thread: &str, touch: &Touch, furthest: i64) -> Words {
    if let Memory::DynamicShared { name, bytes } = &touch.memory
        && touch.offset >= 0
    {
        let given = if *bytes == 0 { "none".into() } else { format!("only {bytes} bytes") };
        let size = u64::from(touch.element_bytes);
        let hint = if size > 1 && bytes * size >= furthest as u64 { " It counts bytes, not elements." } else { "" };
        return Words::new(
            format!(
                "`{name}` is an extern __shared__ array, whose size comes from the launch, and this launch gives it {given}. {thread} {}.",
                reporter.access(touch)
            ),
            format!(
                "Give the launch at least {furthest} {}, the third value in <<<…>>>.{hint} If that is more than was meant, check the index.",
                reporter.scene.scenario_or_program("`shared_bytes`", "bytes of shared memory")
            ),
        );
    }
    let bytes = match touch.memory {
        Memory::Global(id) => reporter.scene.allocations[id].bytes as u64,
        Memory::Shared { bytes, .. }
        | Memory::DynamicShared { bytes, .. }
        | Memory::Local { bytes }
        | Memory::Parameters { bytes } => bytes,
    };
    let size = match reporter.element_bytes(touch) {
        _ if matches!(touch.memory, Memory::Local { .. }) => {
            format!("at most {}", bytes / u64::from(touch.element_bytes))
        }
        Some(size) => (bytes / size as u64).to_string(),
        None => format!("{bytes} bytes"),
    };
    let effect = match touch.verb {
        Verb::Load => "it gets whatever lies there",
        Verb::Store | Verb::Atomic => "it changes whatever lies there",
    };
    Words::new(
        format!(
            "{thread} {}, which has {size}. A GPU seldom notices: {effect}, and faults only if nothing does.",
            reporter.access(touch)
        ),
        TEST_THE_INDEX,
    )
}

fn wild(reporter: &Reporter, thread: &str, verb: Verb, origin: PointerOrigin, shared_name: &Option<String>) -> Words {
    let from = shared_name.clone().or_else(|| reporter.pointer_name(origin));
    let place = from.map_or("at an address that is in no allocation".into(), |it| format!("far outside `{it}`"));
    Words::new(
        format!("{thread} {} {place}. {FAULTS}", thread_verb(verb)),
        "Check how the index or the pointer is computed. An overflow, or a value that was never set, gives such an address.",
    )
}

fn misaligned(reporter: &Reporter, thread: &str, touch: &Touch) -> Words {
    Words::new(
        format!(
            "{thread} {} {} bytes at byte {} of {}, which is not a multiple of {}. {FAULTS}",
            thread_verb(touch.verb),
            touch.bytes,
            touch.offset,
            reporter.memory(&touch.memory),
            touch.bytes
        ),
        format!(
            "Cast a pointer to a type of {0} bytes only at a multiple of {0}, or move smaller elements.",
            touch.bytes
        ),
    )
}

fn heap_exhausted(reporter: &mut Reporter, bytes: u64, heap_bytes: u64, used_line: u32) -> Words {
    reporter.add_related(used_line, "the null pointer is used here");
    Words::new(
        format!(
            "A thread asks the device heap for {bytes} bytes, but the heap has only {heap_bytes} ({} MiB) for all of them, so it gets null, which is then used. {FAULTS}",
            heap_bytes >> 20
        ),
        "Allocate large arrays from the host, and free what each thread takes. Or raise cudaLimitMallocHeapSize, and test what `new` or malloc returns.",
    )
}

fn use_after_free(reporter: &mut Reporter, thread: &str, touch: &Touch, freed_line: Option<u32>) -> Words {
    let when = match (freed_line, &touch.memory) {
        (None, &Memory::Global(id)) if let Life::Freed { at, .. } = reporter.scene.allocations[id].life => {
            reporter.scene.site(at)
        }
        _ => "this kernel".into(),
    };
    reporter.add_related(freed_line.unwrap_or(0), "freed here");
    Words::new(
        format!(
            "{thread} {}, which {when} freed. Freeing does not change the pointer, and the old values are often still there, until the address is used again.",
            reporter.access(touch)
        ),
        "Free it only after its last use, by any thread.",
    )
}

fn host_memory(reporter: &Reporter, thread: &str, touch: &Touch) -> Words {
    if matches!(touch.memory, Memory::Global(id) if reporter.scene.allocations[id].has_device_alias) {
        return host_address_of_registered_memory(&format!("{thread} {}.", reporter.access(touch)));
    }
    Words::new(
        format!(
            "{thread} {} ordinary host memory. The GPU cannot reach that, unless the system has HMM or ATS. {FAULTS}",
            match touch.memory {
                Memory::Global(id) if reporter.scene.name(id) == OTHER_HOST_MEMORY => thread_verb(touch.verb).into(),
                _ => format!("{}, which is", reporter.access(touch)),
            }
        ),
        "Copy the data to device memory and pass that pointer. Or allocate it as managed or pinned memory, or register it.",
    )
}

fn null_pointer(reporter: &Reporter, thread: &str, verb: Verb, origin: PointerOrigin) -> Words {
    let does = thread_verb(verb);
    match (origin, reporter.pointer_name(origin)) {
        (PointerOrigin::StoredIn(id), Some(name))
            if reporter.scene.allocations[id].space == Space::Device
                && reporter.scene.allocations[id].allocated_at().is_none() =>
        {
            Words::new(
                format!(
                    "{thread} {does} through the {} pointer `{name}`, which is null. It lives on the device, so allocating memory or setting a pointer on the host does not change it. {FAULTS}",
                    reporter.scene.qualifier(id)
                ),
                format!(
                    "Copy the allocation's address into it before the launch: {}cudaMemcpyToSymbol({name}, &pointer, sizeof pointer).",
                    reporter.scene.scenario_or_program("a `bind` step, or ", "")
                ),
            )
        }
        (PointerOrigin::Parameter(_) | PointerOrigin::StoredIn(_), Some(name))
            if !["null", "0", "NULL", "nullptr"].contains(&name.as_str()) =>
        {
            Words::new(
                format!("{thread} {does} through `{name}`, which is null or was never set. {FAULTS}"),
                format!("Point `{name}` at an allocation before the launch."),
            )
        }
        _ => Words::new(
            format!("{thread} {does} through a null pointer. {FAULTS}"),
            "Point it at an allocation first, or test it in the kernel.",
        ),
    }
}

fn bad_free(reporter: &mut Reporter, thread: &str, why: BadFree, first_line: Option<u32>) -> Words {
    reporter.add_related(first_line.unwrap_or(0), "first freed here");
    let what = match why {
        BadFree::Again { .. } => "a block that is already freed".into(),
        BadFree::Interior(_) => "a pointer into the middle of a block".into(),
        BadFree::WrongDeallocator(id) | BadFree::Variable(id) => reporter.scene.memory(id),
        BadFree::NeverAllocated => "a pointer that is not from the device heap".into(),
    };
    Words::new(
        format!("{thread} frees {what}. That corrupts the heap's own records, or faults."),
        "In a kernel, free only the very pointer that `new` or malloc gave in a kernel, once, and from one thread.",
    )
}

fn undefined(reporter: &mut Reporter, thread: &str, value: &UndefinedValue, used_as: Use, used_line: u32) -> Words {
    let then = match used_as {
        Use::Branch => "decides a branch".into(),
        Use::Address => "is used as an index or a pointer".into(),
        Use::Runtime => "is passed to a child launch or to the runtime".into(),
        Use::Printed => "is printed".into(),
        Use::Later => format!(
            "ends up in what {} reads",
            reporter.mistake.used_at.map_or("the host".into(), |at| reporter.scene.site(at))
        ),
    };
    if used_line != reporter.mistake.found.line {
        reporter.add_related(used_line, "the value is used here");
    }
    let touch = match value {
        UndefinedValue::Loaded(touch) => touch,
        UndefinedValue::Shuffled { from_lane } => {
            return Words::new(
                format!(
                    "{thread} takes a value from lane {from_lane}, which is not in this shuffle. That value is undefined, and {then}."
                ),
                "Let every lane of the warp run the shuffle, with a neutral value where it has no data, or ignore what comes from missing lanes.",
            );
        }
    };
    let (history, fix) = match (&touch.memory, reporter.mistake.unwritten) {
            (&Memory::Global(id), Some(origin)) if origin != id => (
                format!("which came from {}, where nothing had been written. Fresh memory", reporter.scene.memory(origin)),
                format!("Give `{}` its values first.", reporter.scene.name(origin)),
            ),
            (Memory::Global(_), _) => {
                ("which nothing has written. Fresh memory".into(), "Give it its values first, with a copy, a memset or a kernel.".into())
            }
            _ => (
                "which no thread of its block has written. Shared memory".into(),
                "Store to every element that will be loaded, even in a block with spare threads, and then call __syncthreads().".to_owned(),
            ),
        };
    Words::new(format!("{thread} {}, {history} is not zero, and the value {then}.", reporter.access(touch)), fix)
}

fn data_race(reporter: &mut Reporter, thread: &str, race: &Race) -> Words {
    let Race { touch, other, apart, is_same_value, is_stale, copy } = race;
    if let Some(fault) = copy {
        return race_with_copy(reporter, thread, race, *fault);
    }
    let other_thread = reporter.thread(other.thread);
    reporter.add_related(other.line, &format!("{other_thread} {} it here", thread_verb(other.verb)));
    if *is_stale && reporter.mistake.is_at_texture {
        return Words::new(
            format!(
                "{thread} {}, and {other_thread} {} it. Textures and surfaces are read through a cache, and no barrier makes that cache see this launch's stores. It may give the old value, with no error.",
                reporter.access(touch),
                thread_verb(other.verb)
            ),
            "Read it in a later launch, or write to a second array and swap the two between launches.",
        );
    } else if *is_stale {
        return Words::new(
            format!(
                "{thread} {}, and {other_thread} {} it. The load goes through the read-only cache, as with __ldg or a const __restrict__ pointer, and no barrier makes that cache see this launch's stores. It may give the old value, with no error.",
                reporter.access(touch),
                thread_verb(other.verb)
            ),
            "Use a plain load, with no __ldg or __restrict__, for memory that the same launch writes.",
        );
    }
    let what = format!(
        "{thread} {}, and {other_thread} {} it, with nothing to order the two.",
        reporter.access(touch),
        thread_verb(other.verb)
    );
    if *is_same_value {
        return Words::new(
            format!(
                "{what} Every store writes the same value, so this is harmless on today's GPUs, but it is still a race."
            ),
            "Let one thread store it, or use an atomic.",
        );
    }
    let (why, order) = match apart {
        Apart::Lanes => (
            "Threads of one warp need not run in lockstep",
            "Put __syncthreads(), or within one warp __syncwarp(), between the two accesses.",
        ),
        Apart::Warps => (
            "Warps run in no set order",
            "Put __syncthreads() between the two accesses, where every thread reaches it.",
        ),
        Apart::Blocks => (
            "Blocks run in no set order, and __syncthreads() does not reach between them",
            "Write to a separate array, or split the work into two launches. A flag or a lock needs __threadfence() and atomics of the whole device.",
        ),
    };
    let is_update = other.line == reporter.mistake.found.line && ![touch.verb, other.verb].contains(&Verb::Atomic);
    let atomics = match (is_update, touch.memory.is_shared() || *apart == Apart::Blocks) {
        (false, _) => "",
        (true, true) => " If many threads update one place, use an atomic, such as atomicAdd.",
        (true, false) => {
            " If many threads update one place, use an atomic, such as atomicAdd. If they read each other's elements, write to a separate array."
        }
    };
    Words::new(
        format!("{what} {why}, so the result may change from run to run, with no error."),
        format!("{order}{atomics}"),
    )
}

fn race_with_copy(reporter: &mut Reporter, thread: &str, race: &Race, fault: CopyFault) -> Words {
    let (Race { touch, other, .. }, is_own) = (race, race.other.thread == reporter.mistake.found.thread);
    let (other_thread, access) = (reporter.thread(other.thread), reporter.access(touch));
    let copy =
        if is_own { "its own asynchronous copy".into() } else { format!("an asynchronous copy by {other_thread}") };
    let so = if touch.verb == Verb::Load { "it may get the old value" } else { "either may land last" };
    if fault != CopyFault::TooSoon {
        reporter.add_related(other.line, "the copy begins here");
    }
    match fault {
        CopyFault::TooSoon => {
            reporter.add_related(other.line, &format!("{other_thread} {} it here", thread_verb(other.verb)));
            Words::new(
                format!(
                    "{thread} begins an asynchronous copy to {}, and {other_thread} {} it, with nothing to order the two. The copy may land at once, while that stage is still in use.",
                    reporter.place(touch),
                    thread_verb(other.verb)
                ),
                "Put __syncthreads() between the last use of a stage and the copy that fills it again. With a cuda::pipeline, call consumer_release() after the one and producer_acquire() before the other. With mbarriers, wait for one that the readers arrive at when they are done.",
            )
        }
        CopyFault::NoBarrier { wait_line } => {
            reporter.add_related(wait_line, &format!("{other_thread} waits for it here"));
            Words::new(
                format!(
                    "{thread} {access}, which {copy} fills. A thread's wait covers only its own copies, and no barrier comes between that wait and this access, so {so}, with no error."
                ),
                "Wait for the copy first, and put __syncthreads() after that wait. A barrier before the wait does not help. If an mbarrier waits for the copy, wait for that phase here.",
            )
        }
        CopyFault::SourceChanged => Words::new(
            format!(
                "{thread} {access} while {copy} from it may still be in flight. A copy may read at any time until its wait, so it may get the new value, with no error."
            ),
            "Have the thread that copies wait for the copy before anything changes its source, with __syncthreads() after that wait if another thread does.",
        ),
        CopyFault::OthersWait => Words::new(
            format!(
                "{thread} {access}, which {copy} fills. Other warps have waited for that copy, but not this one, so {so}, with no error."
            ),
            "Have every thread that uses the data wait for the mbarrier's phase, or put __syncthreads() after the wait.",
        ),
        CopyFault::NoWait => Words::new(
            format!(
                "{thread} {access} while {copy} to it is still in flight. Nothing has waited for that copy, so {so}, with no error."
            ),
            format!(
                "Have the thread that copies wait first: with cp.async.wait_all, or by committing the copy and then a wait that leaves only later groups pending (__pipeline_wait_prior, cp.async.wait_group, consumer_wait).{}",
                if is_own {
                    ""
                } else {
                    " Then put __syncthreads() after that wait, since a barrier alone does not wait for copies."
                }
            ),
        ),
    }
}

fn divergent_barrier(reporter: &mut Reporter, thread: &str, skip: Skip) -> Words {
    let what = match skip {
        Skip::Ends { branch_line } => {
            // A branch below the barrier is only the last one that the thread took before it exited, and not the cause.
            if branch_line <= reporter.mistake.found.line {
                reporter.add_related(branch_line, "the threads part here");
            }
            format!("{thread} skips this barrier, while others of its block wait at it.")
        }
        Skip::OtherBarrier { line } => {
            reporter.add_related(line, "the others wait here");
            "Part of a block waits at this barrier, while the rest waits at another.".into()
        }
        Skip::PartOfWarp { lanes } => {
            return Words::new(
                format!(
                    "{thread} uses the tensor cores here with only {} of its warp's 32 lanes. Each lane holds a part of every matrix, so that is undefined, and the warp may hang.",
                    lanes.count_ones()
                ),
                "Make the block a multiple of 32 threads, and let every branch or return before this depend on the warp's number, not the thread's.",
            );
        }
        Skip::OwnLane { mask } => {
            return Words::new(
                format!(
                    "{thread} makes this call with the mask {mask:#010x}, which leaves out its own lane. That is undefined: the others do not wait for it, and the warp may hang or fault."
                ),
                "Name exactly the lanes that make the call: take the mask from __ballot_sync of the branch's own condition.",
            );
        }
    };
    Words::new(
        format!("{what} That is undefined: the block may hang, or go on before all its threads are ready."),
        "Move __syncthreads() out of the branch or loop, so that every thread of the block reaches it as often as the others.",
    )
}

fn deadlock(reporter: &mut Reporter, thread: &str, wait: Wait, other_lines: &[u32]) -> Words {
    for &line in other_lines {
        reporter.add_related(line, "other threads wait here");
    }
    let (what, fix) = match wait {
        Wait::Lanes(missing) => (
            format!("for lanes {missing:#010x} of its warp, which its mask names but which never come"),
            "Let every lane in the mask make this call, or name only those that do: take the mask from __ballot_sync before the branch.",
        ),
        Wait::Spinning { blocks_not_started: 0 } => (
            "in this loop for a value that no running thread will ever store".into(),
            "See that the thread which sets the flag, or releases the lock, is not itself waiting.",
        ),
        Wait::Spinning { blocks_not_started } => (
            format!(
                "in this loop, and so do as many blocks as a large GPU holds, so the other {blocks_not_started} never start"
            ),
            "Blocks cannot wait for each other. Split the work into two launches.",
        ),
        Wait::Barrier => (
            "at this barrier for threads that never come".into(),
            "Give every thread the same barrier and the same count.",
        ),
    };
    Words::new(format!("{thread} waits {what}. The kernel may never end."), fix)
}
