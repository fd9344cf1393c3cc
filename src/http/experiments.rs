//! The catalogue of experiments.

use axum::extract::Path;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Charged, Query};
use super::problem::Code;
use super::reply::Json;
use super::report::Report;
use super::scenarios::RunQuery;
use super::{Result, Routes, State};
use crate::scenario::Scenario;
use crate::scenario::catalogue::{self, Listing, Pair};
use crate::service::RunOptions;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_experiments))
        .routes(routes!(get_experiment))
        .routes(routes!(get_experiment_programs))
        .routes(routes!(run_experiment))
}

#[derive(Serialize, ToSchema)]
struct ExperimentSummary {
    name: &'static str,
    title: &'static str,
    question: &'static str,
    /// A heading to group it under.
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<&'static str>,
    /// What a learner who has made its mistake sees.
    symptoms: &'static [String],
}

#[derive(Serialize, ToSchema)]
struct ExperimentList {
    experiments: Vec<ExperimentSummary>,
}

// The first release's command line refuses any further field here.
#[derive(Serialize, ToSchema)]
struct Experiment {
    name: &'static str,
    title: &'static str,
    /// As a learner would ask it.
    question: &'static str,
    explanation: &'static str,
    #[schema(value_type = Scenario)]
    broken: &'static RawValue,
    #[schema(value_type = Scenario)]
    fixed: &'static RawValue,
}

/// Both are absent if the experiment has no programs.
#[serde_with::skip_serializing_none]
#[derive(Serialize, ToSchema)]
struct ExperimentPrograms {
    broken: Option<&'static Listing>,
    fixed: Option<&'static Listing>,
}

#[derive(Serialize, ToSchema)]
struct ExperimentRun {
    broken: Report,
    fixed: Report,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    /// A symptom, an error or a function, in your own words. Only the experiments that fit are listed, best first.
    search: Option<String>,
}

/// List the experiments
#[utoipa::path(get, path = "/experiments", tag = "scenarios", params(ListQuery), responses(
    (status = 200, description = "The catalogue.", body = ExperimentList)
))]
async fn list_experiments(app: State, Query(query): Query<ListQuery>) -> Json<ExperimentList> {
    let catalogue = &app.service.catalogue;
    let found = query.search.map_or_else(|| catalogue.experiments().into(), |words| catalogue.search(&words));
    let summary = |it: &&'static catalogue::Experiment| ExperimentSummary {
        name: &it.name,
        title: &it.title,
        question: &it.question,
        topic: it.topic.as_deref(),
        symptoms: &it.symptoms,
    };
    Json(ExperimentList { experiments: found.iter().map(summary).collect() })
}

/// Read an experiment
#[utoipa::path(get, path = "/experiments/{name}", tag = "scenarios", responses((status = 200, description = "The experiment.", body = Experiment)))]
async fn get_experiment(app: State, Path(name): Path<String>) -> Result<Json<Experiment>> {
    let catalogue::Experiment { name, title, question, explanation, scenarios, .. } = find(&app, &name)?;
    Ok(Json(Experiment { name, title, question, explanation, broken: &scenarios.broken, fixed: &scenarios.fixed }))
}

/// Read an experiment as CUDA programs
#[utoipa::path(get, path = "/experiments/{name}/programs", tag = "scenarios", responses(
    (status = 200, description = "Each half as a person would write it.", body = ExperimentPrograms)
))]
async fn get_experiment_programs(app: State, Path(name): Path<String>) -> Result<Json<ExperimentPrograms>> {
    let (broken, fixed) = find(&app, &name)?.programs.as_ref().map(|Pair { broken, fixed }| (broken, fixed)).unzip();
    Ok(Json(ExperimentPrograms { broken, fixed }))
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
    let Pair { broken, fixed } = &find(&app, &name)?.scenarios;
    let options = RunOptions::from(query);
    let run = |json: &'static RawValue| app.service.scenarios.run_catalogued(&charge, json.get(), options);
    let (broken, fixed) = tokio::try_join!(run(broken), run(fixed))?;
    let [broken, fixed] = [broken, fixed].map(|report| Report::new(report, options.with_state));
    Ok(Json(ExperimentRun { broken, fixed }))
}

fn find(app: &State, name: &str) -> Result<&'static catalogue::Experiment> {
    app.service.catalogue.find(name).map_err(|detail| Code::UnknownExperiment.because(detail))
}
