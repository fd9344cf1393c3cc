//! One piece of global or shared memory, with all that one thread of the emulator watches of it.

use std::ops::Range;

use super::buffer::Buffer;
use super::memory::{Borrowed, Mark, PAGE_BYTES, Pager};
use super::mistake::{Memory, Verb};
use super::pattern::Pattern;
use super::races::{Access, BlockClock, Footprint, Line, Owners, Shadow, WarpClock};
use super::sparse::Sparse;
use crate::rules::AllocationId;

/// Tags that have cleared nothing by the time that they take this much are dropped.
const MAX_TRIAL_BYTES: usize = 512 << 10;

/// Memory that threads share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Global(AllocationId),
    /// By variable.
    Shared(usize),
}

/// How closely a region is watched for races. See `races`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Footprint,
    /// With owners for the first block, and after that only if it needed them. This saves most restarts.
    #[default]
    Trial,
    Owners,
    Shadow,
}

pub struct Region {
    pub memory: Memory,
    pub buffer: Buffer,
    pub footprint: Footprint,
    pub watch: Watch,
    /// By page, for each byte: the mark of an undefined value that the launch stored there.
    stored_marks: Sparse<Option<Box<[Mark]>>>,
    pub is_constant: bool,
    pub usage: Usage,
}

/// What kinds of access a region has had.
#[derive(Default, Clone, Copy)]
pub struct Usage {
    pub is_changed: bool,
    pub has_loads_or_stores: bool,
    /// As in `Touched`.
    pub float_sizes: u32,
}

/// What a region has beside its footprint.
pub enum Watch {
    Nothing,
    Owners { owners: Box<Owners>, trial_block: Option<u32> },
    Shadow(Box<Shadow>),
}

impl Usage {
    #[inline(always)]
    pub fn add(&mut self, other: Self) {
        self.is_changed |= other.is_changed;
        self.has_loads_or_stores |= other.has_loads_or_stores;
        self.float_sizes |= other.float_sizes;
    }
}

impl Region {
    /// `block` is the first thread of the block that opens it. Shared memory has no `borrowed`.
    pub fn new(memory: Memory, buffer: Buffer, borrowed: Option<Borrowed>, level: Level, block: u32) -> Self {
        let len = buffer.len();
        let watch = match level {
            Level::Footprint => Watch::Nothing,
            Level::Trial | Level::Owners => Watch::Owners {
                owners: Box::new(Owners::new(len)),
                trial_block: (level == Level::Trial).then_some(block),
            },
            Level::Shadow => Watch::Shadow(Box::new(Shadow::new(len, memory.is_shared()))),
        };
        Self {
            memory,
            buffer,
            footprint: Footprint::new(len, borrowed),
            watch,
            stored_marks: Sparse::default(),
            is_constant: false,
            usage: Usage::default(),
        }
    }

    pub fn held_bytes(&self) -> u64 {
        let watched = match &self.watch {
            Watch::Nothing => 0,
            Watch::Owners { owners, .. } => owners.held_bytes() as u64,
            Watch::Shadow(shadow) => shadow.bytes(),
        };
        watched + (size_of::<Self>() + self.footprint.held_bytes()) as u64
    }

    /// Checks a plain load or store and adds it to the footprint. False if it may race, or meets atomics or undefined
    /// bytes, or the region has a shadow. It may then be tried again.
    #[inline(always)]
    pub fn try_add(
        &mut self,
        verb: Verb,
        is_read_only: bool,
        first: i64,
        pattern: &Pattern,
        (block, warp): (&BlockClock, &WarpClock),
        pager: Pager,
    ) -> bool {
        let seen = self.footprint.look(verb, first, pattern, pager);
        let access = Access { verb, is_read_only, first, pattern, seen, block, warp };
        let is_clear = !seen.has_atomics && !seen.has_undefined && self.clears(&access, pager);
        if is_clear {
            self.footprint.add(verb, first, pattern, pager);
        }
        is_clear
    }

    /// Whether the footprint, or else the owners, show that a load or a store of no atomic's bytes cannot race.
    #[inline(always)]
    pub fn clears(&mut self, access: &Access, pager: Pager) -> bool {
        if access.verb == Verb::Store && !access.pattern.is_distinct() {
            return false;
        }
        self.review_trial(access.block.first_thread);
        match &mut self.watch {
            Watch::Nothing => access.seen.contested == 0,
            // No store of the launch is ordered before a load through the read-only cache.
            Watch::Owners { .. } if access.is_read_only && access.seen.contested != 0 => false,
            Watch::Owners { owners, .. } => owners.clear(access, &mut self.footprint, pager),
            Watch::Shadow(_) => false,
        }
    }

    pub fn needs_owners(&self) -> bool {
        matches!(&self.watch, Watch::Owners { owners, .. } if owners.is_needed)
    }

    /// Ends a trial of owners if its block is not the one that is running, or it has grown large.
    #[inline(always)]
    fn review_trial(&mut self, block: u32) {
        if let Watch::Owners { owners, trial_block: trial @ Some(_) } = &mut self.watch {
            if owners.is_needed {
                *trial = None;
            } else if *trial != Some(block) || owners.held_bytes() > MAX_TRIAL_BYTES {
                self.watch = Watch::Nothing;
            }
        }
    }

    /// For shared memory at a barrier of the whole block.
    pub fn forget_accesses(&mut self) {
        self.footprint.forget_accesses();
        if let Watch::Shadow(shadow) = &mut self.watch {
            shadow.forget();
        }
    }

    /// For shared memory that a new block takes over. No block sees what another left.
    pub fn reset(&mut self) {
        self.forget_accesses();
        self.footprint.reset();
        self.buffer.zero();
        self.stored_marks.values_mut().flatten().for_each(|marks| marks.fill(Mark::DEFINED));
    }

    /// Of one aligned element, and whether only part of it is undefined.
    pub fn mark(&mut self, at: usize, bytes: usize, pager: Pager) -> (Mark, bool) {
        let undefined = self.footprint.element(at, bytes, pager).undefined;
        if undefined == 0 {
            return (Mark::DEFINED, false);
        }
        let of_byte = |index: usize| match self.stored_mark(at + index) {
            _ if undefined >> index & 1 == 0 => Mark::DEFINED,
            Mark::DEFINED => match &mut self.footprint.borrowed {
                Some(borrowed) => borrowed.marks(at / PAGE_BYTES, pager).at(at % PAGE_BYTES + index),
                None => Mark::NEVER_WRITTEN,
            },
            stored => stored,
        };
        let mark = Mark::of_element((0..bytes).map(of_byte));
        (mark, mark == Mark::DEFINED)
    }

    /// For one aligned element that has just been stored to.
    pub fn set_mark(&mut self, at: usize, bytes: usize, mark: Mark, pager: Pager) {
        self.footprint.set_undefined(at, bytes, mark != Mark::DEFINED, pager);
        if mark != Mark::DEFINED {
            let marks = self.stored_marks.entry(at / PAGE_BYTES).get_or_insert_with(|| {
                let len = PAGE_BYTES.min(self.buffer.len());
                pager.charge(len);
                vec![Mark::DEFINED; len].into()
            });
            marks[at % PAGE_BYTES..][..bytes].fill(mark);
        }
    }

    pub fn has_stored_undefined(&self) -> bool {
        self.stored_marks.iter().next().is_some()
    }

    /// The undefined values that the launch has left in it, in order.
    pub fn stored_undefined(&self) -> Vec<(Range<usize>, Mark)> {
        let mut runs: Vec<(Range<usize>, Mark)> = Vec::new();
        if !self.has_stored_undefined() {
            return runs;
        }
        for at in self.footprint.bytes(|line: Line| line.changed() & line.undefined).ranges().flatten() {
            match (runs.last_mut(), self.stored_mark(at)) {
                (Some((run, last)), mark) if run.end == at && *last == mark => run.end += 1,
                (_, mark) => runs.push((at..at + 1, mark)),
            }
        }
        runs
    }

    fn stored_mark(&self, at: usize) -> Mark {
        let page = self.stored_marks.get(at / PAGE_BYTES).and_then(Option::as_ref);
        page.map_or(Mark::DEFINED, |marks| marks[at % PAGE_BYTES])
    }
}
