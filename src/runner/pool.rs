//! How many runners there are: a limit, a short queue, and spares kept warm.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use clap::value_parser;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::process::Process;
use super::protocol::{Assignment, Job, Role};
use super::{Error, Result};
use crate::backend::{DeviceInfo, Needs};
use crate::engine::{Ledger, Owner, Pool};
use crate::units::parse_seconds;

/// About what a context takes on a large GPU.
const CONTEXT_BYTES: u64 = 640 << 20;
/// Long enough to sit out a benchmark, which takes every runner's place.
const MOST_WAIT: Duration = Duration::from_secs(60);

#[derive(clap::Args, Clone)]
#[group(skip)]
pub struct Options {
    /// Scenarios that may run at once, each in a process of its own
    #[arg(long, env = "GPUMEM_MAX_RUNNERS", default_value_t = 4, value_parser = value_parser!(u32).range(1..=256), value_name = "N")]
    pub max_runners: u32,
    /// Runners kept warm, since a CUDA context takes about 200 ms to make
    #[arg(long, env = "GPUMEM_SPARE_RUNNERS", default_value_t = 1, value_parser = value_parser!(u32).range(..=16), value_name = "N")]
    pub spare_runners: u32,
    /// Scenarios that may wait for a runner
    #[arg(long, env = "GPUMEM_RUNNER_QUEUE", default_value_t = 128, value_name = "N")]
    pub runner_queue: u32,
    /// Seconds that a scenario may run
    #[arg(long, env = "GPUMEM_SCENARIO_TIMEOUT", default_value = "10", value_parser = parse_seconds, value_name = "SECONDS")]
    pub scenario_timeout: Duration,
    /// Let scenarios bring CUDA C++ of their own, to be compiled and run confined
    #[arg(long, env = "GPUMEM_ALLOW_KERNEL_SOURCE", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_kernel_source: bool,
    /// NVRTC 12 or 13, or its folder [default: the library path, then /usr/local/cuda]
    #[arg(long, env = "GPUMEM_NVRTC", value_name = "PATH")]
    pub nvrtc: Option<std::path::PathBuf>,
    /// Seconds that a compile may take
    #[arg(long, env = "GPUMEM_COMPILE_TIMEOUT", default_value = "10", value_parser = parse_seconds, value_name = "SECONDS")]
    pub compile_timeout: Duration,
    /// Benchmark jobs that may be queued or running
    #[arg(long, env = "GPUMEM_JOB_QUEUE", default_value_t = 32, value_name = "N")]
    pub job_queue: u32,
    /// Finished jobs to keep for each token
    #[arg(long, env = "GPUMEM_KEPT_JOBS", default_value_t = 100, value_parser = value_parser!(u32).range(1..), value_name = "N")]
    pub kept_jobs: u32,
}

/// Counts, by the kind of work and how it ended.
type Outcomes = std::collections::BTreeMap<(&'static str, &'static str), u64>;
/// Oldest first.
type Spares = Vec<(Role, Process)>;

pub struct Runners {
    pub(super) options: Options,
    pub(super) device: Arc<DeviceInfo>,
    ledger: Arc<Ledger>,
    /// Places among the scenarios that are running or waiting.
    admitted: Arc<Semaphore>,
    running: Arc<Semaphore>,
    /// The model is quick, but at its limits it holds some hundred MiB, so few run at once.
    pub(super) modelling: Arc<Semaphore>,
    /// `None` once the pool is closed.
    spares: Mutex<Option<Spares>>,
    pub(super) compiled: super::compiles::Cache,
    outcomes: Mutex<Outcomes>,
}

impl Runners {
    pub fn start(options: Options, device: Arc<DeviceInfo>, ledger: Arc<Ledger>) -> Arc<Self> {
        let permits = |count: u32| Arc::new(Semaphore::new(count as usize));
        let runners = Arc::new(Self {
            admitted: permits(options.max_runners.saturating_add(options.runner_queue)),
            running: permits(options.max_runners),
            modelling: permits(options.max_runners.min(4)),
            spares: Mutex::new(Some(Vec::new())),
            compiled: Default::default(),
            outcomes: Mutex::default(),
            options,
            device,
            ledger,
        });
        [Role::Scenario, Role::Compiler].into_iter().for_each(|role| runners.refill(role));
        runners
    }

    /// Ends the spares. Busy runners end with their requests.
    pub async fn close(&self) {
        let spares = self.spares().take();
        for (_, spare) in spares.into_iter().flatten() {
            spare.end().await;
        }
    }

    pub fn outcomes(&self) -> Outcomes {
        self.outcomes.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn count(&self, work: &'static str, outcome: &'static str) {
        *self.outcomes.lock().unwrap_or_else(PoisonError::into_inner).entry((work, outcome)).or_default() += 1;
    }

    pub(super) fn admit(&self) -> Result<OwnedSemaphorePermit> {
        let Options { max_runners, runner_queue, .. } = self.options;
        self.admitted.clone().try_acquire_owned().map_err(|_| {
            Error::Busy(format!(
                "{max_runners} scenarios are running (--max-runners) and {runner_queue} are waiting (--runner-queue)"
            ))
        })
    }

    pub(super) fn check_admitted_by_gpu(&self) -> Result<()> {
        if self.device.attributes.as_ref().is_some_and(|gpu| gpu.exclusive_process) {
            Err(Error::ExclusiveProcess)
        } else {
            Ok(())
        }
    }

    /// Waits for a turn, reserves the job's memory, and starts it. A benchmark takes every runner's turn.
    pub(super) async fn assign(self: &Arc<Self>, owner: Owner, job: Job, needs: Needs) -> Result<Process> {
        let (role, is_benchmark) = (job.role(), job.role() == Role::Benchmark);
        if role != Role::Compiler {
            self.check_admitted_by_gpu()?;
        }
        let turn = self.running.clone().acquire_many_owned(if is_benchmark { self.options.max_runners } else { 1 });
        let turn = tokio::time::timeout(if is_benchmark { Duration::MAX } else { MOST_WAIT }, turn).await;
        let turn = turn.map_err(|_| {
            Error::Busy(format!("no runner came free within {MOST_WAIT:?}; a benchmark may be running"))
        })?;
        let charge = self.ledger.reserve(Some(owner), &amounts(needs))?;
        let assignment =
            Assignment { job, needs, other_managed_bytes: self.ledger.gauge(Pool::Managed).used() - needs.managed };

        // Making a context stalls other processes' driver calls, so the next spare waits until this job is over.
        let refill = Refill(Arc::downgrade(self), role);
        let spare = self
            .spares()
            .as_mut()
            .and_then(|spares| Some(spares.remove(spares.iter().position(|spare| spare.0 == role)?).1));
        let mut process = match spare {
            Some(mut spare) => spare.start(&assignment).await.ok().map(|()| spare),
            None => None,
        };
        // A spare may have been killed while it waited.
        if process.is_none() {
            process.insert(self.spawn(role)?).start(&assignment).await?;
        }
        let mut process = process.expect("one was just started");
        process.hold((charge, turn, refill));
        Ok(process)
    }

    fn spawn(&self, role: Role) -> Result<Process> {
        let gpu = self.device.attributes.as_ref().filter(|_| role != Role::Compiler);
        let context = self.ledger.reserve(None, &[(Pool::Contexts, gpu.map_or(0, |_| CONTEXT_BYTES))])?;
        let mut arguments: Vec<OsString> = vec![format!("--role={role}").into()];
        arguments.extend(gpu.map(|gpu| format!("--device={}", gpu.ordinal).into()));
        arguments.extend((role == Role::Scenario && self.options.allow_kernel_source).then(|| "--confine".into()));
        arguments.extend(self.options.nvrtc.iter().flat_map(|path| ["--nvrtc".into(), path.into()]));
        let mut process = Process::spawn(&arguments)?;
        process.hold(context);
        Ok(process)
    }

    fn refill(&self, role: Role) {
        let is_wanted = match role {
            Role::Scenario => self.device.attributes.as_ref().is_some_and(|gpu| !gpu.exclusive_process),
            Role::Compiler => self.options.allow_kernel_source,
            Role::Benchmark => false,
        };
        let mut spares = self.spares();
        let Some(spares) = spares.as_mut().filter(|_| is_wanted) else { return };
        for _ in spares.iter().filter(|spare| spare.0 == role).count()..self.options.spare_runners as usize {
            match self.spawn(role) {
                Ok(spare) => spares.push((role, spare)),
                Err(error) => return tracing::warn!(%error, "no spare runner"),
            }
        }
    }

    fn spares(&self) -> MutexGuard<'_, Option<Spares>> {
        self.spares.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn amounts(Needs { host, pinned, device, managed }: Needs) -> [(Pool, u64); 4] {
    [(Pool::Host, host), (Pool::Pinned, pinned), (Pool::Device, device), (Pool::Managed, managed)]
}

struct Refill(Weak<Runners>, Role);

impl Drop for Refill {
    fn drop(&mut self) {
        if let Some(runners) = self.0.upgrade() {
            runners.refill(self.1);
        }
    }
}
