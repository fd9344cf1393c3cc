//! What goes into a launch, and what comes out.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::time::Instant;

use crate::array::DType;
use crate::emulator::memory::Mark;
use crate::emulator::mistake::{Found, Lapse, Thread};
use crate::emulator::offspring::{DeviceFigures, Offspring};
use crate::emulator::traffic::TrafficByLine;
use crate::rules::{Access, Agent, AllocationId, ByteSet, Intent, Place, Pointer, Shape, Site};

/// Of what a launch prints, unless it asks for more. One byte more is kept, to show that there was more.
pub const MAX_OUTPUT_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Launch<'a> {
    /// Its lowered name.
    pub kernel: &'a str,
    /// One that the rules do not refuse.
    pub shape: Shape,
    /// Laid out as `Program::parameters` says.
    pub arguments: Vec<u8>,
    /// What its calls of `malloc` and `free` are put down to.
    pub at: Site,
    /// For a cooperative launch: the address of eight zeroed bytes, for the barrier of the whole grid.
    pub grid_workspace: Option<u64>,
    /// A thread's stack on a GPU, where the program's `set_stack_frames` has said what each call takes of it.
    pub stack_bytes: Option<u64>,
    pub max_output_bytes: usize,
    /// How many of its own launches may be pending, if the front end runs those.
    pub max_children: Option<u64>,
    /// By name, the dynamic shared memory that the host has allowed the kernels which it may launch.
    pub shared_limits: BTreeMap<String, u64>,
    pub figures: Option<&'a dyn DeviceFigures>,
    /// Another kernel launched it.
    pub is_child: bool,
    /// It tells the streams and events that this grid creates from those of others.
    pub number: u64,
    pub extent: Extent<'a>,
    pub scrutiny: Scrutiny,
}

/// Further checks, which are too slow for more than a few blocks. They need a budget of one thread.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scrutiny {
    Usual,
    /// Local variables start unset. It is only for code that was compiled with `-G`.
    Locals,
    /// Products that wrap are noted.
    Products,
}

/// A product of two 32-bit numbers that does not fit an `int`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Wrap {
    pub instruction: usize,
    pub line: u32,
    pub thread: Thread,
    pub factors: [i32; 2],
    pub fits_unsigned: bool,
}

/// How much of a launch is run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Extent<'a> {
    Whole,
    /// Likewise, unless it looks like taking over so many instructions, or is beyond the emulator or its budget. It then
    /// stops as `TooLong`, with no store left.
    IfShort(u64),
    /// Only these blocks, by number, to see what they do. None of their stores is left, unless it stops as `OutOfMemory`.
    Rehearsal(&'a [u64]),
}

/// Called every few thousand instructions, on the thread that made the launch. It may stop the launch.
pub type Watch<'a> = Option<&'a dyn Fn(Progress) -> ControlFlow<()>>;

/// How far a launch has come.
#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub blocks_done: u64,
    pub blocks: u64,
    pub instructions: u64,
}

/// What is left for this launch and later ones.
#[derive(Debug, Clone, Copy)]
pub struct EmulatorBudget {
    /// Each is one instruction of one warp.
    pub instructions: u64,
    /// For the emulator's own state in one launch, such as shadows, registers and stacks. The arrays are not counted.
    pub memory_bytes: u64,
    /// How many threads may run its blocks, the caller's included. No result depends on it. On a server it changes
    /// between a program's launches, as other programs start and end.
    pub threads: usize,
    /// With none, where a launch stops does not depend on the machine's speed or load.
    pub deadline: Option<Instant>,
}

#[derive(Default)]
pub struct Run {
    pub found: Vec<Found>,
    /// What each `Mark::value` in the touched memory stands for.
    pub undefined: Vec<Found>,
    pub touched: Vec<Touched>,
    pub traffic: TrafficByLine,
    /// What `printf` wrote.
    pub output: Vec<u8>,
    /// What failed assertions wrote, which goes to standard error.
    pub assertions: Vec<u8>,
    pub progress: Progress,
    /// The checks that were not made, though the threads ran on.
    pub lapses: Vec<Lapse>,
    /// Why it did not finish.
    pub stop: Option<Stop>,
    /// Some threads were dropped, after a fault or at a decision that rested on an undefined value.
    pub has_dropped_threads: bool,
    /// A GPU may rightly compute other values: it rounds differently, or its threads come in another order.
    pub is_inexact: bool,
    /// The size and the line of a `malloc` that gave null.
    pub failed_malloc: Option<(u64, u32)>,
    pub offspring: Offspring,
    pub wraps: Vec<Wrap>,
}

/// One for every allocation that was lent or that the launch malloc'ed, unless it freed it. They are in order of id.
pub struct Touched {
    pub id: AllocationId,
    /// The lent `Vec`, back, with the kernel's stores in place.
    pub data: Vec<u8>,
    pub read: ByteSet,
    pub written: ByteSet,
    /// The written bytes that hold undefined values, in order, each with `Mark::UNKNOWN` or a `Mark::value`. All other
    /// written bytes are defined. Bytes that were not written are as before (never written, in a block that the launch
    /// malloc'ed).
    pub undefined: Vec<(Range<usize>, Mark)>,
    pub is_only_atomic: bool,
    /// The sizes of the floating-point numbers that it was read or written as, 4 or 8, or'ed together.
    pub float_sizes: u32,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Stop {
    Unsupported {
        what: String,
        line: u32,
    },
    OutOfInstructions,
    OutOfTime,
    OutOfMemory,
    /// By its `Watch`.
    Interrupted,
    /// For its `Extent`.
    TooLong,
    /// Its threads wait for ever. A finding says where.
    Hangs,
}

impl<'a> Launch<'a> {
    pub fn new(kernel: &'a str, shape: Shape, arguments: Vec<u8>, at: Site) -> Self {
        let (max_output_bytes, extent) = (MAX_OUTPUT_BYTES, Extent::Whole);
        let (grid_workspace, stack_bytes, max_children) = (None, None, None);
        Self {
            kernel,
            shape,
            arguments,
            at,
            grid_workspace,
            stack_bytes,
            max_output_bytes,
            max_children,
            shared_limits: BTreeMap::new(),
            figures: None,
            is_child: false,
            number: 0,
            extent,
            scrutiny: Scrutiny::Usual,
        }
    }

    /// How many are to run.
    pub(super) fn blocks(&self) -> u64 {
        if let Extent::Rehearsal(blocks) = self.extent { blocks.len() as u64 } else { self.shape.blocks() }
    }

    pub(super) fn is_rehearsal(&self) -> bool {
        matches!(self.extent, Extent::Rehearsal(_))
    }
}

impl Progress {
    /// What all of the launch will take, if its other blocks are like those so far.
    pub fn expected_instructions(self) -> u64 {
        (self.instructions / (self.blocks_done + 1).min(self.blocks).max(1)).saturating_mul(self.blocks)
    }

    /// For a launch that ran out of budget.
    pub fn share(self) -> String {
        let Self { blocks_done: done, blocks, .. } = self;
        let percent = 100.0 * done as f64 / blocks as f64;
        match done {
            0 => "None of its blocks ended. If that is no endless loop, a smaller size would finish".into(),
            _ => format!("{done} of its {blocks} blocks ({percent:.1}%) were checked. A smaller size would finish"),
        }
    }
}

impl Run {
    /// All that it wrote, for a front end that has one stream for both.
    pub fn take_output(&mut self) -> Vec<u8> {
        [std::mem::take(&mut self.output), std::mem::take(&mut self.assertions)].concat()
    }

    /// Its stores were taken back, as its `extent` asked.
    pub fn is_undone(&self, extent: Extent) -> bool {
        matches!(extent, Extent::Rehearsal(_)) || self.stop == Some(Stop::TooLong)
    }

    /// Every thread ran to its end, so the touched memory holds the kernel's results.
    pub fn is_complete(&self) -> bool {
        self.stop.is_none() && !self.has_dropped_threads
    }

    pub fn has_error(&self) -> bool {
        self.found.iter().any(|found| found.mistake.is_error())
    }

    /// For a finding about the use of an undefined value: that value's place in `undefined`.
    pub fn undefined_behind(&self, used: &Found) -> Option<usize> {
        let value = used.mistake.undefined_value()?;
        self.undefined.iter().position(|it| it.line == used.line && it.mistake.undefined_value() == Some(value))
    }
}

impl Touched {
    /// For an allocation that was lent, but that no thread came to touch in the end.
    pub fn nowhere(id: AllocationId) -> Self {
        let (data, read, written, undefined) = Default::default();
        Self { id, data, read, written, undefined, is_only_atomic: true, float_sizes: 0 }
    }

    /// Likewise, for one that plain accesses are about to be added to.
    pub fn plainly(id: AllocationId) -> Self {
        Self { is_only_atomic: false, ..Self::nowhere(id) }
    }

    /// One of its ranges, as the rules see it. `named` is any pointer into it, and lends its name.
    pub fn access(&self, named: Pointer, range: &Range<usize>, intent: Intent) -> Access {
        let pointer = Pointer { place: Place::start_of(self.id).moved(range.start as i64), ..named };
        // Kernels on different streams may share a counter.
        let atomic = self.is_only_atomic.then_some(DType::U32);
        Access { intent, atomic, ..Access::read(Agent::Kernel, pointer, range.len() as u64) }
    }
}

impl Stop {
    /// Why the launch was not wholly checked, where no mistake explains it. `time_flag` sets the deadline.
    pub fn reason(&self, progress: Progress, time_flag: &str) -> String {
        match self {
            Self::Unsupported { what, line: 0 } => format!("the emulator does not support {what}"),
            Self::Unsupported { what, line } => {
                format!("line {line} of the source uses {what}, which the emulator does not support")
            }
            Self::OutOfInstructions => {
                format!("the emulator's budget of instructions ran out (--emulator-instructions). {}", progress.share())
            }
            Self::OutOfTime => format!("the emulator ran out of time ({time_flag}). {}", progress.share()),
            Self::OutOfMemory => {
                "its arrays and their checks need more memory than the emulator has (--program-memory)".into()
            }
            Self::Interrupted | Self::TooLong => "it was interrupted".into(),
            Self::Hangs => "what it does depends on values that are not known".into(),
        }
    }
}
