//! Explains a mistake that the emulator found inside a kernel, in the user's own names and thread numbers.
//!
//! `explain_in_kernel` classifies it and picks its message. Races and overruns have many causes, and files of their own.

mod evidence;
mod overruns;
mod race_causes;
mod races;
mod reporter;

pub use self::evidence::{InKernel, Launched};
pub use self::overruns::{Overrun, cause as cause_of_overrun, is_launchs_size};
pub use self::race_causes::RaceCause;
use self::reporter::{Reporter, thread_verb};
use super::access::{host_address_of_registered_memory, with_device_copy};
use super::cure::Cure;
use super::finding::{FAULTS, Finding, FindingKind, InSource, RaceSides, Severity, Words};
use super::names::{OTHER_HOST_MEMORY, Scene, capitalized};
use super::{contents, textures};
use crate::emulator::{
    Found, KernelMistake, Memory, PointerOrigin, Race, Side, Skip, Touch, UndefinedValue, Use, Verb, Wait,
};
use crate::rules::{Allocations, BadFree, Life, Site, Space};
use crate::units::Bytes;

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
        KernelMistake::Undefined { value: UndefinedValue::Quotient, .. } => Kind::DivisionByZero,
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
    let mut reporter = Reporter { scene, launch: at, mistake, related: Vec::new() };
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
        OutOfBounds { touch, furthest } => overruns::words(reporter, &thread, touch, *furthest),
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
        Race(race) => races::words(reporter, &thread, race),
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
    let what = match touch.memory {
        Memory::Global(id) if reporter.scene.name(id) == OTHER_HOST_MEMORY => thread_verb(touch.verb).into(),
        _ => format!("{}, which is", reporter.access(touch)),
    };
    let message = format!(
        "{thread} {what} ordinary host memory. The GPU cannot reach that, unless the system has HMM or ATS. {FAULTS}"
    );
    with_device_copy(reporter.scene, message, if let Memory::Global(id) = touch.memory { Some(id) } else { None })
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
        UndefinedValue::Quotient => {
            return Words::new(
                format!(
                    "{thread} divides an integer by zero. A GPU does not fault: the result is undefined, and {then}."
                ),
                "Find why the divisor is 0. If it rightly can be, as the count of an empty group is, test it before dividing.",
            );
        }
        UndefinedValue::Unset => {
            let name = reporter.mistake.own_name.clone();
            let variable = name.as_ref().map_or("a local variable".into(), |name| format!("`{name}`"));
            return Words::new(
                format!("{thread} uses {variable} before anything has set it. A local variable is not zero, and the value {then}."),
                match reporter.mistake.is_sum {
                    true => format!("Set {variable} to 0 where its sum starts."),
                    false => format!("Set {variable} on every path that leads here. Each thread has its own, so if one thread sets it for the whole block, declare it __shared__."),
                },
            )
            .cured_by(name.filter(|_| reporter.mistake.is_sum).map(|name| Cure::ZeroLocal { name }));
        }
        UndefinedValue::Shuffled { from_lane } => {
            return Words::new(
                format!(
                    "{thread} takes a value from lane {from_lane}, which is not in this shuffle. That value is undefined, and {then}."
                ),
                "Let every lane of the warp run the shuffle, with a neutral value where it has no data, or ignore what comes from missing lanes.",
            );
        }
    };
    let (scene, is_sum, array) = (reporter.scene, reporter.mistake.is_sum, reporter.array(&touch.memory));
    let (history, fix, cure) = match (&touch.memory, reporter.mistake.unwritten) {
        (&Memory::Global(id), Some(origin)) if origin != id => (
            format!("which came from {}, where nothing had been written. Fresh memory", scene.memory(origin)),
            format!("Give `{}` its values first.", scene.name(origin)),
            None,
        ),
        (&Memory::Global(id), _) => {
            let (pointer, bytes) = (scene.name(id).to_owned(), scene.allocations[id].bytes as u64);
            let lacks_upload = scene.names.details(id).has_replaced_values;
            let fix = match is_sum {
                _ if !scene.is_program() => "Give it its values first, with a copy, a memset or a kernel.".into(),
                true if lacks_upload => format!("The kernel adds to what is there. Copy the host's values to `{pointer}` before the launch, or zero it with cudaMemset if the sums start at 0."),
                true => format!("The kernel adds to what is there. Zero `{pointer}` before the launch, with cudaMemset."),
                false => contents::give_values(scene, id),
            };
            let (size, launch) = (scene.names.details(id).size_text.clone(), reporter.launch.line());
            ("which nothing has written. Fresh memory".into(), fix, (is_sum && !lacks_upload).then_some(Cure::Zero { pointer, size, bytes, launch }))
        }
        (Memory::Local { .. }, _) => (
            "which nothing has set. A local variable".into(),
            format!("Set every part of {array} before it is read. For sums that start at zero, declare it with `= {{}}`."),
            reporter.name(&touch.memory).filter(|_| is_sum).map(|name| Cure::ZeroLocal { name }),
        ),
        _ => (
            "which no thread of its block has written. Shared memory".into(),
            match is_sum {
                true => format!("The kernel adds to what is there. Have the block zero all of {array} first, and then call __syncthreads()."),
                false => "Store to every element that will be loaded, even in a block with spare threads, which can store a neutral value. Then call __syncthreads().".into(),
            },
            reporter.name(&touch.memory).filter(|_| is_sum).map(|name| Cure::ZeroShared { name }),
        ),
    };
    Words::new(format!("{thread} {}, {history} is not zero, and the value {then}.", reporter.access(touch)), fix)
        .cured_by(cure)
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
        "Move __syncthreads() out of the branch or loop, so that every thread of the block reaches it as often as the others. Keep the branch's test around the work before it and after it.",
    )
    .cured_by(Cure::BarrierForAll)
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
