//! Prometheus metrics, read from what other parts publish. Benchmarks' figures are in base units. Owners' names come
//! from the operator's tokens, so a client cannot make new series.

use std::sync::atomic::AtomicU64;
use std::time::UNIX_EPOCH;

use axum::response::Response;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use strum::VariantArray;
use utoipa_axum::routes;

use super::app::Labels;
use super::extract::Reach;
use super::owners::{Holdings, holdings};
use super::reply::typed;
use super::{App, Routes, State};
use crate::bench::result::Verdict;
use crate::engine::{Pool, Scope};
use crate::service::KeptResult;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_metrics))
}

/// Metrics, for Prometheus
///
/// Of the series by owner, a user's token gets only its own.
#[utoipa::path(get, path = "/metrics", tag = "service", responses(
    (status = 200, description = "The metrics.", body = String, content_type = "application/openmetrics-text")
))]
async fn get_metrics(app: State, reach: Reach) -> Response {
    let (mut registry, mut text) = (of_the_server(&app), String::new());
    register_owners(&mut registry, &app, *reach);
    register_benchmarks(&mut registry, &app.service.jobs.latest.results());
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string cannot fail");
    typed("application/openmetrics-text; version=1.0.0; charset=utf-8", text)
}

fn of_the_server(app: &App) -> Registry {
    let (mut registry, health, ledger) = (Registry::with_prefix("gpumem"), &app.worker.health, &app.worker.ledger);
    registry.register("requests", "Requests answered", app.metrics.requests.clone());
    registry.register("request_seconds", "Time to the start of each reply", app.metrics.durations.clone());
    registry.register(
        "ready",
        "Whether /health/ready is 200",
        ConstGauge::new(i64::from(super::system::check_ready(app).is_ok())),
    );
    registry.register(
        "queue_length",
        "Commands waiting for the worker",
        ConstGauge::new(app.worker.queue_length() as i64),
    );
    let in_flight = ConstGauge::new(app.budget.used_bytes() as i64);
    registry.register("in_flight_bytes", "What requests hold of --queue-bytes", in_flight);
    let totals = health.totals();
    registry.register("commands", "Commands that the worker took", ConstCounter::new(totals.commands));
    registry.register("queue_seconds", "Time that they waited", ConstCounter::new(totals.queue_time.as_secs_f64()));
    registry.register("launches", "Built-in kernels run", ConstCounter::new(totals.launches));
    registry.register("device_seconds", "Time that they ran", ConstCounter::new(totals.device_time.as_secs_f64()));

    let [used, peak, limit]: [Family<Labels<1>, Gauge>; 3] = Default::default();
    for &pool in Pool::VARIANTS.iter().filter(|&&pool| pool != Pool::Buffers) {
        let (labels, gauge) = ([("kind", pool.to_string())], ledger.gauge(pool));
        used.get_or_create(&labels).set(gauge.used() as i64);
        peak.get_or_create(&labels).set(gauge.peak() as i64);
        // Staging and contexts have no limit.
        if let Ok(bytes) = i64::try_from(gauge.limit) {
            limit.get_or_create(&labels).set(bytes);
        }
    }
    registry.register("memory_bytes", "Memory held now", used);
    registry.register("memory_peak_bytes", "The most memory held", peak);
    registry.register("memory_limit_bytes", "The most memory that may be held", limit);
    let buffers = ledger.gauge(Pool::Buffers);
    registry.register("buffers", "Buffers alive", ConstGauge::new(buffers.used() as i64));
    registry.register("buffers_limit", "The most buffers that may be alive", ConstGauge::new(buffers.limit as f64));

    let outcomes = Family::<Labels<2>, Counter>::default();
    for ((work, outcome), count) in app.service.outcomes.counts() {
        outcomes.get_or_create(&[("work", work.into()), ("outcome", outcome.into())]).inc_by(count);
    }
    registry.register("runner_outcomes", "How scenarios, programs, compiles, builds and benchmarks ended", outcomes);
    registry
}

type Figures = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;

/// `results` are oldest first.
fn register_benchmarks(registry: &mut Registry, results: &[KeptResult]) {
    let [rates, latencies, errors, warnings, times]: [Figures; 5] = Default::default();
    for kept @ KeptResult { result, has_default_options, .. } in results.iter().filter(|it| it.result.skipped.is_none())
    {
        let options = if *has_default_options { "default" } else { "custom" };
        let run =
            [("suite", result.suite.to_string()), ("backend", result.backend.to_string()), ("options", options.into())];
        let set = |figures: &Figures, label: Option<(&'static str, &str)>, value: f64| {
            let labels = run.iter().cloned().chain(label.map(|(name, text)| (name, text.to_owned())));
            figures.get_or_create(&labels.collect()).set(value);
        };
        for (figure, measurement) in result.headline_rates() {
            set(&rates, Some(("figure", figure)), (measurement.median * 1e9).round());
        }
        for level in result.levels.iter().flatten() {
            set(&latencies, Some(("level", &level.name)), level.latency_ns / 1e9);
        }
        if let Some(count) = result.memory_errors() {
            set(&errors, None, count as f64);
        }
        set(&warnings, None, result.warnings.len() as f64);
        set(&times, None, unix_seconds(kept) as f64);
    }
    registry.register("benchmark_bytes_per_second", "The median rates in a suite's latest result", rates);
    registry.register("benchmark_latency_seconds", "The time of one load from each level", latencies);
    registry.register("benchmark_memory_errors", "Wrong words, other than those planted on purpose", errors);
    registry.register("benchmark_warnings", "Reasons that the result gives to doubt these figures", warnings);
    registry.register("benchmark_timestamp_seconds", "When it ended", times);

    if let Some((verdict, check)) = results.iter().rev().find_map(|kept| Some((kept.result.verdict?, kept))) {
        let verdicts = Family::<Labels<1>, Gauge>::default();
        for other in [Verdict::Pass, Verdict::Inconclusive, Verdict::Fail] {
            verdicts.get_or_create(&[("verdict", other.to_string())]).set((other == verdict).into());
        }
        registry.register("last_check", "1 for the verdict of the last `check`", verdicts);
        registry.register("last_check_timestamp_seconds", "When it ended", ConstGauge::new(unix_seconds(check) as i64));
    }
}

fn unix_seconds(kept: &KeptResult) -> u64 {
    kept.ended_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

const KINDS: [Pool; 6] = [Pool::Total, Pool::Device, Pool::Managed, Pool::Pinned, Pool::Heap, Pool::Host];

fn register_owners(registry: &mut Registry, app: &App, scope: Scope) {
    let ledger = &app.worker.ledger;
    let limit_for = |owner, pool| i64::try_from(ledger.limit_for(owner, pool)).unwrap_or(i64::MAX);
    let [bytes, most_bytes]: [Family<Labels<2>, Gauge>; 2] = Default::default();
    let [alive, most_alive, unfinished]: [Family<Labels<1>, Gauge>; 3] = Default::default();
    for Holdings { owner, name, buffers, jobs, .. } in holdings(app, scope) {
        for pool in KINDS {
            let labels = [("owner", name.clone()), ("kind", pool.to_string())];
            bytes.get_or_create(&labels).set(ledger.account(owner).gauge(pool).used() as i64);
            most_bytes.get_or_create(&labels).set(limit_for(owner, pool));
        }
        let labels = [("owner", name)];
        alive.get_or_create(&labels).set(buffers as i64);
        most_alive.get_or_create(&labels).set(limit_for(owner, Pool::Buffers));
        unfinished.get_or_create(&labels).set(jobs as i64);
    }
    registry.register("owner_memory_bytes", "Memory that each owner holds now", bytes);
    registry.register("owner_memory_limit_bytes", "The most that it could hold, were it alone", most_bytes);
    registry.register("owner_buffers", "Each owner's buffers", alive);
    registry.register("owner_buffers_limit", "The most that it could have, were it alone", most_alive);
    registry.register("owner_jobs", "Each owner's jobs that are queued or running", unfinished);
}
