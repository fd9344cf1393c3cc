//! The GPU's side of a `Memory`: an address that is freed exactly once, and never under a queued kernel.
#![expect(unsafe_code, reason = "the driver is a C library")]

use std::mem::ManuallyDrop;

use super::driver::{self, Function, Stream};
use super::kernels::ONE_THREAD;
use super::memory;
use crate::backend::memory::GpuAllocation;
use crate::backend::{Kind, Result};

pub struct Allocation {
    kind: Kind,
    address: u64,
    bytes: u64,
    /// Only a kernel can free heap memory. Being a raw pointer, this also keeps the allocation on its context's thread.
    heap_delete: Function,
}

impl Allocation {
    /// # Safety
    /// `address` must be a new allocation of `bytes` of `kind`, which nothing else frees.
    /// `heap_delete` must be that kernel.
    pub(super) unsafe fn adopt(kind: Kind, address: u64, bytes: u64, heap_delete: Function) -> Self {
        Self { kind, address, bytes, heap_delete }
    }

    /// # Safety
    /// Nothing may use `self` afterwards.
    unsafe fn release(&self) -> driver::Result<()> {
        // A launch borrows its memory only until it is queued, and the driver's frees do not promise to wait.
        driver::synchronize()?;
        // SAFETY: the memory is ours, no work is in flight, and it goes back the way it came.
        unsafe {
            match self.kind {
                Kind::Device | Kind::Managed => memory::free_device(self.address),
                Kind::Pinned => memory::free_pinned(self.address),
                Kind::Heap => {
                    Stream::DEFAULT.launch(self.heap_delete, ONE_THREAD, &[self.address])?;
                    driver::synchronize()
                }
            }
        }
    }
}

impl GpuAllocation for Allocation {
    fn kind(&self) -> Kind {
        self.kind
    }

    fn address(&self) -> u64 {
        self.address
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn free(self: Box<Self>) -> Result<()> {
        // SAFETY: the allocation is consumed, and is not dropped.
        Ok(unsafe { ManuallyDrop::new(*self).release() }?)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: this is its last use. A failure leaves the memory to the end of the process.
        let _ = unsafe { self.release() };
    }
}
