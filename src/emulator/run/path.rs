//! The lanes that are running, with all that their instructions can reach.

use super::block::{Common, Group, Undefined, Warp};
use super::grid::{Closed, Grid};
use crate::emulator::lanes::{Lanes, Row, first_lane};
use crate::emulator::log::Key;
use crate::emulator::memory::{Mark, Pager};
use crate::emulator::mistake::{Found, KernelMistake, Thread, UndefinedValue, Use};
use crate::emulator::offspring::Moment;
use crate::emulator::program::{Program, Register, Source};
use crate::emulator::region::{Region, Target};
use crate::emulator::sparse::Sparse;
use crate::ptx::Frame;

pub struct Path<'p, 'a, 'm> {
    pub grid: &'p mut Grid<'a, 'm>,
    pub block: &'p mut Common,
    pub warp: &'p mut Warp,
    /// The warp's groups are not in it while one runs. Lanes that part from this one go to its `forks`.
    pub group: &'p mut Group,
}

impl<'m> Path<'_, '_, 'm> {
    /// Those of the function that is running.
    #[inline(always)]
    pub fn rows(&self) -> &[Row] {
        &self.warp.registers.rows[self.group.frame.first_row..]
    }

    #[inline(always)]
    pub fn low(&self, source: Source) -> &Row {
        source.register().low(self.rows())
    }

    #[inline(always)]
    pub fn words(&self, source: Source) -> [&Row; 2] {
        [self.low(source), source.register().high(self.rows())]
    }

    #[inline(always)]
    pub fn value(&self, source: Source, lane: usize) -> u64 {
        source.register().get(self.rows(), lane)
    }

    #[inline(always)]
    pub fn values(&self, source: Source) -> Lanes {
        source.register().read(self.rows())
    }

    #[inline(always)]
    pub fn undefined(&self, source: Source) -> Undefined {
        self.warp.registers.undefined(self.group.frame, source.register(), self.group.lanes)
    }

    #[inline(always)]
    pub fn set(&mut self, to: Register, active: u32, values: &[Row; 2], undefined: Undefined) {
        self.warp.registers.set(self.group.frame, to, active, values, undefined);
    }

    /// `None` if there is no such shared variable.
    #[inline(always)]
    pub fn open(&mut self, target: Target) -> Result<Option<&mut Region>, Closed> {
        if region_in(&mut self.grid.regions, &mut self.block.shared, target).is_none() {
            match target {
                Target::Global(id) => self.grid.open(id, self.block.clock.first_thread)?,
                Target::Shared(variable) => self.block.open(self.grid, variable),
            }
        }
        Ok(region_in(&mut self.grid.regions, &mut self.block.shared, target))
    }

    /// One that has been opened, with what it takes to reach its pages.
    #[inline(always)]
    pub fn region(&mut self, target: Target) -> (&mut Region, Pager<'_, 'm>) {
        let region = region_in(&mut self.grid.regions, &mut self.block.shared, target);
        (region.expect("only an open region admits an access"), self.grid.device.pager())
    }

    /// The lanes go on only where the value is defined. Elsewhere it is a mistake, and what they would do is a guess.
    #[inline(always)]
    pub fn require_defined(&mut self, source: Source, active: u32, used_as: Use) -> u32 {
        let undefined = self.undefined(source).among(active);
        if undefined.lanes != 0 {
            self.report_use(undefined, used_as);
            self.drop_lanes(undefined.lanes);
        }
        active & !undefined.lanes
    }

    #[cold]
    pub fn report_use(&mut self, undefined: Undefined, used_as: Use) {
        let line = self.line();
        self.grid.log.note_use(undefined.mark, used_as, line, undefined.lanes.count_ones());
    }

    pub fn drop_lanes(&mut self, lanes: u32) {
        self.group.lanes &= !lanes;
        self.warp.live &= !lanes;
        self.grid.has_dropped_threads |= lanes != 0;
    }

    #[inline(always)]
    pub fn line(&self) -> u32 {
        line_of(self.grid.program, self.group)
    }

    pub fn moment(&self, lane: usize) -> Moment {
        let (clock, accesses) = (&self.warp.clock, self.grid.nursery.as_ref().map_or(0, |it| it.accesses.len()));
        Moment { line: self.line(), thread: clock.first_thread + lane as u32, epoch: clock.epoch, accesses }
    }

    pub fn thread(&self, lane: usize) -> Thread {
        self.grid.thread(self.warp.clock.first_thread + lane as u32)
    }

    pub fn key(&self, detail: u64) -> Key {
        Key { instruction: self.group.next, detail }
    }

    /// For a mistake that an instruction makes in only one way.
    pub fn report(&mut self, lanes: u32, mistake: KernelMistake) {
        let found = Found::new(mistake, self.line(), self.thread(first_lane(lanes)));
        self.note(self.key(u64::MAX), lanes.count_ones(), found);
    }

    /// As `Log::note`, with these lanes' stack.
    pub fn note(&mut self, key: Key, times: u32, found: Found) -> Option<&mut Found> {
        self.grid.log.note(key, times, || placed(self.grid.program, self.group, found))
    }

    /// Gives the mark that follows the value from here on.
    pub fn note_undefined(&mut self, key: Key, lanes: u32, value: UndefinedValue) -> Mark {
        let mistake = KernelMistake::Undefined { value, used_as: Use::Later, used_line: 0 };
        let found = Found::new(mistake, self.line(), self.thread(first_lane(lanes)));
        let describe = || placed(self.grid.program, self.group, found);
        self.grid.log.note_undefined(key, lanes.count_ones(), describe)
    }
}

fn placed(program: &Program, group: &Group, found: Found) -> Found {
    Found { stack: stack_of(program, group), instruction: Some(group.next), ..found }
}

/// The user's frames, those that were inlined too, innermost first.
fn stack_of(program: &Program, group: &Group) -> Vec<Frame> {
    const MAX_FRAMES: usize = 16;
    let numbered = |number: u32| program.frames.get((number as usize).checked_sub(1)?);
    let instructions = [group.next].into_iter().chain(group.callers.iter().rev().map(|&(_, call)| call));
    let inlined =
        |at: usize| std::iter::successors(numbered(program.code[at].source_frame.into()), |it| numbered(it.caller));
    instructions.flat_map(inlined).take(MAX_FRAMES).cloned().collect()
}

/// It leaves the rest of the path free to be borrowed too.
#[inline(always)]
pub fn region_in<'r>(
    global: &'r mut Sparse<Option<Box<Region>>>,
    shared: &'r mut [Option<Box<Region>>],
    target: Target,
) -> Option<&'r mut Region> {
    match target {
        Target::Global(id) => global.get_mut(id.index())?.as_deref_mut(),
        Target::Shared(variable) => shared.get_mut(variable)?.as_deref_mut(),
    }
}

/// In a header's function, that of the user's call.
#[inline(always)]
pub fn line_of(program: &Program, group: &Group) -> u32 {
    match program.code[group.next].line {
        0 => group.callers.iter().rev().map(|&(_, call)| program.code[call].line).find(|&line| line != 0).unwrap_or(0),
        line => line,
    }
}
