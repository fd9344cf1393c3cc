//! An allocation of any kind that frees itself. Its owner waits for the GPU before it drops it or looks inside.
#![expect(unsafe_code, reason = "the driver is a C library")]

use cudarc::driver::sys;
use memmap2::MmapMut;

use super::driver::{Stream, check, get};
use super::memory;
use crate::backend::{Result, cpu};

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Source {
    Device,
    /// The stream-ordered pool, on the default stream.
    Pooled,
    Managed,
    Pageable,
    Pinned,
    /// Pinned, and not cached by the CPU, which therefore reads it very slowly.
    WriteCombined,
    /// Pageable memory, pinned afterwards.
    Registered,
}

pub struct Block {
    source: Source,
    address: u64,
    bytes: u64,
    _mapping: Option<MmapMut>,
}

impl Block {
    pub fn new(source: Source, bytes: u64) -> Result<Self> {
        let mapping =
            matches!(source, Source::Pageable | Source::Registered).then(|| cpu::map_zeroed(bytes)).transpose()?;
        let mapped = mapping.as_ref().map_or(0, |mapping| mapping.as_ptr() as u64);
        let address = match source {
            Source::Device => memory::alloc_device(bytes)?,
            Source::Pooled => {
                // SAFETY: the pointer is to a local.
                get(0, |address| unsafe { sys::cuMemAllocAsync(address, bytes as usize, Stream::DEFAULT.0) })?
            }
            Source::Managed => memory::alloc_managed(bytes)?,
            Source::Pageable => mapped,
            Source::Pinned => memory::alloc_pinned(bytes)?,
            Source::WriteCombined => memory::alloc_host(bytes, sys::CU_MEMHOSTALLOC_WRITECOMBINED)?,
            // SAFETY: the mapping is dropped after it is unregistered.
            Source::Registered => unsafe { memory::register(mapped, bytes) }.map(|()| mapped)?,
        };
        Ok(Self { source, address, bytes, _mapping: mapping })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn words(&self) -> &[u64] {
        // SAFETY: the memory is ours, page-aligned and mapped on the host, and any bits are a `u64`.
        unsafe { &*self.host_words() }
    }

    pub fn words_mut(&mut self) -> &mut [u64] {
        // SAFETY: as in `words`, and the borrow is exclusive.
        unsafe { &mut *self.host_words() }
    }

    fn host_words(&self) -> *mut [u64] {
        assert!(!matches!(self.source, Source::Device | Source::Pooled), "the host cannot reach device memory");
        std::ptr::slice_from_raw_parts_mut(self.address as *mut u64, self.bytes as usize / 8)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and goes back the way it came. A failure leaves it to the end of the process.
        let _ = unsafe {
            match self.source {
                Source::Device | Source::Managed => memory::free_device(self.address),
                Source::Pooled => check(sys::cuMemFreeAsync(self.address, Stream::DEFAULT.0)),
                Source::Pinned | Source::WriteCombined => memory::free_pinned(self.address),
                Source::Registered => memory::unregister(self.address),
                Source::Pageable => Ok(()),
            }
        };
    }
}
