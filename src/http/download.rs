//! Buffers streamed out as raw bytes or `.npy`, whole or as the single range of bytes that a `Range` header asks for
//! (RFC 9110).

use std::ops::Range;

use axum::body::Body;
use axum::extract::Path;
use axum::http::header::{
    ACCEPT, ACCEPT_RANGES, CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_RANGE, ETAG, IF_RANGE, RANGE, VARY,
};
use axum::http::{HeaderMap, StatusCode};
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
/// connection is cut short of its `Content-Length`, so a download is never a mix of two versions. Raw bytes may be asked
/// for by `Range`; with `If-Range`, only while the buffer still has that `ETag`.
#[utoipa::path(get, path = "/buffers/{id}/data", tag = "buffers",
    params(("Range" = Option<String>, Header, description = "One range, as in `bytes=0-1023`.")),
    responses(
        (status = 200, description = "All of the buffer.", content((Binary = "application/octet-stream"), (Binary = "application/x-npy"))),
        (status = 206, description = "The bytes that were asked for.", content((Binary = "application/octet-stream")))
    )
)]
async fn download_buffer(
    app: State,
    caller: Caller,
    charge: Charged,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    let format = negotiate(&headers)?;
    let worker = app.worker.clone();
    // The first piece is read with the version, so a small download cannot be interrupted.
    let first = app.worker.call(move |engine| {
        let ((info, version), in_use) = (engine.version(*caller, &id)?, engine.keep_from_expiry(*caller, &id)?);
        let tag = format!("\"{version}{}\"", if format == NPY { ".npy" } else { "" });
        let part = asked_part(&headers, &tag, info.bytes()).filter(|_| format == RAW);
        let Range { start, end } = part.clone().unwrap_or(0..info.bytes());
        let mut piece = worker.staging.take(end.saturating_sub(start).min(PIECE_BYTES as u64) as usize);
        engine.read_piece(*caller, &id, version, start.min(end), &mut piece)?;
        Ok((info, version, tag, part, piece, in_use))
    });
    let (info, version, tag, part, first, in_use) = first.await?;
    let whole = info.bytes();
    if let Some(part) = part.as_ref().filter(|part| part.is_empty()) {
        let detail = format!("the range starts at byte {}, and the buffer has {whole}", part.start);
        return Ok(
            ([(CONTENT_RANGE, format!("bytes */{whole}"))], Code::RangeNotSatisfiable.because(detail)).into_response()
        );
    }
    let Range { start, end } = part.clone().unwrap_or(0..whole);
    charge.set((end - start).min(((PIECES_AHEAD + 2) * PIECE_BYTES) as u64))?;
    let header = if format == NPY { npy::header(info.dtype, &info.shape) } else { Vec::new() };
    let length = header.len() as u64 + end - start;

    let read = move |offset: u64| {
        let _held_until_the_stream_ends = (&charge, &in_use);
        let (worker, id) = (app.worker.clone(), info.id.clone());
        tokio::spawn(async move {
            let mut piece = worker.staging.take((end - offset).min(PIECE_BYTES as u64) as usize);
            worker
                .call_patiently(move |engine| {
                    engine.read_piece(*caller, &id, version, offset, &mut piece).map(|()| piece)
                })
                .await
        })
    };
    let rest = stream::iter((start..end).step_by(PIECE_BYTES).skip(1)).map(read).buffered(PIECES_AHEAD).map(|piece| {
        let piece = piece?.inspect_err(|error| tracing::warn!(%error, "a download was aborted"))?;
        Ok::<_, axum::BoxError>(Bytes::from_owner(piece))
    });
    let body = Body::from_stream(stream::iter([header.into(), Bytes::from_owner(first)]).map(Ok).chain(rest));
    let status = if part.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let part = part.map(|_| [(CONTENT_RANGE, format!("bytes {start}-{}/{whole}", end - 1))]);
    let ranges = if format == RAW { "bytes" } else { "none" };
    let headers =
        [(CONTENT_LENGTH, length.to_string()), (VARY, "accept".into()), (ETAG, tag), (ACCEPT_RANGES, ranges.into())];
    // A browser, and `/docs`, would otherwise take the bytes for text.
    let as_file = [(CONTENT_DISPOSITION, if format == NPY { "attachment; filename=buffer.npy" } else { "attachment" })];
    Ok((status, headers, as_file, part, typed(format, body)).into_response())
}

fn asked_part(headers: &HeaderMap, tag: &str, bytes: u64) -> Option<Range<u64>> {
    let is_current = headers.get(IF_RANGE).is_none_or(|wanted| wanted == tag);
    parse_range(headers.get(RANGE).filter(|_| is_current)?.to_str().ok()?, bytes)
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

/// `None` for a header that is to be ignored, and an empty range for one that starts past the end.
fn parse_range(header: &str, len: u64) -> Option<Range<u64>> {
    let (_, range) = header.split_once('=').filter(|(unit, _)| unit.trim().eq_ignore_ascii_case("bytes"))?;
    let number = |digits: &str| {
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| digits.parse().unwrap_or(u64::MAX))
    };
    match range.trim().split_once('-')? {
        ("", suffix) => Some(len.saturating_sub(number(suffix)?)..len),
        (first, "") => Some(number(first)?..len),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first..last.saturating_add(1).min(len))
        }
    }
}
