//! Routes, wire types and the mapping from errors to statuses. The only module that knows axum.

mod access;
mod benchmarks;
mod buffers;
mod docs;
mod download;
mod extract;
mod job;
mod kernels;
mod limits;
mod metrics;
mod observe;
mod operations;
mod page;
mod problem;
mod reply;
mod report;
mod scenarios;
mod server;
mod stall;
mod state;
mod symbols;
mod system;
mod tokens;
mod unread;
mod upload;

use std::sync::Arc;

use axum::{Router, middleware};
use tower_http::catch_panic::CatchPanicLayer;
use utoipa_axum::router::OpenApiRouter;

pub use access::{Access, AccessOptions};
pub use docs::openapi_yaml;
pub use job::{Job, JobState};
pub use limits::Limits;
pub use server::serve;

use crate::service::Service;
use crate::worker::Worker;

/// What every handler shares.
pub struct App {
    worker: Worker,
    service: Arc<Service>,
    access: Access,
    limits: Limits,
    admission: limits::Admission,
    metrics: metrics::Metrics,
}

type Shared = Arc<App>;
type State = axum::extract::State<Shared>;
type Routes = OpenApiRouter<Shared>;
type Result<T> = std::result::Result<T, problem::Problem>;

impl App {
    pub fn new(worker: Worker, service: Arc<Service>, access: Access, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            worker,
            service,
            access,
            admission: limits::Admission::new(&limits),
            metrics: Default::default(),
            limits,
        })
    }
}

/// The routes that the OpenAPI document describes.
fn api() -> Routes {
    [
        buffers::routes(),
        download::routes(),
        operations::routes(),
        symbols::routes(),
        kernels::routes(),
        scenarios::routes(),
        benchmarks::routes(),
        system::routes(),
        metrics::routes(),
    ]
    .into_iter()
    .fold(Routes::new(), Routes::merge)
}

fn router(app: Shared) -> Router {
    let (api, spec) = api().split_for_parts();
    let api = api.route_layer(middleware::from_fn_with_state(Arc::new(spec), extract::refuse_what_would_be_ignored));
    with_layers(api.merge(docs::routes()).merge(page::routes()), app)
}

/// For connections over the limit. The probes still answer, or a full server would be restarted and lose its buffers.
fn refusing_router(app: Shared) -> Router {
    let detail = format!("the limit of {} connections (--max-connections) is reached", app.limits.max_connections);
    let routes = Router::from(system::probes()).fallback(async move || problem::Code::Busy.because(detail));
    let close = async |response: axum::response::Response| ([("connection", "close")], response);
    with_layers(routes, app).layer(middleware::map_response(close))
}

fn with_layers(routes: Router<Shared>, app: Shared) -> Router {
    let layers = tower::ServiceBuilder::new()
        .layer(observe::set_request_id())
        .layer(observe::return_request_id())
        .layer(observe::log_requests())
        .layer(middleware::from_fn_with_state(app.clone(), metrics::count))
        .layer(middleware::from_fn(unread::announce_close))
        .layer(middleware::from_fn(problem::from_framework))
        .layer(CatchPanicLayer::new())
        .layer(middleware::from_fn_with_state(app.clone(), access::guard));
    routes.layer(layers).with_state(app)
}
