//! Follows one program's run to its report: shows its progress on a terminal, and stops it after Ctrl-C.

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::cli::Failure;
use crate::cli::client::{self, Client, REPLY_TIME};
use crate::cli::compiler::Refusal;
use crate::cli::inert::inert;
use crate::cli::interrupt::is_interrupted;

const POLL_TIME: Duration = Duration::from_millis(50);
/// A server reports within seconds of being asked to stop.
const STOPPING_TIME: Duration = Duration::from_secs(20);

/// One line of the reply. A newer server may send kinds that are not here.
#[derive(Deserialize)]
struct Event<'a> {
    run: Option<String>,
    progress: Option<Progress>,
    #[serde(borrow)]
    report: Option<&'a RawValue>,
    #[serde(borrow)]
    problem: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Progress {
    stage: String,
    kernel: Option<String>,
    launches: u64,
    blocks_done: u64,
    blocks: u64,
}

/// Gives the report as the server wrote it. However long the run takes, only silence from the server is a failure.
pub fn run(
    client: &Client,
    request: Vec<u8>,
    predict: bool,
    label: &str,
    bars: &MultiProgress,
) -> Result<String, Failure> {
    let lines = client.post_for_lines(format!("/programs?predict={predict}&progress=true"), request);
    // It draws on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("{elapsed:>4} {wide_msg}")?;
    let bar = bars.add(ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear));
    let (mut run, mut last_heard, mut stopped_at) = (None::<String>, Instant::now(), None);
    loop {
        if is_interrupted() {
            if let Some(id) = run.take() {
                let path = format!("/programs/runs/{}", utf8_percent_encode(&id, NON_ALPHANUMERIC));
                client.waiting_at_most(STOPPING_TIME).delete(&path)?;
            }
            if stopped_at.get_or_insert_with(Instant::now).elapsed() > STOPPING_TIME {
                return Err("it was interrupted, and the server did not report".into());
            }
        }
        let line = match lines.recv_timeout(POLL_TIME) {
            Ok(line) => line?,
            Err(RecvTimeoutError::Timeout) if last_heard.elapsed() < REPLY_TIME => continue,
            Err(RecvTimeoutError::Timeout) => {
                return Err(format!("the server has been silent for {REPLY_TIME:?}").into());
            }
            Err(RecvTimeoutError::Disconnected) => return Err("the server's reply ended with no report".into()),
        };
        last_heard = Instant::now();
        let event: Event = client::parse(&line)?;
        if let Some(report) = event.report {
            return Ok(report.get().into());
        } else if let Some(problem) = event.problem {
            return Err(Refusal { json: problem.get().into(), ..client::parse(problem.get())? }.into());
        } else if let Some(progress) = event.progress {
            let doing = if is_interrupted() { "stopping".into() } else { progress.in_words() };
            bar.set_message(inert(&format!("{label}: {doing}")).replace('\n', " "));
        }
        run = run.or(event.run);
    }
}

impl Progress {
    fn in_words(self) -> String {
        let Self { stage, kernel, launches, blocks_done, blocks } = self;
        let Some(kernel) = kernel else { return stage };
        let percent = u128::from(blocks_done) * 100 / u128::from(blocks.max(1));
        format!("launch {launches}, {percent}% of {blocks} blocks, `{kernel}`")
    }
}
