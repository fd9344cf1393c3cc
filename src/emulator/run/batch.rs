//! An access that is known to be in bounds, as `transfer` and `order` pass it around.

use std::rc::Rc;

use super::block::Common;
use super::faults::{Target, verb};
use super::grid::Grid;
use super::path::Path;
use crate::emulator::address::Window;
use crate::emulator::mistake::Touch;
use crate::emulator::pattern::Pattern;
use crate::emulator::program::MemoryOp;
use crate::emulator::region::Region;
use crate::rules::Space;

/// The lanes of one instruction that fall in one region.
#[derive(Clone, Copy)]
pub struct Batch<'b> {
    pub op: &'b MemoryOp,
    pub target: Target,
    pub first: i64,
    pub pattern: &'b Rc<Pattern>,
}

impl Batch<'_> {
    #[inline(always)]
    pub fn offset(&self, lane: usize) -> usize {
        (self.first + self.pattern.deltas[lane]) as usize
    }

    pub fn touch(&self, path: &mut Path, lane: usize) -> Touch {
        let (op, memory) = (self.op, region(path, self.target).memory.clone());
        Touch {
            verb: verb(op),
            memory,
            offset: self.offset(lane) as i64,
            bytes: op.bytes(),
            element_bytes: op.element_bytes,
        }
    }

    #[inline]
    pub fn flag(&self, path: &Path, lane: usize) -> (u64, u32) {
        match self.target {
            Target::Global(id) => (Window::Allocation(id).address(self.offset(lane) as i64), 0),
            Target::Shared(variable) => (
                path.grid.program.shared_windows.address(variable) + self.offset(lane) as u64,
                path.block.clock.first_thread,
            ),
        }
    }

    /// Tells the region from others, but for blocks of the heap, of which each thread may have its own.
    pub fn variety(&self, path: &Path) -> u64 {
        match self.target {
            Target::Global(id) if path.grid.global.cuda.allocations[id].space == Space::Heap => 0,
            Target::Global(id) => id.index() as u64 * 2 + 2,
            Target::Shared(variable) => variable as u64 * 2 + 1,
        }
    }
}

#[inline(always)]
pub fn region<'r>(path: &'r mut Path, target: Target) -> &'r mut Region {
    region_in(path.grid, path.block, target)
}

/// It leaves the warp free to be borrowed too.
#[inline(always)]
pub fn region_in<'r>(grid: &'r mut Grid, block: &'r mut Common, target: Target) -> &'r mut Region {
    let region = match target {
        Target::Global(id) => grid.global.opened(id),
        Target::Shared(variable) => block.opened(variable),
    };
    region.expect("only an open region admits an access")
}
