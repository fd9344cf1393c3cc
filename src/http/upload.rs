//! Raw and `.npy` bodies, streamed into buffers. No body is held whole, and a failed upload changes nothing. Where it
//! can be, an array is refused from its request's head, while the client still waits for `100 Continue`.
//!
//! Only a body's first bytes show whether it is `.npy`, and reading them tells the client to go on. So an upload is
//! refused here if it would fail as everything that it may turn out to be.

use std::collections::VecDeque;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::HeaderMap;
use axum::http::header::EXPECT;
use bytes::{Buf, Bytes};
use futures_util::stream::{self, StreamExt};
use tokio::task::JoinSet;

use super::extract::{self, Whole, next_chunk};
use super::problem::{Code, Problem};
use super::{App, Result, Shared};
use crate::array::npy::{self, Layout};
use crate::array::{DType, Shape};
use crate::backend::Kind;
use crate::engine::{BufferInfo, Owner};
use crate::service::Charge;
use crate::worker::{NewBuffer, PIECE_BYTES};

/// One piece crosses the bus while the next is copied to pinned memory and a third arrives.
const PIECES_IN_FLIGHT: usize = 3;
/// A client that drips its bytes gets smaller pieces, and not a long list of fragments.
const MAX_CHUNKS_A_PIECE: usize = 256;

pub const NPY: &str = "application/x-npy";
pub const RAW: &str = "application/octet-stream";

const WHY_A_SECOND: &str = "this upload lands in a second allocation first, so that a failure changes nothing";

/// A body that holds an array in any of its forms.
pub enum ArrayBody {
    Json(Whole),
    Binary(Upload),
}

/// What the `Content-Type` leaves open.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Json,
    JsonOrNpy,
    Npy,
    RawOrNpy,
}

pub struct Upload {
    app: Shared,
    charge: Charge,
    body: Body,
    /// What has been received and not yet taken.
    ahead: VecDeque<Bytes>,
    received_bytes: u64,
    ended: bool,
    is_npy: bool,
    /// False while the body may yet turn out to be JSON, which is not copied for the bus.
    is_binary: bool,
}

impl Form {
    pub fn of(headers: &HeaderMap) -> Result<Self> {
        match extract::media_type(headers).as_str() {
            NPY => Ok(Self::Npy),
            RAW => Ok(Self::RawOrNpy),
            label if extract::is_json_type(label) => Ok(Self::Json),
            label if extract::is_default_type(label) => Ok(Self::JsonOrNpy),
            label => Err(extract::unsupported_type(label, &format!("application/json, {NPY} or {RAW}"))),
        }
    }
}

impl FromRequest<Shared> for ArrayBody {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Shared) -> Result<Self> {
        let form = Form::of(request.headers())?;
        if form == Form::Json {
            return Whole::from_request(request, app).await.map(Self::Json);
        }
        app.worker.check_room()?;
        let is_untyped_post =
            request.method() == "POST" && !request.uri().query().is_some_and(|query| query.contains("dtype="));
        let (app, charge, ahead) = (app.clone(), extract::charge_of(&request), VecDeque::new());
        let mut upload = Upload {
            app,
            charge,
            received_bytes: 0,
            body: request.into_body(),
            ahead,
            ended: false,
            is_npy: form == Form::Npy,
            is_binary: false,
        };
        let start = upload.peek(npy::MAGIC.len()).await?;
        // Raw data starts with those six bytes once in 2^48. A zip's four are only trusted where no dtype is given.
        upload.is_npy |=
            start == npy::MAGIC || (start.starts_with(b"PK\x03\x04") && (form != Form::RawOrNpy || is_untyped_post));
        if upload.is_npy || form == Form::RawOrNpy {
            return Ok(Self::Binary(Upload { is_binary: true, ..upload }));
        }
        let limit = (
            upload.app.limits.max_body,
            "(--max-body) for JSON; raw bytes need the Content-Type application/octet-stream",
        );
        let stated_bytes = upload.remaining_bytes();
        let rest = stream::iter(upload.ahead).map(Ok).chain(upload.body.into_data_stream());
        Whole::collect((&upload.app, upload.charge), Body::from_stream(rest), stated_bytes, limit).await.map(Self::Json)
    }
}

impl Upload {
    /// Makes a new buffer. A raw body needs `dtype`; its shape defaults to what its length gives.
    pub async fn create(
        mut self,
        owner: Owner,
        kind: Kind,
        dtype: Option<DType>,
        shape: Option<Vec<u64>>,
    ) -> Result<BufferInfo> {
        let layout = if self.is_npy { self.npy_layout(dtype).await? } else { self.raw_layout(dtype, shape.clone())? };
        if shape.is_some_and(|shape| shape != layout.shape.dimensions()) {
            return Err(Code::LengthMismatch.because(format!("`shape` differs from the file's, {}", layout.shape)));
        }
        self.check_stated_length(&layout)?;
        let buffer = self.allocate(owner, kind, &layout).await?;
        if layout.column_major {
            self.stream_and_commit(owner, buffer.info(), &layout).await?;
        } else {
            self.stream_into(owner, buffer.info(), &layout).await?;
        }
        Ok(buffer.keep())
    }

    /// Replaces all of a buffer's contents, at once, when the whole body has arrived.
    pub async fn replace(mut self, owner: Owner, target: &BufferInfo) -> Result<()> {
        let native = Layout::native(target.dtype, target.shape.clone());
        let layout = if self.is_npy { self.npy_layout(Some(target.dtype)).await? } else { native };
        let is_flat = |shape: &Shape| shape.dimensions().len() < 2;
        let fits = layout.shape == target.shape
            || (layout.shape.len() == target.shape.len() && (is_flat(&layout.shape) || is_flat(&target.shape)));
        if !fits {
            let detail = format!("the file's shape is {}, but the buffer's is {}", layout.shape, target.shape);
            return Err(Code::LengthMismatch.because(detail));
        }
        self.check_stated_length(&layout)?;
        if layout.bytes() > PIECE_BYTES as u64 || layout.column_major {
            return self.stream_and_commit(owner, target, &layout).await;
        }
        // One byte more than fits shows a body that is too long.
        let whole = self.peek(layout.bytes() as usize + 1).await?;
        self.check_length(&layout, whole.len() as u64, self.ended)?;
        write_piece(self.app, owner, target.id.clone(), layout, 0, vec![whole.into()]).await
    }

    async fn npy_layout(&mut self, expected: Option<DType>) -> Result<Layout> {
        let header_bytes = npy::header_range(&self.peek(npy::PREAMBLE_BYTES).await?)?.end;
        let layout = npy::parse_header(&self.peek(header_bytes).await?, expected)?;
        self.take(header_bytes);
        match expected {
            Some(dtype) if dtype != layout.dtype => Err(Code::DtypeMismatch.because(format!(
                "the file's dtype is {}, but {dtype} is wanted; convert it with astype",
                layout.dtype
            ))),
            _ => Ok(layout),
        }
    }

    fn raw_layout(&self, dtype: Option<DType>, shape: Option<Vec<u64>>) -> Result<Layout> {
        let dtype =
            dtype.ok_or_else(|| Code::InvalidValue.because("raw bytes need `dtype` in the query, as in ?dtype=f32"))?;
        let flat = self.remaining_bytes().map(|bytes| vec![bytes / dtype.size()]);
        let no_size = || Code::InvalidValue.because("raw bytes with no Content-Length need `shape` in the query");
        Ok(Layout::native(dtype, stated_shape(shape.or(flat).ok_or_else(no_size)?, dtype)?))
    }

    async fn allocate(&mut self, owner: Owner, kind: Kind, layout: &Layout) -> Result<NewBuffer> {
        let (dtype, shape) = (layout.dtype, layout.shape.clone());
        Ok(self.app.worker.create(move |engine| engine.create(owner, kind, dtype, shape)).await?)
    }

    async fn stream_and_commit(&mut self, owner: Owner, target: &BufferInfo, layout: &Layout) -> Result<()> {
        let second = self.allocate(owner, second_kind(target), layout).await;
        let second = second.map_err(|problem| problem.in_context(WHY_A_SECOND))?;
        self.stream_into(owner, second.info(), layout).await?;
        let (to, column_major) = (target.id.clone(), layout.column_major.then(|| layout.shape.clone()));
        let commit = move |engine: &mut crate::engine::Engine| {
            engine.commit(owner, &second.info().id, &to, column_major.as_ref())
        };
        Ok(self.app.worker.call_patiently(commit).await?)
    }

    async fn stream_into(&mut self, owner: Owner, target: &BufferInfo, layout: &Layout) -> Result<()> {
        self.charge.check_room(held_bytes(layout.bytes()))?;
        let size = layout.dtype.size() as usize;
        let (mut writes, mut sent) = (JoinSet::new(), 0);
        loop {
            while self.ahead_bytes() < PIECE_BYTES && self.ahead.len() < MAX_CHUNKS_A_PIECE && self.receive().await? {}
            self.check_length(layout, sent + self.ahead_bytes() as u64, self.ended)?;
            let piece_bytes = self.ahead_bytes().min(PIECE_BYTES) / size * size;
            let is_done = piece_bytes == 0;
            while writes.len() >= if is_done { 1 } else { PIECES_IN_FLIGHT } {
                writes.join_next().await.transpose().map_err(|error| Code::Internal.because(error))?.transpose()?;
            }
            if is_done {
                return Ok(());
            }
            let chunks = self.take(piece_bytes);
            writes.spawn(write_piece(self.app.clone(), owner, target.id.clone(), layout.clone(), sent, chunks));
            sent += piece_bytes as u64;
        }
    }

    fn check_stated_length(&self, layout: &Layout) -> Result<()> {
        self.remaining_bytes().map_or(Ok(()), |bytes| self.check_length(layout, bytes, true))
    }

    fn check_length(&self, layout: &Layout, bytes: u64, is_all: bool) -> Result<()> {
        let Layout { dtype, shape, .. } = layout;
        let wanted = layout.bytes();
        if bytes == wanted || (bytes < wanted && !is_all) {
            Ok(())
        } else if self.is_npy && bytes < wanted {
            Err(npy::cut_short(&format!("its data, {bytes} bytes of the {wanted} that {shape} of {dtype} needs,"))
                .into())
        } else {
            let at_least = if is_all { "" } else { "at least " };
            Err(Code::LengthMismatch
                .because(format!("the data has {at_least}{bytes} bytes, but {shape} of {dtype} needs {wanted}")))
        }
    }

    fn ahead_bytes(&self) -> usize {
        self.ahead.iter().map(Bytes::len).sum()
    }

    /// What is left to take, if the client said how long the body is.
    fn remaining_bytes(&self) -> Option<u64> {
        let unreceived = if self.ended { Some(0) } else { self.body.size_hint().exact() };
        unreceived.map(|bytes| bytes + self.ahead_bytes() as u64)
    }

    /// False at the end of the body.
    async fn receive(&mut self) -> Result<bool> {
        if !self.ended {
            let chunk = tokio::time::timeout(self.app.limits.body_timeout, next_chunk(&mut self.body)).await;
            let chunk = chunk.map_err(|_| extract::too_slow(&self.app))??;
            self.ended = chunk.is_none();
            self.received_bytes += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
            self.charge.set(if self.is_binary { held_bytes(self.received_bytes) } else { self.received_bytes })?;
            self.ahead.extend(chunk.filter(|chunk| !chunk.is_empty()));
        }
        Ok(!self.ended)
    }

    /// A copy of the next `bytes`, or of all that is left if that is less.
    async fn peek(&mut self, bytes: usize) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        while start.len() < bytes && (!self.ahead.is_empty() || self.receive().await?) {
            self.take(bytes - start.len()).iter().for_each(|chunk| start.extend_from_slice(chunk));
        }
        if !start.is_empty() {
            self.ahead.push_front(start.clone().into());
        }
        Ok(start)
    }

    fn take(&mut self, mut bytes: usize) -> Vec<Bytes> {
        let mut taken = Vec::new();
        while let Some(chunk) = self.ahead.front_mut().filter(|_| bytes > 0) {
            taken.push(chunk.split_to(bytes.min(chunk.len())));
            bytes -= taken[taken.len() - 1].len();
            self.ahead.pop_front_if(|chunk| !chunk.has_remaining());
        }
        taken
    }
}

/// The kind of the allocation that a replacement lands in first.
fn second_kind(target: &BufferInfo) -> Kind {
    if target.kind == Kind::Pinned { Kind::Pinned } else { Kind::Device }
}

fn stated_shape(dimensions: Vec<u64>, dtype: DType) -> Result<Shape> {
    Shape::new(dimensions, dtype).map_err(|error| Code::SizeOverflow.because(format!("`shape`: {error}")))
}

pub fn query_with_json() -> Problem {
    Code::InvalidValue
        .because("the query is for binary bodies; put `kind`, `dtype` and `shape` in the JSON, or set the Content-Type")
}

/// Once so much has arrived: each piece in flight is held as it came, and again for the bus.
pub fn held_bytes(received_bytes: u64) -> u64 {
    2 * received_bytes.min((PIECES_IN_FLIGHT * PIECE_BYTES) as u64)
}

/// Runs as a task of its own, so that this copy overlaps the next read from the socket.
async fn write_piece(
    app: Shared,
    owner: Owner,
    id: String,
    layout: Layout,
    offset_bytes: u64,
    chunks: Vec<Bytes>,
) -> Result<()> {
    let mut piece = app.worker.staging.take(chunks.iter().map(Bytes::len).sum());
    let mut filled = 0;
    for chunk in chunks {
        piece[filled..][..chunk.len()].copy_from_slice(&chunk);
        filled += chunk.len();
    }
    let size = layout.dtype.size();
    if layout.big_endian {
        piece.chunks_exact_mut(size as usize).for_each(<[u8]>::reverse);
    }
    Ok(app.worker.call_patiently(move |engine| engine.write(owner, &id, offset_bytes / size, &piece)).await?)
}

pub struct Announced<'a> {
    app: &'a App,
    charge: Charge,
    form: Form,
    /// None if it comes in chunks.
    body_bytes: Option<u64>,
}

impl<'a> Announced<'a> {
    /// None if the client is not waiting, since its first bytes then give a more exact refusal at no cost.
    pub fn of(app: &'a App, request: &Request) -> Option<Self> {
        request.headers().get(EXPECT).filter(|expect| expect.as_bytes().eq_ignore_ascii_case(b"100-continue"))?;
        let form = Form::of(request.headers()).ok()?;
        Some(Self { app, charge: extract::charge_of(request), form, body_bytes: request.body().size_hint().exact() })
    }

    /// `kind`, `dtype` and `shape` are the query's, which only a binary body may have.
    pub async fn check_new(&self, kind: Option<Kind>, dtype: Option<DType>, shape: Option<Vec<u64>>) -> Result<()> {
        let has_query = kind.is_some() || dtype.is_some() || shape.is_some();
        if self.form == Form::Json && has_query {
            return Err(query_with_json());
        }
        if !has_query && self.may_be_json() {
            // A text's length does not bound its values from below, but they will take a buffer.
            self.check_room_for_text()?;
            return self.check_fits(Kind::default(), 0).await;
        }
        let as_binary = async {
            let stated = dtype.zip(shape).map(|(dtype, shape)| Ok::<_, Problem>((dtype, stated_shape(shape, dtype)?)));
            let least_bytes = match stated.transpose()? {
                Some((dtype, shape)) => self.check_length(dtype, &shape)?,
                None => self.body_bytes.unwrap_or(0).saturating_sub(*npy::HEADER_BYTES.end()),
            };
            let fits = self.check_fits(kind.unwrap_or_default(), least_bytes).await;
            fits.map_err(|problem| problem.in_context(&format!("its data has at least {least_bytes} bytes")))?;
            Ok(self.charge.check_room(held_bytes(least_bytes))?)
        };
        let outcome = as_binary.await;
        outcome.map_err(|problem| if has_query { problem } else { self.explain(problem) })
    }

    pub async fn check_replacement(&self, target: &BufferInfo) -> Result<()> {
        if self.may_be_json() {
            return self.check_room_for_text();
        }
        let bytes = self.check_length(target.dtype, &target.shape).map_err(|problem| self.explain(problem))?;
        if bytes > PIECE_BYTES as u64 {
            let second = self.check_fits(second_kind(target), bytes).await;
            second.map_err(|problem| problem.in_context(WHY_A_SECOND))?;
        }
        Ok(self.charge.check_room(held_bytes(bytes))?)
    }

    /// A body that is labelled as JSON meets `--max-body` where it is read.
    fn may_be_json(&self) -> bool {
        let is_small_enough = self.body_bytes.is_none_or(|bytes| bytes <= self.app.limits.max_body);
        self.form == Form::Json || (self.form == Form::JsonOrNpy && is_small_enough)
    }

    /// JSON is held whole, but should it be `.npy` after all, only some pieces are.
    fn check_room_for_text(&self) -> Result<()> {
        let bytes = self.body_bytes.unwrap_or(0);
        Ok(self.charge.check_room(bytes.min(held_bytes(bytes)))?)
    }

    /// Gives the bytes of such an array, if the body may be one.
    fn check_length(&self, dtype: DType, shape: &Shape) -> Result<u64> {
        let wanted = shape.len() * dtype.size();
        let Some(bytes) = self.body_bytes else { return Ok(wanted) };
        match bytes.checked_sub(wanted) {
            Some(0) if self.form == Form::RawOrNpy => Ok(wanted),
            Some(header_bytes) if npy::HEADER_BYTES.contains(&header_bytes) => Ok(wanted),
            _ => Err(Code::LengthMismatch.because(format!(
                "the body has {bytes} bytes, but {shape} of {dtype} needs {wanted}, and in a .npy file a header too"
            ))),
        }
    }

    async fn check_fits(&self, kind: Kind, bytes: u64) -> Result<()> {
        let owner = self.charge.owner();
        Ok(self.app.worker.call(move |engine| engine.check_could_create(owner, kind, bytes)).await?)
    }

    /// The sender of an unlabelled body may have meant JSON.
    fn explain(&self, problem: Problem) -> Problem {
        let most = self.app.limits.max_body;
        match self.form {
            Form::JsonOrNpy => {
                problem.in_context(&format!("as JSON the body is over {most} bytes (--max-body), and as .npy"))
            }
            _ => problem,
        }
    }
}
