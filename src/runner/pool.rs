//! How many runners there are: a limit, spares kept warm, and used ones kept for a while. `Turns` shares them, or
//! anything else that is scarce, so that no one caller has all.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::process::Process;
use super::protocol::{Assignment, EmulatorShare, Job, Role, ScenarioKernels};
use super::scratch::THREADS_FILE;
use super::shares::{Cores, Share};
use super::{Error, Options, Result, frame};
use crate::backend::{Attributes, DeviceInfo, Needs};
use crate::engine::{Headcount, Ledger, Owner, Pool};
use crate::toolchain::Target;

/// About what a context takes on a large GPU.
pub(super) const CONTEXT_BYTES: u64 = 640 << 20;
/// Long enough to sit out a benchmark, which takes every runner's place.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// How long a used runner keeps its context for the next self-contained scenario.
const MAX_IDLE: Duration = Duration::from_secs(10);

const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";

/// Oldest first.
type Spares = Vec<(Role, Process)>;

pub struct Runners {
    pub(super) options: Options,
    pub(super) device: Arc<DeviceInfo>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) cores: Cores,
    /// `--program-memory`, or its default as the server started.
    pub(super) program_memory_bytes: u64,
    /// The frame of `ScenarioKernels`.
    scenario_kernels: Arc<[u8]>,
    running: Turns,
    /// `None` once the pool is closed.
    spares: Mutex<Option<Spares>>,
    /// Those that have run only self-contained scenarios, each since it was last cleared. Oldest first.
    used: Mutex<Vec<(Instant, Process)>>,
}

impl Runners {
    pub fn start(options: Options, device: Arc<DeviceInfo>, scenario_cubin: &[u8], ledger: Arc<Ledger>) -> Arc<Self> {
        let runners = Arc::new(Self {
            scenario_kernels: frame::encode(&ScenarioKernels { cubin: scenario_cubin.into() }).into(),
            running: Turns::new(options.max_runners, ledger.users()),
            spares: Mutex::new(Some(Vec::new())),
            used: Mutex::default(),
            cores: Cores::new(options.threads()),
            program_memory_bytes: options.program_memory_bytes(device.attributes.is_some()),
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
        self.end_used().await;
    }

    async fn end_used(&self) {
        let used = std::mem::take(&mut *self.used());
        for (_, process) in used {
            process.end().await;
        }
    }

    /// What compilers are chosen for.
    pub fn target(&self) -> Option<Target> {
        Target::of(&self.device)
    }

    /// Whether the caller's next job would wait behind its own.
    pub fn has_backlog(&self, owner: Owner) -> bool {
        self.running.has_whole_share(owner)
    }

    /// Refuses at once a benchmark that no amount of waiting would let run.
    pub fn check_could_run(&self, owner: Owner, needs: Needs) -> Result<()> {
        self.ledger.check_limits(owner, &amounts(needs))?;
        admit(self.device.attributes.as_ref(), Role::Benchmark)
    }

    /// For users' kernels, which may fault.
    pub fn check_admitted_by_gpu(&self) -> Result<()> {
        admit(self.device.attributes.as_ref(), Role::Scenario)
    }

    /// Waits for a turn, reserves the job's memory, and starts it. A benchmark takes every runner's turn.
    pub(super) async fn assign(self: &Arc<Self>, owner: Owner, job: Job, needs: Needs) -> Result<Process> {
        let (role, is_benchmark) = (job.role(), job.role() == Role::Benchmark);
        let is_self_contained = matches!(job, Job::SelfContained(_));
        admit(self.device.attributes.as_ref(), role)?;
        let turn = match role {
            Role::Benchmark => Ok(self.running.wait_for_all().await),
            // Those ahead of a program may take minutes within their budgets, and its other run may be half done.
            Role::Builder | Role::Checker | Role::Observer => Ok(self.running.wait(owner).await),
            _ => tokio::time::timeout(MAX_WAIT, self.running.wait(owner)).await,
        };
        let turn = turn.map_err(|_| {
            Error::Busy(format!("no runner came free within {MAX_WAIT:?}; a benchmark or long programs may be running"))
        })?;
        // A loan has been charged for its copies already.
        let uncharged = if matches!(job, Job::RunCustom(..)) { Needs::default() } else { needs };
        let charge = self.ledger.reserve(Some(owner), &amounts(uncharged))?;
        let share = role.emulates().then(|| self.cores.take_share());
        let emulator = EmulatorShare {
            threads: share.as_ref().map_or(1, Share::threads),
            memory_bytes: self.program_memory_bytes,
        };
        let other_managed_bytes = self.ledger.gauge(Pool::Managed).used() - needs.managed;
        let assignment = Assignment { job, needs, other_managed_bytes, emulator };
        // A large plan or library takes a while.
        let frame = tokio::task::spawn_blocking(move || frame::encode(&assignment)).await;
        let frame = frame.map_err(|error| Error::Failed(error.to_string()))?;
        if is_benchmark {
            // They would otherwise release their contexts in the middle of its timing.
            self.end_used().await;
        }

        // Making a context stalls other processes' driver calls, so the next spare waits until this job is over.
        let refill = Refill(Arc::downgrade(self), role);
        let used = self.used().pop_if(|_| is_self_contained).map(|it| it.1);
        let spare = used.or_else(|| {
            let mut spares = self.spares();
            spares.as_mut().and_then(|spares| Some(spares.remove(spares.iter().position(|spare| spare.0 == role)?).1))
        });
        let mut process = match spare {
            Some(mut spare) => spare.start(&frame).await.ok().map(|()| spare),
            None => None,
        };
        // A spare may have been killed while it waited.
        if process.is_none() {
            process.insert(self.spawn(role)?).start(&frame).await?;
        }
        let mut process = process.expect("one was just started");
        if let (Some(share), Role::Checker) = (&share, role) {
            share.publish(&process.folder.join(THREADS_FILE)).map_err(|error| Error::Failed(error.to_string()))?;
        }
        process.lease = Some(Box::new((charge, share, turn, refill)));
        Ok(process)
    }

    /// For a runner that is cleared. With no spares asked for, no idle context is wanted either.
    pub(super) fn keep_for_reuse(self: &Arc<Self>, mut process: Process) {
        if self.options.spare_runners == 0 || self.spares().is_none() {
            return;
        }
        // Released last, so that whoever gets the turn finds this runner.
        let _lease = process.lease.take();
        self.used().push((Instant::now(), process));
        let runners = Arc::downgrade(self);
        tokio::spawn(async move {
            tokio::time::sleep(MAX_IDLE).await;
            runners.upgrade().inspect(|it| it.used().retain(|(since, _)| since.elapsed() < MAX_IDLE));
        });
    }

    fn spawn(&self, role: Role) -> Result<Process> {
        let gpu = self.device.attributes.as_ref().filter(|_| role.uses_gpu());
        let context = self.ledger.reserve(None, &[(Pool::Contexts, gpu.map_or(0, |_| CONTEXT_BYTES))])?;
        let mut arguments: Vec<OsString> =
            vec![format!("--role={role}").into(), format!("--sandbox={}", self.options.sandbox).into()];
        arguments.extend(gpu.map(|gpu| format!("--device={}", gpu.ordinal).into()));
        arguments.extend((role.runs_scenario() && self.options.allows_kernel_source()).then(|| "--confine".into()));
        arguments.extend(self.options.nvrtc.iter().flat_map(|path| ["--nvrtc".into(), path.into()]));
        if let Some(Target { architecture, driver_major }) = self.target().filter(|_| role == Role::Compiler) {
            arguments.push(format!("--architecture={architecture}").into());
            arguments.push(format!("--driver-major={driver_major}").into());
        }
        let variable = match role {
            // With small pages, a third of a streaming kernel's emulation goes on page faults.
            Role::Emulator | Role::Checker => Some(("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1".into())),
            Role::Observer => gpu.map(|gpu| (VISIBLE_DEVICES, only_visible(gpu.ordinal).into())),
            // Such a context is made and released three times as fast. One stream has no use for more.
            Role::Scenario => Some(("CUDA_DEVICE_MAX_CONNECTIONS", "1".into())),
            Role::Streams | Role::Benchmark | Role::Compiler | Role::Builder => None,
        };
        let mut process = Process::spawn(role, &arguments, variable)?;
        process.hold(context);
        process.preamble = role.runs_scenario().then(|| self.scenario_kernels.clone());
        Ok(process)
    }

    fn refill(&self, role: Role) {
        let is_wanted = match role {
            // A spare for streams is first made once a scenario has had them.
            Role::Scenario | Role::Streams => self.device.attributes.is_some() && self.check_admitted_by_gpu().is_ok(),
            Role::Compiler => self.options.allows_kernel_source(),
            Role::Benchmark | Role::Emulator | Role::Builder | Role::Checker | Role::Observer => false,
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

    fn used(&self) -> MutexGuard<'_, Vec<(Instant, Process)>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spares(&self) -> MutexGuard<'_, Option<Spares>> {
        self.spares.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether the GPU may be given to such a runner. A benchmark runs only our own kernels, which do not fault.
fn admit(gpu: Option<&Attributes>, role: Role) -> Result<()> {
    match gpu.filter(|_| role.uses_gpu()) {
        Some(gpu) if gpu.mps && role != Role::Benchmark => Err(Error::UnderMps),
        Some(gpu) if gpu.exclusive_process => Err(Error::ExclusiveProcess),
        _ => Ok(()),
    }
}

/// A program takes device 0, which has to be the server's.
fn only_visible(ordinal: u32) -> String {
    let visible = std::env::var(VISIBLE_DEVICES).ok();
    let named = visible.as_ref().and_then(|visible| visible.split(',').nth(ordinal as usize));
    named.map_or_else(|| ordinal.to_string(), str::to_owned)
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

pub struct Turns {
    all: Arc<Semaphore>,
    total: u32,
    users: Headcount,
    /// Among several users a caller waits here first, so its backlog never stands in front of the others.
    shares: Mutex<HashMap<Owner, Arc<Semaphore>>>,
}

pub struct Turn {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl Turns {
    pub fn new(total: u32, users: Headcount) -> Self {
        Self { all: Arc::new(Semaphore::new(total as usize)), total, users, shares: Mutex::default() }
    }

    pub async fn wait(&self, owner: Owner) -> Turn {
        let own = match self.share(owner) {
            Some(share) => share.acquire_owned().await.ok(),
            None => None,
        };
        Turn { _permits: [own, self.all.clone().acquire_owned().await.ok()] }
    }

    pub async fn wait_for_all(&self) -> Turn {
        Turn { _permits: [None, self.all.clone().acquire_many_owned(self.total).await.ok()] }
    }

    /// Whether the caller's next turn would wait where another's would not.
    pub fn has_whole_share(&self, owner: Owner) -> bool {
        self.share(owner).is_some_and(|share| share.available_permits() == 0)
    }

    pub fn try_take(&self, owner: Owner) -> Option<Turn> {
        let own = self.share(owner).map(Semaphore::try_acquire_owned).transpose().ok()?;
        Some(Turn { _permits: [own, Some(self.all.clone().try_acquire_owned().ok()?)] })
    }

    /// None while there is only one user, who may have all.
    fn share(&self, owner: Owner) -> Option<Arc<Semaphore>> {
        let new = || Arc::new(Semaphore::new(Headcount::share_among_several(self.total.into()) as usize));
        let find =
            || self.shares.lock().unwrap_or_else(PoisonError::into_inner).entry(owner).or_insert_with(new).clone();
        self.users.is_several().then(find)
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;

    #[test]
    fn nothing_that_may_fault_gets_a_gpu_under_mps() {
        let refused = |gpu: Attributes| {
            Vec::from_iter(Role::value_variants().iter().copied().filter(|&role| admit(Some(&gpu), role).is_err()))
        };
        use Role::*;
        assert_eq!(refused(Attributes::h100()), []);
        assert_eq!(refused(Attributes { mps: true, ..Attributes::h100() }), [Scenario, Streams, Observer]);
        let exclusive = Attributes { exclusive_process: true, ..Attributes::h100() };
        assert_eq!(refused(exclusive), [Scenario, Streams, Benchmark, Observer]);
    }

    #[test]
    fn one_caller_leaves_a_quarter_unless_it_is_alone() {
        let users = Headcount::default();
        let turns = Turns::new(8, users.clone());
        let take_all = |owner| Vec::from_iter(std::iter::from_fn(|| turns.try_take(Owner(owner))));
        assert_eq!(take_all(0).len(), 8);
        users.set(3);
        let (first, second) = (take_all(0), take_all(1));
        assert_eq!([first.len(), second.len(), take_all(2).len()], [6, 2, 0]);
        assert!(turns.has_whole_share(Owner(0)) && !turns.has_whole_share(Owner(1)));
        assert_eq!([1, 2, 4].map(|total| users.share_of(total)), [1, 1, 3]);
        users.set(1);
        drop(second);
        assert_eq!(take_all(0).len(), 2);
    }
}
