//! The one measuring loop: warm up, sample, verify, and turn times into a `Measurement`. A suite gives its cases to it
//! in a `Definition`.

use std::time::{Duration, Instant, SystemTime};

use super::conditions::{self, Monitor};
use super::gpu::Gpu;
use super::region::Region;
use super::result::{Axis, BenchmarkResult, Chart, Conditions, FORMAT, Measurement, Unit, quantile};
use super::{Request, Result, Setting, Settings};
use crate::backend::{DeviceInfo, Needs};
use crate::units::{Bytes, significant};

/// A slow case stops sampling after this long, once it has the fewest samples.
const CASE_BUDGET: Duration = Duration::from_millis(400);
const NOISY_PERCENT: f64 = 25.0;
const FEWEST_SAMPLES: usize = 3;
const MAX_SAMPLES: usize = 15;
/// The driver does not give the size of L1.
const LARGEST_GPU_L1_BYTES: u64 = 256 << 10;

pub struct Meter<'a> {
    pub result: BenchmarkResult,
    monitor: Option<Monitor>,
    progress: &'a mut dyn FnMut(f64),
    /// The most processes seen on the GPU that are not this service's.
    other_processes: Option<u32>,
}

/// One bar, or one point of a line, in the current chart.
#[derive(Clone, Copy, Default)]
pub struct Case<'a> {
    pub name: &'a str,
    pub x: Option<u64>,
    /// Counted in one sample.
    pub bytes: u64,
    /// The memory that it goes over, when a cache could hide the memory's speed.
    pub footprint: Option<u64>,
}

pub fn empty_result(request: &Request, device: &DeviceInfo) -> BenchmarkResult {
    BenchmarkResult {
        format: FORMAT,
        suite: request.suite,
        finished_at: Some(now()),
        host: sysinfo::System::host_name().ok(),
        version: Some(env!("CARGO_PKG_VERSION").into()),
        backend: device.backend,
        measures: if device.attributes.is_some() { "GPU memory" } else { "host memory, from the CPU" }.into(),
        device: device.clone(),
        conditions: None,
        options: request.settings.0.iter().map(|(knob, value)| (knob.to_string(), value.clone())).collect(),
        skipped: None,
        summary: Vec::new(),
        warnings: Vec::new(),
        charts: Vec::new(),
        measurements: Vec::new(),
        levels: None,
        ranking: None,
        memtest: None,
        verdict: None,
        reasons: None,
    }
}

impl<'a> Meter<'a> {
    pub fn new(request: &Request, device: &DeviceInfo, progress: &'a mut dyn FnMut(f64)) -> Self {
        let monitor = device.attributes.as_ref().and_then(Monitor::open);
        let mut meter = Self { result: empty_result(request, device), monitor, progress, other_processes: Some(0) };
        meter.conditions();
        meter
    }

    pub fn progress(&mut self, done: impl Into<f64>, of: impl Into<f64>) {
        (self.progress)((done.into() / of.into()).clamp(0.0, 1.0));
    }

    /// The state of the GPU now, with any other process that has been seen so far.
    pub fn conditions(&mut self) -> Option<Conditions> {
        let now = self.monitor.as_ref()?.read();
        self.other_processes = conditions::over_time(self.other_processes, now.other_processes);
        Some(Conditions { other_processes: self.other_processes, ..now })
    }

    /// What the memory's pins allow. The host does not say.
    pub fn memory_peak(&self) -> Option<f64> {
        self.result.device.attributes.as_ref().map(|gpu| gpu.peak_gb_per_s).filter(|peak| *peak > 0.0)
    }

    /// The size of each level of cache, nearest first.
    pub fn caches(&self) -> Vec<u64> {
        let gpu = self.result.device.attributes.as_ref();
        gpu.map_or_else(super::host::caches, |gpu| vec![LARGEST_GPU_L1_BYTES, gpu.l2_cache_bytes])
    }

    pub fn cache_bytes(&self) -> Option<u64> {
        self.caches().pop()
    }

    pub fn last_measurement(&self) -> &Measurement {
        self.result.measurements.last().expect("a case has been recorded")
    }

    pub fn bars(&mut self, title: &str, unit: Unit, peak: Option<f64>) {
        self.result.charts.push(Chart { title: title.into(), unit, x_axis: None, peak: peak.map(significant) });
    }

    pub fn lines(&mut self, title: &str, unit: Unit, peak: Option<f64>, (label, in_bytes): (&str, bool)) {
        let x_axis = Some(Axis { label: label.into(), in_bytes });
        self.result.charts.push(Chart { title: title.into(), unit, x_axis, peak: peak.map(significant) });
    }

    /// Calls `sample` once to warm up, and then for its times.
    pub fn sample(mut sample: impl FnMut() -> Result<Duration>) -> Result<Vec<Duration>> {
        sample()?;
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < FEWEST_SAMPLES || (times.len() < MAX_SAMPLES && start.elapsed() < CASE_BUDGET) {
            times.push(sample()?);
        }
        Ok(times)
    }

    /// Adds a measurement to the current chart, and returns its median. Each time covers `operations`.
    pub fn record(&mut self, case: Case, times: &[Duration], operations: u64, verified: bool) -> f64 {
        let chart = self.result.charts.last().expect("a chart comes before its measurements");
        let figure = |time: &Duration| {
            let nanoseconds = (time.as_nanos() as f64).max(1.0);
            significant(match chart.unit {
                Unit::GbPerS => case.bytes as f64 / nanoseconds,
                Unit::Nanoseconds => nanoseconds / operations as f64,
                Unit::Microseconds => nanoseconds / operations as f64 / 1e3,
            })
        };
        let samples: Vec<f64> = times.iter().map(figure).collect();
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let median = quantile(&sorted, 0.5);
        let mut warnings = Vec::new();
        if let Some((footprint, cache)) =
            case.footprint.zip(self.cache_bytes()).filter(|(footprint, cache)| *footprint < 2 * cache)
        {
            warnings.push(format!(
                "much of the data ({}) fits in the {} cache, so this is not the memory's speed",
                Bytes(footprint),
                Bytes(cache)
            ));
        }
        let spread_percent = significant(100.0 * (quantile(&sorted, 0.75) - quantile(&sorted, 0.25)) / median);
        if spread_percent > NOISY_PERCENT {
            warnings.push(format!("the samples vary by over {NOISY_PERCENT}%, so the figure is rough"));
        }
        if !verified {
            warnings.push("the data was wrong afterwards".into());
        }
        self.result.measurements.push(Measurement {
            chart: chart.title.clone(),
            name: case.name.into(),
            x: case.x,
            unit: chart.unit,
            median,
            best: quantile(&sorted, if chart.unit == Unit::GbPerS { 1.0 } else { 0.0 }),
            spread_percent,
            samples,
            bytes: case.bytes,
            percent_of_peak: chart.peak.map(|peak| significant(100.0 * median / peak)),
            verified,
            warnings,
        });
        median
    }

    pub fn say(&mut self, sentence: String) {
        self.result.summary.push(sentence);
    }

    pub fn finish(mut self) -> BenchmarkResult {
        // A suite may have kept the conditions that it judged by.
        let conditions = self.conditions().map(|now| self.result.conditions.take().unwrap_or(now));
        let mut warnings: Vec<String> = Vec::new();
        for warning in self.result.measurements.iter().flat_map(|measurement| &measurement.warnings) {
            let named = self
                .result
                .measurements
                .iter()
                .filter(|other| other.warnings.contains(warning))
                .map(|other| other.name.as_str());
            let named = std::collections::BTreeSet::from_iter(named).into_iter().collect::<Vec<_>>().join(", ");
            let warning = format!("{named}: {warning}");
            warnings.extend((!warnings.contains(&warning)).then_some(warning));
        }
        match &conditions {
            Some(now) => warnings.extend(now.doubts()),
            None if self.result.device.attributes.is_some() => {
                warnings.push(
                    "NVML is not available, so clocks, throttling and other processes could not be checked".into(),
                );
            }
            None => {}
        }
        self.result.warnings.extend(warnings);
        BenchmarkResult { finished_at: Some(now()), conditions, ..self.result }
    }
}

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

/// The time that `work` takes by the host's clock.
pub fn wall_clock(work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let start = Instant::now();
    work().map(|()| start.elapsed())
}

/// What the rest of the service needs to know about a suite. Each file in `suites` has one.
pub struct Definition {
    pub about: &'static str,
    /// Its options, with defaults that suit `room` bytes of memory.
    pub settings: fn(room: u64) -> Vec<Setting>,
    pub(super) needs: fn(&Settings) -> Needs,
    pub(super) body: Body,
}

pub(super) enum Body {
    /// Runs over one region of the memory under test, which may be the GPU's or the host's.
    Anywhere(fn(&mut Meter, &Settings, &mut dyn Region) -> Result<()>),
    OnGpu(fn(&mut Meter, &Settings, &Gpu) -> Result<()>),
}
