//! From a scenario to its report: through the model, and through a runner where there is a GPU.

use std::sync::Arc;

use super::process::Event;
use super::protocol::{Job, Message};
use super::{Error, Result, Runners};
use crate::backend::Needs;
use crate::engine::Owner;
use crate::scenario::plan::Space;
use crate::scenario::{self, Analysis, Ending, Observation, Platform, Report, Scenario};

#[derive(Debug, Default, Clone, Copy, serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunOptions {
    /// Give the model's prediction even where there is a GPU.
    pub predict: Option<bool>,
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
        let analysis = self.analyze(source).await?;
        if self.device.attributes.is_none() || options.predict == Some(true) {
            return Ok(Report::predicted(analysis, self.device.backend));
        }
        let observation = self.observe(owner, &analysis).await?;
        Ok(Report::observed(analysis, observation))
    }

    pub async fn export_scenario(&self, source: impl Source) -> Result<String> {
        let _admitted = self.admit()?;
        Ok(scenario::export::to_cuda(&self.analyze(source).await?.plan))
    }

    async fn analyze(&self, source: impl Source) -> Result<Analysis> {
        let platform = Platform::of(self.device.attributes.as_ref());
        let turn = self.modelling.clone().acquire_owned().await;
        let analysis = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            scenario::analyze(&source()?, platform)
        });
        Ok(analysis.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?)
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
