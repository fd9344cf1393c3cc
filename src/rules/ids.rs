//! The ids that the rules and their front ends share.

/// Where in a program something happens. Only the front end knows whether that is a step or a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site(pub usize);

/// A pointer as the program wrote it, for the front end to name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operand(pub usize);

/// A later allocation has a greater id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AllocationId(pub(super) usize);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StreamId(pub(super) usize);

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
