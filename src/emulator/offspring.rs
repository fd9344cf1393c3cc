//! The grids that a kernel launches, and what is needed to hold them against their parent. The front end runs them.

use std::ops::Range;

use super::mistake::Verb;
use crate::rules::{AllocationId, BadLaunch, ByteSet, Shape};

#[derive(Default)]
pub struct Offspring {
    /// In the order of their launches.
    pub children: Vec<Child>,
    /// Each with its line.
    pub refused: Vec<(u32, RefusedChild)>,
    /// All that the parent did to global memory, unless that was too much to keep.
    pub accesses: Option<Vec<ParentAccess>>,
    /// The bytes that it used atomically, in allocations that it also used otherwise.
    pub atomics: Vec<(AllocationId, ByteSet)>,
    /// It has fences or flags, or uses what atomics return, with which it may have ordered itself against other grids.
    pub has_own_order: bool,
}

pub struct Child {
    /// Its lowered name.
    pub kernel: String,
    pub shape: Shape,
    pub arguments: Vec<u8>,
    pub stream: ChildStream,
    pub launched: Moment,
}

/// Children in one stream run one after another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChildStream {
    /// Stream 0, of which each block has its own. This and the next go by a thread's number.
    OfBlock(u32),
    OfThread(u32),
    /// One that the kernel created.
    Named(u64),
    /// `cudaStreamFireAndForget`, which is a new one for each launch.
    Single(usize),
    /// `cudaStreamTailLaunch`, which begins once the parent and all its other children have ended.
    Tail,
}

#[derive(Debug, Clone, Copy)]
pub enum RefusedChild {
    Shape(Shape, BadLaunch),
    TooManyPending,
    /// An argument points into local memory, or else into shared memory.
    OwnMemory {
        is_local: bool,
    },
}

/// When a warp of the parent did something. It and its block go by their first threads.
#[derive(Clone, Copy)]
pub struct Moment {
    pub line: u32,
    pub block: u32,
    pub warp: u32,
    /// That of the block's last barrier.
    pub epoch: u32,
    /// How many accesses the grid had made.
    pub accesses: usize,
}

pub struct ParentAccess {
    pub id: AllocationId,
    pub range: Range<usize>,
    pub verb: Verb,
    pub made: Moment,
}

impl Moment {
    /// Whether an access is sure to be over by the launch.
    pub fn precedes(self, launch: Self) -> bool {
        let is_earlier_in_warp = self.warp == launch.warp && self.accesses < launch.accesses;
        self.block == launch.block && (self.epoch < launch.epoch || is_earlier_in_warp)
    }
}
