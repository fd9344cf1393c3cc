//! What a request does: admit it, compile, run, and report. It keeps the jobs and the caches.
//! It knows nothing of HTTP, and nothing of how a runner is started or spoken to.

mod admission;
mod budget;
mod compiles;
mod custom;
mod error;
mod footprint;
mod jobs;
mod obstacles;
mod outcomes;
mod patches;
mod programs;
mod scenarios;
mod verification;

use std::path::PathBuf;
use std::sync::Arc;

pub use admission::{Computer, RunOptions};
pub use budget::{Charge, FREE_BYTES, RequestBudget};
pub use custom::{CustomKernels, CustomReport, Observed};
pub use error::{Error, Result};
pub use jobs::{Job, Jobs, KeptResult};
pub use outcomes::Outcomes;
pub use programs::{Admitted, ProgramReport, Programs};
pub use scenarios::{ReadScenario, Scenarios};

use crate::runner::{self, Runners};
use crate::scenario::catalogue::Catalogue;
use crate::toolchain::program::{fetch_library_headers, fetch_toolkit};
use crate::worker::Worker;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[command(flatten)]
    runners: runner::Options,
    /// If nvcc or NVRTC is missing, fetch NVIDIA's pinned packages into the user's cache folder
    #[arg(long, env = "GPUMEM_FETCH_TOOLKIT", value_parser = clap::builder::BoolishValueParser::new())]
    fetch_toolkit: bool,
    /// More experiments: a folder with one YAML file for each, which names it
    #[arg(long, env = "GPUMEM_EXPERIMENTS", value_name = "FOLDER")]
    experiments: Option<PathBuf>,
    /// Scenarios and programs that may wait for a runner
    #[arg(long, env = "GPUMEM_RUNNER_QUEUE", default_value_t = 128, value_name = "N")]
    runner_queue: u32,
    #[command(flatten)]
    jobs: jobs::Options,
}

impl Options {
    pub fn catalogue(&self) -> std::result::Result<Catalogue, String> {
        Catalogue::new(self.experiments.as_deref()).map_err(|why| format!("--experiments: {why}"))
    }

    pub fn leave_out_sandbox(&mut self) {
        self.runners.sandbox = runner::Sandbox::Off;
    }

    pub fn expect_programs_at_once(&mut self, programs: Option<u32>) {
        self.runners.programs_at_once = programs;
    }

    /// Does nothing without `--fetch-toolkit`. It blocks, and shows its progress on standard error.
    pub fn fetch_toolkit(&self) -> std::result::Result<(), String> {
        let runner::Options { nvcc, nvrtc, allow_programs, .. } = &self.runners;
        if self.fetch_toolkit {
            fetch_toolkit(nvcc.as_deref(), nvrtc.as_deref())?;
            // Any program may come, and none should have to wait for a download.
            fetch_library_headers(nvcc.as_deref(), |_| *allow_programs);
        }
        Ok(())
    }
}

pub struct Service {
    pub catalogue: Catalogue,
    pub programs: Programs,
    pub scenarios: Scenarios,
    pub custom: CustomKernels,
    pub jobs: Arc<Jobs>,
    pub outcomes: Arc<Outcomes>,
    runners: Arc<Runners>,
}

impl Service {
    pub fn start(options: Options, catalogue: Catalogue, worker: &Worker) -> Arc<Self> {
        let admission = Arc::new(admission::Admission::new(
            options.runners.max_runners,
            options.runner_queue,
            worker.ledger.users(),
        ));
        let runners = Runners::start(
            options.runners.clone(),
            worker.device.clone(),
            &worker.scenario_cubin,
            worker.ledger.clone(),
        );
        let outcomes = Arc::new(Outcomes::default());
        let compiles = Arc::new(compiles::Compiles::new(runners.clone(), outcomes.clone()));
        Arc::new(Self {
            catalogue,
            programs: Programs::new(
                &options.runners,
                admission.clone(),
                worker.clone(),
                runners.clone(),
                outcomes.clone(),
            ),
            custom: CustomKernels {
                admission: admission.clone(),
                borrowing: runner::Turns::new(options.runners.max_runners, worker.ledger.users()),
                compiles: compiles.clone(),
                worker: worker.clone(),
                runners: runners.clone(),
                outcomes: outcomes.clone(),
            },
            scenarios: Scenarios::new(admission, worker.device.clone(), compiles, runners.clone(), outcomes.clone()),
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
