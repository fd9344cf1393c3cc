//! A user's own kernel on their buffers.

use axum::extract::Request;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::extract::{Charged, Whole};
use super::reply::{Json, typed};
use super::report::{Finding, SourceReport};
use super::report_parts::{Checked, CheckedOn, Lines, Traffic};
use super::{Result, Routes, State};
use crate::backend::BackendName;
use crate::explain::TrafficRow;
use crate::scenario::{Outcome, custom, limits};
use crate::service::{CustomReport, Observed};
use crate::toolchain::FILE_NAME;
use crate::units::{median, microseconds};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(run_custom_kernel))
}

#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
struct CustomRun {
    kernel: String,
    backend: BackendName,
    /// Whether the buffers now hold its results. If not, they are all as they were, and `notes` says why.
    applied: bool,
    /// The buffers that were replaced: those passed through pointers that are not `const`.
    updated: Vec<String>,
    /// Only if it ran on a GPU: `ok`, `cuda_error` or `timeout`.
    outcome: Option<Outcome>,
    /// Only with `cuda_error`: the driver's name for it.
    error: Option<String>,
    findings: Vec<Finding>,
    /// What each line asked of global and shared memory, over all the launches that were emulated. Of one that was
    /// checked on the GPU, it is only a sample.
    traffic: Vec<Traffic>,
    /// `all`, or `part` if a check lapsed anywhere. `notes` then says why, and its results are not applied.
    checked: Checked,
    checked_on: CheckedOn,
    /// What it printed.
    output: String,
    /// Only from a GPU: the time between device events, or with `repeat` the median.
    elapsed_us: Option<f64>,
    /// Only from a GPU, with `repeat`: the time of each launch.
    samples_us: Option<Vec<f64>>,
    source: SourceReport,
    notes: Vec<String>,
}

/// Run your own kernel on buffers
///
/// It needs `--allow-kernel-source`. The kernel runs in a confined process, on copies. The buffers take its results only
/// if it was wholly checked, ended well with no error finding, and nobody wrote them meanwhile. The answer is 200 whatever the kernel did.
#[utoipa::path(post, path = "/kernels/custom", tag = "kernels", request_body = custom::Request, responses(
    (status = 200, description = "Whether its results were kept, and what was found.", body = CustomRun)
))]
async fn run_custom_kernel(app: State, charge: Charged, request: Request) -> Result<Response> {
    let body = Whole::json_within(&app, request, (limits::TEXT.most, "for a custom kernel")).await?;
    let request: custom::Request = body.parse(&app, |object| Ok(object.read()?)).await?;
    let (kernel, is_repeated, backend) = (request.kernel.clone(), request.repeat.is_some(), app.worker.device.backend);
    let report = app.service.custom.run(&charge, request).await?;
    // The buffers may have changed, so this reply cannot be refused.
    let reply = move |_: &_| Json(CustomRun::new(kernel, backend, is_repeated, report)).to_tight_bytes();
    Ok(typed("application/json", app.computer.run_prepaid(&charge, reply).await))
}

impl CustomRun {
    fn new(kernel: String, backend: BackendName, is_repeated: bool, report: CustomReport) -> Self {
        let CustomReport { verdict, mut source, observed, applied } = report;
        let text = std::mem::take(&mut source.text);
        let (lines, mut emulated) = (Lines::new(FILE_NAME, &text), verdict.emulated);
        emulated.notes.extend(applied.as_ref().err().map(|why| format!("No buffer was changed: {why}.")));
        let samples = if let Some(Observed::Ended(samples)) = &observed { Some(samples) } else { None };
        Self {
            kernel,
            backend,
            applied: applied.is_ok(),
            updated: applied.unwrap_or_default(),
            outcome: observed.as_ref().map(Observed::outcome),
            findings: verdict.findings.into_iter().map(|finding| Finding::new(finding, &lines)).collect(),
            traffic: emulated.traffic.into_iter().map(|row| lines.traffic(TrafficRow { worst: None, ..row })).collect(),
            checked: Checked::new(emulated.is_wholly_checked),
            checked_on: CheckedOn::new(verdict.has_used_gpu),
            output: emulated.output,
            elapsed_us: samples.map(|samples| microseconds(median(samples))),
            samples_us: samples
                .filter(|_| is_repeated)
                .map(|samples| samples.iter().copied().map(microseconds).collect()),
            error: if let Some(Observed::Failed(error)) = observed { Some(error) } else { None },
            source: source.into(),
            notes: emulated.notes,
        }
    }
}
