//! What every handler shares: the service, the limits on requests, and the count of requests that `metrics` publishes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request};
use axum::middleware::Next;
use axum::response::Response;
use clap::value_parser;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use utoipa_axum::router::OpenApiRouter;

use super::access::Access;
use super::connections::MAX_EXTRA;
use crate::runner::Turns;
use crate::service::{Computer, RequestBudget, Service};
use crate::units::{parse_seconds, parse_size};
use crate::worker::Worker;

pub struct App {
    pub(super) worker: Worker,
    pub(super) service: Arc<Service>,
    pub(super) access: Arc<Access>,
    pub(super) limits: Limits,
    pub(super) budget: Arc<RequestBudget>,
    /// For parsing arrays and formatting replies.
    pub(super) computer: Computer,
    /// Users' requests under way, where there are several users to share them.
    pub(super) requests: Turns,
    pub(super) metrics: Metrics,
}

pub(super) type Shared = Arc<App>;
pub(super) type State = axum::extract::State<Shared>;
pub(super) type Routes = OpenApiRouter<Shared>;

impl App {
    pub fn new(worker: Worker, service: Arc<Service>, access: Arc<Access>, limits: Limits) -> Arc<Self> {
        let (users, cores) = (access.users(), std::thread::available_parallelism().map_or(1, |it| it.get() as u32));
        let most_requests = limits.queue_depth.min(limits.max_connections);
        Arc::new(Self {
            worker,
            service,
            access,
            budget: RequestBudget::new(limits.queue_bytes, users.clone()),
            computer: Computer::new(cores.clamp(2, 8), users.clone()),
            requests: Turns::new(most_requests, users),
            metrics: Default::default(),
            limits,
        })
    }
}

/// For connections that are being closed or refused, and for the driver's files and the runners' pipes.
const RESERVED_FILES: u64 = 2 * MAX_EXTRA as u64 + 256;

#[derive(clap::Args, Clone)]
pub struct Limits {
    /// Commands that may wait for the worker
    #[arg(long, env = "GPUMEM_QUEUE_DEPTH", default_value_t = 1024, value_parser = value_parser!(u32).range(1..), value_name = "N")]
    pub queue_depth: u32,
    /// Bytes that requests and replies in flight may hold together
    #[arg(long, env = "GPUMEM_QUEUE_BYTES", default_value = "1GiB", value_parser = parse_size, value_name = "SIZE")]
    pub queue_bytes: u64,
    /// The largest JSON body
    #[arg(long, env = "GPUMEM_MAX_BODY", default_value = "256MiB", value_parser = parse_size, value_name = "SIZE")]
    pub max_body: u64,
    /// Connections open at once
    #[arg(long, env = "GPUMEM_MAX_CONNECTIONS", default_value_t = 2048, value_parser = value_parser!(u32).range(1..), value_name = "N")]
    pub max_connections: u32,
    /// Seconds to send a request's headers, which is also how long an idle connection is kept
    #[arg(long, env = "GPUMEM_HEADER_TIMEOUT", default_value = "30", value_parser = parse_seconds, value_name = "SECONDS")]
    pub header_timeout: Duration,
    /// Seconds to send a JSON body, and the longest pause in a streamed body or in taking a reply
    #[arg(long, env = "GPUMEM_BODY_TIMEOUT", default_value = "60", value_parser = parse_seconds, value_name = "SECONDS")]
    pub body_timeout: Duration,
    /// Seconds on one command after which the worker counts as stuck, and the server as not ready
    #[arg(long, env = "GPUMEM_STALL_TIMEOUT", default_value = "30", value_parser = parse_seconds, value_name = "SECONDS")]
    pub stall_timeout: Duration,
}

impl Limits {
    /// With no file left to accept it on, a probe would wait behind idle connections.
    pub fn fit_open_files(&mut self, most_files: u64) {
        let room = most_files.saturating_sub(RESERVED_FILES).max(most_files / 4);
        if room < u64::from(self.max_connections) {
            let needed = u64::from(self.max_connections) + RESERVED_FILES;
            tracing::warn!(
                "--max-connections is lowered to {room}, since `ulimit -n` is {most_files} and not {needed}"
            );
            self.max_connections = room as u32;
        }
    }
}

pub(super) type Labels<const N: usize> = [(&'static str, String); N];

/// Clones count together.
#[derive(Clone)]
pub struct Metrics {
    pub(super) requests: Family<Labels<3>, Counter>,
    pub(super) durations: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { requests: Family::default(), durations: Histogram::new(exponential_buckets(25e-6, 4.0, 11)) }
    }
}

pub async fn count_request(metrics: axum::extract::State<Metrics>, request: Request, next: Next) -> Response {
    // Only the server's own words become labels, so a client cannot make new series.
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let method =
        ["GET", "POST", "PUT", "DELETE"].into_iter().find(|method| request.method() == method).unwrap_or("other");
    let start = Instant::now();
    let response = next.run(request).await;
    metrics.durations.observe(start.elapsed().as_secs_f64());
    let labels = [("route", route), ("method", method.into()), ("status", response.status().as_str().into())];
    metrics.requests.get_or_create(&labels).inc();
    response
}
