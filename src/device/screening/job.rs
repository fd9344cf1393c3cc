//! A launch with all that it runs on, and the arrays that it may reach.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::device::memory::{Backing, DeviceMemory};
use crate::emulator::{EmulatorBudget, Extent, Launch, Program, Run, Watch, Window, place_at, place_of};
use crate::rules::{Allocation, AllocationId, Context, Space};

const REHEARSAL_INSTRUCTIONS: u64 = 100_000_000;
/// No larger allocation is taken along on the chance that the launch reaches it.
const MAX_SMALL_BYTES: i64 = 1 << 20;

pub struct Job<'a> {
    pub memory: &'a mut DeviceMemory,
    pub cuda: &'a mut Context,
    pub backing: &'a mut dyn Backing,
    pub program: &'a Arc<Program>,
    pub launch: &'a Launch<'a>,
    /// The kernel is Thrust's or CUB's.
    pub is_of_library: bool,
    pub watch: Watch<'a>,
    pub budget: &'a mut EmulatorBudget,
}

/// What an array is to a kernel. An argument may be another array in each launch, but is mostly used alike, and so are
/// the many nodes of a structure.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Argument(usize),
    Itself(AllocationId),
    Node,
}

/// Each with its address in the emulator.
pub type Arrays = BTreeMap<AllocationId, (u64, Role)>;

impl Job<'_> {
    pub(super) fn emulate(&mut self, extent: Extent) -> Run {
        let mut budget = *self.budget;
        if let Extent::Rehearsal(_) = extent {
            budget.instructions = budget.instructions.min(REHEARSAL_INSTRUCTIONS);
        }
        let launch = Launch { extent, ..self.launch.clone() };
        let run = self.memory.launch(self.cuda, self.backing, self.program, &launch, self.watch, &mut budget);
        if !run.is_undone(extent) {
            *self.budget = budget;
        }
        run
    }

    /// The arrays that its arguments point into.
    pub(super) fn arguments(&self) -> Arrays {
        let mut arrays = Arrays::new();
        for (index, word) in self.launch.arguments.as_chunks().0.iter().enumerate() {
            let address = u64::from_le_bytes(*word);
            if place_of(address, &self.cuda.allocations).is_some() {
                self.add(&mut arrays, address, Some(Role::Argument(index)));
            }
        }
        arrays
    }

    /// Adds the array that an address derives from. False if it is there already, or is none that a kernel may use.
    pub(super) fn add(&self, arrays: &mut Arrays, address: u64, role: Option<Role>) -> bool {
        let place = place_at(address, &self.cuda.allocations);
        let Some((id, offset)) = place.and_then(|place| Some((place.allocation()?, place.offset))) else {
            return false;
        };
        let is_new = is_usable(&self.cuda.allocations[id]) && !arrays.contains_key(&id);
        if is_new {
            arrays.insert(id, (address.wrapping_sub(offset as u64), role.unwrap_or(Role::Itself(id))));
        }
        is_new
    }

    /// The addresses of the device's small allocations, any of which may be a node of a list or a tree.
    pub(super) fn small_allocations(&self) -> impl Iterator<Item = u64> {
        let all = (0..).map_while(|index| self.cuda.allocations.id(index)).map(|id| (id, &self.cuda.allocations[id]));
        let is_small = |it: &Allocation| matches!(it.space, Space::Device | Space::Heap) && it.bytes <= MAX_SMALL_BYTES;
        all.filter(move |(_, it)| is_usable(it) && is_small(it)).map(|(id, _)| Window::Allocation(id).address(0))
    }
}

pub fn is_usable(allocation: &Allocation) -> bool {
    allocation.is_live() && allocation.bytes > 0 && !allocation.is_unmapped_for_kernels()
}
