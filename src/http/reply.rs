//! Response bodies.

use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;

/// A JSON body that ends in a newline, so that curl leaves the prompt on a line of its own.
pub struct Json<T>(pub T);

impl<T: Serialize> Json<T> {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec(&self.0).expect("replies have only string keys");
        bytes.push(b'\n');
        bytes
    }

    /// For a long reply, which is charged by its capacity until it has left.
    pub fn to_tight_bytes(&self) -> Vec<u8> {
        let mut bytes = self.to_bytes();
        bytes.shrink_to_fit();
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
