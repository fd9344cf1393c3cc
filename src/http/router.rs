//! Puts the routes and the layers around them together, and serves the page in `web/`, which is embedded in the binary.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY};
use axum::middleware::{from_fn, from_fn_with_state, map_response};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use include_dir::{Dir, include_dir};
use tower_http::catch_panic::CatchPanicLayer;

use super::middleware::{self, guard};
use super::reply::typed;
use super::{Shared, api, app, docs, extract, problem, system};

pub fn router(app: Shared) -> Router {
    let (api, spec) = api::routes().split_for_parts();
    let api = api.route_layer(from_fn_with_state(Arc::new(spec), extract::refuse_what_would_be_ignored));
    with_layers(api.merge(docs::routes()).merge(page_routes()), app)
}

/// For connections over the limit. The probes still answer, or a full server would be restarted and lose its buffers.
pub fn refusing_router(app: Shared) -> Router {
    let detail = format!("the limit of {} connections (--max-connections) is reached", app.limits.max_connections);
    let routes = Router::from(system::probes()).fallback(async move || problem::Code::Busy.because(detail));
    let close = async |response: Response| ([("connection", "close")], response);
    with_layers(routes, app).layer(map_response(close))
}

fn with_layers(routes: Router<Shared>, app: Shared) -> Router {
    let layers = tower::ServiceBuilder::new()
        .layer(middleware::set_request_id())
        .layer(middleware::return_request_id())
        .layer(middleware::log_requests())
        .layer(from_fn_with_state(app.metrics.clone(), app::count_request))
        .layer(from_fn(middleware::announce_close))
        .layer(from_fn(problem::from_framework))
        .layer(CatchPanicLayer::new())
        .layer(from_fn_with_state(app.clone(), guard));
    routes.layer(layers).with_state(app)
}

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/web");

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

fn page_routes() -> Router<Shared> {
    Router::new()
        .route("/", get(async || file("index.html")))
        .route("/web/{name}", get(async |Path(name): Path<String>| file(&name)))
}

fn file(name: &str) -> Response {
    let Some(file) = FILES.get_file(name) else { return StatusCode::NOT_FOUND.into_response() };
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    ([(CONTENT_SECURITY_POLICY, POLICY), (CACHE_CONTROL, "no-cache")], typed(content_type, file.contents()))
        .into_response()
}
