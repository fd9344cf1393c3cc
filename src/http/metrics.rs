//! Prometheus metrics. Only requests are counted here; the rest is read from what other parts publish.

use std::time::Instant;

use axum::extract::{MatchedPath, Request};
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use strum::VariantArray;
use utoipa_axum::routes;

use super::reply::typed;
use super::requests::Labels;
use super::{App, Routes, State};
use crate::bench::result::Verdict;
use crate::engine::Pool;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_metrics))
}

pub async fn count(app: State, request: Request, next: Next) -> Response {
    // Only the server's own words become labels, so a client cannot make new series.
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let method =
        ["GET", "POST", "PUT", "DELETE"].into_iter().find(|method| request.method() == method).unwrap_or("other");
    let start = Instant::now();
    let response = next.run(request).await;
    app.metrics.durations.observe(start.elapsed().as_secs_f64());
    let labels = [("route", route), ("method", method.into()), ("status", response.status().as_str().into())];
    app.metrics.requests.get_or_create(&labels).inc();
    response
}

/// Metrics, for Prometheus
#[utoipa::path(get, path = "/metrics", tag = "service", responses(
    (status = 200, description = "The metrics.", body = String, content_type = "application/openmetrics-text")
))]
async fn get_metrics(app: State) -> Response {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &snapshot(&app)).expect("writing to a string cannot fail");
    typed("application/openmetrics-text; version=1.0.0; charset=utf-8", text)
}

fn snapshot(app: &App) -> Registry {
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

    let (used, peak): (Family<Labels<1>, Gauge>, Family<Labels<1>, Gauge>) = Default::default();
    for &pool in Pool::VARIANTS.iter().filter(|&&pool| pool != Pool::Buffers) {
        used.get_or_create(&[("kind", pool.to_string())]).set(ledger.gauge(pool).used() as i64);
        peak.get_or_create(&[("kind", pool.to_string())]).set(ledger.gauge(pool).peak() as i64);
    }
    registry.register("memory_bytes", "Memory held now", used);
    registry.register("memory_peak_bytes", "The most memory held", peak);
    registry.register("buffers", "Buffers alive", ConstGauge::new(ledger.gauge(Pool::Buffers).used() as i64));

    let outcomes = Family::<Labels<2>, Counter>::default();
    for ((work, outcome), count) in app.service.outcomes.counts() {
        outcomes.get_or_create(&[("work", work.into()), ("outcome", outcome.into())]).inc_by(count);
    }
    registry.register("runner_outcomes", "How scenarios, programs, compiles, builds and benchmarks ended", outcomes);
    if let Some((verdict, unix_seconds)) = app.service.jobs.last_check() {
        let verdicts = Family::<Labels<1>, Gauge>::default();
        for other in [Verdict::Pass, Verdict::Inconclusive, Verdict::Fail] {
            verdicts.get_or_create(&[("verdict", other.to_string())]).set((other == verdict).into());
        }
        registry.register("last_check", "1 for the verdict of the last `check`", verdicts);
        registry.register("last_check_timestamp_seconds", "When it ended", ConstGauge::new(unix_seconds as i64));
    }
    registry
}
