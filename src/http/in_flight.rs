//! Gives each request its charge on the budget, and keeps that until the client has taken the reply.

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;

use super::problem::Code;
use super::{App, Result};
use crate::engine::Owner;
use crate::service::{Charge, FREE_BYTES};

struct Reply {
    bytes: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Reply {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub async fn serve(app: &App, owner: Owner, mut request: Request, next: Next) -> Result<Response> {
    let too_many = || Code::Busy.because("this token has its share of --queue-depth or --max-connections under way");
    let _turn = app.requests.as_ref().map(|turns| turns.try_take(owner).ok_or_else(too_many)).transpose()?;
    let (charge, is_safe) = (app.budget.open(owner), request.method().is_safe());
    request.extensions_mut().insert(owner);
    request.extensions_mut().insert(charge.clone());
    let response = next.run(request).await;
    // A stream has no exact size, and keeps the charge itself.
    let Some(len) = response.body().size_hint().exact().filter(|&len| len > FREE_BYTES) else { return Ok(response) };
    // What has changed something is told so, whatever that takes. Such routes make room beforehand.
    charge.set(len).or_else(|full| if is_safe { Err(full) } else { Ok(()) })?;
    let (head, body) = response.into_parts();
    let bytes = body.collect().await.map_err(|error| Code::Internal.because(error))?.to_bytes();
    Ok(Response::from_parts(head, Body::from(Bytes::from_owner(Reply { bytes, _charge: charge }))))
}
