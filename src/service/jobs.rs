//! Benchmarks as jobs: queued, run one at a time with the GPU to themselves, and kept for a while afterwards. It also
//! keeps each suite's latest results, whoever asked for them, for the metrics.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Instant, SystemTime};

use clap::value_parser;
use serde::{Deserialize, Serialize};
use tokio::task::AbortHandle;
use tracing::{Instrument, Span};
use utoipa::ToSchema;

use super::{Error, Outcomes, Result};
use crate::bench::result::Verdict;
use crate::bench::{self, BenchmarkResult, Request, Settings, Suite};
use crate::document::excerpt;
use crate::engine::{Owner, Pool, Scope};
use crate::runner::Runners;
use crate::worker::Worker;

const HOST_ROOM_BYTES: u64 = 4 << 30;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Benchmark jobs that may be queued or running
    #[arg(long, env = "GPUMEM_JOB_QUEUE", default_value_t = 32, value_name = "N")]
    job_queue: u32,
    /// Finished jobs to keep for each token
    #[arg(long, env = "GPUMEM_KEPT_JOBS", default_value_t = 100, value_parser = value_parser!(u32).range(1..), value_name = "N")]
    kept_jobs: u32,
}

pub struct Jobs {
    options: Options,
    worker: Worker,
    runners: Arc<Runners>,
    outcomes: Arc<Outcomes>,
    /// Oldest first.
    entries: Mutex<VecDeque<Entry>>,
    pub latest: Latest,
}

struct Entry {
    owner: Owner,
    /// Its `elapsed_seconds` and its `result` are filled in when it is read.
    job: Job,
    result: Option<Box<BenchmarkResult>>,
    started_at: Option<Instant>,
    ended_at: Option<Instant>,
    task: Option<AbortHandle>,
    /// Of the request that made it, so that the log says whose job it is.
    span: Span,
}

impl Jobs {
    pub(super) fn new(options: Options, worker: Worker, runners: Arc<Runners>, outcomes: Arc<Outcomes>) -> Arc<Self> {
        Arc::new(Self { options, worker, runners, outcomes, entries: Mutex::default(), latest: Latest::default() })
    }

    /// The memory that a suite's defaults are sized by.
    pub fn room(&self, owner: Owner) -> u64 {
        // The host is far slower than a GPU, so there the defaults are sized by time, and not by its memory.
        let hardware =
            if self.worker.device.attributes.is_some() { self.worker.device.total_bytes } else { HOST_ROOM_BYTES };
        hardware.min(self.worker.ledger.limit_for(owner, Pool::Device))
    }

    pub fn submit(self: &Arc<Self>, owner: Owner, suite: Suite, options: bench::Options) -> Result<Job> {
        let request = options.resolve(suite, self.room(owner)).map_err(Error::Invalid)?;
        self.runners.check_could_run(owner, request.needs(&self.worker.device))?;
        let mut entries = self.entries();
        let most = self.options.job_queue as usize;
        if entries.iter().filter(|entry| !entry.job.state.is_over()).count() >= most {
            return Err(Error::Busy(format!("{most} jobs are queued or running, which is the limit (--job-queue)")));
        }
        let job = Job {
            id: self.worker.instance.new_id("job"),
            benchmark: suite,
            options: request.settings,
            submitted_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            elapsed_seconds: None,
            state: JobState::Queued,
            progress: 0.0,
            result: None,
            error: None,
            owner: None,
        };
        entries.push_back(Entry {
            owner,
            job: job.clone(),
            result: None,
            started_at: None,
            ended_at: None,
            task: None,
            span: Span::current(),
        });
        self.advance(&mut entries);
        Ok(job)
    }

    pub fn get(&self, scope: Scope, id: &str) -> Result<Job> {
        Ok(self.find(&mut self.entries(), scope, id)?.with_result())
    }

    /// Oldest first, without their results.
    pub fn list(&self, scope: Scope) -> Vec<(Owner, Job)> {
        let entries = self.entries();
        entries.iter().filter(|entry| scope.includes(entry.owner)).map(|entry| (entry.owner, entry.summary())).collect()
    }

    /// Kills its runner, if it has one, and says whose job was stopped. A job that is over stays as it is.
    pub fn cancel(self: &Arc<Self>, scope: Scope, id: &str) -> Result<(Job, Option<Owner>)> {
        let mut entries = self.entries();
        let entry = self.find(&mut entries, scope, id)?;
        let stopped = (!entry.job.state.is_over()).then_some(entry.owner);
        if stopped.is_some() {
            self.outcomes.count("benchmark", "cancelled");
        }
        entry.cancel();
        let job = entry.with_result();
        self.advance(&mut entries);
        Ok((job, stopped))
    }

    pub fn cancel_all(&self) {
        self.entries().iter_mut().for_each(Entry::cancel);
    }

    fn find<'a>(&self, entries: &'a mut VecDeque<Entry>, scope: Scope, id: &str) -> Result<&'a mut Entry> {
        self.worker.instance.check(id)?;
        let unknown = Error::UnknownJob { id: excerpt(id), kept: self.options.kept_jobs };
        entries.iter_mut().find(|entry| entry.job.id == id && scope.includes(entry.owner)).ok_or(unknown)
    }

    /// Forgets each owner's oldest finished jobs, and starts the next job if none is running.
    fn advance(self: &Arc<Self>, entries: &mut VecDeque<Entry>) {
        let mut ended: HashMap<Owner, Vec<Instant>> = HashMap::new();
        for entry in entries.iter() {
            ended.entry(entry.owner).or_default().extend(entry.ended_at);
        }
        let later = |entry: &Entry, at: Instant| ended[&entry.owner].iter().filter(|&&other| other > at).count();
        entries.retain(|entry| entry.ended_at.is_none_or(|at| later(entry, at) < self.options.kept_jobs as usize));
        if let Some(next) =
            entries.iter_mut().find(|entry| !entry.job.state.is_over()).filter(|entry| entry.task.is_none())
        {
            next.job.state = JobState::Running;
            next.started_at = Some(Instant::now());
            let request = Request { suite: next.job.benchmark, settings: next.job.options.clone() };
            let run = self.clone().run(next.owner, next.job.id.clone(), request);
            next.task = Some(tokio::spawn(run.instrument(next.span.clone())).abort_handle());
        }
    }

    async fn run(self: Arc<Self>, owner: Owner, id: String, request: Request) {
        let defaults = bench::Options::default().resolve(request.suite, self.room(owner));
        let has_default_options = defaults.is_ok_and(|defaults| defaults.settings == request.settings);
        let suite = request.suite;
        let outcome = self.measure(owner, &id, request).await;
        self.outcomes.count("benchmark", if outcome.is_ok() { "done" } else { "failed" });
        match &outcome {
            Ok(result) => {
                log_result(&id, result);
                self.latest.keep(result, has_default_options);
            }
            Err(error) => tracing::warn!(job = id, %suite, error = error.to_string(), "a job failed"),
        }
        self.update(&id, |Entry { job, result, ended_at, .. }| {
            *ended_at = Some(Instant::now());
            match outcome {
                Ok(measured) => (job.state, job.progress, *result) = (JobState::Done, 1.0, Some(measured)),
                Err(error) => (job.state, job.error) = (JobState::Failed, Some(error.to_string())),
            }
        });
        self.advance(&mut self.entries());
    }

    async fn measure(&self, owner: Owner, id: &str, request: Request) -> Result<Box<BenchmarkResult>> {
        if let Some(skipped) = request.skipped(&self.worker.device) {
            return Ok(Box::new(skipped));
        }
        let launches_so_far = || self.worker.health.totals().launches;
        let mut launches_at_start = None;
        let progress = |done: f64| {
            launches_at_start.get_or_insert_with(launches_so_far);
            self.update(id, |entry| entry.job.progress = entry.job.progress.max(done));
        };
        let mut result = self.runners.measure(owner, request, progress).await?;
        let launches = launches_at_start.map_or(0, |at_start| launches_so_far() - at_start);
        if launches > 0 {
            result.doubt(format!("this service ran {launches} kernels for clients meanwhile, on the same memory"));
        }
        Ok(result)
    }

    fn update(&self, id: &str, change: impl FnOnce(&mut Entry)) {
        if let Some(entry) = self.entries().iter_mut().find(|entry| entry.job.id == id && !entry.job.state.is_over()) {
            change(entry);
        }
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Entry {
    fn summary(&self) -> Job {
        let elapsed = self.started_at.map(|start| self.ended_at.unwrap_or_else(Instant::now) - start);
        Job { elapsed_seconds: elapsed.map(|elapsed| elapsed.as_millis() as f64 / 1e3), ..self.job.clone() }
    }

    fn with_result(&self) -> Job {
        Job { result: self.result.clone(), ..self.summary() }
    }

    fn cancel(&mut self) {
        if !self.job.state.is_over() {
            self.job.state = JobState::Cancelled;
            self.ended_at = Some(Instant::now());
            self.task.iter().for_each(AbortHandle::abort);
        }
    }
}

/// A warning, if there is something for an operator to look into.
fn log_result(job: &str, result: &BenchmarkResult) {
    let (suite, backend, memory_errors) = (result.suite, result.backend, result.memory_errors());
    let verdict = result.verdict.map(tracing::field::display);
    let doubts = result.reasons.iter().flatten().filter(|reason| reason.verdict != Verdict::Pass);
    let doubts = Vec::from_iter(doubts.map(|reason| format!("{}: {}", reason.test, reason.detail)));
    let reasons = (!doubts.is_empty()).then(|| doubts.join("; "));
    if reasons.is_some() || memory_errors > Some(0) {
        tracing::warn!(job, %suite, %backend, verdict, reasons, memory_errors, "a job is done");
    } else {
        tracing::info!(job, %suite, %backend, verdict, memory_errors, "a job is done");
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Job {
    pub id: String,
    pub benchmark: Suite,
    /// The options in force, defaults included.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, f64>)]
    pub options: Settings,
    /// When it was asked for, as in RFC 3339.
    #[serde(default)]
    pub submitted_at: String,
    /// How long it has run, or ran. Null if it has not started.
    pub elapsed_seconds: Option<f64>,
    pub state: JobState,
    /// From 0 to 1.
    pub progress: f64,
    /// Null until it is done.
    pub result: Option<Box<BenchmarkResult>>,
    /// Why it failed.
    pub error: Option<String>,
    /// Only in an administrator's list: the name of the token that asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobState {
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

impl JobState {
    pub fn is_over(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Latest(Mutex<Vec<KeptResult>>);

#[derive(Clone)]
pub struct KeptResult {
    pub result: Arc<BenchmarkResult>,
    /// One of each is kept, so that a user's tiny run does not replace a figure that can be compared over time.
    pub has_default_options: bool,
    pub ended_at: SystemTime,
}

impl Latest {
    pub fn results(&self) -> Vec<KeptResult> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn keep(&self, result: &BenchmarkResult, has_default_options: bool) {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.retain(|old| (old.result.suite, old.has_default_options) != (result.suite, has_default_options));
        kept.push(KeptResult { result: Arc::new(result.clone()), has_default_options, ended_at: SystemTime::now() });
    }
}
