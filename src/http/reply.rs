//! Response bodies, and work too long for an async thread.

use std::any::Any;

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
pub async fn compute<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    const QUICK_BYTES: usize = 16 << 10;
    if bytes <= QUICK_BYTES {
        return work();
    }
    let result = compute_elsewhere(Box::new(|| Box::new(work()))).await;
    *result.downcast().expect("it is what `work` returned")
}

/// Takes and gives boxes, since tokio's task machinery is compiled again for every type that it is given.
async fn compute_elsewhere(work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send>) -> Box<dyn Any + Send> {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and this task with it.
        Err(Err(_)) => std::future::pending().await,
    }
}
