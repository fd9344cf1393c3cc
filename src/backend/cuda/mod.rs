//! The GPU back end, and the only module that knows cudarc.
//!
//! Its `unsafe` blocks share one argument: the engine passes only live allocations and ranges inside them,
//! and every method but `launch` and `set_multiplier` waits for the GPU before it returns.
#![expect(unsafe_code, reason = "passes addresses to the driver")]

pub mod block;
pub mod device;
pub mod driver;
pub mod fenced;
pub mod kernels;
pub mod memory;
mod stats;
mod timeline;

use std::time::Duration;

use self::driver::{Function, Stream};
use self::kernels::{Kernels, ONE_THREAD};
use self::memory::PinnedBytes;
use self::timeline::Timeline;
use super::{
    Advice, Array, Backend, DeviceInfo, Error, HostBytes, Kernel, Kind, LaunchShape, Location, Memory, Result,
};
use crate::array::{DType, Scalar, Stats};

const SCRATCH_BYTES: usize = 1 << 20;

pub struct Cuda {
    info: DeviceInfo,
    resident_threads: u32,
    kernels: Kernels,
    timeline: Timeline,
    /// Where kernels leave results for the host, and the way in and out of heap memory.
    scratch: PinnedBytes,
}

impl Cuda {
    pub fn open(ordinal: u32, heap_bytes: u64) -> Result<Self> {
        let (info, attributes) = device::open(ordinal)?;
        driver::set_heap_bytes(heap_bytes)?;
        let kernels = Kernels::load(&attributes).map_err(|error| {
            Error::Failed(format!("the kernels need CUDA 12.0 and compute capability 6.0, and did not load: {error}"))
        })?;
        let timeline = Timeline::new(kernels.hold)?;
        let scratch = PinnedBytes::zeroed(SCRATCH_BYTES)?;
        let resident_threads = attributes.multiprocessors * attributes.max_threads_per_multiprocessor;
        Ok(Self { info, resident_threads, kernels, timeline, scratch })
    }

    fn run(&mut self, function: Function, shape: LaunchShape, arguments: &[u64]) -> Result<()> {
        let stream = self.timeline.untimed();
        // SAFETY: see the module's note.
        unsafe { stream.launch(function, shape, arguments) }?;
        Ok(stream.synchronize()?)
    }

    fn heap_new(&mut self, bytes: u64) -> Result<u64> {
        self.run(self.kernels.heap_new, ONE_THREAD, &[self.scratch.address(), bytes])?;
        match Scalar::from_bytes(DType::U64, &self.scratch).bits {
            0 => Err(Error::OutOfMemory),
            address => Ok(address),
        }
    }

    fn heap_copy(&mut self, to: u64, from: u64, bytes: usize) -> Result<()> {
        self.run(self.kernels.heap_copy, self.kernels.streaming.shape(bytes as u64), &[to, from, bytes as u64])
    }

    fn driver_copy(&mut self, to: u64, from: u64, bytes: usize) -> Result<()> {
        let stream = self.timeline.untimed();
        // SAFETY: see the module's note. A host slice stays borrowed until the wait is over.
        unsafe { stream.copy(to, from, bytes as u64) }?;
        Ok(stream.synchronize()?)
    }

    fn zero(&mut self, memory: Memory, len: u64) -> Result<()> {
        let fill = Kernel::Fill { value: Scalar::new(0_u8) };
        let call = self.kernels.call(Array { memory, dtype: DType::U8, len }, fill);
        self.run(call.function, call.shape, &call.arguments)
    }
}

impl Backend for Cuda {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(memory::free_bytes()?)
    }

    fn alloc(&mut self, kind: Kind, bytes: u64) -> Result<Memory> {
        let address = match kind {
            Kind::Device => memory::alloc_device(bytes)?,
            Kind::Managed => memory::alloc_managed(bytes)?,
            Kind::Pinned => memory::alloc_pinned(bytes)?,
            Kind::Heap => self.heap_new(bytes)?,
        };
        let memory = Memory { kind, address };
        // Freed memory comes back with its old contents, which may be another user's.
        if let Err(error) = self.zero(memory, bytes) {
            self.free(memory)?;
            return Err(error);
        }
        Ok(memory)
    }

    fn free(&mut self, memory: Memory) -> Result<()> {
        match memory.kind {
            // SAFETY: the engine has forgotten the allocation.
            Kind::Device | Kind::Managed => Ok(unsafe { memory::free_device(memory.address) }?),
            // SAFETY: as above.
            Kind::Pinned => Ok(unsafe { memory::free_pinned(memory.address) }?),
            Kind::Heap => self.run(self.kernels.heap_delete, ONE_THREAD, &[memory.address]),
        }
    }

    fn write(&mut self, memory: Memory, offset_bytes: u64, bytes: &[u8]) -> Result<()> {
        let start = memory.address + offset_bytes;
        if memory.kind != Kind::Heap {
            return self.driver_copy(start, bytes.as_ptr() as u64, bytes.len());
        }
        for (piece, to) in bytes.chunks(SCRATCH_BYTES).zip((start..).step_by(SCRATCH_BYTES)) {
            self.scratch[..piece.len()].copy_from_slice(piece);
            self.heap_copy(to, self.scratch.address(), piece.len())?;
        }
        Ok(())
    }

    fn read(&mut self, memory: Memory, offset_bytes: u64, bytes: &mut [u8]) -> Result<()> {
        let start = memory.address + offset_bytes;
        if memory.kind != Kind::Heap {
            return self.driver_copy(bytes.as_mut_ptr() as u64, start, bytes.len());
        }
        for (piece, from) in bytes.chunks_mut(SCRATCH_BYTES).zip((start..).step_by(SCRATCH_BYTES)) {
            self.heap_copy(self.scratch.address(), from, piece.len())?;
            piece.copy_from_slice(&self.scratch[..piece.len()]);
        }
        Ok(())
    }

    fn copy(&mut self, from: Memory, to: Memory, bytes: u64) -> Result<Duration> {
        // The driver refuses heap addresses, and copies between two pinned buffers on the host, outside the events.
        let by_kernel = [from.kind, to.kind].contains(&Kind::Heap) || [from.kind, to.kind] == [Kind::Pinned; 2];
        let (to, from, heap_copy) = (to.address, from.address, self.kernels.heap_copy);
        let shape = self.kernels.streaming.shape(bytes);
        // SAFETY: see the module's note.
        let copy = |stream: &Stream| unsafe {
            if by_kernel { stream.launch(heap_copy, shape, &[to, from, bytes]) } else { stream.copy(to, from, bytes) }
        };
        Ok(self.timeline.time_one(bytes, copy)?)
    }

    fn transpose(&mut self, from: Array, to: Memory, axes: &[[u64; 2]]) -> Result<()> {
        let table = bytemuck::cast_slice(axes);
        self.scratch[..table.len()].copy_from_slice(table);
        let arguments = [to.address, from.memory.address, from.len, self.scratch.address(), axes.len() as u64];
        self.run(
            self.kernels.transpose(from.dtype),
            LaunchShape { grid: self.resident_threads / 256, block: 256 },
            &arguments,
        )
    }

    fn alloc_staging(&mut self, bytes: usize) -> Result<HostBytes> {
        Ok(Box::new(PinnedBytes::zeroed(bytes)?))
    }

    fn prefetch(&mut self, memory: Memory, bytes: u64, to: Location) -> Result<Duration> {
        Ok(self.timeline.time_one(bytes, |stream| stream.prefetch(memory.address, bytes, to))?)
    }

    fn advise(&mut self, memory: Memory, bytes: u64, advice: Advice) -> Result<()> {
        Ok(memory::advise(memory.address, bytes, advice)?)
    }

    fn stats(&mut self, array: Array) -> Result<(Stats, Duration)> {
        let (function, shape) = (self.kernels.stats(array.dtype), stats::shape(array, self.resident_threads));
        let arguments = [array.memory.address, array.len, self.scratch.address()];
        // SAFETY: see the module's note. The scratch holds the summaries of 26,000 blocks, or 2^44 elements.
        let launch = |stream: &Stream| unsafe { stream.launch(function, shape, &arguments) };
        let elapsed = self.timeline.time_one(array.bytes(), launch)?;
        Ok((stats::merge(array.dtype, &self.scratch, shape.grid), elapsed))
    }

    fn set_multiplier(&mut self, memory: Option<Memory>) -> Result<()> {
        // A kernel's arguments are captured at once, so unlike a copy this needs no host memory to stay put.
        let symbol = Memory { kind: Kind::Device, address: self.kernels.multiplier_address };
        let store = Kernel::Write { index: 0, value: Scalar::new(memory.map_or(0, |memory| memory.address)) };
        let call = self.kernels.call(Array { memory: symbol, dtype: DType::U64, len: 1 }, store);
        // SAFETY: the symbol is one pointer wide and lives as long as its module.
        Ok(unsafe { self.timeline.untimed().launch(call.function, call.shape, &call.arguments) }?)
    }

    fn launch(&mut self, array: Array, kernel: Kernel) -> Result<Option<LaunchShape>> {
        let call = self.kernels.call(array, kernel);
        // SAFETY: see the module's note. Nothing is freed before `finish`.
        let launch = |stream: &Stream| unsafe { stream.launch(call.function, call.shape, &call.arguments) };
        self.timeline.timed(array.bytes(), launch)?;
        Ok(Some(call.shape))
    }

    fn finish(&mut self) -> Result<Vec<Duration>> {
        Ok(self.timeline.finish()?)
    }
}
