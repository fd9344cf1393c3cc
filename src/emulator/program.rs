//! PTX, decoded once into the form that is executed.

use serde::{Deserialize, Serialize};

use super::address::SharedWindows;
use super::arithmetic::{Operation, Product};
pub use super::lanes::Register;
use super::source::{Returns, Signatures};
use crate::rules::{AllocationId, BadLaunch, Shape};

pub struct Program {
    /// As in 75 for `sm_75`.
    pub architecture: u32,
    /// The PTX that it was decoded from, once lowered. Its functions are numbered as they are there.
    pub texts: Vec<String>,
    pub symbols: std::collections::HashMap<String, Static>,
    pub functions: Vec<Function>,
    pub code: Vec<Instruction>,
    /// One for each instruction.
    pub facts: Vec<Facts>,
    /// The arithmetic that has no guard, again, packed for running many in a row.
    pub operations: Vec<Operation>,
    /// The first stands for dynamic shared memory, which every `extern` array shares.
    pub shared: Vec<SharedVariable>,
    pub shared_windows: SharedWindows,
    pub constant_variables: Vec<AllocationId>,
    pub returns: Returns,
    pub signatures: Signatures,
    /// These two are as in `ptx::Module`.
    pub frames: Vec<crate::ptx::Frame>,
    pub library_lines: std::collections::HashSet<u32>,
    /// Those of them that use a texture or a surface.
    pub texture_lines: std::collections::HashSet<u32>,
    /// Some of its code calls the runtime, as a launch does.
    pub calls_runtime: bool,
}

/// What a name stands for throughout a module.
#[derive(Debug, Clone, Copy)]
pub enum Static {
    Global { address: u64 },
    Shared(usize),
    Function(usize),
}

pub struct SharedVariable {
    pub name: String,
    pub bytes: u64,
    /// The GPU sets it aside for cooperative groups, and it starts as zeros.
    pub is_reserved: bool,
}

const _: () = assert!(size_of::<Instruction>() == 64);

pub const DYNAMIC_SHARED: usize = 0;
/// How the name of the variable that holds a function's local arrays starts.
pub const DEPOT: &str = "__local_depot";

pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    /// Where its code starts. `None` if it is only declared.
    pub entry: Option<usize>,
    /// For each statement of its body, how many of its instructions have come by that one's end.
    pub statement_ends: Vec<u32>,
    /// Where the compiler keeps its local arrays, in its frame.
    pub depot: Option<Slot>,
    /// The variables there, which only code that was compiled with `-G` names.
    pub locals: Vec<Local>,
    /// How many rows its registers take.
    pub rows: usize,
    /// The registers that are set as it is entered.
    pub presets: Vec<(Register, Preset)>,
    /// So many of those come first that are the same for a warp of every block.
    pub fixed_presets: usize,
    /// Arithmetic on those alone, which a warp does once and keeps for every block.
    pub hoisted: Vec<Operation>,
    /// Its local variables, its parameters and the arguments of its calls.
    pub frame_bytes: u32,
    /// In its frame, or for a kernel in the parameter space.
    pub parameters: Vec<Slot>,
    pub results: Vec<Slot>,
    pub max_threads: Option<u64>,
    pub shared_bytes: u64,
    /// What a call takes of the stack once it is machine code. Zero if that is not known.
    pub gpu_frame_bytes: u32,
    /// It has a loop that may be waiting for another block.
    pub may_wait_for_blocks: bool,
}

#[derive(Clone)]
pub struct Local {
    pub name: String,
    pub slot: Slot,
    /// For an array.
    pub element_bytes: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot {
    pub offset: u32,
    pub bytes: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Register(Register),
    /// It is set as the function is entered, and no instruction writes it.
    Preset(Register),
}

/// Immediates and the like get registers of their own, so that an instruction has only one kind of operand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Preset {
    Constant(u64),
    /// Of the kernel's arguments.
    Argument {
        offset: u32,
        bytes: u32,
        is_signed: bool,
    },
    Special(Special),
    /// An ordinary register that may be read before it is written. It starts as zero, so that no result depends on
    /// which block had the register before.
    Cleared,
}

/// One cache line.
#[repr(align(64))]
pub struct Instruction {
    pub op: Op,
    /// A predicate, and the value that it must have.
    pub guard: Option<(Register, bool)>,
    pub line: u32,
    /// The number of that line among `Program::frames`, or zero if that does not fit.
    pub source_frame: u16,
    /// Its place in an order where paths join after they part, and a loop comes before what follows it.
    pub rank: u32,
    /// How many instructions from this one on are arithmetic with no guard, and follow each other in rank too.
    pub straight: u16,
    /// Where their `Program::operations` start, and how many there are.
    pub first_operation: u32,
    pub operations: u16,
    /// It is a branch back to the top of a loop.
    pub is_loop: bool,
    /// Whether it runs may depend on what an atomic gave.
    pub depends_on_atomic: bool,
}

pub enum Op {
    Nothing,
    Compute(Box<Compute>),
    /// Each part has `bits`, the lowest first.
    Pack {
        to: Register,
        parts: Box<[Source]>,
        bits: u8,
    },
    Unpack {
        to: Box<[Register]>,
        from: Source,
        bits: u8,
    },
    ReadSpecial {
        to: Register,
        which: Changing,
    },
    FrameAddress {
        to: Register,
        offset: i64,
    },
    IsInSpace {
        to: Register,
        address: Source,
        space: crate::ptx::Space,
    },
    Memory(Box<MemoryOp>),
    Fence(Scope),
    Branch(usize),
    BranchIndexed {
        index: Source,
        targets: Box<[usize]>,
    },
    Call(Box<Call>),
    Return,
    Exit,
    Trap,
    Sleep(Source),
    Barrier(Box<Barrier>),
    WarpSync(Box<WarpSync>),
    Copies(CopyStep),
    Phase(Box<PhaseOp>),
    /// What it is, for a person.
    Unsupported(String),
}

/// How an instruction's results follow from its inputs, for following values through the code. Its registers
/// keep the numbers that they had before any shared a row.
#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub outputs: Vec<Register>,
    pub inputs: Vec<Register>,
    pub role: Role,
    pub special: Option<Special>,
    pub arithmetic: Arithmetic,
    /// It divides or widens a 32-bit number as a signed one.
    pub takes_sign: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Role {
    #[default]
    Other,
    /// The same value, perhaps in another space or width.
    Copy,
    /// One of its inputs may be a pointer, which it moves.
    Offset,
    /// The same, where the other input is this number.
    FixedOffset(i64),
    /// A multiple of two inputs, added to a third that may be a pointer.
    ScaledOffset(Source),
    Pointer(PointerOrigin),
    /// It picks bits out, or puts them together.
    Extract,
    Compare,
    /// With no rounding mode, so that the assembler may fuse the one into the other.
    FloatProduct,
    FloatSum,
}

/// What an instruction does to an index.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Arithmetic {
    #[default]
    Other,
    /// Or a copy.
    Sum,
    Product,
    Quotient,
    /// A remainder, a mask or a hash.
    Bits,
}

pub struct Compute {
    pub operation: Operation,
    pub from: [Source; 4],
    pub undefined: Spread,
    pub hazard: Option<Hazard>,
}

/// How integer arithmetic can go wrong.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Hazard {
    /// Its second operand may be zero.
    Divisor {
        bits: u8,
    },
    /// These two have 32 bits, and may wrap.
    Product,
    Shift,
}

/// When an undefined operand makes the result undefined. Each errs toward "defined", as a false finding costs most.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Spread {
    IfAny,
    /// It packs fields together, so padding among them is harmless.
    IfAll,
    /// Unless a defined operand is zero.
    And,
    /// Unless a defined operand is true.
    OrPredicates,
    /// Only the operand that is chosen counts.
    Select,
}

/// A special register that is fixed for the life of a thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Special {
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Lane,
    Warp,
    /// Whether it has the lanes below the thread's own, that one, and those above.
    LaneMask([bool; 3]),
    DynamicSharedBytes,
    /// Half of the address of a cooperative launch's workspace, from this bit up.
    GridWorkspace(u32),
}

/// One that a GPU may give another value.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Changing {
    ActiveMask,
    Clock,
    /// It differs between GPUs or between runs.
    Arbitrary(u64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Block,
    Device,
}

pub struct MemoryOp {
    pub action: Action,
    pub address: Address,
    pub element_bytes: u32,
    /// Of a vector; else 1.
    pub elements: u32,
    pub is_signed: bool,
    /// Of `f32` or `f64`.
    pub is_float: bool,
    /// It goes through the read-only cache, as `__ldg` does.
    pub is_read_only: bool,
    /// Below `sm_80`, it stands in for part of an asynchronous copy.
    pub is_async_copy: bool,
    /// It is the store of a real one.
    pub lands_later: bool,
    /// It is the load before that.
    pub feeds_copy: bool,
    /// Either is of a bulk copy, which only its own `mbarrier` waits for.
    pub is_bulk: bool,
    pub strength: Strength,
    pub scope: Scope,
    /// It has `.release` semantics, as if a fence came first.
    pub releases: bool,
    /// Cooperative groups make it, perhaps to the `block_tile_memory` through which the warps of one tile talk.
    pub may_be_tile_memory: bool,
    /// It is written as an access to local memory, or to a function's parameter.
    pub is_private: bool,
    pub origin: PointerOrigin,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Load,
    Store,
    Atomic,
}

pub enum Action {
    Load(Vec<Register>),
    Store(Vec<Source>),
    Atomic(Atomic),
}

pub struct Atomic {
    /// `None` if nothing uses the old value.
    pub to: Option<Register>,
    pub operands: [Source; 2],
    /// In global memory, and in shared.
    pub combine: [fn(u64, u64, u64) -> u64; 2],
    pub is_compare_and_swap: bool,
    /// It stores its operand, whatever was there.
    pub is_exchange: bool,
    pub is_float: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Address {
    Generic(Source, i64),
    Shared(Source, i64),
    Frame(u32),
    Parameter(u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    Plain,
    Volatile,
    /// It is meant to run beside other threads' updates: an atomic load or store, the test of a volatile flag, the
    /// load that starts a compare-and-swap loop, or an access of cooperative groups to their own memory.
    Atomic,
}

/// What an address was computed from, as far as the code shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PointerOrigin {
    Unknown,
    /// The kernel's parameter space, at this offset.
    Parameter(u32),
    Variable(AllocationId),
    StoredIn(AllocationId),
    Shared(usize),
    Local(Slot),
}

pub struct Call {
    pub callee: Callee,
    /// In the caller's frame.
    pub arguments: Vec<Slot>,
    pub results: Vec<Slot>,
}

#[derive(Debug, Clone, Copy)]
pub enum Callee {
    Function(usize),
    Pointer(Source),
}

pub struct Barrier {
    pub id: Source,
    /// `None` is the whole block.
    pub threads: Option<Source>,
    /// False for `bar.arrive`.
    pub waits: bool,
    /// Every thread must reach this very instruction.
    pub is_aligned: bool,
    pub reduction: Option<(Reduction, Register, Source)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reduction {
    Count,
    All,
    Any,
}

pub struct WarpSync {
    pub members: Source,
    pub exchange: Exchange,
    pub value: Source,
    /// The result, and the predicate after a `|`.
    pub to: [Register; 2],
}

pub enum Exchange {
    /// `__syncwarp`, which alone orders memory.
    Barrier,
    Shuffle {
        mode: Shuffle,
        lane: Source,
        bounds: Source,
    },
    Ballot,
    All,
    Any,
    Uniform,
    MatchAny {
        bits: u32,
    },
    MatchAll {
        bits: u32,
    },
    /// Gives the lowest lane, and tells that one so.
    Elect,
    Reduce(fn(u64, u64, u64) -> u64),
    Tiles(TileOp),
}

/// All 32 lanes do it together.
pub struct TileOp {
    pub work: TileWork,
    pub to: Vec<Register>,
    pub from: Vec<Source>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TileWork {
    Multiply(Product),
    /// Each of the first lanes has loaded one row, and eight rows make a tile.
    DealRows {
        is_transposed: bool,
    },
    Transpose,
}

/// What a thread does about its asynchronous copies.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum CopyStep {
    /// Those since the last time become a group.
    Commit,
    /// For all groups but so many of the latest.
    Wait {
        left: u32,
    },
    WaitForAll,
}

/// An operation on an `mbarrier`.
pub struct PhaseOp {
    pub step: PhaseStep,
    /// Of its eight bytes.
    pub access: MemoryOp,
    /// A count of arrivals, or the phase that is tested.
    pub value: Source,
    pub to: Register,
    /// It is an arrival whose result may be asked for the pending count.
    pub tells_pending: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PhaseStep {
    Init,
    Invalidate,
    Arrive {
        /// Later phases do not wait for it.
        leaves: bool,
        /// Its value is the bytes that the phase is to expect, and it arrives once.
        expects_bytes: bool,
    },
    /// A phase also waits until bulk copies have brought the bytes that it expects.
    ExpectBytes,
    BringBytes,
    /// The phase also waits for the thread's asynchronous copies so far.
    AwaitCopies {
        are_bulk: bool,
    },
    Test {
        /// If not, it is given what `Arrive` gave.
        by_parity: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Shuffle {
    Up,
    Down,
    Bfly,
    Idx,
}

impl Instruction {
    pub fn for_each_register(&mut self, visit: &mut impl FnMut(&mut Register)) {
        let mut registers = Vec::from_iter(self.guard.as_mut().map(|(predicate, _)| predicate));
        let mut sources: Vec<&mut Source> = Vec::new();
        match &mut self.op {
            Op::Compute(compute) => {
                compute.operation.for_each_register(visit);
                sources.extend(&mut compute.from);
            }
            Op::Pack { to, parts, .. } => {
                registers.push(to);
                sources.extend(parts);
            }
            Op::Unpack { to, from, .. } => {
                registers.extend(to);
                sources.push(from);
            }
            Op::ReadSpecial { to, .. } | Op::FrameAddress { to, .. } => registers.push(to),
            Op::IsInSpace { to, address, .. } => {
                registers.push(to);
                sources.push(address);
            }
            Op::Memory(memory) => memory.list_operands(&mut registers, &mut sources),
            Op::Phase(phase) => {
                phase.access.list_operands(&mut registers, &mut sources);
                registers.push(&mut phase.to);
                sources.push(&mut phase.value);
            }
            Op::BranchIndexed { index: source, .. } | Op::Sleep(source) => sources.push(source),
            Op::Call(call) => {
                if let Callee::Pointer(source) = &mut call.callee {
                    sources.push(source);
                }
            }
            Op::Barrier(barrier) => {
                sources.extend([&mut barrier.id].into_iter().chain(&mut barrier.threads));
                if let Some((_, to, predicate)) = &mut barrier.reduction {
                    registers.push(to);
                    sources.push(predicate);
                }
            }
            Op::WarpSync(sync) => {
                registers.extend(&mut sync.to);
                sources.extend([&mut sync.members, &mut sync.value]);
                match &mut sync.exchange {
                    Exchange::Shuffle { lane, bounds, .. } => sources.extend([lane, bounds]),
                    Exchange::Tiles(TileOp { to, from, .. }) => {
                        registers.extend(to);
                        sources.extend(from);
                    }
                    _ => {}
                }
            }
            Op::Nothing
            | Op::Fence(_)
            | Op::Copies(_)
            | Op::Branch(_)
            | Op::Return
            | Op::Exit
            | Op::Trap
            | Op::Unsupported(_) => {}
        }
        registers.extend(sources.into_iter().map(|(Source::Register(it) | Source::Preset(it))| it));
        registers.into_iter().for_each(visit);
    }
}

impl Compute {
    /// It needs no look at its operands, so it can run among many in a row, or ahead of its turn.
    pub fn is_plain(&self) -> bool {
        !matches!(self.hazard, Some(Hazard::Divisor { .. }))
    }
}

impl Preset {
    /// Or is changed by the block.
    pub fn differs_by_block(self) -> bool {
        matches!(self, Self::Cleared | Self::Special(Special::Block(_)))
    }
}

impl Source {
    #[inline(always)]
    pub fn register(self) -> Register {
        let (Self::Register(register) | Self::Preset(register)) = self;
        register
    }
}

impl CopyStep {
    /// Whether it commits a group, and if it waits, how many groups it leaves pending.
    pub fn commits_and_left(self) -> (bool, Option<u32>) {
        match self {
            Self::Commit => (true, None),
            Self::Wait { left } => (false, Some(left)),
            Self::WaitForAll => (true, Some(0)),
        }
    }
}

impl TileOp {
    pub const MAX_SOURCES: usize = 16;
}

impl PhaseOp {
    /// Of what `Arrive` gives: the arrivals that were pending.
    pub const COUNT_MASK: u64 = (1 << 20) - 1;
}

impl MemoryOp {
    fn list_operands<'o>(&'o mut self, registers: &mut Vec<&'o mut Register>, sources: &mut Vec<&'o mut Source>) {
        if let Address::Generic(base, _) | Address::Shared(base, _) = &mut self.address {
            sources.push(base);
        }
        match &mut self.action {
            Action::Load(to) => registers.extend(to),
            Action::Store(from) => sources.extend(from),
            Action::Atomic(Atomic { to, operands, .. }) => {
                registers.extend(to);
                sources.extend(operands);
            }
        }
    }

    /// A plain one, of one unsigned element.
    pub fn plain(action: Action, address: Address, bytes: u32) -> Self {
        Self {
            action,
            address,
            element_bytes: bytes,
            elements: 1,
            is_signed: false,
            is_float: false,
            is_read_only: false,
            is_async_copy: false,
            lands_later: false,
            feeds_copy: false,
            is_bulk: false,
            strength: Strength::Plain,
            scope: Scope::Device,
            releases: false,
            may_be_tile_memory: false,
            is_private: false,
            origin: PointerOrigin::Unknown,
        }
    }

    #[inline(always)]
    pub fn verb(&self) -> Verb {
        match self.action {
            Action::Load(_) => Verb::Load,
            Action::Store(_) => Verb::Store,
            Action::Atomic(_) => Verb::Atomic,
        }
    }

    #[inline(always)]
    pub fn bytes(&self) -> u32 {
        self.element_bytes * self.elements
    }

    /// It is neither atomic nor `volatile`, and no part of an asynchronous copy.
    #[inline(always)]
    pub fn is_ordinary(&self) -> bool {
        self.strength == Strength::Plain && !self.is_async_copy && !self.lands_later && !self.feeds_copy
    }
}

impl Slot {
    pub fn end(self) -> u32 {
        self.offset + self.bytes
    }

    /// Of a function's parameters, with the padding between them.
    pub fn total_bytes(all: &[Self]) -> usize {
        all.last().map_or(0, |last| last.end() as usize)
    }
}

impl Program {
    /// The offset and size of each parameter of a kernel, by its lowered name.
    pub fn parameters(&self, kernel: &str) -> Option<&[Slot]> {
        self.kernel(kernel).map(|index| self.functions[index].parameters.as_slice())
    }

    pub fn has_indirect_call(&self) -> bool {
        self.code.iter().any(|it| matches!(&it.op, Op::Call(call) if matches!(call.callee, Callee::Pointer(_))))
    }

    /// Whether some blocks of a launch can be run by themselves, and then be taken back.
    pub fn can_rehearse(&self) -> bool {
        !self.calls_runtime && !self.functions.iter().any(|function| ["malloc", "free"].contains(&&*function.name))
    }

    /// Of the `__shared__` variables that a kernel declares or uses itself. Those of functions that it calls are left out.
    pub fn static_shared_bytes(&self, kernel: &str) -> u64 {
        self.kernel(kernel).map_or(0, |index| self.functions[index].shared_bytes)
    }

    /// From its `__launch_bounds__`.
    pub fn max_block_threads(&self, kernel: &str) -> Option<u64> {
        self.functions[self.kernel(kernel)?].max_threads
    }

    /// `None` unless the block is larger than those allow.
    pub fn over_launch_bounds(&self, kernel: &str, shape: Shape) -> Option<BadLaunch> {
        self.max_block_threads(kernel).filter(|&most| shape.block_threads() > most).map(BadLaunch::OverLaunchBounds)
    }

    /// `bytes_of` is given each function's lowered name.
    pub fn set_stack_frames(&mut self, bytes_of: impl Fn(&str) -> u32) {
        for function in &mut self.functions {
            function.gpu_frame_bytes = bytes_of(&function.name);
        }
    }

    pub fn kernel(&self, name: &str) -> Option<usize> {
        self.functions.iter().position(|it| it.name == name && it.is_kernel && it.entry.is_some())
    }
}
