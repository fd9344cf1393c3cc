//! Device memory with unmapped addresses on both sides: an allocation that ends where its mapping ends, and memory that
//! is exported for two processes to map.
#![expect(unsafe_code, reason = "the driver is a C library")]

use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use cudarc::driver::sys;

use super::driver::{self, Result, check, get};
use super::memory::current_device;
use crate::backend::memory::GpuAllocation;
use crate::backend::{self, Kind};

/// Kept so that 16-byte loads work as they do on any allocation.
const ALIGNMENT: u64 = 16;

pub struct Fenced {
    address: u64,
    mapped: Range<u64>,
}

impl Fenced {
    pub fn new(bytes: u64) -> Result<Self> {
        let (kind, access, granule) = device_memory()?;
        // SAFETY: the addresses are newly reserved, and the pointers are to locals.
        unsafe {
            let size = (bytes as usize).next_multiple_of(granule);
            let start =
                get(0, |address| sys::cuMemAddressReserve(address, size + 2 * granule, 0, 0, 0))? + granule as u64;
            let memory = get(0, |memory| sys::cuMemCreate(memory, size, &kind, 0))?;
            // The mapping keeps the memory alive.
            check(sys::cuMemMap(start, size, 0, memory, 0)).and(check(sys::cuMemRelease(memory)))?;
            check(sys::cuMemSetAccess(start, size, &access, 1))?;
            let end = start + size as u64;
            Ok(Self { address: end - bytes.next_multiple_of(ALIGNMENT), mapped: start..end })
        }
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// The allocation and the slack around it.
    pub fn mapped(&self) -> &Range<u64> {
        &self.mapped
    }

    /// The addresses stay reserved, so a use after this faults.
    pub fn free(self) -> Result<()> {
        super::driver::synchronize()?;
        // SAFETY: the mapping is ours, and no work is in flight.
        check(unsafe { sys::cuMemUnmap(self.mapped.start, (self.mapped.end - self.mapped.start) as usize) })
    }
}

/// How to ask for this device's memory and for access to it, and the granule that it is mapped in.
fn device_memory() -> Result<(sys::CUmemAllocationProp, sys::CUmemAccessDesc, usize)> {
    // SAFETY: zero is valid for every field of these C structures, and the pointers are to locals.
    unsafe {
        let mut access: sys::CUmemAccessDesc = std::mem::zeroed();
        (access.location.type_, access.location.id) =
            (sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, current_device()?);
        access.flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let mut kind: sys::CUmemAllocationProp = std::mem::zeroed();
        (kind.type_, kind.location) = (sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED, access.location);
        let least = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        let granule = get(0, |granule| sys::cuMemGetAllocationGranularity(granule, &kind, least))?;
        Ok((kind, access, granule))
    }
}

const BY_DESCRIPTOR: sys::CUmemAllocationHandleType =
    sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

pub struct Mapping {
    address: u64,
    bytes: usize,
    granule: usize,
}

/// Physical memory, which lasts until every handle, mapping and descriptor of it is gone.
struct Handle(sys::CUmemGenericAllocationHandle);

pub(super) fn is_supported() -> Result<bool> {
    let (which, device) =
        (sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, current_device()?);
    // SAFETY: the pointer is to a local.
    get(0, |value| unsafe { sys::cuDeviceGetAttribute(value, which, device) }).map(|value| value != 0)
}

impl Mapping {
    /// New memory of at least `bytes`, and the descriptor that another process imports.
    pub(super) fn export(bytes: u64) -> Result<(Self, OwnedFd)> {
        let (mut kind, _, granule) = device_memory()?;
        kind.requestedHandleTypes = BY_DESCRIPTOR;
        // SAFETY: the pointers are to locals, and the descriptor is new and ours.
        unsafe {
            let handle = Handle(get(0, |handle| sys::cuMemCreate(handle, whole_granules(bytes, granule), &kind, 0))?);
            let export = |number: &mut i32| {
                sys::cuMemExportToShareableHandle((&raw mut *number).cast(), handle.0, BY_DESCRIPTOR, 0)
            };
            let descriptor = OwnedFd::from_raw_fd(get(-1, export)?);
            // No other runner may inherit it.
            let _ = rustix::io::fcntl_setfd(&descriptor, rustix::io::FdFlags::CLOEXEC);
            Ok((Self::new(&handle, bytes)?, descriptor))
        }
    }

    /// `bytes` is as it was exported.
    pub fn import(descriptor: BorrowedFd, bytes: u64) -> Result<Self> {
        let number = descriptor.as_raw_fd() as usize as *mut _;
        // SAFETY: the descriptor is open, and the pointer is to a local.
        let handle = get(0, |handle| unsafe { sys::cuMemImportFromShareableHandle(handle, number, BY_DESCRIPTOR) })?;
        Self::new(&Handle(handle), bytes)
    }

    pub fn start(&self) -> u64 {
        self.address
    }

    pub(super) fn mapped_bytes(&self) -> u64 {
        self.bytes as u64
    }

    fn new(handle: &Handle, bytes: u64) -> Result<Self> {
        let (_, access, granule) = device_memory()?;
        let bytes = whole_granules(bytes, granule);
        // SAFETY: the addresses are newly reserved, and the pointers are to locals.
        unsafe {
            let reserved = get(0, |address| sys::cuMemAddressReserve(address, bytes + 2 * granule, 0, 0, 0))?;
            let mapping = Self { address: reserved + granule as u64, bytes, granule };
            check(sys::cuMemMap(mapping.address, bytes, 0, handle.0, 0))?;
            check(sys::cuMemSetAccess(mapping.address, bytes, &access, 1)).map(|()| mapping)
        }
    }
}

fn whole_granules(bytes: u64, granule: usize) -> usize {
    (bytes.max(1) as usize).next_multiple_of(granule)
}

impl GpuAllocation for Mapping {
    fn kind(&self) -> Kind {
        Kind::Device
    }

    fn address(&self) -> u64 {
        self.address
    }

    fn bytes(&self) -> u64 {
        self.mapped_bytes()
    }

    fn free(self: Box<Self>) -> backend::Result<()> {
        Ok(driver::synchronize()?)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let _ = driver::synchronize();
        // SAFETY: the mapping is ours, and no work is in flight. A failure leaves it to the end of the process.
        unsafe {
            sys::cuMemUnmap(self.address, self.bytes);
            sys::cuMemAddressFree(self.address - self.granule as u64, self.bytes + 2 * self.granule);
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { sys::cuMemRelease(self.0) };
    }
}
