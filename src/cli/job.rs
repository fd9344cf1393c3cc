//! Following a benchmark job to its end: its progress bar, its cancelling on a signal, and its exit code.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Map, Value};

use super::Failure;
use super::client::{self, Client};
use super::interrupt::is_interrupted;
use super::terminal::Exit;
use crate::bench::result::Verdict;
use crate::bench::{BenchmarkResult, Suite};
use crate::service::Job;

const POLL_TIME: Duration = Duration::from_millis(100);
/// The routes of jobs never wait for the GPU, so a server that takes longer is stuck.
const REPLY_TIME: Duration = Duration::from_secs(20);
const RETRY_TIME: Duration = Duration::from_secs(1);

pub struct Finished {
    pub job: Job,
    /// The job as the server wrote it.
    pub json: String,
}

pub fn run(client: &Client, suite: Suite, options: &Map<String, Value>, label: &str) -> Result<Finished, Failure> {
    let client = client.waiting_at_most(REPLY_TIME);
    let mut json = client.post(&format!("/benchmarks/{suite}"), &serde_json::to_vec(options)?)?;
    // It draws on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("{msg} {bar:30} {pos}% {elapsed}")?;
    let bar = ProgressBar::new(100).with_style(style).with_finish(ProgressFinish::AndClear);
    loop {
        let job: Job = client::parse(&json)?;
        if job.state.is_over() {
            return Ok(Finished { job, json });
        }
        bar.set_message(format!("{label}: {}", job.state));
        bar.set_position((job.progress * 100.0) as u64);
        std::thread::sleep(POLL_TIME);
        let path = format!("/jobs/{}", job.id);
        let ask = || if is_interrupted() { client.delete(&path) } else { client.get(&path) };
        // The job goes on whether or not a proxy drops one poll.
        json = ask().or_else(|_| {
            std::thread::sleep(RETRY_TIME);
            ask()
        })?;
    }
}

impl Finished {
    pub fn result(&self) -> Result<&BenchmarkResult, Failure> {
        let Job { result, error, state, .. } = &self.job;
        result.as_deref().ok_or_else(|| error.clone().unwrap_or_else(|| format!("the job was {state}")).into())
    }
}

pub fn judge(result: &BenchmarkResult) -> Exit {
    match result.verdict {
        _ if result.has_wrong_data() => Exit::Bad,
        Some(Verdict::Fail) => Exit::Bad,
        Some(Verdict::Inconclusive) => Exit::Inconclusive,
        _ if result.skipped.is_some() => Exit::Inconclusive,
        _ => Exit::Fine,
    }
}
