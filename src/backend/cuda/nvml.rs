//! NVIDIA's management library, which answers without making a context.

use nvml_wrapper::Nvml;

pub fn open() -> Option<Nvml> {
    // Containers often have only the versioned name.
    Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init().ok()
}

/// As in 90 for `sm_90`. Every GPU of the machine can run code for it.
pub fn oldest_architecture() -> Option<u32> {
    let nvml = open()?;
    let capabilities =
        (0..nvml.device_count().ok()?).flat_map(|index| nvml.device_by_index(index)?.cuda_compute_capability());
    capabilities.map(|it| (10 * it.major + it.minor) as u32).min()
}
