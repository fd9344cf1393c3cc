//! Messages for a bad load, store or copy: one that reaches memory it may not use, or that races with queued work.

use std::ops::Range;

use super::cure::Cure;
use super::finding::Words;
use super::names::{Scene, agent_and_verb, extent, verb};
use crate::rules::{
    Access, AfterFree, Agent, AllocationId, Intent, Overrun, Pointer, Site, Space, StreamId, Ticket, Type, Waiter,
};

const CHECK_INDICES: &str = "Check the kernel's indices against the allocation's length. The usual slips are <= for <, and no bounds test in the last block.";

pub const DROP_THE_AMPERSAND: &str =
    "Drop the &: it gives the pointer variable itself, and not the memory that it points to.";

/// More than any machine has. A front end clamps larger sizes to it, and the message then blames an overflow.
pub const OVERFLOWED_BYTES: u64 = 1 << 60;

pub fn null_pointer(scene: Scene, access: &Access) -> Words {
    let effect = match access.agent {
        Agent::Host => "The process crashes.",
        Agent::Kernel => {
            "The launch itself succeeds. The fault surfaces at the next call that waits, and every CUDA call after that fails too."
        }
        Agent::Driver => "It fails, and nothing is written.",
    };
    let (operand, doing) = (scene.names.operand(access.pointer.operand), agent_and_verb(access));
    let Some((variable, qualifier)) = operand.held_by_variable.map(|id| (scene.name(id), scene.qualifier(id))) else {
        let text = &operand.text;
        let fix = match text.strip_suffix(".data()") {
            Some(vector) => format!("`{vector}` is empty. Give it its size first, as with resize."),
            None => format!("Point `{text}` at an allocation before this {}.", scene.site_noun()),
        };
        return Words::new(format!("{doing} through `{text}`, which is null or was never set. {effect}"), fix);
    };
    Words::new(
        format!(
            "{doing} through the {qualifier} pointer `{variable}`, which is null. It lives on the device, so allocating memory or setting a pointer on the host does not change it. {effect}"
        ),
        format!(
            "Copy the allocation's address into it before the launch: {}cudaMemcpyToSymbol({variable}, &pointer, sizeof pointer).",
            scene.scenario_or_program("a `bind` step, or ", "")
        ),
    )
}

pub fn use_after_free(scene: Scene, access: &Access, freed_at: Site, then: AfterFree) -> Words {
    let effect = match then {
        AfterFree::StillInHostHeap => "It often seems to work, until the allocator hands the memory out again.",
        AfterFree::StillMapped => {
            "While the page stays mapped there is no error, and the old values are often still there, until a later allocation takes the same address."
        }
        AfterFree::Refused => "The driver refuses, unless a later allocation has taken the same address.",
        AfterFree::Unknown => "The address may be unmapped by now, or belong to something else.",
    };
    let cure = Cure::FreeLater { free: freed_at.line() };
    let (text, freed_at) = (scene.text(access.pointer), scene.site(freed_at));
    Words::new(
        format!(
            "{} `{text}`, which {freed_at} freed. Freeing does not change the pointer. {effect}",
            agent_and_verb(access)
        ),
        format!("Move the free of {freed_at} after the last use of `{text}`."),
    )
    .cured_by(cure)
}

pub fn host_access_to_device_memory(scene: Scene, access: &Access, id: AllocationId) -> Words {
    let fix = match scene.allocations[id].space {
        Space::Heap => "Have a kernel store the values in ordinary device memory, and copy that to the host.",
        _ if scene.is_program() && access.intent == Intent::Write => {
            "Prepare the values in host memory and cudaMemcpy them, or set them in a kernel, or clear them with cudaMemset. Or allocate it as managed memory."
        }
        _ => {
            "Do the work in a kernel, and copy the results to host memory before reading them. Or allocate it as managed memory."
        }
    };
    let fix = match (scene.counterpart(id), access.intent) {
        (Some(own), Intent::Read) => format!(
            "Read the host's copy, `{own}`, after a cudaMemcpy has brought `{}` back into it. Or allocate it as managed memory.",
            scene.name(id)
        ),
        _ => fix.into(),
    };
    let what = pointing_into(scene, access, id);
    Words::new(
        format!("{what} That address means nothing to the CPU, so the process crashes with a segmentation fault."),
        fix,
    )
}

pub fn device_access_to_host_memory(scene: Scene, access: &Access, id: AllocationId, works_here: bool) -> Words {
    if scene.allocations[id].has_device_alias && !works_here {
        return host_address_of_registered_memory(&pointing_into(scene, access, id));
    }
    let effect = if works_here {
        "That works on this machine, which has HMM or ATS, but faults on most others."
    } else {
        "The GPU cannot reach ordinary host memory, unless the system has HMM or ATS. The launch succeeds, the kernel faults, and the error surfaces at the next call that waits."
    };
    with_device_copy(scene, format!("{} {effect}", pointing_into(scene, access, id)), Some(id))
}

/// For a kernel that is given the host memory `id`.
pub fn with_device_copy(scene: Scene, message: String, id: Option<AllocationId>) -> Words {
    let Some((id, new)) = id.and_then(|id| Some((id, scene.counterpart(id)?))) else {
        return Words::new(
            message,
            "Copy the data to device memory and pass that pointer. Or allocate it as managed or pinned memory, or register it.",
        );
    };
    let old = scene.name(id);
    Words::new(message, format!("Pass `{new}`, its copy on the device, in place of `{old}`."))
        .cured_by(Cure::Argument { old: old.into(), new: new.into() })
}

/// For the address of a pointer, where the pointer itself is wanted.
pub fn without_ampersand(scene: Scene, pointer: Pointer) -> Option<Cure> {
    let old = scene.text(pointer);
    scene.is_address_of_pointer(pointer).then(|| Cure::Argument { old: old.into(), new: old[1..].trim().into() })
}

/// `what` is the opening sentence, which says who accesses the memory.
pub fn host_address_of_registered_memory(what: &str) -> Words {
    Words::new(
        format!(
            "{what} On this machine, registering maps memory at another address for the GPU, so a kernel that uses the host's address faults."
        ),
        "Allocate it as pinned memory, or copy it to device memory. In a program, pass the pointer that cudaHostGetDevicePointer gives.",
    )
}

fn pointing_into(scene: Scene, access: &Access, id: AllocationId) -> String {
    format!(
        "{} through `{}`, which points into {}.",
        agent_and_verb(access),
        scene.text(access.pointer),
        scene.memory(id)
    )
}

pub fn heap_pointer_in_copy(scene: Scene, access: &Access, id: AllocationId) -> Words {
    Words::new(
        format!(
            "`{}` points into {}, which `new` made inside a kernel. Later kernels may use that pointer, but no call from the host may: cudaMemcpy refuses it, and cudaMemset on it is undefined.",
            scene.text(access.pointer),
            scene.memory(id)
        ),
        "Pass the pointer to a kernel that stores the values in ordinary device memory, and copy that.",
    )
}

pub fn out_of_bounds(scene: Scene, access: &Access, id: AllocationId, then: Overrun) -> Words {
    let (allocation, name, Range { start, end }) = (&scene.allocations[id], scene.name(id), access.range());
    let of_struct = scene.element_bytes(id).filter(|_| access.agent == Agent::Host && access.bytes < OVERFLOWED_BYTES);
    // An access to a member is one to its element.
    let of_struct = of_struct.filter(|&size| access.dtype.is_none() && access.bytes <= size).map(|size| size as i64);
    let element_bytes = access.dtype.map(|dtype| dtype.size() as i64);
    let extent = match access.bytes {
        OVERFLOWED_BYTES.. => "over 2^60 bytes".into(),
        _ if let Some(size) = of_struct => format!("element {}", start.div_euclid(size)),
        _ => extent(start..end, element_bytes.filter(|size| start % size == 0)),
    };
    let effect = match then {
        Overrun::Refused => "The driver knows the allocation's size, so it refuses and writes nothing.".into(),
        Overrun::RefusedUnlessAllocated => {
            "The driver refuses, unless the address happens to lie in another allocation.".into()
        }
        Overrun::InHostMemory => {
            "Nothing checks host memory: this corrupts or reads whatever lies there, or crashes.".into()
        }
        Overrun::KernelInPadding => format!(
            "There is usually no error, because the allocation is padded to {} bytes, so the bug stays hidden until the sizes change.",
            allocation.padded_bytes()
        ),
        Overrun::HostInPadding => "Nothing checks this, so there is usually no error.".into(),
        Overrun::InDeviceMemory { neighbour: Some(other) } => format!(
            "The GPU checks pages and not allocations, so there is no error, and it most likely lands in {}.",
            scene.memory(other)
        ),
        Overrun::InDeviceMemory { neighbour: None } => {
            "The GPU checks pages and not allocations: this hits whatever lies there, and faults only if nothing does."
                .into()
        }
        Overrun::Unknown => "That hits whatever lies there.".into(),
    };
    let declared = scene.names.allocation(id).dtype;
    let is_one_past = access.agent == Agent::Host
        && element_bytes.or(of_struct).is_some_and(|size| start.div_euclid(size) * size == allocation.bytes);
    let fix = match (element_bytes, access.agent) {
        _ if access.bytes >= OVERFLOWED_BYTES => "A size this large comes from a negative number. Most likely a product overflowed an int: compute sizes in size_t.".into(),
        _ if scene.is_address_of_pointer(access.pointer) => DROP_THE_AMPERSAND.into(),
        (_, Agent::Driver) if scene.is_program() && declared == Some(Type::Ptr) => format!(
            "`{name}` holds pointers, and the rows that they lead to lie elsewhere. Copy row by row, or keep the data in one flat array."
        ),
        (_, Agent::Driver) if declared.is_none() && scene.text(access.pointer) == format!("&{name}") => {
            format!("Make the size fit `{name}`. If it is a std::vector, its elements lie elsewhere: pass {name}.data().")
        }
        (Some(size @ 2..), _) if end == allocation.bytes * size => {
            format!("`{name}` was allocated with the number of elements as its size in bytes. Multiply that by {size}.")
        }
        (_, Agent::Kernel) => "Keep every index inside the allocation: test `if (i < len)` in the kernel, and check `len` and the pointer's offset.".into(),
        _ if !scene.is_program() => "Make the size and the offset fit the allocation. Offsets and `bytes` count bytes; `len` counts elements.".into(),
        _ if is_one_past => format!("Stop before the end, with < and not <=. If all those elements are meant, allocate more for `{name}`."),
        (_, Agent::Host) => "Check the index against the array's length, and that the allocation's size is in bytes.".into(),
        _ if !(0..allocation.bytes).contains(&start) => format!("Check the offset that is added to `{name}`. One that is added to a typed pointer counts elements, not bytes."),
        _ if start > 0 => format!("Only {} bytes are left from that offset on. Shorten this last piece to what remains.", allocation.bytes - start),
        _ => format!(
            "Give at most {} bytes, the size of `{name}`. If all {} are meant, make `{name}` that large.",
            allocation.bytes, access.bytes
        ),
    };
    let cure = without_ampersand(scene, access.pointer).or(is_one_past.then_some(Cure::StrictBound));
    Words::new(format!("{} {extent} of `{name}`, which has {}. {effect}", agent_and_verb(access), scene.size(id)), fix)
        .cured_by(cure)
}

pub fn misaligned(scene: Scene, access: &Access, dtype: Type) -> Words {
    let effect = match access.agent {
        Agent::Kernel => "A GPU cannot do that: the kernel faults, and every CUDA call after the next wait fails.",
        Agent::Host | Agent::Driver => "Most CPUs allow it, but it is undefined in C++, and a kernel would fault.",
    };
    let (size, text, offset) = (dtype.size(), scene.text(access.pointer), access.range().start);
    Words::new(
        format!(
            "{} {} at `{text}`, byte {offset} of its allocation, which is not a multiple of {size}. {effect}",
            agent_and_verb(access),
            scene.dtype(dtype)
        ),
        format!("Keep offsets to multiples of {size}. They count bytes, so the second element is at +{size}."),
    )
}

pub fn guard_changed(scene: Scene, id: AllocationId, offset: i64) -> Words {
    let dtype = scene.names.allocation(id).dtype;
    let element = dtype.map(|dtype| format!(", which is element {}", offset.div_euclid(dtype.size() as i64)));
    Words::new(
        format!(
            "The kernel stored outside `{}`, which has {} bytes: the guard pattern changed at byte {offset}{}. Without the guard there would be no error.",
            scene.name(id),
            scene.allocations[id].bytes,
            element.unwrap_or_default()
        ),
        CHECK_INDICES,
    )
}

pub fn guard_hit(scene: Scene, passed: &[AllocationId]) -> Words {
    let describe = |&id: &AllocationId| format!("`{}` ({} bytes)", scene.name(id), scene.allocations[id].bytes);
    let candidates = match passed {
        [] => "It was given no guarded allocation".into(),
        _ => format!("The candidates are {}", Vec::from_iter(passed.iter().map(describe)).join(", ")),
    };
    Words::new(
        format!(
            "The kernel touched unmapped memory, most likely just outside an allocation. The driver does not say where. {candidates}."
        ),
        CHECK_INDICES,
    )
}

pub fn unordered(scene: Scene, access: &Access, with: Ticket, theirs: Intent) -> Words {
    let (still, effect) = match (access.intent, theirs) {
        (Intent::Read, _) if access.agent == Agent::Host => ("writing", "It usually gets the old values"),
        (Intent::Read, _) => ("writing", "It may get the old values or the new"),
        (_, Intent::Read) => (
            "reading",
            scene.scenario_or_program(
                "That step may get the old values or the new",
                "That work may get the old values or the new",
            ),
        ),
        _ => ("writing", "Either value may be the one that stays"),
    };
    let why = match access.agent {
        Agent::Host => "Launches and asynchronous copies return before they have run.",
        Agent::Kernel | Agent::Driver => "Nothing makes the one wait for the other.",
    };
    let message = format!(
        "{} `{}` while {}, on {}, may still be {still} it. {why} {effect}, with no error.",
        agent_and_verb(access),
        scene.text(access.pointer),
        scene.site(with.queued_at),
        scene.stream(with.stream)
    );
    let mut words = wait_first(scene, message, access.agent, with);
    if scene.is_program() && (access.agent, access.intent, theirs) == (Agent::Kernel, Intent::Write, Intent::Write) {
        words.fix += " But if each is meant to have a part or an array of its own, mend its pointer, offset or size.";
    }
    words
}

pub fn ordered_without_promise(
    scene: Scene,
    access: &Access,
    with: Ticket,
    theirs: Intent,
    wait: (Site, Waiter),
) -> Words {
    let message = format!(
        "{} `{}`, which {} {} on {}. {}",
        agent_and_verb(access),
        scene.text(access.pointer),
        scene.site(with.queued_at),
        verb(theirs),
        scene.stream(with.stream),
        unpromised_wait(scene, wait)
    );
    wait_first(scene, message, access.agent, with)
}

fn unpromised_wait(scene: Scene, (at, waiter): (Site, Waiter)) -> String {
    let promise = match waiter {
        Waiter::Copy { is_async: true, .. } => "an async copy to pageable memory waits",
        Waiter::Copy { is_async: false, .. } => "a copy from pageable memory has arrived when it returns",
        Waiter::Memset(_) => "a memset of managed memory waits",
        Waiter::Free => "a free waits for other work",
        Waiter::Unregister => "unregistering waits",
        Waiter::HeapCall | Waiter::DeviceSync | Waiter::DefaultStreamSync | Waiter::StreamSync => "it waits for that",
    };
    let reason = if waiter.is_small_upload() { "uploads little" } else { "waits" };
    format!("That usually works, because {} {reason}, but CUDA does not promise that {promise}.", scene.site(at))
}

fn wait_first(scene: Scene, message: String, agent: Agent, work: Ticket) -> Words {
    let queued_at = scene.names.launch_of(work.stream).unwrap_or(work.queued_at);
    let fix = match agent {
        Agent::Host if scene.is_program() && work.stream != StreamId::DEFAULT && queued_at == work.queued_at => {
            format!(
                "Wait for {} before this access, with cudaStreamSynchronize on {}, or with cudaDeviceSynchronize. A wait for another stream does not cover it.",
                scene.site(queued_at),
                scene.stream(work.stream)
            )
        }
        Agent::Host => format!(
            "Wait for {} first, with {}.",
            scene.site(queued_at),
            scene.scenario_or_program(
                "a `sync` (cudaDeviceSynchronize or cudaStreamSynchronize)",
                "cudaDeviceSynchronize or cudaStreamSynchronize"
            )
        ),
        Agent::Kernel | Agent::Driver => {
            let wait = scene.scenario_or_program("`sync`", "use an event to wait for");
            format!("Queue both on the same stream, or {wait} {} first.", scene.stream(work.stream))
        }
    };
    Words::new(message, fix).cured_by(Cure::Wait { work: queued_at.line() })
}

pub fn managed_while_busy(scene: Scene, access: &Access) -> Words {
    let text = scene.text(access.pointer);
    Words::new(
        format!(
            "{} the managed memory `{text}` while the GPU may be busy. This device lacks concurrent managed access, so that crashes even if no kernel uses `{text}`.",
            agent_and_verb(access)
        ),
        scene.scenario_or_program(
            "Add a `sync` (cudaDeviceSynchronize) before this step.",
            "Call cudaDeviceSynchronize first.",
        ),
    )
}

pub fn early_upload(scene: Scene, from: Pointer, writer: Ticket) -> Words {
    let message = format!(
        "This upload reads `{}`, which {} writes on {}. The default stream's ordering should cover that, but drivers have been seen to read a small pinned source as soon as the copy is queued, and send the old values.",
        scene.text(from),
        scene.site(writer.queued_at),
        scene.stream(writer.stream)
    );
    wait_first(scene, message, Agent::Driver, writer)
}

pub fn host_free_in_use(scene: Scene, id: AllocationId, user: Ticket, waited: Option<(Site, Waiter)>) -> Words {
    let cure = Cure::Wait { work: user.queued_at.line() };
    let (name, user) = (scene.name(id), scene.site(user.queued_at));
    let message = match waited {
        Some(wait) => format!("The host frees `{name}`, which {user} uses. {}", unpromised_wait(scene, wait)),
        None => format!(
            "The host frees `{name}` while {user} may still be using it. Unlike cudaFree, free does not wait for the GPU."
        ),
    };
    Words::new(
        message,
        scene.scenario_or_program("Add a `sync` before the free.", "Call cudaDeviceSynchronize before the free."),
    )
    .cured_by(cure)
}

pub fn unregister_in_use(scene: Scene, pointer: Pointer, user: Ticket) -> Words {
    Words::new(
        format!(
            "`{}` is unregistered while {} may still be using it. Drivers usually wait here, but CUDA does not promise to.",
            scene.text(pointer),
            scene.site(user.queued_at)
        ),
        scene.scenario_or_program("Add a `sync` before this step.", "Call cudaDeviceSynchronize first."),
    )
    .cured_by(Cure::Wait { work: user.queued_at.line() })
}
