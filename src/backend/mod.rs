//! The small synchronous interface that a GPU and the CPU both implement.
//! A back end checks nothing: `engine` has already checked every handle, dtype and range.

pub mod cpu;
pub mod cuda;
mod info;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use info::{Attributes, BackendName, DeviceInfo};

use crate::array::{DType, Scalar, Stats};

pub trait Backend {
    fn info(&self) -> &DeviceInfo;
    fn free_bytes(&self) -> Result<u64>;
    /// Allocates `bytes` (at least one) of zeros.
    fn alloc(&mut self, kind: Kind, bytes: u64) -> Result<Memory>;
    fn free(&mut self, memory: Memory) -> Result<()>;
    fn write(&mut self, memory: Memory, offset_bytes: u64, bytes: &[u8]) -> Result<()>;
    fn read(&mut self, memory: Memory, offset_bytes: u64, bytes: &mut [u8]) -> Result<()>;
    fn copy(&mut self, from: Memory, to: Memory, bytes: u64) -> Result<Duration>;
    /// Copies from column-major into row-major order. `axes` is as `Shape::column_major_axes` gives it.
    fn transpose(&mut self, from: Array, to: Memory, axes: &[[u64; 2]]) -> Result<()>;
    /// Host memory that `read` and `write` are fastest with.
    fn alloc_staging(&mut self, bytes: usize) -> Result<HostBytes>;
    fn prefetch(&mut self, memory: Memory, bytes: u64, to: Location) -> Result<Duration>;
    fn advise(&mut self, memory: Memory, bytes: u64, advice: Advice) -> Result<()>;
    fn stats(&mut self, array: Array) -> Result<(Stats, Duration)>;
    /// Stores an address, or null, in the `multiplier` symbol, in order with launches.
    fn set_multiplier(&mut self, memory: Option<Memory>) -> Result<()>;
    /// Queues a kernel. Until `finish`, only `launch` and `set_multiplier` may follow.
    fn launch(&mut self, array: Array, kernel: Kernel) -> Result<Option<LaunchShape>>;
    /// Waits for the queued kernels and returns the time of each, in order.
    fn finish(&mut self) -> Result<Vec<Duration>>;
}

pub type HostBytes = Box<dyn std::ops::DerefMut<Target = [u8]> + Send>;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("out of memory")]
    OutOfMemory,
    /// There is no driver or no device. Only this lets `auto` fall back to the CPU.
    #[error("{0}")]
    Absent(String),
    #[error("{0}")]
    Failed(String),
    /// Nothing will work again in this process.
    #[error("the CUDA context is lost: {0}")]
    Lost(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Choice {
    /// The GPU, or the CPU when there is no driver or no device.
    Auto,
    /// The GPU, or fail to start.
    Cuda,
    Cpu,
}

/// Opens a back end, which is then bound to the calling thread.
pub fn open(choice: Choice, device: u32, heap_bytes: u64) -> Result<Box<dyn Backend>> {
    if choice != Choice::Cpu {
        match cuda::Cuda::open(device, heap_bytes) {
            Ok(gpu) => return Ok(Box::new(gpu)),
            Err(Error::Absent(reason)) if choice == Choice::Auto => tracing::warn!("using the CPU back end: {reason}"),
            Err(error) => return Err(error),
        }
    }
    Ok(Box::new(cpu::Cpu::new()))
}

/// Where a buffer's memory lives.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    #[default]
    Device,
    Managed,
    Pinned,
    Heap,
}

/// The most bytes of each kind that a piece of work will hold.
#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Needs {
    pub host: u64,
    pub pinned: u64,
    pub device: u64,
    pub managed: u64,
}

/// An allocation, as its back end knows it. It never leaves the worker thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Memory {
    pub kind: Kind,
    pub address: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Array {
    pub memory: Memory,
    pub dtype: DType,
    pub len: u64,
}

impl Array {
    pub fn bytes(self) -> u64 {
        self.len * self.dtype.size()
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Kernel {
    Scale { factor: Scalar, addend: Option<Scalar> },
    Multiply { by: Memory },
    MultiplyBySymbol,
    Write { index: u64, value: Scalar },
    Iota { start: Scalar, step: Scalar },
    Fill { value: Scalar },
}

/// Blocks in the grid, and threads in a block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct LaunchShape {
    pub grid: u32,
    pub block: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Location {
    Device,
    Host,
}

/// A hint for managed memory. Each replaces the last; `none` clears it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Advice {
    ReadMostly,
    PreferDevice,
    PreferHost,
    None,
}
