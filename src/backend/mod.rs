//! The small synchronous interface that a GPU and the CPU both implement.
//! `engine` has already checked every handle, dtype and range. A `Memory` checks ranges again, to keep these calls safe.

pub mod card;
pub mod cpu;
pub mod cuda;
mod interface;
mod memory;
mod types;

pub use interface::{Backend, HostBytes, Kernel};
pub use memory::{Array, Memory, in_pieces};
pub use types::{Advice, Attributes, BackendName, DeviceInfo, Error, Kind, LaunchShape, Location, Needs, Result};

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
        // Only those who name this back end get it on gpumem's own driver.
        let found = if choice == Choice::Auto { cuda::driver::gpu_count().map(drop) } else { Ok(()) };
        match found.and_then(|()| cuda::Cuda::open(device, heap_bytes)) {
            Ok(gpu) => return Ok(Box::new(gpu)),
            Err(Error::Absent(reason)) if choice == Choice::Auto => tracing::warn!("using the CPU back end: {reason}"),
            Err(error) => return Err(error),
        }
    }
    Ok(Box::new(cpu::Cpu::new()))
}
