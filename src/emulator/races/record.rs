//! One access in eight bytes: its kind, its line, its thread and when it came.

use crate::emulator::mistake::Verb;

const KIND_BITS: u32 = 3;
const SAME_VALUE: u64 = 1 << KIND_BITS;
const LINE_SHIFT: u32 = KIND_BITS + 1;
const THREAD_SHIFT: u32 = LINE_SHIFT + 16;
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

    pub fn line(self) -> u32 {
        u32::from((self.0 >> LINE_SHIFT) as u16)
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

    /// Epochs start at 1. A line too large to record is unknown.
    pub fn record(self, kind: Kind, line: u32, thread: u32, epoch: u32) -> Record {
        let line = u64::from(u16::try_from(line).unwrap_or(0));
        Record(
            kind as u64 | line << LINE_SHIFT | u64::from(thread) << THREAD_SHIFT | u64::from(epoch) << self.epoch_shift,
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
