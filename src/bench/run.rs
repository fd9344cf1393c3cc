//! Finds a suite's definition, and runs it on a device that can.

use super::gpu::Gpu;
use super::meter::{self, Meter};
use super::{BenchmarkResult, Body, Definition, Request, Result, Suite, host, suites};
use crate::backend::{self, DeviceInfo, Needs};

impl Suite {
    pub fn definition(self) -> &'static Definition {
        match self {
            Self::Stream => &suites::stream::SUITE,
            Self::Transfer => &suites::transfer::SUITE,
            Self::Latency => &suites::latency::SUITE,
            Self::Access => &suites::access::SUITE,
            Self::Managed => &suites::managed::SUITE,
            Self::Alloc => &suites::alloc::SUITE,
            Self::Strategy => &suites::strategy::SUITE,
            Self::Memtest => &suites::memtest::SUITE,
            Self::Check => &suites::check::SUITE,
        }
    }

    /// Why it cannot run on `device`, if it cannot.
    pub fn obstacle(self, device: &DeviceInfo) -> Option<String> {
        match (&device.attributes, &self.definition().body) {
            (None, Body::OnGpu(_)) => Some(format!("`{self}` measures a GPU, and this is the CPU back end")),
            (Some(gpu), _) if self == Self::Managed && !gpu.managed_memory => {
                Some("this GPU has no managed memory".into())
            }
            _ => None,
        }
    }
}

impl Request {
    pub fn needs(&self, device: &DeviceInfo) -> Needs {
        let needs = (self.suite.definition().needs)(&self.settings);
        match (self.suite.obstacle(device), &device.attributes) {
            (Some(_), _) => Needs::default(),
            (None, Some(_)) => needs,
            (None, None) => Needs { host: needs.host + needs.device, ..Needs::default() },
        }
    }

    /// The result for a suite that cannot run on `device`.
    pub fn skipped(&self, device: &DeviceInfo) -> Option<BenchmarkResult> {
        let reason = self.suite.obstacle(device)?;
        let mut result = meter::empty_result(self, device);
        if self.suite == Suite::Check {
            suites::check::conclude_unrun(&mut result, &reason);
        }
        Some(BenchmarkResult { skipped: Some(reason), ..result })
    }

    /// Runs the suite on `device`, whose context must be current. `progress` gets fractions from 0 to 1.
    pub fn run(&self, device: &DeviceInfo, progress: &mut dyn FnMut(f64)) -> Result<BenchmarkResult> {
        let definition = self.suite.definition();
        let mut meter = Meter::new(self, device, progress);
        let gpu = device.attributes.clone().map(Gpu::new).transpose()?;
        let region_bytes = (definition.needs)(&self.settings).device;
        match (&definition.body, &gpu) {
            (Body::Anywhere(body), Some(gpu)) => body(&mut meter, &self.settings, &mut gpu.region(region_bytes)?),
            (Body::Anywhere(body), None) => body(&mut meter, &self.settings, &mut host::HostRegion::new(region_bytes)?),
            (Body::OnGpu(body), Some(gpu)) => body(&mut meter, &self.settings, gpu),
            (Body::OnGpu(_), None) => Err(backend::Error::Absent("this suite needs a GPU".into())),
        }?;
        Ok(meter.finish())
    }
}
