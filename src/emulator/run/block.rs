//! A block's state, and its warps'.

use super::grid::{Grid, unflatten};
use super::registers::Registers;
use crate::emulator::arithmetic::Lanes;
use crate::emulator::bytes::{Bytes, Mark};
use crate::emulator::lanes::{ALL_LANES, WARP_THREADS};
use crate::emulator::mistake::Memory;
use crate::emulator::program::DYNAMIC_SHARED;
use crate::emulator::races::{BlockClock, NamedBarrierClock, WarpClock};
use crate::emulator::region::Region;

pub const BARRIERS: usize = 16;

/// A finished one is reset for the next block, which saves allocating.
#[derive(Default)]
pub struct Block {
    pub common: Common,
    pub warps: Vec<Warp>,
    /// How many instructions were left when it started.
    pub started_with: u64,
}

/// What a block's warps share.
#[derive(Default)]
pub struct Common {
    pub index: [u32; 3],
    pub clock: BlockClock,
    /// By variable, once it is touched.
    shared: Vec<Option<Box<Region>>>,
    pub barriers: [Option<Arrivals>; BARRIERS],
    /// Since the last barrier: each line at which threads last branched before they ended, and one such thread.
    pub ended: Vec<(u32, u32)>,
}

pub struct Arrivals {
    pub instruction: usize,
    pub line: u32,
    pub threads: u32,
    /// `None` is the whole block.
    pub expected: Option<u32>,
    /// For a reduction.
    pub true_threads: u32,
    pub clock: NamedBarrierClock,
}

#[derive(Default)]
pub struct Warp {
    pub registers: Registers,
    /// Each thread's local memory.
    pub stacks: Vec<Bytes>,
    pub thread_index: [Lanes; 3],
    /// Those that have not ended. Each is in one group.
    pub live: u32,
    pub groups: Vec<Group>,
    pub clock: WarpClock,
    /// The address and the value that each of the last few instructions to look at a flag saw.
    polls: Vec<(usize, (u64, u64))>,
    /// How often in a row they have seen the same again.
    pub repeated_polls: u32,
}

/// Lanes that are at one instruction, and run together.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Group {
    pub lanes: u32,
    pub next: usize,
    pub frame: Frame,
    /// The frame and the instruction of each call that is under way.
    pub callers: Vec<(Frame, usize)>,
    pub state: State,
    pub last_branch_line: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: usize,
    pub first_register: usize,
    pub stack_start: u32,
    /// What this call and those under way take of the stack on a GPU, where registers are saved there too.
    pub gpu_stack_bytes: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum State {
    #[default]
    Ready,
    /// It seems to be spinning, so the others go first.
    Yielded,
    AtBarrier(usize),
    AtWarpSync,
}

impl Block {
    pub fn start(&mut self, grid: &mut Grid, kernel: usize, index: [u32; 3]) {
        let (shape, function) = (grid.launch.shape, &grid.program.functions[kernel]);
        let first_thread = grid.started.len() as u32 * grid.records.block_threads;
        grid.started.push(index);
        self.started_with = grid.budget.instructions;
        self.common.start(index, first_thread);
        let threads = shape.block_threads() as u32;
        for first in (self.warps.len() as u32 * 32..threads).step_by(WARP_THREADS) {
            let index = |axis: usize| {
                std::array::from_fn(|lane| unflatten(u64::from(first) + lane as u64, shape.block)[axis].into())
            };
            self.warps.push(Warp { thread_index: std::array::from_fn(index), ..Warp::default() });
        }
        for (warp, first) in self.warps.iter_mut().zip((0..threads).step_by(WARP_THREADS)) {
            let frame = Frame {
                function: kernel,
                first_register: 0,
                stack_start: 0,
                gpu_stack_bytes: function.gpu_frame_bytes,
            };
            warp.live = ALL_LANES >> 32_u32.saturating_sub(threads - first);
            warp.groups.clear();
            warp.groups.push(Group { lanes: warp.live, next: function.entry.unwrap_or(0), frame, ..Group::default() });
            warp.clock = WarpClock::new(first_thread + first);
            warp.polls.clear();
            warp.repeated_polls = 0;
            warp.registers.define_all();
            warp.stacks.iter_mut().for_each(|stack| stack.mark(0..stack.data.len(), Mark::DEFINED));
            warp.make_room(grid, frame);
        }
    }

    pub fn has_ended(&self) -> bool {
        self.warps.iter().all(|warp| warp.live == 0)
    }
}

impl Common {
    fn start(&mut self, index: [u32; 3], first_thread: u32) {
        (self.index, self.clock, self.barriers) = (index, BlockClock::new(first_thread), Default::default());
        self.ended.clear();
        self.forget_shared_accesses();
        for region in self.shared.iter_mut().flatten() {
            region.bytes.mark(0..region.bytes.data.len(), Mark::NEVER_WRITTEN);
        }
    }

    pub fn forget_shared_accesses(&mut self) {
        self.shared.iter_mut().flatten().for_each(|region| region.shadow.forget());
    }

    #[inline]
    pub fn opened(&mut self, variable: usize) -> Option<&mut Region> {
        self.shared.get_mut(variable)?.as_deref_mut()
    }

    /// The region, and the clock beside it.
    #[inline]
    pub fn split(&mut self, variable: usize) -> Option<(&mut Region, &BlockClock)> {
        Some((self.shared.get_mut(variable)?.as_deref_mut()?, &self.clock))
    }

    /// `None` if there is no such variable.
    pub fn open(&mut self, grid: &mut Grid, variable: usize) -> Option<&mut Region> {
        let declared = grid.program.shared.get(variable)?;
        self.shared.resize_with(grid.program.shared.len(), || None);
        Some(self.shared[variable].get_or_insert_with(|| {
            let name = declared.name.clone();
            let (bytes, memory) = match (variable, grid.launch.shape.dynamic_shared_bytes) {
                (DYNAMIC_SHARED, bytes) => (bytes, Memory::DynamicShared { name, bytes }),
                _ => (declared.bytes.min(1 << 20), Memory::Shared { name, bytes: declared.bytes }),
            };
            grid.resident_bytes += 2 * bytes;
            Box::new(Region::new(memory, Bytes::never_written(bytes as usize), false))
        }))
    }
}

impl Warp {
    pub fn note_poll(&mut self, instruction: usize, seen: (u64, u64)) {
        const MOST_POLLS: usize = 16;
        let has_room = self.polls.len() < MOST_POLLS;
        match self.polls.iter_mut().find(|poll| poll.0 == instruction) {
            Some((_, last)) if *last == seen => self.repeated_polls = self.repeated_polls.saturating_add(1),
            Some((_, last)) => (*last, self.repeated_polls) = (seen, 0),
            None if has_room => self.polls.push((instruction, seen)),
            None => self.polls[instruction % MOST_POLLS] = (instruction, seen),
        }
    }

    pub fn make_room(&mut self, grid: &mut Grid, frame: Frame) {
        let function = &grid.program.functions[frame.function];
        let (registers, stack) =
            (frame.first_register + function.registers, (frame.stack_start + function.frame_bytes) as usize);
        let more_registers = registers.saturating_sub(self.registers.values.len());
        let more_stack = stack.saturating_sub(self.stacks.first().map_or(0, |stack| stack.data.len()));
        grid.resident_bytes += (more_registers * size_of::<Lanes>() + more_stack * WARP_THREADS) as u64;
        if grid.used_bytes() > grid.budget.memory_bytes {
            return grid.halt(super::launch::Stop::OutOfMemory);
        }
        self.registers.grow_to(registers);
        if stack > 0 {
            self.stacks.resize_with(WARP_THREADS, Bytes::default);
            self.stacks.iter_mut().for_each(|own| own.grow_to(stack));
        }
    }
}
