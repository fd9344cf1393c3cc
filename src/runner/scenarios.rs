//! From a scenario to its report: through the model, and through a runner where there is a GPU.

use std::sync::Arc;

use super::process::Event;
use super::protocol::{Job, Message};
use super::{Error, Result, Runners};
use crate::backend::Needs;
use crate::compiler::Rejection;
use crate::engine::Owner;
use crate::scenario::plan::Space;
use crate::scenario::{self, Analysis, Ending, Observation, Platform, Report, Scenario, SourceReport};

#[derive(Debug, Default, Clone, Copy, serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunOptions {
    /// Give the model's prediction even where there is a GPU.
    pub predict: Option<bool>,
    /// Add the model's picture of memory to each step.
    pub state: Option<bool>,
}

/// Reads a scenario. It runs off the async threads, with the model.
pub trait Source: FnOnce() -> std::result::Result<Scenario, scenario::Error> + Send + 'static {}
impl<F: FnOnce() -> std::result::Result<Scenario, scenario::Error> + Send + 'static> Source for F {}

impl Runners {
    pub async fn run_scenario(
        self: &Arc<Self>,
        owner: Owner,
        source: impl Source,
        options: RunOptions,
    ) -> Result<Report> {
        let _admitted = self.admit()?;
        let (analysis, source) = self.analyze(owner, source, options.state == Some(true)).await?;
        let report = if self.device.attributes.is_none() || options.predict == Some(true) {
            Report::predicted(analysis, self.device.backend)
        } else {
            let report =
                self.observe(owner, &analysis).await.map(|observation| Report::observed(analysis, observation));
            self.count("scenario", report.as_ref().map_or("failed", |report| report.outcome.into()));
            report?
        };
        Ok(Report { source, ..report })
    }

    pub async fn export_scenario(self: &Arc<Self>, owner: Owner, source: impl Source) -> Result<String> {
        let _admitted = self.admit()?;
        let (analysis, _) = self.analyze(owner, source, false).await?;
        self.think(move || Ok(scenario::export::to_cuda(&analysis.plan))).await
    }

    async fn analyze(
        self: &Arc<Self>,
        owner: Owner,
        source: impl Source,
        with_state: bool,
    ) -> Result<(Analysis, Option<SourceReport>)> {
        let scenario = self.think(source).await?;
        let compiled = match scenario.unit(self.architecture())? {
            Some(unit) => {
                let compiled = self.compile(owner, unit).await;
                self.count(
                    "compile",
                    compiled.as_ref().map_or("refused", |(_, cached)| if *cached { "cached" } else { "done" }),
                );
                Some(compiled.map_err(|error| locate(error, &scenario))?)
            }
            None => None,
        };
        let report =
            compiled.as_ref().map(|(compiled, cached)| SourceReport::new(compiled, self.architecture(), *cached));
        let platform = Platform::of(self.device.attributes.as_ref());
        let analysis = self
            .think(move || scenario::analyze(&scenario, compiled.map(|(compiled, _)| compiled), platform, with_state));
        Ok((analysis.await?, report))
    }

    /// Runs `work` off the async threads, a few at a time.
    async fn think<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> std::result::Result<T, scenario::Error> + Send + 'static,
    ) -> Result<T> {
        let turn = self.modelling.clone().acquire_owned().await;
        let outcome = tokio::task::spawn_blocking(move || (work(), turn).0).await;
        Ok(outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?)
    }

    async fn observe(self: &Arc<Self>, owner: Owner, analysis: &Analysis) -> Result<Observation> {
        let plan = &analysis.plan;
        let [host, pinned, device, managed] =
            [Space::Host, Space::Pinned, Space::Device, Space::Managed].map(|space| plan.bytes_in(space));
        let mut process =
            self.assign(owner, Job::Scenario(plan.clone()), Needs { host, pinned, device, managed }).await?;
        let mut steps = Vec::new();
        let follow = async {
            loop {
                match process.next().await? {
                    Event::Said(Message::Step(result)) => steps.push(result),
                    Event::Said(_) => return Ok(Ending::Finished),
                    Event::Died(signal) if matches!(&*signal, "SIGSEGV" | "SIGBUS" | "SIGABRT") => {
                        return Ok(Ending::Signal(signal));
                    }
                    // No step can cause that, so it would be wrong to blame one.
                    Event::Died(how) => {
                        return Err(Error::Failed(format!("something outside the scenario ended it, with {how}")));
                    }
                }
            }
        };
        let ending =
            tokio::time::timeout(self.options.scenario_timeout, follow).await.unwrap_or(Ok(Ending::Deadline))?;
        Ok(Observation { steps, ending })
    }
}

/// Names the step that asked for a kernel that the source does not have.
fn locate(error: Error, scenario: &Scenario) -> Error {
    let Error::Rejected(Rejection::UnknownKernel(name)) = &error else { return error };
    let step = scenario.source_launches().find(|(_, kernel)| kernel == name).map_or(0, |(step, _)| step);
    scenario::Error::invalid("kernel", &error).in_step(step).into()
}
