//! Gives each request its charge on the budget, and keeps that until the client has taken the reply.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;

use super::connections::Activity;
use super::problem::Code;
use super::roster::Identity;
use super::tokens::Role;
use super::{App, Result};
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

pub async fn serve(app: &App, identity: Identity, mut request: Request, next: Next) -> Result<Response> {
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
