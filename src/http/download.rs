//! Buffers streamed out as raw bytes or `.npy`.

use axum::body::Body;
use axum::extract::Path;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_LENGTH, VARY};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use utoipa_axum::routes;

use super::extract::{Caller, Charged};
use super::problem::Code;
use super::reply::{Binary, typed};
use super::upload::{NPY, RAW};
use super::{Result, Routes, State};
use crate::array::npy;
use crate::worker::PIECE_BYTES;

/// Read from the device while the socket takes the piece before them.
const PIECES_AHEAD: usize = 2;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(download_buffer))
}

/// Download a buffer
///
/// Raw little-endian bytes, or `.npy` if `Accept` asks for it. If the buffer is written or deleted meanwhile, the
/// connection is cut short of its `Content-Length`, so a download is never a mix of two versions.
#[utoipa::path(get, path = "/buffers/{id}/data", tag = "buffers", responses(
    (status = 200, description = "All of the buffer.", content((Binary = "application/octet-stream"), (Binary = "application/x-npy")))
))]
async fn download_buffer(
    app: State,
    caller: Caller,
    charge: Charged,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    let format = negotiate(&headers)?;
    let worker = app.worker.clone();
    // The first piece is read with the version, so a small buffer's download cannot be interrupted.
    let first = app.worker.call(move |engine| {
        let ((info, version), in_use) = (engine.version(*caller, &id)?, engine.keep_from_expiry(*caller, &id)?);
        let mut piece = worker.staging.take(info.bytes().min(PIECE_BYTES as u64) as usize);
        engine.read_piece(*caller, &id, version, 0, &mut piece)?;
        Ok((info, version, piece, in_use))
    });
    let (info, version, first, in_use) = first.await?;
    let bytes = info.bytes();
    charge.set(bytes.min(((PIECES_AHEAD + 2) * PIECE_BYTES) as u64))?;
    let header = if format == NPY { npy::header(info.dtype, &info.shape) } else { Vec::new() };
    let length = header.len() as u64 + bytes;

    let read = move |offset: u64| {
        let _held_until_the_stream_ends = (&charge, &in_use);
        let (worker, id) = (app.worker.clone(), info.id.clone());
        tokio::spawn(async move {
            let mut piece = worker.staging.take((bytes - offset).min(PIECE_BYTES as u64) as usize);
            worker
                .call_patiently(move |engine| {
                    engine.read_piece(*caller, &id, version, offset, &mut piece).map(|()| piece)
                })
                .await
        })
    };
    let rest = stream::iter((0..bytes).step_by(PIECE_BYTES).skip(1)).map(read).buffered(PIECES_AHEAD).map(|piece| {
        let piece = piece?.inspect_err(|error| tracing::warn!(%error, "a download was aborted"))?;
        Ok::<_, axum::BoxError>(Bytes::from_owner(piece))
    });
    let body = Body::from_stream(stream::iter([header.into(), Bytes::from_owner(first)]).map(Ok).chain(rest));
    Ok(([(CONTENT_LENGTH, length.to_string()), (VARY, "accept".into())], typed(format, body)).into_response())
}

/// The type that `Accept` likes best; the earlier of equals.
fn negotiate(headers: &HeaderMap) -> Result<&'static str> {
    let accept = headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or(RAW).to_ascii_lowercase();
    let offers = accept.rsplit(',').filter_map(|range| {
        let mut parts = range.split(';').map(str::trim);
        let (format, is_named) = match parts.next()? {
            NPY => (NPY, true),
            RAW => (RAW, true),
            "*/*" | "application/*" | "" => (RAW, false),
            _ => return None,
        };
        let quality = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0_f32);
        (quality > 0.0).then_some((format, ((quality * 1000.0) as u32, is_named)))
    });
    offers.max_by_key(|(_, liking)| *liking).map(|(format, _)| format).ok_or_else(|| {
        Code::NotAcceptable.because(format!("this route gives {RAW} or {NPY}; GET /buffers/{{id}} gives JSON"))
    })
}
