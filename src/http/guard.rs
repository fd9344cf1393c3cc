//! Holds every request to the rules of `access`.

use axum::extract::Request;
use axum::http::HeaderValue;
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::middleware::Next;
use axum::response::Response;

use super::access::needs_no_token;
use super::{Result, State, in_flight};

pub async fn guard(app: State, request: Request, next: Next) -> Result<Response> {
    app.access.check_browser_rules(request.headers())?;
    let mut response = match needs_no_token(request.uri().path()) {
        true => next.run(request).await,
        false => {
            let mut response = in_flight::serve(&app, app.access.authorize(&request)?, request, next).await?;
            // After Back, a browser answers a page's requests from its cache, whatever token they carry by then.
            response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
            response
        }
    };
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}
