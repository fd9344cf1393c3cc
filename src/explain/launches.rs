//! The words for a launch of the wrong shape, and for threads that get in each other's way.

use super::finding::Words;
use super::names::Scene;
use crate::rules::{
    BadLaunch, MOST_BLOCK_DEPTH, MOST_BLOCK_THREADS, MOST_GRID_BLOCKS, MOST_GRID_HEIGHT, Pointer, Shape,
    threads_with_registers,
};

const ADVISED_BLOCK_THREADS: u64 = 256;

pub fn invalid_launch(shape: Shape, why: BadLaunch) -> Words {
    let (grid, block) = (shape.blocks(), shape.block_threads());
    let (what, fix) = match why {
        BadLaunch::LongAxis => (
            format!(
                "A grid's y and z go up to {MOST_GRID_HEIGHT}, and a block's z to {MOST_BLOCK_DEPTH}, but this has a grid of {:?} and a block of {:?}",
                shape.grid, shape.block
            ),
            "Put the long dimension in x.".into(),
        ),
        BadLaunch::TooManyThreads => {
            let blocks = grid.max(1).saturating_mul(block).div_ceil(ADVISED_BLOCK_THREADS).min(MOST_GRID_BLOCKS);
            (
                format!("A block holds at most {MOST_BLOCK_THREADS} threads, and this launch asks for {block}"),
                format!("Use more blocks: {blocks} of {ADVISED_BLOCK_THREADS} threads cover as many."),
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
            format!("A grid holds at most {MOST_GRID_BLOCKS} blocks, and this launch asks for {}", shape.grid[0]),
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
}

pub fn incomplete_launch(shape: Shape, len: u64) -> Words {
    let (grid, block, threads) = (shape.blocks(), shape.block_threads(), shape.threads());
    Words::new(
        format!(
            "A grid of {grid} with blocks of {block} is {threads} threads, and each handles one element, but there are {len}. Elements {threads} to {} are left as they were, with no error.",
            len - 1
        ),
        format!("Use a grid of {}, which is (len + block - 1) / block. Or let each thread loop.", len.div_ceil(block)),
    )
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
