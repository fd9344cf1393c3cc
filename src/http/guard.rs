//! Holds every request to the rules of `access`.

use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::X_CONTENT_TYPE_OPTIONS;
use axum::middleware::Next;
use axum::response::Response;

use super::access::needs_no_token;
use super::{Result, State};

pub async fn guard(app: State, mut request: Request, next: Next) -> Result<Response> {
    app.access.check_browser_rules(request.headers())?;
    if !needs_no_token(request.uri().path()) {
        let owner = app.access.authenticate(request.headers())?;
        request.extensions_mut().insert(owner);
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}
