//! The state of the GPU, from NVML: clocks, link, throttling, ECC and who else is on it. It only reads. NVML's list of
//! processes is whole only in the host's pid namespace.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock, EccCounter, GpuVirtualizationMode, MemoryError, RetirementCause};
use nvml_wrapper::enums::device::{SampleValue, UsedGpuMemory};
use nvml_wrapper::structs::device::FieldId;
use nvml_wrapper::sys_exports::field_id;
use nvml_wrapper::{Device, Nvml};

use super::link;
use super::result::{Conditions, Link, Repairs};
use crate::backend::Attributes;
use crate::units::Bytes;

pub struct Monitor {
    nvml: Nvml,
    pci_bus_id: String,
}

impl Monitor {
    pub fn open(gpu: &Attributes) -> Option<Self> {
        Some(Self { nvml: crate::backend::cuda::nvml::open()?, pci_bus_id: gpu.pci_bus_id.clone() })
    }

    pub fn read(&self) -> Conditions {
        let Ok(gpu) = self.nvml.device_by_pci_bus_id(self.pci_bus_id.as_str()) else { return Conditions::default() };
        let as_link = |generation: Result<u32, _>, lanes: Result<u32, _>| {
            Some(Link { generation: generation.ok()?, lanes: lanes.ok()? }).filter(|link| link.gb_per_s() > 0.0)
        };
        let link = as_link(gpu.current_pcie_link_gen(), gpu.current_pcie_link_width());
        let card = as_link(gpu.max_pcie_link_gen(), gpu.max_pcie_link_width());
        let through_slot = card.zip(link).and_then(|(card, now)| link::best_through(card, now, &self.real_ports(&gpu)));
        let uncorrected = |counter| gpu.total_ecc_errors(MemoryError::Uncorrected, counter).ok();
        let sighting = sighting(&gpu);
        Conditions {
            driver_version: self.nvml.sys_driver_version().ok(),
            clock_mhz: gpu.clock_info(Clock::SM).ok(),
            memory_clock_mhz: gpu.clock_info(Clock::Memory).ok(),
            link,
            best_link: through_slot.or(card),
            slot_is_known: Some(through_slot.is_some()),
            throttling: gpu.current_throttle_reasons().ok().map(throttling),
            uncorrected_ecc_errors: uncorrected(EccCounter::Volatile),
            lifetime_uncorrected_ecc_errors: uncorrected(EccCounter::Aggregate),
            persistence_mode: gpu.is_in_persistent_mode().ok(),
            repairs: remapped_rows(&gpu).or_else(|| retired_pages(&gpu)),
            other_processes: sighting.as_ref().and_then(Sighting::other_processes),
            hidden_bytes: sighting.as_ref().and_then(Sighting::hidden_bytes),
        }
    }

    /// A virtual machine's ports say nothing about the slot.
    fn real_ports(&self, gpu: &Device) -> Vec<Link> {
        match gpu.virtualization_mode() {
            Ok(GpuVirtualizationMode::PassThrough | GpuVirtualizationMode::Vgpu) => Vec::new(),
            _ => link::ports_above("/sys/bus/pci/devices".as_ref(), &self.pci_bus_id),
        }
    }
}

impl Conditions {
    /// What may have made a figure low.
    pub fn doubts(&self) -> Vec<String> {
        let throttling =
            self.throttling.iter().flatten().map(|reason| format!("the clocks were held down by {reason}"));
        self.sharing().into_iter().chain(throttling).collect()
    }

    /// The sign of other work on the GPU, if there is one.
    pub fn sharing(&self) -> Option<String> {
        match (self.other_processes, self.hidden_bytes) {
            (Some(count @ 1..), _) => Some(format!("the GPU was shared with other processes ({count})")),
            (_, Some(bytes @ 1..)) => {
                Some(format!("no process that can be seen holds {} of the GPU's used memory", Bytes(bytes)))
            }
            _ => None,
        }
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

/// How Ampere and later cards repair their memory.
fn remapped_rows(gpu: &Device) -> Option<Repairs> {
    let field = |id: u32| match gpu.field_values_for(&[FieldId(id)]).ok()?.pop()?.ok()?.value.ok()? {
        SampleValue::U32(value) => Some(u64::from(value)),
        SampleValue::U64(value) => Some(value),
        SampleValue::I64(_) | SampleValue::F64(_) => None,
    };
    Some(Repairs {
        count: field(field_id::NVML_FI_DEV_REMAPPED_UNC)?,
        pending: field(field_id::NVML_FI_DEV_REMAPPED_PENDING)? != 0,
        failed: field(field_id::NVML_FI_DEV_REMAPPED_FAILURE)? != 0,
    })
}

/// How older cards do.
fn retired_pages(gpu: &Device) -> Option<Repairs> {
    let pending = gpu.are_pages_pending_retired().ok()?;
    let count = gpu.retired_pages(RetirementCause::DoubleBitEccError).ok()?.len() as u64;
    Some(Repairs { count, pending, failed: false })
}

fn sighting(gpu: &Device) -> Option<Sighting> {
    let compute = gpu.running_compute_processes().ok()?;
    // Cards with no graphics engine may refuse this call.
    let graphics = gpu.running_graphics_processes().unwrap_or_default();
    let listed = graphics.into_iter().chain(compute).map(|process| match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => (process.pid, Some(bytes)),
        UsedGpuMemory::Unavailable => (process.pid, None),
    });
    let used_bytes = gpu.memory_info().ok().map(|memory| memory.used);
    let is_virtual = matches!(gpu.virtualization_mode(), Ok(GpuVirtualizationMode::Vgpu));
    Some(Sighting { listed: listed.collect(), used_bytes, is_virtual, service: Service::around_this_process() })
}

/// The kernel's `PROC_PID_INIT_INO`.
const HOST_PID_NAMESPACE_INODE: u64 = 0xEFFF_FFFC;
/// The driver holds a few MiB for no process. The smallest CUDA context takes more than this.
const UNOWNED_BYTES: u64 = 48 << 20;

#[derive(Clone)]
pub struct Sighting {
    /// The processes that NVML lists, with the GPU memory of each where it says.
    pub listed: BTreeMap<u32, Option<u64>>,
    /// The GPU's memory in use, whoever holds it.
    pub used_bytes: Option<u64>,
    /// A vGPU, whose other tenants nothing shows.
    pub is_virtual: bool,
    pub service: Service,
}

/// The server and its runners.
#[derive(Clone)]
pub struct Service {
    pids: Vec<u32>,
    this: u32,
    is_in_host_namespace: bool,
}

impl Sighting {
    /// `None` when no other process is seen, but one could be hidden.
    pub fn other_processes(&self) -> Option<u32> {
        let Service { pids, this, .. } = &self.service;
        if !self.listed.contains_key(this) {
            // Older drivers give a container the host's ids, and WSL2 gives none. Only a surplus proves anything.
            return Some(self.listed.len().saturating_sub(pids.len()) as u32).filter(|&surplus| surplus > 0);
        }
        let others = self.listed.keys().filter(|pid| !pids.contains(pid)).count() as u32;
        (others > 0 || (!self.is_virtual && self.hidden_bytes() == Some(0))).then_some(others)
    }

    /// A namespace hides a process, but not the memory that it holds.
    pub fn hidden_bytes(&self) -> Option<u64> {
        if self.service.is_in_host_namespace {
            return Some(0);
        }
        self.listed.get(&self.service.this)?;
        let listed_bytes = self.listed.values().copied().sum::<Option<u64>>()?;
        let unlisted_bytes = self.used_bytes?.saturating_sub(listed_bytes);
        Some(if unlisted_bytes > UNOWNED_BYTES { unlisted_bytes } else { 0 })
    }
}

/// Of two counts made at different times: another process if either saw one, and none only if both are sure.
pub fn over_time(earlier: Option<u32>, later: Option<u32>) -> Option<u32> {
    earlier.max(later).filter(|&most| most > 0 || earlier == later)
}

impl Service {
    /// As a runner sees it.
    pub fn around_this_process() -> Self {
        let server = std::os::unix::process::parent_id();
        let parent_of = |pid: u32| {
            let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse::<u32>().ok()
        };
        let entries = std::fs::read_dir("/proc").into_iter().flatten();
        let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let namespace = std::fs::metadata("/proc/self/ns/pid");
        Self {
            pids: pids.filter(|&pid| pid == server || parent_of(pid) == Some(server)).collect(),
            this: std::process::id(),
            is_in_host_namespace: namespace.is_ok_and(|namespace| namespace.ino() == HOST_PID_NAMESPACE_INODE),
        }
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn being_alone_needs_proof() {
        const CONTEXT: u64 = 520 << 20;
        for (machine, on_host, listed, contexts_in_memory, others) in [
            ("a host, alone", true, &[10, 12][..], None, Some(0)),
            ("a host with a desktop or another job", true, &[10, 12, 99], Some(3), Some(1)),
            ("a container, alone", false, &[10, 12], Some(2), Some(0)),
            ("a container, beside another", false, &[10, 12], Some(3), None),
            ("a container with a second program in it", false, &[10, 12, 99], Some(3), Some(1)),
            ("a container that may not read the memory in use", false, &[10, 12], None, None),
            ("a container on a driver that gives the host's ids", false, &[901, 902, 903], Some(3), None),
            ("the same, crowded", false, &[901, 902, 903, 904], Some(4), Some(1)),
            ("a vGPU", true, &[10, 12], Some(2), None),
            ("WSL2", false, &[], Some(2), None),
        ] {
            let sighting = Sighting {
                listed: listed.iter().map(|&pid| (pid, Some(CONTEXT))).collect(),
                used_bytes: contexts_in_memory.map(|contexts: u64| contexts * CONTEXT + (9 << 20)),
                is_virtual: machine == "a vGPU",
                service: Service { pids: vec![10, 11, 12], this: 12, is_in_host_namespace: on_host },
            };
            assert_eq!(sighting.other_processes(), others, "{machine}");
            assert_eq!(sighting.hidden_bytes() > Some(0), machine == "a container, beside another", "{machine}");
        }
    }

    #[test]
    fn a_neighbour_or_a_doubt_is_remembered() {
        assert_eq!(over_time(Some(0), Some(0)), Some(0));
        assert_eq!(over_time(None, Some(0)), None);
        assert_eq!(over_time(Some(0), None), None);
        assert_eq!(over_time(Some(2), None), Some(2));
        assert_eq!(over_time(Some(0), Some(1)), Some(1));
    }
}
