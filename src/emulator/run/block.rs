//! A block's state and its warps': shared memory, registers, stacks, and where each lane is in the code.

use super::grid::{Grid, unflatten};
use super::in_flight::InFlight;
use super::launch::{Scrutiny, Stop};
use crate::emulator::buffer::Buffer;
use crate::emulator::lanes::{
    ALL_LANES, Register, Row, WARP_THREADS, each_lane, first_lane, has_lane, join, mask_of, splat,
};
use crate::emulator::memory::Mark;
use crate::emulator::mistake::Memory;
use crate::emulator::program::{DYNAMIC_SHARED, Function, Preset, Special};
use crate::emulator::races::{BlockClock, NamedBarrierClock, WarpClock};
use crate::emulator::region::{Region, Target};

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
    pub shared: Vec<Option<Box<Region>>>,
    /// Those of them that are there.
    opened: Vec<usize>,
    /// The barriers that some threads have come to, by number.
    pub barriers: Vec<Arrivals>,
    /// Since the last barrier: each line at which threads last branched before they ended, and one such thread.
    pub ended: Vec<(u32, u32)>,
    pub in_flight: InFlight,
}

pub struct Arrivals {
    pub id: usize,
    pub instruction: usize,
    pub line: u32,
    pub threads: u32,
    /// For a reduction.
    pub true_threads: u32,
    /// How many threads it waits for, and their clock. `None` is the whole block.
    pub named: Option<(u32, Box<NamedBarrierClock>)>,
}

#[derive(Default)]
pub struct Warp {
    pub registers: Registers,
    pub stack: Stack,
    /// Those that have not ended. Each is in one group.
    pub live: u32,
    pub groups: Vec<Group>,
    /// Those that have parted from the group that is running.
    pub forks: Vec<Group>,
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
    pub first_row: usize,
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

#[derive(Default)]
pub struct Registers {
    /// Those of each call follow its caller's.
    pub rows: Vec<Row>,
    /// By a register's first row: its undefined lanes, and their marks. Empty until some value is undefined.
    undefined: Vec<(u32, [Mark; WARP_THREADS])>,
}

/// The lanes of a value that are undefined. They share one mark, which is that of the latest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Undefined {
    pub lanes: u32,
    pub mark: Mark,
}

/// The local memory of a warp's threads. As on a GPU, the same word of every lane lies together.
#[derive(Default)]
pub struct Stack {
    pub words: Vec<Row>,
    /// A mark in the place of each byte. Empty until some byte is undefined.
    marks: Vec<Row>,
}

impl Block {
    /// `position` is in the order that blocks start in.
    #[inline(always)]
    pub fn start(&mut self, grid: &mut Grid, position: u64) {
        let (setup, first_thread) = (grid.setup, position as u32 * grid.records.block_threads);
        let (function, threads) = (&grid.program.functions[setup.kernel], setup.launch.shape.block_threads() as u32);
        let frame = Frame { function: setup.kernel, gpu_stack_bytes: function.gpu_frame_bytes, ..Frame::default() };
        self.started_with = grid.instructions_left;
        self.common.start(grid.block_at(position), first_thread);
        let is_new = self.warps.is_empty();
        self.warps.resize_with(threads.div_ceil(32) as usize, Warp::default);
        for (warp, first) in self.warps.iter_mut().zip((0..threads).step_by(WARP_THREADS)) {
            warp.live = ALL_LANES >> 32_u32.saturating_sub(threads - first);
            warp.groups.clear();
            warp.groups.push(Group { lanes: warp.live, next: function.entry.unwrap_or(0), frame, ..Group::default() });
            warp.clock = WarpClock::new(first_thread + first);
            warp.polls.clear();
            warp.repeated_polls = 0;
            warp.registers.undefined.clear();
            warp.stack.marks.clear();
            warp.stack.words.fill(Row::ZERO);
            if is_new || grid.is_careful {
                warp.enter(grid, &self.common, frame, ALL_LANES);
                continue;
            }
            for &(register, preset) in &function.presets[function.fixed_presets..] {
                let value =
                    if let Preset::Special(Special::Block(axis)) = preset { self.common.index[axis] } else { 0 };
                register.write(&mut warp.registers.rows, &splat(value.into()), ALL_LANES);
            }
        }
    }

    pub fn has_ended(&self) -> bool {
        self.warps.iter().all(|warp| warp.live == 0)
    }
}

impl Common {
    fn start(&mut self, index: [u32; 3], first_thread: u32) {
        (self.index, self.clock) = (index, BlockClock::new(first_thread));
        self.barriers.clear();
        self.ended.clear();
        self.in_flight.clear();
        self.for_each_region(Region::reset);
    }

    pub fn for_each_region(&mut self, action: impl Fn(&mut Region)) {
        for &variable in &self.opened {
            if let Some(region) = &mut self.shared[variable] {
                action(region);
            }
        }
    }

    pub fn opened(&mut self, variable: usize) -> Option<&mut Region> {
        self.shared.get_mut(variable)?.as_deref_mut()
    }

    /// Gives the variable a region, if there is such a variable. It must have none yet.
    pub fn open(&mut self, grid: &mut Grid, variable: usize) {
        let Some(declared) = grid.program.shared.get(variable) else { return };
        let name = declared.name.clone();
        let (bytes, memory) = match (variable, grid.setup.launch.shape.dynamic_shared_bytes) {
            (DYNAMIC_SHARED, bytes) => (bytes, Memory::DynamicShared { name, bytes }),
            _ => (declared.bytes.min(1 << 20), Memory::Shared { name, bytes: declared.bytes }),
        };
        grid.device.pager().charge(bytes as usize);
        let (buffer, level) = (Buffer::new(vec![0; bytes as usize]), grid.setup.plan.level(Target::Shared(variable)));
        self.shared.resize_with(self.shared.len().max(variable + 1), || None);
        self.shared[variable] = Some(Box::new(Region::new(memory, buffer, None, level, self.clock.first_thread)));
        self.opened.push(variable);
    }
}

impl Warp {
    pub fn note_poll(&mut self, instruction: usize, seen: (u64, u64)) {
        const MAX_POLLS: usize = 16;
        let has_room = self.polls.len() < MAX_POLLS;
        match self.polls.iter_mut().find(|poll| poll.0 == instruction) {
            Some((_, last)) if *last == seen => self.repeated_polls = self.repeated_polls.saturating_add(1),
            Some((_, last)) => (*last, self.repeated_polls) = (seen, 0),
            None if has_room => self.polls.push((instruction, seen)),
            None => self.polls[instruction % MAX_POLLS] = (instruction, seen),
        }
    }

    /// Makes room for a function's frame, and presets its registers in these lanes.
    pub fn enter(&mut self, grid: &mut Grid, block: &Common, frame: Frame, lanes: u32) {
        let function = &grid.program.functions[frame.function];
        let (rows, words) = (frame.first_row + function.rows, (frame.stack_start + function.frame_bytes) as usize / 4);
        let (rows, words) = (rows.max(self.registers.rows.len()), words.max(self.stack.words.len()));
        let more = rows - self.registers.rows.len() + words - self.stack.words.len();
        grid.device.pager().charge(more * size_of::<Row>());
        if more > 0 && grid.is_out_of_memory() {
            return grid.halt(Stop::OutOfMemory);
        }
        self.registers.rows.resize(rows, Row::ZERO);
        self.stack.grow_to(words);
        for &(register, preset) in &function.presets {
            let values = match preset {
                Preset::Constant(bits) => splat(bits),
                Preset::Argument { offset, bytes, is_signed } => {
                    splat(extend(grid.setup.argument(offset as usize, bytes as usize), bytes, is_signed))
                }
                Preset::Special(which) => [self.special(grid, block, which), Row::ZERO],
                Preset::Cleared => splat(0),
            };
            self.registers.set(frame, register, lanes, &values, Undefined::NONE);
        }
        for operation in &function.hoisted {
            operation.run(&mut self.registers.rows[frame.first_row..], lanes);
        }
        if grid.setup.launch.scrutiny == Scrutiny::Locals {
            self.unset_locals(function, frame, lanes);
        }
    }

    fn unset_locals(&mut self, function: &Function, frame: Frame, lanes: u32) {
        for &(register, _) in function.presets.iter().filter(|(_, preset)| *preset == Preset::Cleared) {
            self.registers.set_undefined(frame, register, lanes, Undefined { lanes, mark: Mark::NEVER_WRITTEN });
        }
        // An earlier call may have left marks where this one has its temporaries.
        let start = frame.stack_start;
        if let Some(depot) = function.depot {
            self.stack.set_marks(lanes, start + depot.offset..start + depot.end(), Mark::DEFINED);
        }
        for local in &function.locals {
            self.stack.set_marks(lanes, start + local.slot.offset..start + local.slot.end(), Mark::NEVER_WRITTEN);
        }
    }

    fn special(&self, grid: &Grid, block: &Common, which: Special) -> Row {
        let (shape, first) = (grid.setup.launch.shape, self.clock.first_thread - block.clock.first_thread);
        Row::splat(match which {
            Special::Thread(axis) => {
                return Row::from_fn(|lane| unflatten(u64::from(first) + lane as u64, shape.block)[axis]);
            }
            Special::Lane => return Row::from_fn(|lane| lane as u32),
            Special::LaneMask([below, own, above]) => {
                let has = |lane, other: usize| {
                    if other == lane {
                        own
                    } else if other < lane {
                        below
                    } else {
                        above
                    }
                };
                return Row::from_fn(|lane| mask_of(|other| has(lane, other)));
            }
            Special::BlockSize(axis) => shape.block[axis],
            Special::Block(axis) => block.index[axis],
            Special::GridSize(axis) => shape.grid[axis],
            Special::Warp => first / WARP_THREADS as u32,
            Special::DynamicSharedBytes => shape.dynamic_shared_bytes as u32,
            Special::GridWorkspace(shift) => (grid.setup.launch.grid_workspace.unwrap_or(0) >> shift) as u32,
        })
    }
}

impl AsMut<WarpClock> for Warp {
    fn as_mut(&mut self) -> &mut WarpClock {
        &mut self.clock
    }
}

impl Undefined {
    pub const NONE: Self = Self { lanes: 0, mark: Mark::DEFINED };

    /// What is unknown stays so, since nobody is to blame for it.
    #[inline(always)]
    pub fn or(self, other: Self) -> Self {
        let keeps_own = other.lanes == 0 || (self.lanes != 0 && self.mark == Mark::UNKNOWN);
        Self { lanes: self.lanes | other.lanes, mark: if keeps_own { self.mark } else { other.mark } }
    }

    #[inline(always)]
    pub fn among(self, lanes: u32) -> Self {
        Self { lanes: self.lanes & lanes, ..self }
    }

    pub fn in_lane(self, lane: usize) -> Mark {
        if has_lane(self.lanes, lane) { self.mark } else { Mark::DEFINED }
    }

    pub fn of_lane(lane: usize, mark: Mark) -> Self {
        Self { lanes: u32::from(mark != Mark::DEFINED) << lane, mark }
    }
}

impl Registers {
    #[inline(always)]
    pub fn are_all_defined(&self) -> bool {
        self.undefined.is_empty()
    }

    /// Among these lanes.
    #[inline(always)]
    pub fn undefined(&self, frame: Frame, register: Register, lanes: u32) -> Undefined {
        #[inline(never)]
        fn marked(lanes: u32, marks: &[Mark; WARP_THREADS]) -> Undefined {
            let is_unknown = mask_of(|lane| marks[lane] == Mark::UNKNOWN) & lanes != 0;
            Undefined { lanes, mark: if is_unknown { Mark::UNKNOWN } else { marks[first_lane(lanes)] } }
        }
        match self.undefined.get(frame.first_row + register.row as usize) {
            Some((undefined, marks)) if undefined & lanes != 0 => marked(undefined & lanes, marks),
            _ => Undefined::NONE,
        }
    }

    #[inline(always)]
    pub fn set_undefined(&mut self, frame: Frame, register: Register, active: u32, new: Undefined) {
        let row = frame.first_row + register.row as usize;
        if let Some((undefined, _)) = self.undefined.get_mut(row) {
            *undefined &= !active;
        }
        if new.lanes & active != 0 {
            self.mark(row, new.among(active));
        }
    }

    #[inline(never)]
    fn mark(&mut self, row: usize, new: Undefined) {
        self.undefined.resize(self.rows.len(), (0, [Mark::DEFINED; WARP_THREADS]));
        let (undefined, marks) = &mut self.undefined[row];
        match *undefined {
            0 => marks.fill(new.mark),
            _ => each_lane(new.lanes).for_each(|lane| marks[lane] = new.mark),
        }
        *undefined |= new.lanes;
    }

    #[inline(always)]
    pub fn set(&mut self, frame: Frame, register: Register, active: u32, values: &[Row; 2], undefined: Undefined) {
        register.write(&mut self.rows[frame.first_row..], values, active);
        self.set_undefined(frame, register, active, undefined);
    }
}

impl Stack {
    #[inline(always)]
    pub fn is_all_defined(&self) -> bool {
        self.marks.is_empty()
    }

    /// Of up to eight bytes.
    #[inline(always)]
    pub fn read(&self, lane: usize, at: usize, bytes: usize) -> u64 {
        read_in(&self.words, lane, at, bytes)
    }

    #[inline(always)]
    pub fn mark(&self, lane: usize, at: usize, bytes: usize) -> Mark {
        match if self.is_all_defined() { 0 } else { read_in(&self.marks, lane, at, bytes) } {
            0 => Mark::DEFINED,
            marks => Mark::of_element(marks.to_le_bytes().into_iter().take(bytes).map(Mark)),
        }
    }

    #[inline(always)]
    pub fn write(&mut self, lane: usize, at: usize, bytes: usize, value: u64, mark: Mark) {
        write_in(&mut self.words, lane, at, bytes, value);
        if mark != Mark::DEFINED || !self.is_all_defined() {
            self.marks.resize(self.words.len(), Row::ZERO);
            write_in(&mut self.marks, lane, at, bytes, u64::from_le_bytes([mark.0; 8]));
        }
    }

    fn set_marks(&mut self, lanes: u32, bytes: std::ops::Range<u32>, mark: Mark) {
        self.marks.resize(self.words.len(), Row::ZERO);
        for at in bytes.map(|at| at as usize) {
            let (row, shift) = (&mut self.marks[at / 4], 8 * (at % 4));
            row.set(&Row::from_fn(|lane| row.0[lane] & !(0xff << shift) | u32::from(mark.0) << shift), lanes);
        }
    }

    /// Within the stack of each of these lanes.
    pub fn copy(&mut self, lanes: u32, from: usize, to: usize, bytes: usize) {
        let words = if from.is_multiple_of(4) && to.is_multiple_of(4) { bytes / 4 } else { 0 };
        for rows in [&mut self.words, &mut self.marks].into_iter().filter(|rows| !rows.is_empty()) {
            for word in 0..words {
                let row = rows[from / 4 + word];
                rows[to / 4 + word].set(&row, lanes);
            }
            for (index, lane) in (4 * words..bytes).flat_map(|index| each_lane(lanes).map(move |lane| (index, lane))) {
                let byte = read_in(rows, lane, from + index, 1);
                write_in(rows, lane, to + index, 1, byte);
            }
        }
    }

    fn grow_to(&mut self, words: usize) {
        self.words.resize(words, Row::ZERO);
        if !self.is_all_defined() {
            self.marks.resize(words, Row::ZERO);
        }
    }
}

#[inline(always)]
fn read_in(rows: &[Row], lane: usize, at: usize, bytes: usize) -> u64 {
    let byte = |at: usize| u64::from(rows[at / 4].0[lane].to_le_bytes()[at % 4]);
    match (bytes, at % 4) {
        (4, 0) => rows[at / 4].0[lane].into(),
        (8, 0) => join(rows[at / 4].0[lane], rows[at / 4 + 1].0[lane]),
        _ => (at..at + bytes).rev().fold(0, |value, at| value << 8 | byte(at)),
    }
}

#[inline(always)]
fn write_in(rows: &mut [Row], lane: usize, at: usize, bytes: usize, value: u64) {
    match (bytes, at % 4) {
        (4, 0) => rows[at / 4].0[lane] = value as u32,
        (8, 0) => (rows[at / 4].0[lane], rows[at / 4 + 1].0[lane]) = (value as u32, (value >> 32) as u32),
        _ => {
            for (at, byte) in (at..at + bytes).zip(value.to_le_bytes()) {
                let (word, shift) = (&mut rows[at / 4].0[lane], 8 * (at % 4));
                *word = *word & !(0xff << shift) | u32::from(byte) << shift;
            }
        }
    }
}

/// From an element of so many bytes to 64 bits.
#[inline(always)]
pub fn extend(value: u64, bytes: u32, is_signed: bool) -> u64 {
    let unused = 64 - 8 * bytes;
    if is_signed { ((value << unused) as i64 >> unused) as u64 } else { value }
}
