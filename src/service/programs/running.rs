//! From a program to its report.

use std::sync::Arc;

use super::builds::Builds;
use super::report::ProgramReport;
use crate::document;
use crate::runner::{self, Control, Input, Runners};
use crate::service::admission::{Admission, RunOptions};
use crate::service::compiles::architecture_of;
use crate::service::{Charge, Error, Outcomes, Result, obstacles};
use crate::worker::Worker;

/// Reads a program. It is called off the async threads, once the request is admitted.
pub type ReadProgram = Box<dyn FnOnce() -> std::result::Result<Input, document::Error> + Send>;

/// Of a program's code, in the jobs that wait for their runners.
const WAITING_COPIES: usize = 3;

pub struct Programs {
    is_allowed: bool,
    admission: Arc<Admission>,
    worker: Worker,
    builds: Builds,
    runners: Arc<Runners>,
    outcomes: Arc<Outcomes>,
}

impl Programs {
    pub(in crate::service) fn new(
        options: &runner::Options,
        admission: Arc<Admission>,
        worker: Worker,
        runners: Arc<Runners>,
        outcomes: Arc<Outcomes>,
    ) -> Self {
        let builds = Builds::new(options, worker.ledger.users(), runners.clone(), outcomes.clone());
        Self { is_allowed: options.allow_programs, admission, worker, builds, runners, outcomes }
    }

    pub fn check_allowed(&self) -> Result<()> {
        if self.is_allowed { Ok(()) } else { Err(Error::ProgramsNotAllowed) }
    }

    pub async fn run(&self, charge: &Charge, read: ReadProgram, options: RunOptions) -> Result<ProgramReport> {
        self.check_allowed()?;
        let owner = charge.owner();
        let _admitted = self.admission.admit(owner)?;
        let input = self.admission.computer.begin(charge, |_| read()).await?.map_err(Error::Invalid)?;
        let input = Arc::new(input);
        let text_bytes: usize = input.sources.files.iter().map(|file| file.text.len()).sum();
        charge.add((WAITING_COPIES * text_bytes) as i64)?;
        let device = &self.worker.device;
        let gpu = device.attributes.as_ref().filter(|_| !options.predict);
        let obstacle = gpu.and_then(obstacles::to_any_kernel);
        let wants_gpu = gpu.is_some() && obstacle.is_none();
        if wants_gpu {
            self.runners.check_admitted_by_gpu()?;
        }
        let build = self.builds.build(owner, &input.sources, wants_gpu.then(|| architecture_of(device))).await?;

        let libraries = &build.libraries;
        // The cache may drop its own, and each run that waits has one.
        charge.add(2 * (libraries.checked.len() + libraries.plain.len()) as i64)?;
        let own_charge = charge.clone();
        let control =
            &Control::new(move |bytes| own_charge.add(bytes).map_err(|full| runner::Error::Busy(full.to_string())));
        let observe = async {
            match libraries.built.plain {
                Some(_) => {
                    self.runners.observe_program(owner, libraries, &input, &self.worker, control).await.map(Some)
                }
                None => Ok(None),
            }
        };
        let runs = tokio::try_join!(observe, self.runners.check(owner, libraries, &input, options.with_state, control));
        let report = runs.map(|(observed, emulated)| {
            let mut report = ProgramReport::new(device.backend, input.sources.files.clone(), build, emulated, observed);
            report.notes.extend(obstacle.map(|why| format!("The program was not run on the GPU: {why}.")));
            report
        });
        self.outcomes.count("program", report.as_ref().map_or("failed", |report| report.outcome.into()));
        Ok(report?)
    }
}
