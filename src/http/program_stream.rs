//! A program's reply as lines of JSON, sent while it runs: its id, its progress, and at last its report.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderValue;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::task::JoinHandle;
use tracing::Instrument;
use utoipa::ToSchema;

use super::offload::compute;
use super::problem::{Code, Problem};
use super::program_report::ProgramReport;
use super::reply::{Json, typed};
use super::{Result, Shared};
use crate::runner::Stage;
use crate::service::{Admitted, Charge, RunOptions};

/// A line goes out this often even if nothing has changed, so that no proxy takes the connection for idle.
const PERIOD: Duration = Duration::from_millis(250);

/// One line. The first is `run`, and the last is `report` or `problem`.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProgramEvent {
    /// Its id, for `DELETE /programs/runs/{id}`.
    Run(String),
    Progress(ProgramProgress),
    Report(Box<ProgramReport>),
    /// What would otherwise have been the reply, such as a `compile_error`.
    Problem(Problem),
}

/// Of the emulated run. All but `stage` come once a kernel has run for a moment.
#[serde_with::skip_serializing_none]
#[derive(Default, Serialize, ToSchema)]
pub struct ProgramProgress {
    /// `building`, `waiting` or `running`.
    stage: &'static str,
    /// That of the latest launch.
    kernel: Option<String>,
    launches: Option<u64>,
    /// Of the latest launch's `blocks`.
    blocks_done: Option<u64>,
    blocks: Option<u64>,
    /// So far, of `--emulator-instructions`.
    instructions: Option<u64>,
}

/// The run is a task of its own, since its limits must be watched even while the client takes nothing.
struct Running {
    last_line: JoinHandle<Vec<u8>>,
    _charge: Charge,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.last_line.abort();
    }
}

pub fn reply(app: Shared, charge: Charge, admitted: Admitted, options: RunOptions) -> Response {
    let (first, control) = (line(ProgramEvent::Run(admitted.id.clone())), admitted.control.clone());
    let own_charge = charge.clone();
    let work = async move { run(&app, &own_charge, admitted, options).await.unwrap_or_else(problem) };
    let running = Running { last_line: tokio::spawn(work.in_current_span()), _charge: charge };
    let rest = stream::unfold((running, control, false), async |(mut running, control, has_ended)| {
        if has_ended {
            return None;
        }
        let (line, has_ended) = match tokio::time::timeout(PERIOD, &mut running.last_line).await {
            Ok(last) => (last.unwrap_or_else(|error| problem(Code::Internal.because(error))), true),
            Err(_) => (line(ProgramEvent::Progress(control.stage().into())), false),
        };
        Some((line, (running, control, has_ended)))
    });
    let lines = stream::iter([first]).chain(rest).map(|line| Ok::<_, Infallible>(Bytes::from(line)));
    let mut response = typed("application/x-ndjson", Body::from_stream(lines));
    // nginx would otherwise hold the lines back.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

async fn run(app: &Shared, charge: &Charge, admitted: Admitted, options: RunOptions) -> Result<Vec<u8>> {
    let report = app.service.programs.run(charge, admitted, options).await?;
    // Only formatting it shows how long it is.
    let last = compute((app, charge), usize::MAX, || line(ProgramEvent::Report(Box::new(report.into())))).await?;
    charge.keep_only_reply(last.len() as u64)?;
    Ok(last)
}

fn line(event: ProgramEvent) -> Vec<u8> {
    Json(event).to_tight_bytes()
}

fn problem(problem: Problem) -> Vec<u8> {
    line(ProgramEvent::Problem(problem))
}

impl From<Stage> for ProgramProgress {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::Building => Self { stage: "building", ..Self::default() },
            Stage::Waiting => Self { stage: "waiting", ..Self::default() },
            Stage::Running(None) => Self { stage: "running", ..Self::default() },
            Stage::Running(Some(progress)) => Self {
                stage: "running",
                kernel: progress.kernel,
                launches: Some(progress.launches),
                blocks_done: Some(progress.blocks_done),
                blocks: Some(progress.blocks),
                instructions: Some(progress.instructions),
            },
        }
    }
}
