//! Reads bodies and query strings, within the limits, into typed requests, and keeps work that is too long for an async
//! thread off them.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, MatchedPath, Request, State};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::openapi::path::{Operation, Parameter, ParameterIn};
use utoipa::openapi::{OpenApi, RefOr};

use super::problem::{Code, Problem};
use super::reply::{Json, typed};
use super::{App, Result, Shared};
use crate::document::{self, Object, excerpt};
use crate::engine::{Owner, Scope};
use crate::service::Charge;

/// Whose request this is.
pub type Caller = axum::Extension<Owner>;

/// Whose buffers and jobs it may list and delete.
pub type Reach = axum::Extension<Scope>;

/// What it holds of the budget.
pub type Charged = axum::Extension<Charge>;

/// A whole body.
pub struct Whole {
    pub bytes: Vec<u8>,
    charge: Charge,
}

/// A JSON body read as `T`.
pub struct Document<T>(pub T);

pub struct Query<T>(pub T);

impl Whole {
    /// As `read_within`, for a body that must not be labelled as anything but JSON.
    pub async fn json_within(app: &App, request: Request, limit: (u64, &str)) -> Result<Self> {
        let media_type = media_type(request.headers());
        if !is_json_type(&media_type) && !is_default_type(&media_type) {
            return Err(unsupported_type(&media_type, "application/json"));
        }
        Self::read_within(app, request, limit).await
    }

    /// `limit` is a number of bytes and the words that follow it in a refusal.
    pub async fn read_within(app: &App, request: Request, limit: (u64, &str)) -> Result<Self> {
        let (charge, stated_bytes) = (charge_of(&request), request.body().size_hint().exact());
        Self::collect((app, charge), request.into_body(), stated_bytes, limit).await
    }

    /// A body is charged as it arrives, so one that is only announced keeps nobody out.
    pub async fn collect(
        (app, charge): (&App, Charge),
        mut body: Body,
        stated_bytes: Option<u64>,
        limit: (u64, &str),
    ) -> Result<Self> {
        let (most, why) = if limit.0 <= app.limits.max_body { limit } else { (app.limits.max_body, "(--max-body)") };
        let check_size = |bytes: u64| match bytes > most {
            true => Err(Code::BodyTooLarge
                .because(format!("the body has at least {bytes} bytes, and the limit is {most} {why}"))),
            false => Ok(()),
        };
        check_size(stated_bytes.unwrap_or(0))?;
        app.worker.check_room()?;
        charge.check_room(stated_bytes.unwrap_or(0))?;
        let mut bytes = Vec::new();
        let collect = async {
            while let Some(chunk) = next_chunk(&mut body).await? {
                let size = (bytes.len() + chunk.len()) as u64;
                check_size(size)?;
                if size > bytes.capacity() as u64 {
                    let wanted = size.next_power_of_two().min(stated_bytes.unwrap_or(most)).max(size);
                    charge.set(wanted)?;
                    bytes.reserve_exact(wanted as usize - bytes.len());
                }
                bytes.extend_from_slice(&chunk);
            }
            Ok::<(), Problem>(())
        };
        tokio::time::timeout(app.limits.body_timeout, collect).await.map_err(|_| too_slow(app))??;
        Ok(Self { bytes, charge })
    }

    /// Hands the JSON object to `read`, off the async threads if it is large.
    pub async fn parse<T: Send + 'static>(
        self,
        app: &App,
        read: impl FnOnce(Object) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { bytes, charge } = self;
        let own_charge = charge.clone();
        compute((app, &charge), bytes.len(), move || {
            own_charge.while_holding(document::most_copied_bytes(&bytes) as u64, || {
                let text = document::decode(&bytes)?;
                read(Object::parse(&document::quote_non_finite(&text))?)
            })?
        })
        .await?
    }
}

pub fn charge_of(request: &Request) -> Charge {
    request.extensions().get::<Charge>().expect("every route with a body needs a token").clone()
}

pub async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>> {
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| Code::UnreadableRequest.because("the body was cut off before its end"))?;
        if let Ok(chunk) = frame.into_data() {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}

pub fn too_slow(app: &App) -> Problem {
    Code::BodyTimeout.because(format!("the body did not arrive within {:?} (--body-timeout)", app.limits.body_timeout))
}

/// The media type alone, in lower case.
pub fn media_type(headers: &HeaderMap) -> String {
    let header = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    header.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// Whether a client sends this type when it has not been told one: curl's form, or `fetch`'s plain text.
pub fn is_default_type(media_type: &str) -> bool {
    matches!(media_type, "" | "application/x-www-form-urlencoded" | "text/plain")
}

pub fn is_json_type(media_type: &str) -> bool {
    matches!(media_type, "application/json" | "text/json") || media_type.ends_with("+json")
}

pub fn unsupported_type(media_type: &str, accepted: &str) -> Problem {
    Code::UnsupportedMediaType
        .because(format!("the Content-Type is `{}`, but this route takes {accepted}", excerpt(media_type)))
}

impl FromRequest<Shared> for Whole {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Shared) -> Result<Self> {
        Self::json_within(app, request, (app.limits.max_body, "(--max-body)")).await
    }
}

impl<T: DeserializeOwned + Send + 'static> FromRequest<Shared> for Document<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Shared) -> Result<Self> {
        let body = Whole::from_request(request, app).await?;
        Ok(Self(body.parse(app, |object| Ok(object.read()?)).await?))
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = axum::extract::Query::<Vec<(String, String)>>::try_from_uri(&parts.uri);
        let pairs = pairs.map_err(|error| Code::UnreadableRequest.because(error))?.0;
        let values: Vec<String> = pairs.iter().map(|(_, value)| serde_json::json!(value).to_string()).collect();
        let entries = pairs.into_iter().zip(&values).map(|((name, _), value)| (name, value.as_str()));
        Ok(Self(Object::from_entries(entries.collect())?.read()?))
    }
}

/// Refuses a query on a route that the spec gives none, and a compressed body, which would be taken for data.
pub async fn refuse_what_would_be_ignored(
    spec: State<Arc<OpenApi>>,
    path: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response> {
    if let Some(encoding) = request.headers().get(CONTENT_ENCODING).filter(|encoding| *encoding != "identity") {
        return Err(Code::UnsupportedMediaType
            .because(format!("the Content-Encoding is {encoding:?}; send the body uncompressed")));
    }
    if let Some(query) = request.uri().query().filter(|query| !query.is_empty()) {
        let operation = spec.paths.paths.get(path.as_str()).and_then(|item| match *request.method() {
            Method::GET | Method::HEAD => item.get.as_ref(),
            Method::POST => item.post.as_ref(),
            Method::PUT => item.put.as_ref(),
            Method::DELETE => item.delete.as_ref(),
            _ => None,
        });
        let in_query = |parameter: &RefOr<Parameter>| matches!(parameter, RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query);
        let takes_query = |operation: &Operation| operation.parameters.iter().flatten().any(in_query);
        if operation.is_some_and(|operation| !takes_query(operation)) {
            return Err(Code::InvalidValue.because(format!("this route takes no query, but got `?{}`", excerpt(query))));
        }
    }
    Ok(next.run(request).await)
}

/// Work on this much data may be done on an async thread.
pub const QUICK_BYTES: usize = 16 << 10;

/// Runs `work` over about `bytes` of data: here if that is quick, else on a thread that may block.
pub async fn compute<T: Send + 'static>(
    (app, charge): (&App, &Charge),
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if bytes <= QUICK_BYTES { Ok(work()) } else { Ok(app.computer.run(charge, |_| work()).await?) }
}

/// As `compute`, for a reply that may be long.
pub async fn long_json<T: Serialize>(
    request: (&App, &Charge),
    bytes: usize,
    make: impl FnOnce() -> T + Send + 'static,
) -> Result<Response> {
    Ok(typed("application/json", compute(request, bytes, || Json(make()).to_tight_bytes()).await?))
}
