//! Buffers in host memory, for machines with no GPU. Every kind is ordinary memory here, and times are wall-clock.

mod kernels;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use memmap2::MmapMut;
use sysinfo::{CpuRefreshKind, System};

use super::{
    Advice, Array, Backend, BackendName, DeviceInfo, Error, HostBytes, Kernel, Kind, LaunchShape, Location, Memory,
    Result,
};
use crate::array::{Stats, with_element};

pub struct Cpu {
    info: DeviceInfo,
    allocations: HashMap<u64, MmapMut>,
    multiplier: Option<Memory>,
    launch_times: Vec<Duration>,
}

/// The host's memory, or the container's share of it.
pub struct HostMemory {
    pub total_bytes: u64,
    pub available_bytes: u64,
}

fn system() -> System {
    System::new().expect("sysinfo supports every system that gpumem builds on")
}

pub fn host_memory() -> HostMemory {
    let mut system = system();
    system.refresh_memory();
    let total_bytes = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    HostMemory { total_bytes, available_bytes: system.available_memory().min(total_bytes) }
}

pub fn describe() -> DeviceInfo {
    let mut system = system();
    system.refresh_cpu_list(CpuRefreshKind::nothing());
    DeviceInfo {
        backend: BackendName::Cpu,
        name: system.cpus().first().map_or("CPU", |cpu| cpu.brand().trim()).to_owned(),
        driver: None,
        total_bytes: host_memory().total_bytes,
        attributes: None,
    }
}

/// Zeroed, page-aligned memory. Unlike a `Vec`, failing to get it is an error and not an abort.
pub fn map_zeroed(bytes: u64) -> Result<MmapMut> {
    let mapping = MmapMut::map_anon(bytes as usize).map_err(|_| Error::OutOfMemory)?;
    // Only a hint: a kernel without huge pages refuses it.
    #[cfg(target_os = "linux")]
    let _ = mapping.advise(memmap2::Advice::HugePage);
    Ok(mapping)
}

impl Cpu {
    pub fn new() -> Self {
        Self { info: describe(), allocations: HashMap::new(), multiplier: None, launch_times: Vec::new() }
    }

    fn range(&mut self, memory: Memory, offset_bytes: u64, bytes: u64) -> &mut [u8] {
        let allocation = self.allocations.get_mut(&memory.address).expect("the engine passes live memory");
        &mut allocation[offset_bytes as usize..][..bytes as usize]
    }

    /// Two allocations at once; the second is `None` when they are the same.
    fn pair(&mut self, target: Memory, source: Memory) -> (&mut [u8], Option<&[u8]>) {
        let [target, source] = if target == source {
            [self.allocations.get_mut(&target.address), None]
        } else {
            self.allocations.get_disjoint_mut([&target.address, &source.address])
        };
        (target.expect("the engine passes live memory"), source.map(|source| &source[..]))
    }
}

impl Backend for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(host_memory().available_bytes)
    }

    fn alloc(&mut self, kind: Kind, bytes: u64) -> Result<Memory> {
        let mapping = map_zeroed(bytes)?;
        let address = mapping.as_ptr() as u64;
        self.allocations.insert(address, mapping);
        Ok(Memory { kind, address })
    }

    fn free(&mut self, memory: Memory) -> Result<()> {
        self.allocations.remove(&memory.address);
        Ok(())
    }

    fn write(&mut self, memory: Memory, offset_bytes: u64, bytes: &[u8]) -> Result<()> {
        self.range(memory, offset_bytes, bytes.len() as u64).copy_from_slice(bytes);
        Ok(())
    }

    fn read(&mut self, memory: Memory, offset_bytes: u64, bytes: &mut [u8]) -> Result<()> {
        bytes.copy_from_slice(self.range(memory, offset_bytes, bytes.len() as u64));
        Ok(())
    }

    fn copy(&mut self, from: Memory, to: Memory, bytes: u64) -> Result<Duration> {
        let start = Instant::now();
        if let (to, Some(from)) = self.pair(to, from) {
            kernels::copy(&mut to[..bytes as usize], &from[..bytes as usize]);
        }
        Ok(start.elapsed())
    }

    fn transpose(&mut self, from: Array, to: Memory, axes: &[[u64; 2]]) -> Result<()> {
        let bytes = from.bytes() as usize;
        if let (to, Some(source)) = self.pair(to, from.memory) {
            with_element!(from.dtype, T => {
                kernels::transpose::<T>(bytemuck::cast_slice_mut(&mut to[..bytes]), bytemuck::cast_slice(&source[..bytes]), axes);
            });
        }
        Ok(())
    }

    fn alloc_staging(&mut self, bytes: usize) -> Result<HostBytes> {
        Ok(Box::new(map_zeroed(bytes as u64)?))
    }

    /// There is one memory, so nothing moves.
    fn prefetch(&mut self, _: Memory, _: u64, _: Location) -> Result<Duration> {
        Ok(Duration::ZERO)
    }

    fn advise(&mut self, _: Memory, _: u64, _: Advice) -> Result<()> {
        Ok(())
    }

    fn stats(&mut self, array: Array) -> Result<(Stats, Duration)> {
        let start = Instant::now();
        let bytes = self.range(array.memory, 0, array.bytes());
        let stats = with_element!(array.dtype, T => kernels::stats::<T>(bytemuck::cast_slice(bytes)));
        Ok((stats, start.elapsed()))
    }

    fn set_multiplier(&mut self, memory: Option<Memory>) -> Result<()> {
        self.multiplier = memory;
        Ok(())
    }

    fn launch(&mut self, array: Array, kernel: Kernel) -> Result<Option<LaunchShape>> {
        let start = Instant::now();
        let operand = match kernel {
            Kernel::Multiply { by } => by,
            Kernel::MultiplyBySymbol => self.multiplier.expect("the engine binds the symbol first"),
            _ => array.memory,
        };
        let bytes = array.bytes() as usize;
        let (target, operand) = self.pair(array.memory, operand);
        with_element!(array.dtype, T => {
            let operand = operand.map(|operand| bytemuck::cast_slice(&operand[..bytes]));
            kernels::run::<T>(kernel, bytemuck::cast_slice_mut(&mut target[..bytes]), operand);
        });
        self.launch_times.push(start.elapsed());
        Ok(None)
    }

    fn finish(&mut self) -> Result<Vec<Duration>> {
        Ok(std::mem::take(&mut self.launch_times))
    }
}
