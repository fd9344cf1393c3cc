//! Response bodies, and work too long for an async thread.

use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

use super::{App, Result};
use crate::service::Charge;

/// Work on this much data may be done on an async thread.
pub const QUICK_BYTES: usize = 16 << 10;

/// A JSON body that ends in a newline, so that curl leaves the prompt on a line of its own.
pub struct Json<T>(pub T);

impl<T: Serialize> Json<T> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(&self.0).expect("replies have only string keys");
        bytes.push(b'\n');
        bytes
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        typed("application/json", self.to_bytes())
    }
}

/// Stands for a stream of bytes in the OpenAPI document.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary, description = "Bytes.")]
pub struct Binary(#[expect(dead_code, reason = "only its schema is used")] Vec<u8>);

pub fn typed(content_type: &'static str, body: impl Into<axum::body::Body>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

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
    let text = compute(request, bytes, || {
        let mut text = Json(make()).to_bytes();
        text.shrink_to_fit();
        text
    });
    Ok(typed("application/json", text.await?))
}
