//! Messages for a bad call: an allocation, a free, a registration or a copy with the wrong arguments, and a launch of
//! the wrong shape or with clashing arrays.

use super::access::{DROP_THE_AMPERSAND, without_ampersand};
use super::cure::Cure;
use super::finding::Words;
use super::names::{Scene, deallocator};
use crate::rules::{
    AllocationId, BadFree, BadLaunch, Direction, HEAP_BYTES, MAX_BLOCK_DEPTH, MAX_BLOCK_THREADS, MAX_GRID_BLOCKS,
    MAX_GRID_HEIGHT, Missing, Pointer, Shape, Site, Space, threads_with_registers,
};

pub fn empty_allocation(scene: Scene, id: AllocationId) -> Words {
    Words::new(
        format!(
            "This asks for 0 bytes. The driver refuses, the runtime API succeeds, and either way `{}` is null.",
            scene.name(id)
        ),
        "Allocate at least one element, or skip the empty case.",
    )
}

pub fn heap_exhausted(scene: Scene, id: AllocationId, used_bytes: u64) -> Words {
    let in_use = if used_bytes > 0 { format!(", and {used_bytes} of them are in use") } else { String::new() };
    Words::new(
        format!(
            "`new` in a kernel asks for {} bytes, but the device heap has only {HEAP_BYTES} (8 MiB), however large the GPU is{in_use}. It returns null with no error, so `{}` is null.",
            scene.allocations[id].bytes,
            scene.name(id)
        ),
        "Allocate large arrays from the host, as device memory. Or raise cudaLimitMallocHeapSize before the first kernel, and test what `new` returns.",
    )
}

pub fn bad_free(scene: Scene, pointer: Pointer, used: Space, why: BadFree) -> Words {
    let text = scene.text(pointer);
    match why {
        BadFree::NeverAllocated => Words::new(
            format!("`{text}` is not an address that any allocator returned."),
            "Free the pointer that the allocation gave.",
        ),
        BadFree::Variable(id) => Words::new(
            format!(
                "`{text}` points to {}, which no allocator made. It lasts as long as the program, and cannot be freed.",
                scene.memory(id)
            ),
            format!(
                "Drop this {}. If the variable holds a pointer, free the allocation that it points to.",
                scene.site_noun()
            ),
        ),
        BadFree::Again { first_at, may_be_reused } => {
            let risk = if may_be_reused {
                "A later allocation may have the same address, and then this frees that one."
            } else {
                "Had a later allocation taken the same address, this would free that one."
            };
            Words::new(
                format!(
                    "{} already freed `{text}`. Freeing does not change the pointer. {risk}",
                    scene.site_capitalized(first_at)
                ),
                "Free each allocation once. Setting the pointer to null afterwards makes a second free harmless.",
            )
        }
        BadFree::WrongDeallocator(_) if scene.is_address_of_pointer(pointer) => Words::new(
            format!("`{text}` is the address of a variable, which no allocator returned."),
            DROP_THE_AMPERSAND,
        )
        .cured_by(without_ampersand(scene, pointer)),
        BadFree::WrongDeallocator(id) => {
            let space = scene.allocations[id].space;
            Words::new(
                format!(
                    "`{text}` points to {}, which needs {}, but this {} uses {}. The memory stays allocated.",
                    scene.memory(id),
                    scene.deallocator(space),
                    scene.site_noun(),
                    scene.deallocator(used)
                ),
                format!(
                    "Use {}{}.",
                    scene.deallocator(space),
                    scene.scenario_or_program(&*format!(", which is `as: {space}`"), "")
                ),
            )
            .cured_by((space != Space::Heap).then(|| Cure::Callee { name: deallocator(space).into() }))
        }
        BadFree::Interior(id) => Words::new(
            format!(
                "`{text}` is {} bytes from the start of {}. Only the very pointer that was allocated can be freed.",
                pointer.place.offset,
                scene.memory(id)
            ),
            format!("Free `{}` itself, with no offset.", scene.name(id)),
        ),
    }
}

pub fn free_while_registered(scene: Scene, id: AllocationId, registered_at: Site) -> Words {
    let name = scene.name(id);
    Words::new(
        format!(
            "`{name}` is freed while still pinned by {}. The pages stay locked, and a later allocation at this address cannot be registered.",
            scene.site(registered_at)
        ),
        format!("Unregister `{name}` before freeing it."),
    )
}

pub fn no_memory(scene: Scene, pointer: Pointer, why: Missing) -> Words {
    let what = match why {
        Missing::Null => "is null or was never set".into(),
        Missing::Freed(at) => format!("was freed by {}", scene.site(at)),
        Missing::Outside(id) => format!("is outside {}", scene.memory(id)),
    };
    Words::new(
        format!("`{}` {what}, so this {} has no memory to act on.", scene.text(pointer), scene.site_noun()),
        "Pass a pointer into a live allocation.",
    )
}

pub fn register_of_cuda_memory(scene: Scene, pointer: Pointer, id: AllocationId) -> Words {
    Words::new(
        format!(
            "`{}` points to {}, which CUDA already knows. Only ordinary host memory can be registered.",
            scene.text(pointer),
            scene.memory(id)
        ),
        format!("Drop this {}: kernels can use that memory as it is.", scene.site_noun()),
    )
}

pub fn registered_twice(scene: Scene, id: AllocationId, first_at: Site) -> Words {
    Words::new(
        format!(
            "{} already registered this part of `{}`. Registrations cannot overlap, and are not counted.",
            scene.site_capitalized(first_at),
            scene.name(id)
        ),
        "Register it once, or unregister it first.",
    )
}

pub fn not_registered(scene: Scene, pointer: Pointer) -> Words {
    Words::new(
        format!("`{}` is not the start of registered memory, so there is nothing to unregister.", scene.text(pointer)),
        "Unregister the very pointer that was registered, once.",
    )
}

pub fn not_managed(scene: Scene, pointer: Pointer, id: AllocationId) -> Words {
    Words::new(
        format!("`{}` points to {}. Only managed memory can be prefetched.", scene.text(pointer), scene.memory(id)),
        "Allocate it as managed memory, or move the data with a copy.",
    )
}

pub fn memset_of_pageable_memory(scene: Scene, pointer: Pointer) -> Words {
    if let Some(new) = pointer.place.allocation().and_then(|id| scene.counterpart(id)) {
        let old = scene.text(pointer);
        return Words::new(
            format!(
                "`{old}` is the host's copy of `{new}`, and cudaMemset runs on the GPU. The driver refuses, so `{new}` keeps its old values."
            ),
            format!("Set the device's copy: pass `{new}` in place of `{old}`. Only if the host's is meant, use plain memset."),
        )
        .cured_by(Cure::Argument { old: old.into(), new: new.into() });
    }
    Words::new(
        format!(
            "cudaMemset runs on the GPU, but `{}` is ordinary host memory. The driver refuses, and nothing is set.",
            scene.text(pointer)
        ),
        scene.scenario_or_program(
            "Use a `write` with `fill` (plain memset) for host memory.",
            "If a kernel is to see the new values, pass the device pointer here. For host memory, use plain memset.",
        ),
    )
}

pub fn wrong_direction(
    scene: Scene,
    at: Site,
    [marked, real]: [Direction; 2],
    wrong_end: Pointer,
    is_refused: bool,
    unwritten_source: Option<Pointer>,
    has_written_destination: bool,
) -> Words {
    let effect = if is_refused {
        "The driver refuses, and nothing is copied."
    } else {
        "That is undefined: a driver may refuse, or go by the addresses and copy anyway."
    };
    let overwrites_results =
        [marked, real] == [Direction::DeviceToHost, Direction::HostToDevice] && has_written_destination;
    let [marked, real] =
        [marked, real].map(|it| scene.scenario_or_program(it.to_string(), format!("cudaMemcpy{it:?}")));
    let space = scene.allocations.of(wrong_end.place).map_or(Space::Device, |allocation| allocation.space);
    let swap = Cure::SwapArguments { line: at.line(), positions: [0, 1] };
    let (fix, cure) = match unwritten_source {
        _ if let Some(cure) = without_ampersand(scene, wrong_end) => (DROP_THE_AMPERSAND.into(), cure),
        Some(source) => (
            format!(
                "Swap the pointers: the destination comes first in cudaMemcpy, and nothing has been written to `{}` yet.",
                scene.text(source)
            ),
            swap,
        ),
        None if scene.is_program() && overwrites_results => {
            (format!("Swap the pointers, since the destination comes first. If they are as meant, use {real}."), swap)
        }
        None => (format!("Use {real}, or let CUDA infer it (cudaMemcpyDefault)."), Cure::Direction { kind: real }),
    };
    Words::new(format!("The copy is marked {marked}, but `{}` is {space} memory. {effect}", scene.text(wrong_end)), fix)
        .cured_by(cure)
}

pub fn overlapping_copy(scene: Scene, to: Pointer, from: Pointer, bytes: u64) -> Words {
    Words::new(
        format!(
            "The {bytes} bytes at `{}` overlap those at `{}`. A copy moves its parts in no set order, so the result is undefined.",
            scene.text(from),
            scene.text(to)
        ),
        "Copy through a second buffer.",
    )
}

const ADVISED_BLOCK_THREADS: u64 = 256;

pub fn invalid_launch(scene: Scene, shape: Shape, why: BadLaunch) -> Words {
    let (grid, block) = (shape.blocks(), shape.block_threads());
    let (what, fix) = match why {
        BadLaunch::LongAxis => (
            format!(
                "A grid's y and z go up to {MAX_GRID_HEIGHT}, and a block's z to {MAX_BLOCK_DEPTH}, but this has a grid of {:?} and a block of {:?}",
                shape.grid, shape.block
            ),
            "Put the long dimension in x.".into(),
        ),
        BadLaunch::TooManyThreads => {
            let blocks = grid.max(1).saturating_mul(block).div_ceil(ADVISED_BLOCK_THREADS).min(MAX_GRID_BLOCKS);
            let covering = |axis: usize, side: u64| (u64::from(shape.grid[axis]) * u64::from(shape.block[axis])).div_ceil(side);
            let smaller = match shape.block {
                [_, 1, 1] => format!("{blocks} of {ADVISED_BLOCK_THREADS} threads"),
                [_, _, 1] => format!("({}, {}) of (16, 16) threads", covering(0, 16), covering(1, 16)),
                _ => format!("({}, {}, {}) of (8, 8, 4) threads", covering(0, 8), covering(1, 8), covering(2, 4)),
            };
            (
                format!("A block holds at most {MAX_BLOCK_THREADS} threads, and this launch asks for {block}"),
                format!(
                    "Use more blocks: {smaller} cover as many.{}",
                    scene.scenario_or_program("", " The kernel's index must then include blockIdx * blockDim, and be tested against the length.")
                ),
            )
        }
        BadLaunch::OverLaunchBounds(most) => (
            format!("The kernel's __launch_bounds__ allow {most} threads in a block, and this launch asks for {block}"),
            format!("Use blocks of at most {most} threads, or raise the bound."),
        ),
        BadLaunch::TooManyRegisters(registers) => {
            let most = threads_with_registers(registers);
            (
                format!("Each thread of this kernel needs {registers} registers, so a block has room for {most} threads, and this launch asks for {block}"),
                format!("Use blocks of at most {most} threads, or declare the kernel with __launch_bounds__({block})."),
            )
        }
        BadLaunch::NotOptedIn { allowed_bytes } => (
            format!(
                "This kernel may have {allowed_bytes} bytes of dynamic shared memory, and this launch asks for {}",
                shape.dynamic_shared_bytes
            ),
            "Opt in first, with cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes). Or work in smaller tiles.".into(),
        ),
        BadLaunch::Empty => (
            format!(
                "A launch needs at least one block and one thread, and this has a grid of {grid} and a block of {block}"
            ),
            "Round the grid up, (len + block - 1) / block, and skip the launch when there is nothing to do.".into(),
        ),
        BadLaunch::TooManyBlocks => (
            format!("A grid holds at most {MAX_GRID_BLOCKS} blocks, and this launch asks for {}", shape.grid[0]),
            "Use fewer blocks, and a grid-stride loop.".into(),
        ),
        BadLaunch::TooMuchShared { most_bytes, is_of_this_gpu } => {
            let gpu = if is_of_this_gpu { "this GPU" } else { "the largest GPUs" };
            let own = match shape.static_shared_bytes {
                0 => String::new(),
                bytes => format!(" beside the kernel's own {bytes}"),
            };
            (
                format!(
                    "A block has at most {most_bytes} bytes of shared memory on {gpu}, and this launch asks for {}{own}",
                    shape.dynamic_shared_bytes
                ),
                "Ask for what one block needs, not the whole grid. Work in tiles, and keep larger arrays in device memory."
                    .into(),
            )
        }
    };
    Words::new(
        format!(
            "{what}. The kernel never runs. Only the launch itself reports this (cudaGetLastError); a sync after it succeeds."
        ),
        fix,
    )
    .cured_by(matches!(why, BadLaunch::NotOptedIn { .. }).then_some(Cure::OptIn { bytes: shape.dynamic_shared_bytes }))
}

pub fn incomplete_launch(scene: Scene, shape: Shape, len: u64) -> Words {
    let (grid, block, threads) = (shape.blocks(), shape.block_threads(), shape.threads());
    let is_flat = [shape.grid, shape.block].iter().all(|extents| extents[1..] == [1, 1]);
    let fix = match is_flat {
        true => format!("Use a grid of {}, which is (len + block - 1) / block{}. Or let each thread loop.", len.div_ceil(block), scene.scenario_or_program("", ", with an index that includes blockIdx and is tested against the length")),
        false => "Round each dimension of the grid up by its own size, as in (width + block.x - 1) / block.x, and test each coordinate in the kernel.".into(),
    };
    Words::new(
        format!(
            "A grid of {grid} with blocks of {block} is {threads} threads, and each handles one element, but there are {len}. Elements {threads} to {} are left as they were, with no error.",
            len - 1
        ),
        fix,
    )
    .cured_by(is_flat.then_some(Cure::Grid { blocks: [len.div_ceil(block).try_into().unwrap_or(u32::MAX), 1, 1] }))
}

pub fn lost_updates(scene: Scene, counter: Pointer, threads: u64) -> Words {
    Words::new(
        format!(
            "{threads} threads each load `{}`, add 1 and store it. Many load the same old value, so most of the additions are lost, with no error.",
            scene.text(counter)
        ),
        "Use atomicAdd (`atomic: true`), which makes the load, add and store one step.",
    )
}

pub fn overlapping_arrays(scene: Scene, written: Pointer, read: Pointer) -> Words {
    Words::new(
        format!(
            "`{}` and `{}` overlap, so one thread writes an element that another reads. Threads run in no set order, so it may get the old value or the new.",
            scene.text(written),
            scene.text(read)
        ),
        "Write the results to a separate buffer.",
    )
}

pub fn overwrites_followed_pointer(scene: Scene, written: Pointer) -> Words {
    Words::new(
        format!(
            "The kernel's stores to `{}` may overwrite a pointer that its other threads have yet to load.",
            scene.text(written)
        ),
        "Keep the pointer outside the memory that the kernel writes.",
    )
}

pub fn null_argument(scene: Scene, pointer: Pointer) -> Words {
    Words::new(
        format!("`{}` is null or was never set. The kernel faults if it uses it.", scene.text(pointer)),
        "Point it at an allocation, or pass a plain null if that is meant.",
    )
}
