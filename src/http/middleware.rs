//! The layers that every request passes through: its id and its log line, the rules of `access`, its charge on the
//! budget, which is kept until the client has taken the reply, and `Connection: close` after an unread body.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{CACHE_CONTROL, CONNECTION, X_CONTENT_TYPE_OPTIONS};
use axum::http::{self, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use tower_http::request_id::{MakeRequestId, PropagateRequestIdLayer, RequestId, SetRequestIdLayer};
use tower_http::trace::{HttpMakeClassifier, MakeSpan, OnResponse, TraceLayer};
use tracing::Span;

use super::access::{Identity, Role, needs_no_token};
use super::connections::Activity;
use super::problem::Code;
use super::{App, Result, State};
use crate::document::excerpt;
use crate::service::{Charge, FREE_BYTES};

#[derive(Clone)]
pub struct RandomId;

impl MakeRequestId for RandomId {
    fn make_request_id<B>(&mut self, _: &http::Request<B>) -> Option<RequestId> {
        HeaderValue::try_from(format!("{:016x}", rand::random::<u64>())).ok().map(RequestId::new)
    }
}

/// Keeps a client's own `x-request-id`.
pub fn set_request_id() -> SetRequestIdLayer<RandomId> {
    SetRequestIdLayer::x_request_id(RandomId)
}

pub fn return_request_id() -> PropagateRequestIdLayer {
    PropagateRequestIdLayer::x_request_id()
}

#[derive(Clone)]
pub struct Log;

pub fn log_requests() -> TraceLayer<HttpMakeClassifier, Log, (), Log, (), (), ()> {
    let layer = TraceLayer::new_for_http().make_span_with(Log).on_response(Log);
    layer.on_request(()).on_body_chunk(()).on_eos(()).on_failure(())
}

impl MakeSpan<axum::body::Body> for Log {
    fn make_span(&mut self, request: &Request) -> Span {
        // Strings are logged quoted and escaped, so a client's text cannot forge a field or a line.
        let id = request.headers().get("x-request-id").and_then(|id| id.to_str().ok()).unwrap_or_default();
        let (method, path) = (request.method(), excerpt(request.uri().path()));
        if path.starts_with("/health/") {
            tracing::debug_span!("request", id = excerpt(id), %method, path)
        } else {
            tracing::info_span!("request", id = excerpt(id), %method, path, caller = tracing::field::Empty)
        }
    }
}

impl OnResponse<axum::body::Body> for Log {
    fn on_response(self, response: &Response, latency: Duration, span: &Span) {
        let (status, elapsed_us) = (response.status().as_u16(), latency.as_micros() as u64);
        // Probes come every few seconds and would bury the rest.
        if !span.is_disabled() {
            let code = response.extensions().get::<Code>().map(<&str>::from);
            tracing::info!(status, code, elapsed_us);
        }
    }
}

pub async fn guard(app: State, request: Request, next: Next) -> Result<Response> {
    app.access.check_browser_rules(request.headers())?;
    let mut response = match needs_no_token(request.uri().path()) {
        true => next.run(request).await,
        false => {
            let mut response = serve_charged(&app, app.access.authorize(&request)?, request, next).await?;
            // After Back, a browser answers a page's requests from its cache, whatever token they carry by then.
            response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
            response
        }
    };
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

struct Reply {
    bytes: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Reply {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

async fn serve_charged(app: &App, identity: Identity, mut request: Request, next: Next) -> Result<Response> {
    let too_many = || {
        let limits = &app.limits;
        Code::Busy.because(format!(
            "this token has its whole share of requests under way (--queue-depth is {}, --max-connections {}); \
             try again when some have ended",
            limits.queue_depth, limits.max_connections
        ))
    };
    let Identity { owner, role } = identity;
    // Operators are most needed when users have taken every turn.
    let takes_turns = role == Role::User && app.access.users().is_several();
    let _turn = takes_turns.then(|| app.requests.try_take(owner).ok_or_else(too_many)).transpose()?;
    let (charge, is_launch) = (app.budget.open(owner), request.uri().path().starts_with("/kernels/"));
    request.extensions().get::<Arc<Activity>>().inspect(|connection| connection.note_owner(owner));
    request.extensions_mut().insert(owner);
    request.extensions_mut().insert(identity.scope());
    request.extensions_mut().insert(charge.clone());
    let response = next.run(request).await;
    // A stream has no exact size, and keeps the charge itself.
    let Some(len) = response.body().size_hint().exact().filter(|&len| len > FREE_BYTES) else { return Ok(response) };
    // No other long reply follows a change. A launch must be told of, and has made room beforehand.
    charge.keep_only_reply(len).or_else(|full| if is_launch { Ok(()) } else { Err(full) })?;
    let (head, body) = response.into_parts();
    let bytes = body.collect().await.map_err(|error| Code::Internal.because(error))?.to_bytes();
    Ok(Response::from_parts(head, Body::from(Bytes::from_owner(Reply { bytes, _charge: charge }))))
}

/// Says `Connection: close` when a reply leaves its request's body unread. hyper closes such a connection without
/// saying so, and a client that reused it would lose its next request.
pub async fn announce_close(request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let ended = Arc::new(AtomicBool::new(false));
    let mut response = next.run(request.map(|body| Body::new(Watched { body, ended: ended.clone() }))).await;
    if !ended.load(Ordering::Relaxed) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

struct Watched {
    body: Body,
    ended: Arc<AtomicBool>,
}

impl HttpBody for Watched {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        self.ended.store(frame.is_none() || self.body.is_end_stream(), Ordering::Relaxed);
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
