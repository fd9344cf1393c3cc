//! What a request does: admit it, compile, run, and report. It keeps the jobs and the caches.
//! It knows nothing of HTTP, and nothing of how a runner is started or spoken to.

mod compiles;
mod error;
mod jobs;
mod outcomes;
mod scenarios;

use std::sync::Arc;

pub use error::{Error, Result};
pub use jobs::{Job, JobState, Jobs};
pub use outcomes::Outcomes;
pub use scenarios::{ReadScenario, RunOptions, Scenarios};

use crate::runner::{self, Runners};
use crate::worker::Worker;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    runners: runner::Options,
    /// Scenarios that may wait for a runner
    #[arg(long, env = "GPUMEM_RUNNER_QUEUE", default_value_t = 128, value_name = "N")]
    runner_queue: u32,
    #[command(flatten)]
    jobs: jobs::Options,
}

pub struct Service {
    pub scenarios: Scenarios,
    pub jobs: Arc<Jobs>,
    pub outcomes: Arc<Outcomes>,
    runners: Arc<Runners>,
}

impl Service {
    pub fn start(options: Options, worker: &Worker) -> Arc<Self> {
        let places = scenarios::Places { running: options.runners.max_runners, waiting: options.runner_queue };
        let runners = Runners::start(options.runners, worker.device.clone(), worker.ledger.clone());
        let outcomes = Arc::new(Outcomes::default());
        Arc::new(Self {
            scenarios: Scenarios::new(places, worker.device.clone(), runners.clone(), outcomes.clone()),
            jobs: Jobs::new(options.jobs, worker.clone(), runners.clone(), outcomes.clone()),
            outcomes,
            runners,
        })
    }

    /// Ends the spare runners. Busy ones end with their requests.
    pub async fn close(&self) {
        self.runners.close().await;
    }
}
