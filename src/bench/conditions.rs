//! The state of the GPU, from NVML: clocks, link, throttling, ECC and who else is there. It only reads.

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, EccCounter, MemoryError};
use nvml_wrapper::{Device, Nvml};

use super::result::{Conditions, Link};
use crate::backend::Attributes;

pub struct Monitor {
    nvml: Nvml,
    pci_bus_id: String,
}

impl Monitor {
    pub fn open(gpu: &Attributes) -> Option<Self> {
        // Containers often have only the versioned name.
        let nvml = Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init().ok()?;
        Some(Self { nvml, pci_bus_id: gpu.pci_bus_id.clone() })
    }

    pub fn read(&self) -> Conditions {
        let Ok(gpu) = self.nvml.device_by_pci_bus_id(self.pci_bus_id.as_str()) else { return Conditions::default() };
        let link = |generation: Result<u32, _>, lanes: Result<u32, _>| {
            Some(Link { generation: generation.ok()?, lanes: lanes.ok()? }).filter(|link| link.gb_per_s() > 0.0)
        };
        Conditions {
            driver_version: self.nvml.sys_driver_version().ok(),
            clock_mhz: gpu.clock_info(Clock::SM).ok(),
            memory_clock_mhz: gpu.clock_info(Clock::Memory).ok(),
            link: link(gpu.current_pcie_link_gen(), gpu.current_pcie_link_width()),
            best_link: link(gpu.max_pcie_link_gen(), gpu.max_pcie_link_width()),
            throttling: gpu.current_throttle_reasons().ok().map(throttling),
            uncorrected_ecc_errors: gpu.total_ecc_errors(MemoryError::Uncorrected, EccCounter::Volatile).ok(),
            other_processes: other_processes(&gpu),
        }
    }
}

impl Conditions {
    /// What may have made a figure low.
    pub fn doubts(&self) -> Vec<String> {
        let others = self.other_processes.filter(|&count| count > 0);
        let throttling =
            self.throttling.iter().flatten().map(|reason| format!("the clocks were held down by {reason}"));
        others
            .map(|count| format!("the GPU was shared with other processes ({count})"))
            .into_iter()
            .chain(throttling)
            .collect()
    }
}

fn throttling(reasons: ThrottleReasons) -> Vec<String> {
    let names = [
        (ThrottleReasons::SW_POWER_CAP, "the power limit"),
        (ThrottleReasons::SW_THERMAL_SLOWDOWN | ThrottleReasons::HW_THERMAL_SLOWDOWN, "heat"),
        (ThrottleReasons::HW_SLOWDOWN | ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "a hardware slowdown"),
        (ThrottleReasons::APPLICATIONS_CLOCKS_SETTING, "a clock setting"),
    ];
    names.into_iter().filter(|(bits, _)| reasons.intersects(*bits)).map(|(_, name)| name.to_owned()).collect()
}

fn other_processes(gpu: &Device) -> Option<u32> {
    let on_gpu: Vec<u32> = gpu.running_compute_processes().ok()?.iter().map(|process| process.pid).collect();
    Some(count_strangers(&on_gpu, &service_processes(), std::process::id()))
}

/// Inside a container, NVML gives the host's process ids, so the service's own can only be taken off by number.
fn count_strangers(on_gpu: &[u32], ours: &[u32], this: u32) -> u32 {
    match on_gpu.contains(&this) {
        true => on_gpu.iter().filter(|pid| !ours.contains(pid)).count() as u32,
        false => on_gpu.len().saturating_sub(ours.len()) as u32,
    }
}

/// The server and its runners, of which this process is one.
fn service_processes() -> Vec<u32> {
    let server = std::os::unix::process::parent_id();
    let parent_of = |pid: u32| {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse::<u32>().ok()
    };
    let pids = std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| pid == server || parent_of(pid) == Some(server)).collect()
}

#[cfg(test)]
mod tests {
    use super::count_strangers;

    #[test]
    fn the_services_own_contexts_do_not_count() {
        assert_eq!(count_strangers(&[10, 12], &[10, 11, 12], 12), 0);
        assert_eq!(count_strangers(&[10, 12, 99], &[10, 11, 12], 12), 1);
        assert_eq!(count_strangers(&[901, 902, 903], &[1, 7, 8], 8), 0);
        assert_eq!(count_strangers(&[901, 902, 903, 904], &[1, 7, 8], 8), 1);
    }
}
