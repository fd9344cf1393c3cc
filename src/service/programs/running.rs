//! From a program to its report.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::builds::Builds;
use super::report::ProgramReport;
use crate::document;
use crate::engine::Owner;
use crate::runner::{self, Control, Ending, Input, Runners, Turn};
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
    /// Those under way, for their owners to stop.
    controls: Mutex<HashMap<(Owner, String), Weak<Control>>>,
}

/// A program that has been read and found valid, and has its place in the queue.
pub struct Admitted {
    pub id: String,
    pub control: Arc<Control>,
    input: Arc<Input>,
    _turn: Turn,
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
        Self {
            is_allowed: options.allow_programs,
            admission,
            worker,
            builds,
            runners,
            outcomes,
            controls: Mutex::default(),
        }
    }

    pub fn check_allowed(&self) -> Result<()> {
        if self.is_allowed { Ok(()) } else { Err(Error::ProgramsNotAllowed) }
    }

    pub async fn admit(&self, charge: &Charge, read: ReadProgram) -> Result<Admitted> {
        self.check_allowed()?;
        let owner = charge.owner();
        let _turn = self.admission.admit(owner)?;
        let input = self.admission.computer.begin(charge, |_| read()).await?.map_err(Error::Invalid)?;
        let input = Arc::new(input);
        let text_bytes: usize = input.sources.files.iter().map(|file| file.text.len()).sum();
        charge.add((WAITING_COPIES * text_bytes) as i64)?;

        let charge = charge.clone();
        let hold = move |bytes| charge.add(bytes).map_err(|full| runner::Error::Busy(full.to_string()));
        let (id, control) = (format!("run-{:032x}", rand::random::<u128>()), Arc::new(Control::new(hold)));
        let mut controls = self.controls();
        controls.retain(|_, control| control.strong_count() > 0);
        controls.insert((owner, id.clone()), Arc::downgrade(&control));
        Ok(Admitted { id, control, input, _turn })
    }

    /// Does nothing if the run has ended, or is another's.
    pub fn stop(&self, owner: Owner, id: String) {
        if let Some(control) = self.controls().get(&(owner, id)).and_then(Weak::upgrade) {
            control.stop();
        }
    }

    pub async fn run(&self, charge: &Charge, admitted: Admitted, options: RunOptions) -> Result<ProgramReport> {
        let (owner, Admitted { input, control, .. }) = (charge.owner(), &admitted);
        let device = &self.worker.device;
        let gpu = device.attributes.as_ref().filter(|_| !options.predict);
        let obstacle = gpu.and_then(obstacles::to_any_kernel);
        let wants_gpu = gpu.is_some() && obstacle.is_none();
        if wants_gpu {
            self.runners.check_admitted_by_gpu()?;
        }
        let build = self.builds.build(owner, &input.sources, wants_gpu.then(|| architecture_of(device)));
        let build = control.unless_stopped(build).await?;

        let libraries = &build.libraries;
        // The cache may drop its own, and each run that waits has one.
        charge.add(2 * (libraries.checked.len() + libraries.plain.len()) as i64)?;
        let observe = async {
            if libraries.built.plain.is_none() {
                return Ok(None);
            }
            // Half a run on the GPU shows less than the emulator's findings and output so far.
            match self.runners.observe_program(owner, libraries, input, &self.worker, control).await {
                Err(runner::Error::Stopped) => Ok(None),
                ran => ran.map(|ran| Some(ran).filter(|ran| ran.ending != Ending::Stopped)),
            }
        };
        let runs = tokio::try_join!(observe, self.runners.check(owner, libraries, input, options.with_state, control));
        let report = runs.map(|(observed, emulated)| {
            let is_gpu_run_lost = observed.is_none() && build.libraries.built.plain.is_some();
            let mut report = ProgramReport::new(device.backend, input.sources.files.clone(), build, emulated, observed);
            report.notes.extend(obstacle.map(|why| format!("The program was not run on the GPU: {why}.")));
            report.notes.extend(is_gpu_run_lost.then(|| "The run on the GPU was interrupted, and is left out.".into()));
            report
        });
        self.outcomes.count("program", report.as_ref().map_or("failed", |report| report.outcome.into()));
        Ok(report?)
    }

    fn controls(&self) -> MutexGuard<'_, HashMap<(Owner, String), Weak<Control>>> {
        self.controls.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
