//! The lanes that are running, with all that their instructions can reach.

use super::block::{Common, Group, Warp};
use super::grid::Grid;
use super::registers::Undefined;
use crate::emulator::arithmetic::Lanes;
use crate::emulator::lanes::first_lane;
use crate::emulator::log::Key;
use crate::emulator::mistake::{Found, KernelMistake, Thread, Use};
use crate::emulator::program::{Program, Register, Source};

pub struct Path<'p, 'a> {
    pub grid: &'p mut Grid<'a>,
    pub block: &'p mut Common,
    pub warp: &'p mut Warp,
    /// It is not among the warp's groups while it runs.
    pub group: Group,
}

/// Every source but one register.
pub struct OtherSources<'s> {
    before: &'s [Lanes],
    after: &'s [Lanes],
    constants: &'s [Lanes],
}

impl OtherSources<'_> {
    #[inline(always)]
    pub fn get(&self, source: Source) -> Option<&Lanes> {
        match source {
            Source::Constant(number) => self.constants.get(number as usize),
            Source::Register(Register(number)) => match (number as usize).checked_sub(self.before.len() + 1) {
                Some(index) => self.after.get(index),
                None => self.before.get(number as usize),
            },
        }
    }
}

impl Path<'_, '_> {
    #[inline(always)]
    pub fn row(&self, register: Register) -> usize {
        self.group.frame.first_register + register.0 as usize
    }

    #[inline(always)]
    pub fn values(&self, source: Source) -> &Lanes {
        match source {
            Source::Register(register) => &self.warp.registers.values[self.row(register)],
            Source::Constant(number) => &self.grid.program.constants[number as usize],
        }
    }

    /// So that a register can be written while the others are read.
    #[inline(always)]
    pub fn split_off(&mut self, register: Register) -> (&mut Lanes, OtherSources<'_>) {
        let frame = &mut self.warp.registers.values[self.group.frame.first_register..];
        let (before, rest) = frame.split_at_mut(register.0 as usize);
        let (own, after) = rest.split_first_mut().expect("a frame has room for its function's registers");
        (own, OtherSources { before, after, constants: &self.grid.program.constants })
    }

    #[inline(always)]
    pub fn undefined(&self, source: Source) -> Undefined {
        match source {
            Source::Register(register) => self.warp.registers.undefined(self.row(register)),
            Source::Constant(_) => Undefined::NONE,
        }
    }

    #[inline(always)]
    pub fn set(&mut self, to: Register, active: u32, values: &Lanes, undefined: Undefined) {
        let row = self.row(to);
        self.warp.registers.set(row, active, values);
        self.warp.registers.set_undefined(row, active, undefined);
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

    pub fn report_use(&mut self, undefined: Undefined, used_as: Use) {
        let line = self.line();
        self.grid.log.note_use(undefined.mark, used_as, line, undefined.lanes.count_ones());
    }

    pub fn drop_lanes(&mut self, lanes: u32) {
        self.group.lanes &= !lanes;
        self.warp.live &= !lanes;
        self.grid.has_dropped_threads |= lanes != 0;
    }

    #[inline]
    pub fn line(&self) -> u32 {
        line_of(self.grid.program, &self.group)
    }

    pub fn thread(&self, lane: usize) -> Thread {
        self.grid.thread(self.warp.clock.first_thread + lane as u32)
    }

    pub fn key(&self, variety: u64) -> Key {
        Key { instruction: self.group.next, variety }
    }

    /// For a mistake that an instruction makes in only one way.
    pub fn report(&mut self, lanes: u32, mistake: KernelMistake) {
        let found = Found::new(mistake, self.line(), self.thread(first_lane(lanes)));
        self.grid.log.note(self.key(u64::MAX), lanes.count_ones(), || found);
    }
}

/// In a header's function, that of the user's call.
#[inline]
pub fn line_of(program: &Program, group: &Group) -> u32 {
    let callers = group.callers.iter().rev().map(|&(_, call)| call);
    [group.next].into_iter().chain(callers).map(|at| program.code[at].line).find(|&line| line != 0).unwrap_or(0)
}
