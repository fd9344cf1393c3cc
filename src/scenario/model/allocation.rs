//! One allocation, and the words that findings use for it.

use std::fmt;
use std::ops::Range;

use super::contents::Contents;
use super::races::Pending;
use crate::scenario::plan::{GRANULE_BYTES, Space, Type};

pub const PAGE_BYTES: u64 = 4096;

pub struct Allocation {
    pub name: String,
    pub space: Space,
    pub dtype: Option<Type>,
    pub bytes: i64,
    /// The step that made it; `None` for a `__device__` variable.
    pub step: Option<usize>,
    pub life: Life,
    pub contents: Contents,
    pub pending: Pending,
    /// The ranges of host memory that are pinned, each with the step that did it.
    pub registered: Vec<(Range<i64>, usize)>,
    /// Whether the allocation worked is itself in doubt, because a kernel had faulted.
    pub is_doubtful: bool,
    /// It ends within 16 bytes of unmapped memory.
    pub is_guarded: bool,
    /// It was made after a fault had surfaced, so in truth it failed and its name is null.
    pub has_failed: bool,
    /// The last copy or memset into it that left room for as many elements as it moved bytes: its step and size.
    pub partial_copy: Option<(usize, u64)>,
    /// A finding already explains why some of it is unwritten.
    pub is_excused: bool,
    pub last_write: Option<usize>,
    pub was_read: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Life {
    Live,
    FreedAt(usize),
    /// The allocator gave null.
    Null,
}

impl Allocation {
    pub fn new(name: &str, space: Space, dtype: Option<Type>, bytes: u64, step: Option<usize>) -> Self {
        Self {
            name: name.to_owned(),
            space,
            dtype,
            bytes: bytes as i64,
            step,
            life: Life::Live,
            contents: Contents::new(),
            pending: Pending::default(),
            registered: Vec::new(),
            is_doubtful: false,
            is_guarded: false,
            has_failed: false,
            partial_copy: None,
            is_excused: false,
            last_write: None,
            was_read: false,
        }
    }

    pub fn holds(&self, range: &Range<i64>) -> bool {
        range.start >= 0 && range.end <= self.bytes
    }

    /// The size with the slack that the allocator adds, where an overrun harms nothing.
    pub fn padded_bytes(&self) -> i64 {
        let unit = match self.space {
            _ if self.is_guarded => 16,
            Space::Host => PAGE_BYTES,
            Space::Heap => 1,
            Space::Device | Space::Pinned | Space::Managed => GRANULE_BYTES,
        };
        (self.bytes as u64).next_multiple_of(if self.step.is_some() { unit } else { 1 }) as i64
    }

    pub fn registration_at(&self, offset: i64) -> Option<&(Range<i64>, usize)> {
        self.registered.iter().find(|(range, _)| range.contains(&offset))
    }

    /// Ordinary host memory, which CUDA knows nothing about.
    pub fn is_pageable_at(&self, offset: i64) -> bool {
        self.space == Space::Host && self.registration_at(offset).is_none()
    }

    /// Whether the host can load from it.
    pub fn is_host_visible(&self) -> bool {
        matches!(self.space, Space::Host | Space::Pinned | Space::Managed)
    }

    /// As in "10 i32 (40 bytes)".
    pub fn size(&self) -> String {
        match self.dtype {
            Some(dtype) => format!("{} {dtype} ({} bytes)", self.bytes as u64 / dtype.size(), self.bytes),
            None => format!("{} bytes", self.bytes),
        }
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.step {
            Some(step) => write!(f, "the {} memory `{}` from step {step}", self.space, self.name),
            None => write!(f, "the __device__ variable `{}`", self.name),
        }
    }
}

pub fn deallocator(space: Space) -> &'static str {
    match space {
        Space::Host => "free",
        Space::Pinned => "cudaFreeHost",
        Space::Device | Space::Managed => "cudaFree",
        Space::Heap => "delete[] in a kernel",
    }
}
