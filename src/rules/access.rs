//! The ids that the rules and their front ends share, pointers, and the loads and stores through them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;

use crate::array::DType;

/// Where in a program something happens. Only the front end knows whether that is a step or a line.
///
/// It names a call stack. The low half is the innermost step or line, and the high half numbers the whole stack among
/// the device's `Stacks`, or is zero for a stack of one. Two sites are equal if their innermost lines are, since a
/// mistake there is one mistake, whatever led to it.
#[derive(Debug, Clone, Copy, Eq)]
pub struct Site(pub usize);

/// A pointer as the program wrote it, for the front end to name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operand(pub usize);

/// A later allocation has a greater id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AllocationId(pub(super) usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub(super) usize);

impl Site {
    pub fn at_line(line: u32) -> Self {
        Self::with_stack(line, 0)
    }

    pub fn with_stack(line: u32, stack: u32) -> Self {
        Self((stack as usize) << 32 | line as usize)
    }

    pub fn line(self) -> u32 {
        self.0 as u32
    }

    pub fn stack(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        self.line() == other.line()
    }
}

impl Hash for Site {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.line().hash(state);
    }
}

impl AllocationId {
    /// How many allocations came before it.
    pub fn index(self) -> usize {
        self.0
    }
}

impl StreamId {
    /// The legacy default stream.
    pub const DEFAULT: Self = Self(0);
}

/// What a pointer was derived from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Null,
    Allocation(AllocationId),
    /// The front end cannot tell, so nothing is ever reported about it.
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub base: Base,
    /// In bytes. It may lie outside the allocation.
    pub offset: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pointer {
    pub place: Place,
    pub operand: Operand,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    Host,
    Kernel,
    /// A copy or a memset.
    Driver,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Read,
    Write,
}

/// The type of an element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Number(DType),
    Ptr,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Access {
    pub pointer: Pointer,
    pub bytes: u64,
    pub agent: Agent,
    pub intent: Intent,
    /// `None` for plain bytes, which need no alignment.
    pub dtype: Option<Type>,
    /// Set for atomic additions, which need no order among others of their dtype.
    pub atomic: Option<DType>,
}

impl Place {
    pub const NULL: Self = Self { base: Base::Null, offset: 0 };
    pub const UNKNOWN: Self = Self { base: Base::Unknown, offset: 0 };

    pub fn start_of(allocation: AllocationId) -> Self {
        Self { base: Base::Allocation(allocation), offset: 0 }
    }

    pub fn allocation(self) -> Option<AllocationId> {
        match self.base {
            Base::Allocation(id) => Some(id),
            Base::Null | Base::Unknown => None,
        }
    }

    pub fn moved(self, bytes: i64) -> Self {
        if self.base == Base::Unknown { self } else { Self { offset: self.offset + bytes, ..self } }
    }

    pub fn range(self, bytes: u64) -> Range<i64> {
        self.offset..self.offset + bytes as i64
    }

    /// Whether the `bytes` here and those at `other` overlap without being the same.
    pub fn partly_overlaps(self, other: Self, bytes: u64) -> bool {
        self.allocation().is_some()
            && self.base == other.base
            && (1..bytes).contains(&self.offset.abs_diff(other.offset))
    }
}

impl Access {
    pub fn read(agent: Agent, pointer: Pointer, bytes: u64) -> Self {
        Self { pointer, bytes, agent, intent: Intent::Read, dtype: None, atomic: None }
    }

    pub fn write(agent: Agent, pointer: Pointer, bytes: u64) -> Self {
        Self { intent: Intent::Write, ..Self::read(agent, pointer, bytes) }
    }

    pub fn of(self, dtype: Type) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    pub fn allocation(&self) -> Option<AllocationId> {
        self.pointer.place.allocation()
    }

    /// Counted from the start of the allocation.
    pub fn range(&self) -> Range<i64> {
        self.pointer.place.range(self.bytes)
    }
}

impl Type {
    pub fn size(self) -> u64 {
        self.stored_as().size()
    }

    pub fn stored_as(self) -> DType {
        match self {
            Self::Number(dtype) => dtype,
            Self::Ptr => DType::U64,
        }
    }

    /// Equal but for sign, which C++ lets alias.
    pub fn may_alias(self, other: Self) -> bool {
        (self == Self::Ptr) == (other == Self::Ptr) && self.stored_as().unsigned() == other.stored_as().unsigned()
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(dtype) => dtype.fmt(f),
            Self::Ptr => f.write_str("ptr"),
        }
    }
}

pub fn intersection(a: &Range<i64>, b: &Range<i64>) -> Range<i64> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}
