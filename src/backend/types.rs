//! The plain values that cross a back end's interface: its errors, the terms of a request, and the facts about its
//! hardware, which do not change while the process runs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum BackendName {
    Cuda,
    Cpu,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DeviceInfo {
    pub backend: BackendName,
    pub name: String,
    /// The newest CUDA version that the driver supports. Null on the CPU back end.
    pub driver: Option<String>,
    /// The GPU's memory, or the host's on the CPU back end.
    pub total_bytes: u64,
    /// Null on the CPU back end.
    pub attributes: Option<Attributes>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Attributes {
    pub ordinal: u32,
    pub pci_bus_id: String,
    /// As `nvidia-smi -L` prints it: `GPU-…`, or `MIG-…` for an instance. Null in results saved before this was recorded.
    pub uuid: Option<String>,
    pub compute_capability: String,
    pub multiprocessors: u32,
    pub max_threads_per_block: u32,
    pub max_threads_per_multiprocessor: u32,
    /// What a block may have once its kernel has opted in. Null in results saved before this was recorded.
    pub max_shared_bytes_per_block: Option<u32>,
    pub l2_cache_bytes: u64,
    pub clock_mhz: u32,
    pub memory_clock_mhz: u32,
    pub memory_bus_bits: u32,
    /// What the memory clock and bus width allow. Zero on an integrated GPU, where the driver's figures do not give it.
    pub peak_gb_per_s: f64,
    pub ecc_enabled: bool,
    /// The GPU shares the host's memory, as on Jetson.
    pub integrated: bool,
    pub managed_memory: bool,
    /// The host may touch managed memory while a kernel runs. False on Windows, WSL and Jetson.
    pub concurrent_managed_access: bool,
    /// Kernels can reach ordinary host memory (HMM or ATS).
    pub pageable_memory_access: bool,
    /// The GPU admits one process at a time.
    pub exclusive_process: bool,
    /// The GPU is shared through the Multi-Process Service, so a kernel's fault would reach its other clients.
    #[serde(default)]
    pub mps: bool,
    /// A display's watchdog may end a kernel that runs for seconds.
    #[serde(default)]
    pub kernel_watchdog: bool,
    /// Kernels reach registered host memory only at the address from `cudaHostGetDevicePointer`, as on WSL.
    #[serde(default)]
    pub registered_needs_device_pointer: bool,
}

#[cfg(test)]
impl Attributes {
    /// As the first release saved them, so every later field has its default.
    pub fn h100() -> Self {
        let saved = r#"{
            "ordinal": 0, "pci_bus_id": "0000:04:00.0", "compute_capability": "9.0", "multiprocessors": 132,
            "max_threads_per_block": 1024, "max_threads_per_multiprocessor": 2048, "l2_cache_bytes": 52428800,
            "clock_mhz": 1980, "memory_clock_mhz": 2619, "memory_bus_bits": 5120, "peak_gb_per_s": 3352.32,
            "ecc_enabled": true, "integrated": false, "managed_memory": true, "concurrent_managed_access": true,
            "pageable_memory_access": false, "exclusive_process": false
        }"#;
        serde_json::from_str(saved).unwrap()
    }
}
