//! Benchmarks of a memory system: one measuring loop (`meter`), and the suites as small cases over it.
//! They run inside a runner. Every figure is measured; what cannot be is skipped, with the reason.

mod conditions;
mod gpu;
mod host;
mod meter;
mod options;
pub mod plot;
mod region;
pub mod result;
mod suites;
pub mod table;

use serde::{Deserialize, Serialize};

pub use options::{Knob, Options, Setting, Settings};
pub use result::BenchmarkResult;

use self::gpu::Gpu;
use self::meter::Meter;
use self::region::Region;
use crate::backend::{self, DeviceInfo, Needs};

type Result<T> = backend::Result<T>;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Suite {
    Stream,
    Transfer,
    Latency,
    Access,
    Managed,
    Alloc,
    Strategy,
    Memtest,
    Check,
}

/// What the rest of the service needs to know about a suite. Each file in `suites` has one.
pub struct Definition {
    pub about: &'static str,
    /// Its options, with defaults that suit `room` bytes of memory.
    pub settings: fn(room: u64) -> Vec<Setting>,
    needs: fn(&Settings) -> Needs,
    body: Body,
}

enum Body {
    /// Runs over one region of the memory under test, which may be the GPU's or the host's.
    Anywhere(fn(&mut Meter, &Settings, &mut dyn Region) -> Result<()>),
    OnGpu(fn(&mut Meter, &Settings, &Gpu) -> Result<()>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub suite: Suite,
    pub settings: Settings,
}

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

    pub fn named(name: &str) -> std::result::Result<Self, String> {
        name.parse()
            .map_err(|_| crate::document::unknown_name("benchmark", name, <Self as strum::VariantNames>::VARIANTS))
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
