//! Running and exporting scenarios, and the catalogue of experiments.

use axum::extract::{FromRequest, Path, Request};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{self, Charged, Query, Whole};
use super::problem::{Code, Problem};
use super::reply::{Json, typed};
use super::report::Report;
use super::{Result, Routes, Shared, State};
use crate::document;
use crate::scenario::catalogue::{self, Experiment};
use crate::scenario::{Format, Scenario, limits};
use crate::service::{ReadScenario, RunOptions};
use crate::toolchain::program::looks_like_cpp;

const WHERE_CPP_GOES: &str = "send a whole program to POST /programs";

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(run_scenario))
        .routes(routes!(export_scenario))
        .routes(routes!(list_experiments))
        .routes(routes!(get_experiment))
        .routes(routes!(run_experiment))
}

#[derive(Clone, Copy, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RunQuery {
    /// Give the model's prediction even where there is a GPU.
    predict: Option<bool>,
    /// Add the model's picture of memory to each step, or to each of a program's calls.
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
    fn reader(self) -> ReadScenario {
        Box::new(move || {
            let Self(body, format) = &self;
            Scenario::parse(&body.bytes, *format).map_err(|error| {
                if !looks_like_cpp(&encoding_rs::UTF_8.decode(&body.bytes).0) {
                    return error;
                }
                document::Error::invalid("", format!("this is C++, and not a scenario; {WHERE_CPP_GOES}")).into()
            })
        })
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
    let present = move |report| Json(Report::new(report, options.with_state)).to_tight_bytes();
    Ok(typed("application/json", app.service.scenarios.run(&charge, text.reader(), options, present).await?))
}

/// Export a scenario as CUDA C++
#[utoipa::path(post, path = "/scenarios/cuda", tag = "scenarios",
    request_body(content((Scenario = "application/json"), (Scenario = "application/yaml"))),
    responses((status = 200, description = "A whole program, for nvcc.", body = String, content_type = "text/plain"))
)]
async fn export_scenario(app: State, charge: Charged, text: ScenarioText) -> Result<Response> {
    Ok(typed("text/plain; charset=utf-8", app.service.scenarios.export(&charge, text.reader()).await?))
}

#[derive(Serialize, ToSchema)]
struct ExperimentSummary {
    name: &'static str,
    title: &'static str,
    question: &'static str,
}

#[derive(Serialize, ToSchema)]
struct ExperimentList {
    experiments: Vec<ExperimentSummary>,
}

#[derive(Serialize, ToSchema)]
struct ExperimentRun {
    broken: Report,
    fixed: Report,
}

/// List the experiments
#[utoipa::path(get, path = "/experiments", tag = "scenarios", responses((status = 200, description = "The catalogue.", body = ExperimentList)))]
async fn list_experiments() -> Json<ExperimentList> {
    let summary =
        |Experiment { name, title, question, .. }: &'static Experiment| ExperimentSummary { name, title, question };
    Json(ExperimentList { experiments: catalogue::experiments().iter().map(summary).collect() })
}

/// Read an experiment
#[utoipa::path(get, path = "/experiments/{name}", tag = "scenarios", responses((status = 200, description = "The experiment.", body = Experiment)))]
async fn get_experiment(Path(name): Path<String>) -> Result<Json<&'static Experiment>> {
    find(&name).map(Json)
}

/// Run an experiment, broken and fixed
#[utoipa::path(post, path = "/experiments/{name}/run", tag = "scenarios", params(RunQuery), responses(
    (status = 200, description = "Both reports.", body = ExperimentRun)
))]
async fn run_experiment(
    app: State,
    charge: Charged,
    Path(name): Path<String>,
    Query(query): Query<RunQuery>,
) -> Result<Json<ExperimentRun>> {
    let experiment = find(&name)?;
    let options = RunOptions::from(query);
    let run = |json: &'static RawValue| app.service.scenarios.run_catalogued(&charge, json.get(), options);
    let (broken, fixed) = tokio::try_join!(run(&experiment.broken), run(&experiment.fixed))?;
    let [broken, fixed] = [broken, fixed].map(|report| Report::new(report, options.with_state));
    Ok(Json(ExperimentRun { broken, fixed }))
}

fn find(name: &str) -> Result<&'static Experiment> {
    catalogue::find(name).map_err(|detail| Code::UnknownExperiment.because(detail))
}
