//! From a scenario to its report: through the model, and through a runner where there is a GPU.

use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::compiles::{Compilation, Compiles};
use super::{Error, Outcomes, Result};
use crate::backend::DeviceInfo;
use crate::engine::Owner;
use crate::runner::{self, Emulated, Runners};
use crate::scenario::{self, Analysis, Report, Scenario, SourceReport, platform_of};
use crate::toolchain::Rejection;

/// With no GPU to ask: the oldest that NVRTC 13 still has.
const DEFAULT_COMPUTE_CAPABILITY: &str = "7.5";
/// The model is quick, but at its limits it holds some hundred MiB.
const MOST_MODELS_AT_ONCE: u32 = 4;

#[derive(Debug, Clone, Copy)]
pub struct RunOptions {
    /// Give the model's prediction even where there is a GPU.
    pub predict: bool,
    /// Add the model's picture of memory to each step.
    pub with_state: bool,
}

/// Reads a scenario. It is called off the async threads, once the request is admitted.
pub type ReadScenario = Box<dyn FnOnce() -> std::result::Result<Scenario, scenario::Error> + Send>;

/// How many scenarios are admitted at once.
#[derive(Clone, Copy)]
pub struct Places {
    pub running: u32,
    pub waiting: u32,
}

pub struct Scenarios {
    places: Places,
    admitted: Semaphore,
    computing: Arc<Semaphore>,
    device: Arc<DeviceInfo>,
    compiles: Compiles,
    runners: Arc<Runners>,
    outcomes: Arc<Outcomes>,
}

impl Scenarios {
    pub(super) fn new(places: Places, device: Arc<DeviceInfo>, runners: Arc<Runners>, outcomes: Arc<Outcomes>) -> Self {
        Self {
            places,
            admitted: Semaphore::new(places.running.saturating_add(places.waiting) as usize),
            computing: Arc::new(Semaphore::new(places.running.min(MOST_MODELS_AT_ONCE) as usize)),
            device,
            compiles: Compiles::new(runners.clone(), outcomes.clone()),
            runners,
            outcomes,
        }
    }

    pub async fn run(&self, owner: Owner, read: ReadScenario, options: RunOptions) -> Result<Report> {
        let _admitted = self.admit()?;
        let scenario = Arc::new(self.compute(read).await?);
        let compilation = self.compile(owner, &scenario).await?;
        let analysis = self.analyze(owner, scenario.clone(), compilation.as_ref(), options.with_state).await?;
        let steps = scenario.steps.as_slice();
        let report = if self.device.attributes.is_none() || options.predict {
            Report::predicted(steps, analysis, self.device.backend)
        } else {
            self.observe(owner, &scenario, analysis).await?
        };
        let (architecture, text) = (self.architecture(), scenario.source.clone().unwrap_or_default());
        let source =
            compilation.map(|it| SourceReport { compiled: it.compiled, architecture, was_cached: it.was_cached, text });
        Ok(Report { source, ..report })
    }

    /// The scenario as a CUDA C++ program.
    pub async fn export(&self, owner: Owner, read: ReadScenario) -> Result<String> {
        let _admitted = self.admit()?;
        let scenario = Arc::new(self.compute(read).await?);
        let compilation = self.compile(owner, &scenario).await?;
        let analysis = self.analyze(owner, scenario, compilation.as_ref(), false).await?;
        Ok(self.compute(move || scenario::export::to_cuda(&analysis.plan)).await)
    }

    fn admit(&self) -> Result<SemaphorePermit<'_>> {
        let Places { running, waiting } = self.places;
        self.admitted.try_acquire().map_err(|_| {
            Error::Busy(format!(
                "{running} scenarios are running (--max-runners) and {waiting} are waiting (--runner-queue)"
            ))
        })
    }

    /// `None` for a scenario with no source.
    async fn compile(&self, owner: Owner, scenario: &Scenario) -> Result<Option<Compilation>> {
        let Some(unit) = scenario.unit(self.architecture())? else { return Ok(None) };
        self.compiles.compile(owner, unit).await.map(Some).map_err(|error| blame_launch(error, scenario))
    }

    /// With a source it happens in a confined runner, which emulates the kernels.
    async fn analyze(
        &self,
        owner: Owner,
        scenario: Arc<Scenario>,
        compilation: Option<&Compilation>,
        with_state: bool,
    ) -> Result<Analysis> {
        let source = match compilation {
            None => None,
            Some(Compilation { compiled, .. }) => {
                match self.runners.emulate(owner, &scenario, compiled, with_state).await? {
                    Emulated::Analyzed(analysis) => return Ok(*analysis?),
                    Emulated::Stopped(why) => Some((compiled.clone(), why)),
                }
            }
        };
        let platform = platform_of(self.device.attributes.as_ref());
        let analyze = move || {
            let source = source.as_ref().map(|(compiled, why)| (&**compiled, Err(why.clone())));
            scenario::analyze(&scenario, source, platform, with_state)
        };
        Ok(self.compute(analyze).await?)
    }

    async fn observe(&self, owner: Owner, scenario: &Scenario, analysis: Analysis) -> Result<Report> {
        let observation = self.runners.observe(owner, &analysis.plan).await;
        let report = observation.map(|observation| Report::observed(&scenario.steps, analysis, observation));
        self.outcomes.count("scenario", report.as_ref().map_or("failed", |report| report.outcome.into()));
        Ok(report?)
    }

    /// Runs `work` off the async threads, a few at a time.
    async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.computing.clone().acquire_owned().await;
        let outcome = tokio::task::spawn_blocking(move || {
            // Held here, since the work goes on even if its request is dropped.
            let _turn = turn;
            work()
        });
        outcome.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    fn architecture(&self) -> String {
        let gpu = self.device.attributes.as_ref();
        format!("sm_{}", gpu.map_or(DEFAULT_COMPUTE_CAPABILITY, |gpu| &gpu.compute_capability).replace('.', ""))
    }
}

/// Names the step that asked for a kernel that the source does not have.
fn blame_launch(error: runner::Error, scenario: &Scenario) -> Error {
    let runner::Error::Rejected(Rejection::UnknownKernel(name)) = &error else { return error.into() };
    let step = scenario.source_launches().find(|(_, kernel)| kernel == name).map_or(0, |(step, _)| step);
    scenario::Error::invalid("kernel", &error).in_step(step).into()
}
