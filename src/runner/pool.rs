//! How many runners there are: a limit, a wait for a turn, and spares kept warm.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use clap::value_parser;
use tokio::sync::Semaphore;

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
    /// Seconds that a scenario may run
    #[arg(long, env = "GPUMEM_SCENARIO_TIMEOUT", default_value = "10", value_parser = parse_seconds, value_name = "SECONDS")]
    pub scenario_timeout: Duration,
    /// Let scenarios bring CUDA C++ of their own, to be compiled and run confined
    #[arg(long, env = "GPUMEM_ALLOW_KERNEL_SOURCE", value_parser = clap::builder::BoolishValueParser::new())]
    pub allow_kernel_source: bool,
    /// NVRTC 12 or 13, or its folder [default: the library path, then /usr/local/cuda]
    #[arg(long, env = "GPUMEM_NVRTC", value_name = "PATH")]
    pub nvrtc: Option<std::path::PathBuf>,
    /// Instructions, each of one warp, that a scenario's own kernels may run on the emulator
    #[arg(long, env = "GPUMEM_EMULATOR_INSTRUCTIONS", default_value_t = 200_000_000, value_name = "N")]
    pub emulator_instructions: u64,
    /// Seconds that a compile may take
    #[arg(long, env = "GPUMEM_COMPILE_TIMEOUT", default_value = "10", value_parser = parse_seconds, value_name = "SECONDS")]
    pub compile_timeout: Duration,
}

/// Oldest first.
type Spares = Vec<(Role, Process)>;

pub struct Runners {
    pub(super) options: Options,
    pub(super) device: Arc<DeviceInfo>,
    ledger: Arc<Ledger>,
    running: Arc<Semaphore>,
    /// `None` once the pool is closed.
    spares: Mutex<Option<Spares>>,
}

impl Runners {
    pub fn start(options: Options, device: Arc<DeviceInfo>, ledger: Arc<Ledger>) -> Arc<Self> {
        let runners = Arc::new(Self {
            running: Arc::new(Semaphore::new(options.max_runners as usize)),
            spares: Mutex::new(Some(Vec::new())),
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

    /// Refuses at once what no amount of waiting would let run.
    pub fn check_could_run(&self, owner: Owner, needs: Needs) -> Result<()> {
        self.ledger.check_limits(owner, &amounts(needs))?;
        self.check_admitted_by_gpu()
    }

    fn check_admitted_by_gpu(&self) -> Result<()> {
        if self.device.attributes.as_ref().is_some_and(|gpu| gpu.exclusive_process) {
            Err(Error::ExclusiveProcess)
        } else {
            Ok(())
        }
    }

    /// Waits for a turn, reserves the job's memory, and starts it. A benchmark takes every runner's turn.
    pub(super) async fn assign(self: &Arc<Self>, owner: Owner, job: Job, needs: Needs) -> Result<Process> {
        let (role, is_benchmark) = (job.role(), job.role() == Role::Benchmark);
        if role.uses_gpu() {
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
        let gpu = self.device.attributes.as_ref().filter(|_| role.uses_gpu());
        let context = self.ledger.reserve(None, &[(Pool::Contexts, gpu.map_or(0, |_| CONTEXT_BYTES))])?;
        let mut arguments: Vec<OsString> = vec![format!("--role={role}").into()];
        arguments.extend(gpu.map(|gpu| format!("--device={}", gpu.ordinal).into()));
        arguments.extend((role == Role::Scenario && self.options.allow_kernel_source).then(|| "--confine".into()));
        arguments.extend(self.options.nvrtc.iter().flat_map(|path| ["--nvrtc".into(), path.into()]));
        // With small pages, a third of a streaming kernel's emulation goes on page faults.
        let huge_pages = (role == Role::Emulator).then_some(("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"));
        let mut process = Process::spawn(&arguments, huge_pages)?;
        process.hold(context);
        Ok(process)
    }

    fn refill(&self, role: Role) {
        let is_wanted = match role {
            Role::Scenario => self.device.attributes.as_ref().is_some_and(|gpu| !gpu.exclusive_process),
            Role::Compiler => self.options.allow_kernel_source,
            Role::Benchmark | Role::Emulator => false,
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

fn amounts(Needs { host, pinned, device, managed }: Needs) -> [(Pool, u64); 4] {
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
