//! Running and exporting scenarios.

use std::sync::{Arc, OnceLock};

use axum::extract::{FromRequest, Request};
use axum::response::Response;
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::extract::{self, Charged, Query, Whole};
use super::problem::Problem;
use super::reply::{Json, typed};
use super::report::Report;
use super::report_parts::SourceSpan;
use super::{Result, Routes, Shared, State};
use crate::document::{self, Outline};
use crate::scenario::catalogue::Experiment;
use crate::scenario::{Format, Scenario, limits};
use crate::service::{ReadScenario, RunOptions};
use crate::toolchain::program::looks_like_cpp;

const WHERE_CPP_GOES: &str = "send a whole program to POST /programs";

pub fn routes() -> Routes {
    Routes::new().routes(routes!(run_scenario)).routes(routes!(export_scenario))
}

#[derive(Clone, Copy, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    /// Give the model's prediction even where there is a GPU.
    predict: Option<bool>,
    /// Add the model's picture of memory to each step, and one warp's addresses to each row of traffic. For a scenario
    /// that was sent, add its places in the text too: `source_spans`, and a problem's `line`.
    state: Option<bool>,
}

impl From<RunQuery> for RunOptions {
    fn from(query: RunQuery) -> Self {
        Self { predict: query.predict.unwrap_or(false), with_state: query.state.unwrap_or(false) }
    }
}

struct ScenarioText(Whole, Format);

impl FromRequest<Shared> for ScenarioText {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Shared) -> Result<Self> {
        let format = match extract::media_type(request.headers()) {
            label if label.ends_with("yaml") || label.ends_with("yml") => Format::Yaml,
            label if extract::is_json_type(&label) => Format::Json,
            label if extract::is_default_type(&label) || label == super::upload::RAW => Format::Either,
            label if label.starts_with("text/x-c") => {
                return Err(extract::unsupported_type(&label, &format!("JSON or YAML; {WHERE_CPP_GOES}")));
            }
            label => return Err(extract::unsupported_type(&label, "application/json or application/yaml")),
        };
        Ok(Self(Whole::read_within(app, request, (limits::TEXT.most, "for a scenario")).await?, format))
    }
}

impl ScenarioText {
    /// Reading also fills in `outline`, if there is one.
    fn reader(self, outline: Option<Arc<OnceLock<Outline>>>) -> ReadScenario {
        let text_bytes = self.0.bytes.len() as u32;
        let parse = Box::new(move || {
            let Self(body, format) = &self;
            if let Some(outline) = &outline {
                outline.get_or_init(|| Outline::new(&document::decode(&body.bytes).unwrap_or_default(), "source"));
            }
            Scenario::parse(&body.bytes, *format).map_err(|error| {
                let what = if Experiment::is_in(&body.bytes) {
                    "this is an experiment; send its `broken` or its `fixed` scenario, or give the file to `gpumem run`"
                        .into()
                } else if document::decode_source(&body.bytes).is_ok_and(|text| looks_like_cpp(&text)) {
                    format!("this is C++, and not a scenario; {WHERE_CPP_GOES}")
                } else {
                    return error;
                };
                document::Error::invalid("", what).into()
            })
        });
        ReadScenario { text_bytes, parse }
    }
}

/// Run a scenario
///
/// On a GPU it really runs, in a separate process. With none, the model predicts it. The answer is 200 whatever the
/// steps did.
#[utoipa::path(post, path = "/scenarios", tag = "scenarios", params(RunQuery),
    request_body(content((Scenario = "application/json"), (Scenario = "application/yaml"))),
    responses((status = 200, description = "What happened, why, and how to fix it.", body = Report))
)]
async fn run_scenario(
    app: State,
    charge: Charged,
    Query(query): Query<RunQuery>,
    text: ScenarioText,
) -> Result<Response> {
    let options = RunOptions::from(query);
    let outline = Arc::new(OnceLock::new());
    let read = text.reader(options.with_state.then(|| outline.clone()));
    let present = {
        let outline = outline.clone();
        move |report| {
            let mut report = Report::new(report, options.with_state);
            report.source_spans = outline.get().map(SourceSpan::all).filter(|spans| !spans.is_empty());
            Json(report).to_tight_bytes()
        }
    };
    match (app.service.scenarios.run(&charge, read, options, present).await, outline.get()) {
        (Ok(json), _) => Ok(typed("application/json", json)),
        (Err(error), Some(outline)) => Err(Problem::located(error, outline)),
        (Err(error), None) => Err(error.into()),
    }
}

/// Export a scenario as CUDA C++
#[utoipa::path(post, path = "/scenarios/cuda", tag = "scenarios",
    request_body(content((Scenario = "application/json"), (Scenario = "application/yaml"))),
    responses((status = 200, description = "A whole program, for nvcc.", body = String, content_type = "text/plain"))
)]
async fn export_scenario(app: State, charge: Charged, text: ScenarioText) -> Result<Response> {
    Ok(typed("text/plain; charset=utf-8", app.service.scenarios.export(&charge, text.reader(None)).await?))
}
