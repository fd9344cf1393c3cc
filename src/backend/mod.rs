//! The small synchronous interface that a GPU and the CPU both implement.
//! `engine` has already checked every handle, dtype and range. A `Memory` checks ranges again, to keep these calls safe.

pub mod cpu;
pub mod cuda;
mod info;
mod memory;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use info::{Attributes, BackendName, DeviceInfo};
pub use memory::{Array, Memory};

use crate::array::{DType, Scalar, Shape, Stats};

pub trait Backend {
    fn info(&self) -> &DeviceInfo;
    fn free_bytes(&self) -> Result<u64>;
    /// Allocates `bytes` (at least one) of zeros.
    fn alloc(&mut self, kind: Kind, bytes: u64) -> Result<Memory>;
    fn write(&mut self, memory: &Memory, offset_bytes: u64, bytes: &[u8]) -> Result<()>;
    fn read(&mut self, memory: &Memory, offset_bytes: u64, bytes: &mut [u8]) -> Result<()>;
    fn copy(&mut self, from: &Memory, to: &Memory, bytes: u64) -> Result<Duration>;
    /// Copies from column-major into row-major order. The two must differ.
    fn transpose(&mut self, from: &Memory, to: &Memory, dtype: DType, shape: &Shape) -> Result<()>;
    /// Host memory that `read` and `write` are fastest with.
    fn alloc_staging(&mut self, bytes: usize) -> Result<HostBytes>;
    fn prefetch(&mut self, memory: &Memory, bytes: u64, to: Location) -> Result<Duration>;
    fn advise(&mut self, memory: &Memory, bytes: u64, advice: Advice) -> Result<()>;
    fn stats(&mut self, array: Array) -> Result<(Stats, Duration)>;
    /// Queues a kernel. Until `finish`, only `launch` may follow.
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

#[derive(Clone, Copy)]
pub enum Kernel<'a> {
    Scale { factor: Scalar, addend: Option<Scalar> },
    Multiply { by: &'a Memory },
    // The `multiplier` symbol takes this address just ahead of the launch, so no kernel finds a stale one there.
    MultiplyBySymbol { bound: &'a Memory },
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
