//! Opens a GPU and reads what it says about itself.
#![expect(unsafe_code, reason = "the driver is a C library")]

use std::ffi::CStr;

use cudarc::driver::sys::{self, CUdevice_attribute::*};

use super::driver::{self, Result, get};
use crate::backend::{self, Attributes, BackendName, DeviceInfo};

/// Makes the device's context current on this thread.
pub fn open(ordinal: u32) -> backend::Result<(DeviceInfo, Attributes)> {
    let device = driver::open_context(ordinal)?;
    let attributes = attributes(device, ordinal)?;
    // SAFETY: the device is valid, and the pointers are to locals of the stated size.
    let (name, version, total_bytes) = unsafe {
        (
            text(|name, len| sys::cuDeviceGetName(name, len, device))?,
            get(0, |version| sys::cuDriverGetVersion(version))?,
            get(0, |bytes| sys::cuDeviceTotalMem_v2(bytes, device))? as u64,
        )
    };
    let driver = Some(format!("{}.{}", version / 1000, version % 1000 / 10));
    let info =
        DeviceInfo { backend: BackendName::Cuda, name, driver, total_bytes, attributes: Some(attributes.clone()) };
    Ok((info, attributes))
}

fn attributes(device: sys::CUdevice, ordinal: u32) -> Result<Attributes> {
    // SAFETY: the device is valid, and the pointer is to a local.
    let number = |which| get(0, |value| unsafe { sys::cuDeviceGetAttribute(value, which, device) }).map(|n| n as u32);
    let flag = |which| number(which).map(|value| value != 0);
    let memory_clock_mhz = number(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)? / 1000;
    let memory_bus_bits = number(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?;
    Ok(Attributes {
        ordinal,
        // SAFETY: the device is valid, and `text` passes its buffer's length.
        pci_bus_id: text(|id, len| unsafe { sys::cuDeviceGetPCIBusId(id, len, device) })?,
        compute_capability: format!(
            "{}.{}",
            number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?
        ),
        multiprocessors: number(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        max_threads_per_block: number(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        max_threads_per_multiprocessor: number(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        max_shared_bytes_per_block: Some(number(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?),
        l2_cache_bytes: number(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
        clock_mhz: number(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? / 1000,
        memory_clock_mhz,
        memory_bus_bits,
        // Two transfers a clock.
        peak_gb_per_s: f64::from(memory_clock_mhz) * 2.0 * f64::from(memory_bus_bits / 8) / 1e3,
        ecc_enabled: flag(CU_DEVICE_ATTRIBUTE_ECC_ENABLED)?,
        integrated: flag(CU_DEVICE_ATTRIBUTE_INTEGRATED)?,
        managed_memory: flag(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY)?,
        concurrent_managed_access: flag(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)?,
        pageable_memory_access: flag(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)?,
        exclusive_process: number(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)?
            == sys::CUcomputemode::CU_COMPUTEMODE_EXCLUSIVE_PROCESS as u32,
    })
}

fn text(call: impl FnOnce(*mut std::ffi::c_char, i32) -> sys::CUresult) -> Result<String> {
    let buffer = get([0_u8; 256], |buffer| call(buffer.as_mut_ptr().cast(), 255))?;
    Ok(CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into_owned())
}
