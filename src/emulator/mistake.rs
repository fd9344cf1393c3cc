//! The mistakes that are made inside a kernel, as data. `explain` words them.

use serde::{Deserialize, Serialize};

use super::program::PointerOrigin;
pub use super::program::Verb;
use crate::ptx::Geometry;
use crate::rules::{Access, Agent, AllocationId, BadFree, Context, Effect, Intent, Pointer, check_access};

/// One mistake, however many threads made it.
#[derive(Debug, Clone, PartialEq)]
pub struct Found {
    pub mistake: KernelMistake,
    /// The user's own line that caused it. Zero if none is known.
    pub line: u32,
    /// The first that made it.
    pub thread: Thread,
    pub count: u64,
    /// Where the same mistake shows again.
    pub also_at: Vec<u32>,
    /// The user's frames when it showed, innermost first. It may have been caused elsewhere.
    pub stack: Vec<crate::ptx::Frame>,
    /// Where it showed, if that is one place.
    pub instruction: Option<usize>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub index: [u32; 3],
    pub block: [u32; 3],
}

#[derive(Debug, Clone, PartialEq)]
pub enum KernelMistake {
    /// `furthest` is where the furthest such access ends.
    OutOfBounds {
        touch: Touch,
        furthest: i64,
    },
    /// So far out that the address is in no allocation.
    Wild {
        verb: Verb,
        origin: PointerOrigin,
        shared_name: Option<String>,
    },
    Misaligned(Touch),
    NullPointer {
        verb: Verb,
        origin: PointerOrigin,
    },
    /// `malloc` or `new` gave null at the finding's line, and a null pointer was then used.
    HeapExhausted {
        bytes: u64,
        heap_bytes: u64,
        used_line: u32,
    },
    UseAfterFree {
        touch: Touch,
        freed_line: Option<u32>,
    },
    HostMemory(Touch),
    StoreToConstant(Touch),
    BadFree {
        why: BadFree,
        first_line: Option<u32>,
    },
    Undefined {
        value: UndefinedValue,
        used_as: Use,
        used_line: u32,
    },
    Race(Race),
    Texture(Misuse),
    /// The finding's thread does not meet the others at its line.
    DivergentBarrier(Skip),
    Deadlock {
        wait: Wait,
        other_lines: Vec<u32>,
    },
    AssertionFailed(String),
    Trap,
    /// The call that is this deep does not fit.
    StackOverflow {
        depth: usize,
        stack_bytes: u64,
    },
    /// It was still in this loop when the budget ran out.
    Endless,
}

/// Of a texture or a surface. `is_surface` tells which of the two the access is for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Misuse {
    /// The handle is that of no object.
    Handle,
    /// A texture is taken for a surface, or the reverse.
    Object {
        is_surface: bool,
    },
    Geometry {
        is_surface: bool,
        meant_for: Geometry,
        given: Geometry,
    },
    /// Floats are fetched from a texture that gives integers, or the reverse.
    Type {
        as_floats: bool,
        channel_bytes: u8,
        gives_fractions: bool,
    },
    /// These two are of surfaces, whose first axis counts bytes.
    Alignment {
        bytes: u32,
        x: i32,
    },
    Place {
        place: [i32; 3],
        size: [u32; 3],
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Memory {
    Global(AllocationId),
    Shared {
        name: String,
        bytes: u64,
    },
    DynamicShared {
        name: String,
        bytes: u64,
    },
    Local {
        bytes: u64,
        /// Its name, and for an array the size of an element. Optimised code does not tell, and may round its size up.
        variable: Option<(String, Option<u64>)>,
    },
    Parameters {
        bytes: u64,
    },
}

/// One thread's access.
#[derive(Debug, Clone, PartialEq)]
pub struct Touch {
    pub verb: Verb,
    pub memory: Memory,
    pub offset: i64,
    pub bytes: u32,
    /// Less than `bytes` for a vector.
    pub element_bytes: u32,
}

/// Where a value that nothing defined first came into a register.
#[derive(Debug, Clone, PartialEq)]
pub enum UndefinedValue {
    Loaded(Touch),
    /// From a lane that takes no part in the shuffle.
    Shuffled {
        from_lane: u32,
    },
    /// Of an integer division by zero, or its remainder.
    Quotient,
    /// A local variable that is kept in a register.
    Unset,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Use {
    Branch,
    Address,
    Printed,
    /// As the shape or an argument of a child launch, or in another call of the runtime.
    Runtime,
    /// It was stored, and the front end saw it read.
    Later,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Race {
    /// The finding's own thread makes this access.
    pub touch: Touch,
    pub other: Side,
    pub apart: Apart,
    /// The store leaves the value as it was.
    pub is_same_value: bool,
    /// The store does come first, but the load goes through the read-only cache, which may not see it.
    pub is_stale: bool,
    /// One side is an asynchronous copy.
    pub copy: Option<CopyFault>,
    /// The first few ways in which these two lines have met.
    pub clashes: Vec<Clash>,
}

/// Two accesses that race, in the order in which they happened to run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Clash {
    pub instructions: [usize; 2],
    pub sides: [Side; 2],
    pub apart: Apart,
}

/// From the least telling to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CopyFault {
    /// The finding's own side is the copy, which begins while another thread may still be using what is there.
    TooSoon,
    /// The other side is, and its thread has waited for it, but nothing tells this thread so.
    NoBarrier { wait_line: u32 },
    /// The other side is, and only other warps have waited for its `mbarrier`.
    OthersWait,
    /// The other side is, and is still in flight.
    NoWait,
    /// Likewise, and the finding's own side changes what it reads.
    SourceChanged,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub thread: Thread,
    pub line: u32,
    pub verb: Verb,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Apart {
    Lanes,
    Warps,
    Blocks,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Skip {
    /// It ends, having last branched at this line.
    Ends {
        branch_line: u32,
    },
    OtherBarrier {
        line: u32,
    },
    /// It makes a warp's call, such as `__syncwarp`, with this mask, which leaves its own lane out.
    OwnLane {
        mask: u32,
    },
    /// Only these lanes come to an instruction of the tensor cores.
    PartOfWarp {
        lanes: u32,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// For these lanes of its warp, which never come.
    Lanes(u32),
    /// For memory that nothing will change. Blocks that cannot start until others end may be why.
    Spinning {
        blocks_not_started: u64,
    },
    Barrier,
}

/// A check that was not made.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lapse {
    TooManyMistakes,
    TooManyUndefinedValues,
    /// Below `sm_80` the headers make an asynchronous copy an ordinary one.
    AsyncCopy,
    /// On the GPU, more threads went wrong than the emulator then looked at.
    OnlySomeSuspects,
    /// The GPU suspects it, and the emulator could neither find a mistake there nor rule one out.
    Unconfirmed {
        line: u32,
        is_bad_access: bool,
    },
    /// It ran on the GPU, which has an instruction that the emulator lacks.
    UnknownAccess {
        line: u32,
    },
    /// The GPU had no room for more. Which bytes it touched is not known, so it is taken to have written whole arrays.
    OnlyBounds,
    OnlySharedBounds,
}

impl Lapse {
    /// `place` gives the words for a line.
    pub fn reason(self, place: impl Fn(u32) -> String) -> String {
        let at = |line| if line == 0 { "in a library's code".into() } else { format!("at {}", place(line)) };
        match self {
            Self::TooManyMistakes => "it makes mistakes at so many instructions that later ones were not recorded",
            Self::TooManyUndefinedValues => "it loads undefined values at so many lines that not all were followed",
            Self::AsyncCopy => "its asynchronous copies were made at once, so a missing wait for one would not show",
            Self::OnlySomeSuspects => {
                "its mistakes were named and counted in only a few of its blocks, so check it again once they are mended"
            }
            Self::Unconfirmed { line, is_bad_access } => {
                let what = if is_bad_access { "a bad address, which they did not let it use," } else { "a race or an undefined value" };
                return format!(
                    "the checks on the GPU suspect {what} {}. That is unconfirmed, since the emulator could not replay \
                     all that it rests on. A smaller size may settle it",
                    at(line)
                );
            }
            Self::UnknownAccess { line } => {
                return format!(
                    "it has an instruction {} that touches memory in a way that the checks do not know. In \
                     shared memory, and in the arrays that it has used, only bounds were checked",
                    at(line)
                );
            }
            Self::OnlyBounds => {
                "in global memory only bounds were checked, since the GPU, or the caller's budget for it, has no room for more"
            }
            Self::OnlySharedBounds => "in shared memory only bounds were checked, since it leaves no room for more",
        }
        .into()
    }
}

impl KernelMistake {
    pub fn touch(&self) -> Option<&Touch> {
        match self {
            Self::OutOfBounds { touch, .. }
            | Self::Misaligned(touch)
            | Self::UseAfterFree { touch, .. }
            | Self::HostMemory(touch)
            | Self::StoreToConstant(touch)
            | Self::Undefined { value: UndefinedValue::Loaded(touch), .. }
            | Self::Race(Race { touch, .. }) => Some(touch),
            _ => None,
        }
    }

    pub fn undefined_value(&self) -> Option<&UndefinedValue> {
        if let Self::Undefined { value, .. } = self { Some(value) } else { None }
    }

    /// Whether it is about a thread's own variable.
    pub fn is_of_local(&self) -> bool {
        self.undefined_value() == Some(&UndefinedValue::Unset)
            || matches!(self.touch(), Some(Touch { memory: Memory::Local { .. }, .. }))
    }

    /// The allocation and the offset that an undefined value was loaded from, if that is global memory.
    pub fn undefined_at(&self) -> Option<(AllocationId, i64)> {
        match *self.undefined_value()? {
            UndefinedValue::Loaded(Touch { memory: Memory::Global(id), offset, .. }) => Some((id, offset)),
            _ => None,
        }
    }

    /// For a null or wild address that came from an argument: its offset among the kernel's parameters.
    pub fn parameter_offset(&self) -> Option<u32> {
        match *self {
            Self::NullPointer { origin: PointerOrigin::Parameter(offset), .. }
            | Self::Wild { origin: PointerOrigin::Parameter(offset), .. } => Some(offset),
            _ => None,
        }
    }

    /// A GPU gives every block some shared memory to spare, so only an overrun past that faults.
    pub fn is_far_past_shared_memory(&self) -> bool {
        const SPARE_BYTES: i64 = 1024;
        let Self::OutOfBounds { touch, furthest } = self else { return false };
        matches!(touch.memory, Memory::Shared { bytes, .. } | Memory::DynamicShared { bytes, .. } if *furthest > bytes as i64 + SPARE_BYTES)
    }

    /// False for what may be meant, or harmless.
    pub fn is_error(&self) -> bool {
        !matches!(
            self,
            Self::Endless
                | Self::Race(Race { is_same_value: true, .. })
                | Self::Texture(Misuse::Object { .. } | Misuse::Type { channel_bytes: 4, .. })
        )
    }
}

impl Touch {
    /// What the rules say that it usually does on a GPU, if it goes on to the byte `end`. `start` is its allocation's.
    pub fn usual_effect(&self, cuda: &Context, start: Pointer, end: i64) -> Effect {
        let pointer = Pointer { place: start.place.moved(self.offset), ..start };
        let intent = if self.verb == Verb::Load { Intent::Read } else { Intent::Write };
        let access = Access { intent, ..Access::read(Agent::Kernel, pointer, end.abs_diff(self.offset)) };
        let mut effect = Effect::default();
        check_access(cuda, &access, &mut effect);
        effect
    }
}

impl Memory {
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Shared { .. } | Self::DynamicShared { .. })
    }
}
