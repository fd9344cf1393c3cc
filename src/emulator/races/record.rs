//! One access in eight bytes: its kind, its place, its thread and when it came.

use rustc_hash::FxHashMap;

use crate::emulator::mistake::Verb;

const KIND_BITS: u32 = 3;
const SAME_VALUE: u64 = 1 << KIND_BITS;
const PLACE_SHIFT: u32 = KIND_BITS + 1;
const THREAD_SHIFT: u32 = PLACE_SHIFT + 16;
const MAX_THREADS: u64 = 1 << 31;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u8)]
pub enum Kind {
    Load,
    VolatileLoad,
    AtomicLoad,
    Store,
    VolatileStore,
    /// A volatile store that comes straight after a fence.
    FlagStore,
    Atomic,
    BlockAtomic,
}

/// Zero is no access.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Record(u64);

/// How a launch divides a record's bits. The fewer its threads, the more barriers each may pass.
#[derive(Debug, Clone, Copy)]
pub struct Records {
    epoch_shift: u32,
    /// Rounded up to whole warps. A thread's number counts those of all earlier blocks.
    pub block_threads: u32,
}

/// Where an access is made. A line's code is too large for a record, since it has its file's number too.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub line: u32,
    pub instruction: usize,
    /// For the landing of an asynchronous copy, where that began. `line` is then the wait for it.
    pub copy_line: Option<u32>,
}

/// They are numbered from 1. Zero is one that there was no number left for.
#[derive(Default)]
pub struct Places {
    numbers: FxHashMap<Place, u16>,
    all: Vec<Place>,
}

impl Places {
    #[inline]
    pub fn number(&mut self, place: Place) -> u16 {
        *self.numbers.entry(place).or_insert_with(|| {
            self.all.push(place);
            self.all.len().try_into().unwrap_or(0)
        })
    }

    pub fn get(&self, number: u16) -> Place {
        number.checked_sub(1).map_or_else(Place::default, |index| self.all[usize::from(index)])
    }
}

impl Kind {
    pub fn verb(self) -> Verb {
        match self {
            Self::Load | Self::VolatileLoad | Self::AtomicLoad => Verb::Load,
            Self::Store | Self::VolatileStore | Self::FlagStore => Verb::Store,
            Self::Atomic | Self::BlockAtomic => Verb::Atomic,
        }
    }

    /// Whether the two may overlap in time. Volatile accesses to data still race: they are not atomic.
    #[inline(always)]
    pub fn tolerates(self, other: Self, is_same_block: bool) -> bool {
        use Kind::*;
        let one_way = |a, b| match (a, b) {
            (BlockAtomic, _) | (_, BlockAtomic) if !is_same_block => false,
            (Atomic | BlockAtomic | FlagStore, Atomic | BlockAtomic | AtomicLoad | VolatileLoad) => true,
            (VolatileStore, AtomicLoad) | (FlagStore, FlagStore) => true,
            _ => false,
        };
        !matches!(self, Load | Store) && (one_way(self, other) || one_way(other, self))
    }
}

impl Record {
    pub const NONE: Self = Self(0);

    /// The same access by a later lane of the warp.
    pub fn for_lane(self, lane: usize) -> Self {
        Self(self.0 + ((lane as u64) << THREAD_SHIFT))
    }

    pub fn kind(self) -> Kind {
        Kind::from_repr((self.0 % (1 << KIND_BITS)) as u8).expect("there are as many kinds as the bits can hold")
    }

    /// Its number among the launch's `Places`.
    pub fn place(self) -> u16 {
        (self.0 >> PLACE_SHIFT) as u16
    }

    /// A store that raced with another, but left the value as it was.
    pub fn is_same_value(self) -> bool {
        self.0 & SAME_VALUE != 0
    }

    pub fn with_same_value(self) -> Self {
        Self(self.0 | SAME_VALUE)
    }
}

impl Records {
    pub fn new(blocks: u64, block_threads: u32) -> Self {
        let threads = blocks.saturating_mul(block_threads.into()).min(MAX_THREADS);
        Self { epoch_shift: THREAD_SHIFT + threads.next_power_of_two().ilog2(), block_threads }
    }

    /// Whose threads can be numbered.
    pub fn max_blocks(self) -> u64 {
        MAX_THREADS / u64::from(self.block_threads)
    }

    /// Epochs start at 1.
    pub fn record(self, kind: Kind, place: u16, thread: u32, epoch: u32) -> Record {
        Record(
            kind as u64
                | u64::from(place) << PLACE_SHIFT
                | u64::from(thread) << THREAD_SHIFT
                | u64::from(epoch) << self.epoch_shift,
        )
    }

    pub fn thread(self, record: Record) -> u32 {
        ((record.0 & ((1 << self.epoch_shift) - 1)) >> THREAD_SHIFT) as u32
    }

    pub fn epoch(self, record: Record) -> u32 {
        (record.0 >> self.epoch_shift) as u32
    }

    pub fn last_epoch(self) -> u32 {
        u32::try_from(u64::MAX >> self.epoch_shift).unwrap_or(u32::MAX) - 1
    }
}
