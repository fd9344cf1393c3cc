//! Runs PTX with no GPU, a warp at a time, and checks every access. Runs are deterministic.
//!
//! `load` decodes a module once, and `run` runs one launch of it. The emulator keeps nothing between launches: the
//! device owns the allocations, and lends each when a kernel first touches it. Mistakes are data.

mod address;
mod arithmetic;
mod buffer;
#[cfg(test)]
mod builtin_tests;
mod decode;
mod lanes;
mod log;
mod memory;
mod mistake;
mod offspring;
mod pattern;
pub mod program;
mod races;
mod region;
mod run;
mod source;
mod sparse;
mod traffic;

pub use address::{
    MAX_GPU_HEAP_SLOTS, NULL_REACH_BYTES, Window, address_of, gpu_heap_start, has_addresses_for, note_gpu_heap_use,
    place_at, place_of, skip_host_windows,
};
pub use decode::{Fused, GlobalVariable, Index, Initializers, Slices, fused_sums, load, successors};
pub use memory::{GlobalMemory, Mark, PAGE_BYTES, PageMarks};
pub use mistake::{
    Apart, Clash, CopyFault, Found, KernelMistake, Lapse, Memory, Misuse, Race, Side, Skip, Thread, Touch,
    UndefinedValue, Use, Verb, Wait,
};
pub use offspring::{Child, DeviceFigures, Moment, ParentAccess, RefusedChild, Role, Stretch, Uses};
pub use program::{PointerOrigin, Program};
pub use races::Channels;
#[cfg(test)]
pub use run::random_tests::kernel as random_kernel;
pub use run::{
    EmulatorBudget, Extent, Launch, MAX_OUTPUT_BYTES, Progress, Run, Scrutiny, Stop, Touched, Watch, Wrap, run,
};
pub use source::SourceFile;
pub use traffic::{Layout, Request, Traffic, TrafficByLine, TrafficSpace};
