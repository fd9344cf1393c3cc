//! Keeps work that is too long for an async thread off them.

use axum::response::Response;
use serde::Serialize;

use super::reply::{Json, typed};
use super::{App, Result};
use crate::service::Charge;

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
