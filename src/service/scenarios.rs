//! From a scenario to its report: through the model, and through a runner where there is a GPU.

use std::sync::Arc;

use super::admission::{Admission, RunOptions};
use super::compiles::{Compilation, Compiles, architecture_of};
use super::{Error, Outcomes, Result};
use crate::backend::DeviceInfo;
use crate::engine::Owner;
use crate::runner::{self, Emulated, Runners};
use crate::scenario::{self, Analysis, Report, Scenario, SourceReport, platform_of};
use crate::toolchain::Rejection;

/// Reads a scenario. It is called off the async threads, once the request is admitted.
pub type ReadScenario = Box<dyn FnOnce() -> std::result::Result<Scenario, scenario::Error> + Send>;

pub struct Scenarios {
    admission: Arc<Admission>,
    device: Arc<DeviceInfo>,
    compiles: Compiles,
    runners: Arc<Runners>,
    outcomes: Arc<Outcomes>,
}

impl Scenarios {
    pub(super) fn new(
        admission: Arc<Admission>,
        device: Arc<DeviceInfo>,
        runners: Arc<Runners>,
        outcomes: Arc<Outcomes>,
    ) -> Self {
        Self { admission, device, compiles: Compiles::new(runners.clone(), outcomes.clone()), runners, outcomes }
    }

    pub async fn run(&self, owner: Owner, read: ReadScenario, options: RunOptions) -> Result<Report> {
        let _admitted = self.admission.admit()?;
        let scenario = Arc::new(self.admission.compute(read).await?);
        let compilation = self.compile(owner, &scenario).await?;
        let analysis = self.analyze(owner, scenario.clone(), compilation.as_ref(), options.with_state).await?;
        let steps = scenario.steps.as_slice();
        let report = if self.device.attributes.is_none() || options.predict {
            Report::predicted(steps, analysis, self.device.backend)
        } else {
            self.observe(owner, &scenario, analysis).await?
        };
        let (architecture, text) = (architecture_of(&self.device), scenario.source.clone().unwrap_or_default());
        let source =
            compilation.map(|it| SourceReport { compiled: it.compiled, architecture, was_cached: it.was_cached, text });
        Ok(Report { source, ..report })
    }

    /// The scenario as a CUDA C++ program.
    pub async fn export(&self, owner: Owner, read: ReadScenario) -> Result<String> {
        let _admitted = self.admission.admit()?;
        let scenario = Arc::new(self.admission.compute(read).await?);
        let compilation = self.compile(owner, &scenario).await?;
        let analysis = self.analyze(owner, scenario, compilation.as_ref(), false).await?;
        Ok(self.admission.compute(move || scenario::export::to_cuda(&analysis.plan)).await)
    }

    /// `None` for a scenario with no source.
    async fn compile(&self, owner: Owner, scenario: &Scenario) -> Result<Option<Compilation>> {
        let Some(unit) = scenario.unit(architecture_of(&self.device))? else { return Ok(None) };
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
        Ok(self.admission.compute(analyze).await?)
    }

    async fn observe(&self, owner: Owner, scenario: &Scenario, analysis: Analysis) -> Result<Report> {
        let observation = self.runners.observe(owner, &analysis.plan).await;
        let report = observation.map(|observation| Report::observed(&scenario.steps, analysis, observation));
        self.outcomes.count("scenario", report.as_ref().map_or("failed", |report| report.outcome.into()));
        Ok(report?)
    }
}

/// Names the step that asked for a kernel that the source does not have.
fn blame_launch(error: runner::Error, scenario: &Scenario) -> Error {
    let runner::Error::Rejected(Rejection::UnknownKernel(name)) = &error else { return error.into() };
    let step = scenario.source_launches().find(|(_, kernel)| kernel == name).map_or(0, |(step, _)| step);
    scenario::Error::invalid("kernel", &error).in_step(step).into()
}
