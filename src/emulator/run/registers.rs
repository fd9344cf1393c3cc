//! A warp's registers, and which of their values are undefined.

use crate::emulator::arithmetic::Lanes;
use crate::emulator::bytes::Mark;
use crate::emulator::lanes::{ALL_LANES, WARP_THREADS, each_lane};

#[derive(Default)]
pub struct Registers {
    /// Those of each call follow its caller's.
    pub values: Vec<Lanes>,
    /// Empty until some value is undefined.
    undefined: Vec<Undefined>,
}

/// The lanes of a register that are undefined. They share one mark, which is that of the latest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Undefined {
    pub lanes: u32,
    pub mark: Mark,
}

impl Undefined {
    pub const NONE: Self = Self { lanes: 0, mark: Mark::DEFINED };

    /// What is unknown stays so, since nobody is to blame for it.
    pub fn or(self, other: Self) -> Self {
        let keeps_own = other.lanes == 0 || (self.lanes != 0 && self.mark == Mark::UNKNOWN);
        Self { lanes: self.lanes | other.lanes, mark: if keeps_own { self.mark } else { other.mark } }
    }

    pub fn among(self, lanes: u32) -> Self {
        Self { lanes: self.lanes & lanes, ..self }
    }

    pub fn in_lane(self, lane: usize) -> Mark {
        if self.lanes >> lane & 1 == 0 { Mark::DEFINED } else { self.mark }
    }

    pub fn of_lane(lane: usize, mark: Mark) -> Self {
        Self { lanes: u32::from(mark != Mark::DEFINED) << lane, mark }
    }
}

impl Registers {
    pub fn grow_to(&mut self, count: usize) {
        if count > self.values.len() {
            self.values.resize(count, [0; WARP_THREADS]);
        }
    }

    pub fn define_all(&mut self) {
        self.undefined.clear();
    }

    #[inline]
    pub fn are_all_defined(&self) -> bool {
        self.undefined.is_empty()
    }

    #[inline]
    pub fn undefined(&self, register: usize) -> Undefined {
        self.undefined.get(register).copied().unwrap_or(Undefined::NONE)
    }

    #[inline(always)]
    pub fn set_undefined(&mut self, register: usize, active: u32, new: Undefined) {
        if new.lanes & active != 0 {
            self.undefined.resize(self.values.len(), Undefined::NONE);
        }
        if let Some(old) = self.undefined.get_mut(register) {
            *old = old.among(!active).or(new.among(active));
        }
    }

    #[inline(always)]
    pub fn set(&mut self, register: usize, active: u32, values: &Lanes) {
        let row = &mut self.values[register];
        if active == ALL_LANES {
            *row = *values;
        } else {
            each_lane(active).for_each(|lane| row[lane] = values[lane]);
        }
    }
}

/// The lanes in which a predicate holds.
#[inline(always)]
pub fn true_lanes(predicate: &Lanes) -> u32 {
    (0..WARP_THREADS).fold(0, |lanes, lane| lanes | (predicate[lane] as u32 & 1) << lane)
}
