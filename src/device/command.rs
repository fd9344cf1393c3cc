//! The work that a stream runs, as data: copies, fills and launches.
//!
//! A command holds everything that its call was given, with pointers and handles resolved. So it can be run at once,
//! or kept and run later. It holds no site, since that belongs to whichever call runs it.

use std::sync::Arc;

use crate::emulator::{self, Found, Program, Run};
use crate::explain::{InKernel, Launched, OVERFLOWED_BYTES};
use crate::rules::{Access, Agent, AllocationId, Call, Pointer, Shape, Site, StreamId, Transfer};

#[derive(Clone)]
pub enum Command {
    Copy(Memcpy),
    /// With the size of an element, each of which gets that many bytes of the value: 1, 2 or 4.
    Fill(Memset, u64),
    Launch(Launch),
}

#[derive(Debug, Clone, Copy)]
pub struct Memcpy {
    pub first_row: Transfer,
    pub to: Rows,
    pub from: Rows,
}

#[derive(Debug, Clone, Copy)]
pub struct Memset {
    pub to: Rows,
    /// As it was given. Only its lowest bytes are stored.
    pub value: i64,
    /// `None` if it is not asynchronous.
    pub stream: Option<StreamId>,
}

/// Rows of bytes, each `pitch` bytes after the last. A plain copy or fill has one.
#[derive(Debug, Clone, Copy)]
pub struct Rows {
    pub start: Pointer,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

#[derive(Clone)]
pub struct Launch {
    pub program: Arc<Program>,
    /// The kernel as the user calls it, and as the PTX does.
    pub name: String,
    pub symbol: String,
    pub shape: Shape,
    pub stream: StreamId,
    pub is_cooperative: bool,
    /// The kernel is Thrust's or CUB's.
    pub is_of_library: bool,
    /// What its calls are known to need, if it was measured.
    pub stack_bytes: Option<u32>,
    /// Laid out as `Program::parameters` says.
    pub arguments: Vec<u8>,
    /// Each word of them that may be a pointer, with its offset.
    pub pointers: Vec<(u32, Pointer)>,
}

impl Command {
    /// The same work, for another stream.
    pub fn on(&self, stream: StreamId) -> Self {
        match self {
            Self::Copy(copy) => Self::Copy(Memcpy { first_row: Transfer { stream, ..copy.first_row }, ..*copy }),
            Self::Fill(fill, element_bytes) => Self::Fill(Memset { stream: Some(stream), ..*fill }, *element_bytes),
            Self::Launch(launch) => Self::Launch(Launch { stream, ..launch.clone() }),
        }
    }

    /// The memory that a copy or a fill is given, with the destination first.
    pub fn ends(&self) -> Vec<Rows> {
        match self {
            Self::Copy(copy) => vec![copy.to, copy.from],
            Self::Fill(fill, _) => vec![fill.to],
            Self::Launch(_) => Vec::new(),
        }
    }
}

impl Rows {
    pub fn one(start: Pointer, bytes: u64) -> Self {
        Self { start, pitch: 0, width: bytes.min(OVERFLOWED_BYTES), height: 1 }
    }

    /// Some bytes in one piece, as `one` makes them.
    pub fn is_plain(self) -> bool {
        self.pitch == 0 && !self.is_empty()
    }

    pub fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0
    }

    /// From the first row's start to the last one's end.
    pub fn span(self) -> u64 {
        self.pitch.saturating_mul(self.height - 1).saturating_add(self.width).min(OVERFLOWED_BYTES)
    }

    pub fn starts(self) -> impl Iterator<Item = Pointer> {
        (0..self.height)
            .map(move |row| Pointer { place: self.start.place.moved((row * self.pitch) as i64), ..self.start })
    }
}

impl Memset {
    pub fn stream(&self) -> StreamId {
        self.stream.unwrap_or(StreamId::DEFAULT)
    }

    /// For this many bytes from its start.
    pub fn call(&self, bytes: u64) -> Call {
        match self.stream {
            Some(stream) => Call::MemsetAsync { to: self.to.start, bytes, stream },
            None => Call::Memset { to: self.to.start, bytes },
        }
    }

    pub fn stores(&self) -> impl Iterator<Item = Access> {
        self.to.starts().map(|start| Access::write(Agent::Driver, start, self.to.width))
    }
}

impl Launch {
    pub fn call(&self) -> Call {
        Call::Launch { shape: self.shape, stream: self.stream }
    }

    pub fn for_emulator(&self, at: Site) -> emulator::Launch<'_> {
        emulator::Launch::new(&self.symbol, self.shape, self.arguments.clone(), at)
    }

    /// The first argument that points into the allocation, whose name findings then use.
    pub fn pointer_into(&self, id: AllocationId) -> Option<Pointer> {
        self.pointers.iter().map(|(_, pointer)| *pointer).find(|pointer| pointer.place.allocation() == Some(id))
    }

    pub fn as_launched(&self) -> Launched<'_> {
        let Self { program, symbol, shape, arguments, pointers, .. } = self;
        Launched { program, symbol, shape: *shape, arguments, pointers }
    }

    /// Adds to a kernel's mistake what its launch and its code say of it.
    pub fn describe(&self, run: &Run, found: &Found) -> InKernel {
        InKernel::new(self.as_launched(), run, found)
    }
}
