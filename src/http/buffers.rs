//! Creating, listing, reading, writing and deleting buffers, and the JSON bodies for that. `upload` has the binary
//! ones.

use axum::extract::{FromRequest, Path, Request};
use axum::http::StatusCode;
use axum::http::header::LOCATION;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Caller, Charged, Query, Reach, Whole, long_json};
use super::problem::Code;
use super::reply::{Binary, Json};
use super::upload::{Announced, ArrayBody, query_with_json};
use super::{App, Result, Routes, State};
use crate::array::{DType, Literal, Scalar, Shape, Values, json};
use crate::backend::{BackendName, Kind};
use crate::document::{self, Raw};
use crate::engine::{self, BufferInfo, Ledger, Page, Version};
use crate::service::{Charge, FREE_BYTES};

pub const MAX_TEXT_BYTES_A_VALUE: u64 = 25;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_buffer, list_buffers))
        .routes(routes!(read_buffer, delete_buffer))
        .routes(routes!(write_buffer))
}

#[derive(Serialize, ToSchema)]
pub struct Buffer {
    id: String,
    kind: Kind,
    dtype: DType,
    #[schema(value_type = Vec<u64>)]
    shape: Shape,
    len: u64,
    bytes: u64,
    backend: BackendName,
    /// In a list, and with a page of values: a number that grows whenever the values may have changed. Pages with the
    /// same one belong together.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u64>,
    /// Only in an administrator's list: the name of the token that made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
}

impl Buffer {
    pub fn new(app: &App, BufferInfo { id, kind, dtype, shape }: BufferInfo) -> Self {
        let len = shape.len();
        Self {
            id,
            kind,
            dtype,
            shape,
            len,
            bytes: len * dtype.size(),
            backend: app.worker.device.backend,
            version: None,
            owner: None,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct BufferList {
    buffers: Vec<Buffer>,
    /// Only with `offset` or `limit`: where the next page starts, or null at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    next_offset: Option<Option<u64>>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    /// How many buffers to pass over.
    offset: Option<u64>,
    /// How many to return; all by default.
    #[param(minimum = 1)]
    limit: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct BufferPage {
    #[serde(flatten)]
    buffer: Buffer,
    /// Flat, in row-major order.
    #[schema(value_type = Vec<Literal>)]
    data: Values,
    /// Where the next page starts; null at the end.
    next_offset: Option<u64>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PageQuery {
    /// The first element to return.
    offset: Option<u64>,
    /// How many to return: 65,536 by default, 4,194,304 at most. 0 gives the description alone.
    limit: Option<u64>,
}

/// What a binary body cannot say for itself.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct NewBufferQuery {
    kind: Option<Kind>,
    /// For raw bytes, and for a `.npy` file of bfloat16.
    dtype: Option<DType>,
    /// For raw bytes: extents with commas between, as in `480,640`.
    shape: Option<String>,
}

/// Create a buffer
///
/// From JSON, or streamed from a `.npy` file or raw little-endian bytes.
#[utoipa::path(post, path = "/buffers", tag = "buffers", params(NewBufferQuery),
    request_body(content((NewBuffer = "application/json"), (Binary = "application/x-npy"), (Binary = "application/octet-stream"))),
    responses((status = 201, description = "The new buffer.", body = Buffer, headers(("Location" = String, description = "Its path."))))
)]
async fn create_buffer(
    app: State,
    caller: Caller,
    charge: Charged,
    Query(query): Query<NewBufferQuery>,
    request: Request,
) -> Result<Response> {
    let NewBufferQuery { kind, dtype, shape } = query;
    let shape = shape.map(|extents| Raw(&format!("[{extents}]")).read()).transpose();
    let shape: Option<Vec<u64>> = shape.map_err(|error| error.within("shape"))?;
    if let Some(announced) = Announced::of(&app, &request) {
        announced.check_new(kind, dtype, shape.clone()).await?;
    }
    let info = match ArrayBody::from_request(request, &app).await? {
        ArrayBody::Json(_) if kind.is_some() || dtype.is_some() || shape.is_some() => return Err(query_with_json()),
        ArrayBody::Json(body) => create(&app, charge.0, body).await?,
        ArrayBody::Binary(upload) => upload.create(*caller, kind.unwrap_or_default(), dtype, shape).await?,
    };
    let buffer = Buffer::new(&app, info);
    Ok((StatusCode::CREATED, [(LOCATION, format!("/buffers/{}", buffer.id))], Json(buffer)).into_response())
}

/// List buffers, oldest first
///
/// An administrator gets everyone's.
#[utoipa::path(get, path = "/buffers", tag = "buffers", params(ListQuery), responses((status = 200, description = "The caller's buffers.", body = BufferList)))]
async fn list_buffers(app: State, reach: Reach, charge: Charged, Query(query): Query<ListQuery>) -> Result<Response> {
    /// Its entry in the list, and its text.
    const BYTES_A_BUFFER: usize = 400;
    let (offset, limit) = (query.offset.unwrap_or(0), query.limit.unwrap_or(u64::MAX));
    if limit == 0 {
        return Err(Code::InvalidValue.because("`limit`: expected 1 or more, since a page of 0 would lead to itself"));
    }
    let (buffers, has_more) =
        app.worker.call(move |engine| Ok(engine.list(*reach, offset as usize, limit as usize))).await?;
    let next_offset = query.offset.or(query.limit).map(|_| has_more.then(|| offset + buffers.len() as u64));
    let (bytes, shared) = (buffers.len() * BYTES_A_BUFFER, app.0.clone());
    charge.set(bytes as u64)?;
    let row = move |(owner, info, Version(version))| Buffer {
        version: Some(version),
        owner: shared.access.name_in_list(*reach, owner),
        ..Buffer::new(&shared, info)
    };
    let list = move || BufferList { buffers: buffers.into_iter().map(row).collect(), next_offset };
    long_json((&app, &charge), bytes, list).await
}

/// Read a page of a buffer's values
#[utoipa::path(get, path = "/buffers/{id}", tag = "buffers", params(PageQuery), responses(
    (status = 200, description = "The buffer and one page.", body = BufferPage)
))]
async fn read_buffer(
    app: State,
    caller: Caller,
    charge: Charged,
    Path(id): Path<String>,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    let (offset, limit) = (query.offset.unwrap_or(0), query.limit.unwrap_or(Page::DEFAULT_LEN));
    let page = app.worker.call(move |engine| engine.read(*caller, &id, offset, limit)).await?;
    // So that a reply that will find no room is refused before it is formatted.
    charge.check_room(page.values.len() * MAX_TEXT_BYTES_A_VALUE)?;
    charge.set(page.values.bytes.len() as u64)?;
    let buffer = Buffer { version: Some(page.version.0), ..Buffer::new(&app, page.info) };
    let page = BufferPage { buffer, data: page.values, next_offset: page.next_offset };
    long_json((&app, &charge), page.data.bytes.len(), || page).await
}

/// Write into a buffer
///
/// JSON replaces a run of values. Raw little-endian bytes or a `.npy` file replace them all, once the whole body has
/// arrived; over 2 MiB that needs room for a second copy.
#[utoipa::path(put, path = "/buffers/{id}/data", tag = "buffers",
    request_body(content((BufferWrite = "application/json"), (Binary = "application/x-npy"), (Binary = "application/octet-stream"))),
    responses((status = 200, description = "The buffer.", body = Buffer))
)]
async fn write_buffer(
    app: State,
    caller: Caller,
    charge: Charged,
    Path(id): Path<String>,
    request: Request,
) -> Result<Json<Buffer>> {
    // Before the body is read, which may take longer than a buffer may be idle.
    let found =
        app.worker.call(move |engine| Ok((engine.info(*caller, &id)?, engine.keep_from_expiry(*caller, &id)?))).await;
    if let Some(announced) = Announced::of(&app, &request) {
        announced.check_replacement(&found.clone()?.0).await?;
    }
    let body = ArrayBody::from_request(request, &app).await?;
    let (info, _in_use) = found?;
    match body {
        ArrayBody::Json(body) => write(&app, charge.0, &info, body).await?,
        ArrayBody::Binary(upload) => upload.replace(*caller, &info).await?,
    }
    Ok(Json(Buffer::new(&app, info)))
}

/// Delete a buffer
///
/// Unbinds any symbol that points to it. An administrator may delete anyone's.
#[utoipa::path(delete, path = "/buffers/{id}", tag = "buffers", responses((status = 204, description = "It is gone.")))]
async fn delete_buffer(app: State, caller: Caller, reach: Reach, Path(id): Path<String>) -> Result<StatusCode> {
    let access = app.access.clone();
    // The command writes the log, since the client may leave before its answer.
    let delete = app.worker.call(move |engine| {
        let (owner, info) = engine.delete(*reach, &id)?;
        if owner != *caller {
            tracing::info!(
                buffer = id,
                owner = access.name_of(owner),
                bytes = info.bytes(),
                "an administrator deleted a buffer"
            );
        }
        Ok(())
    });
    delete.await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Give `data`, or a size (`len` or `shape`) with an optional `fill`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"kind": "device", "dtype": "i32", "data": [1, 2, 3]})))]
pub struct NewBuffer<'a> {
    kind: Option<Kind>,
    /// By default `i64` when `data` or `fill` is written as integers, else `f64`.
    dtype: Option<DType>,
    /// Numbers, flat or nested. With `shape`, they are taken in row-major order.
    #[serde(borrow)]
    #[schema(value_type = Option<Vec<serde_json::Value>>)]
    data: Option<Raw<'a>>,
    len: Option<u64>,
    shape: Option<Vec<u64>>,
    /// Every element's value; zero by default.
    fill: Option<Literal>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BufferWrite<'a> {
    /// Numbers, flat or nested, in the buffer's dtype.
    #[serde(borrow)]
    #[schema(value_type = Vec<serde_json::Value>)]
    data: Raw<'a>,
    /// The first element to replace; 0 by default.
    offset: Option<u64>,
}

enum Contents {
    Data(Vec<u8>),
    Fill(Scalar),
}

pub async fn create(app: &App, charge: Charge, body: Whole) -> Result<BufferInfo> {
    let (queued, ledger) = (charge.clone(), app.worker.ledger.clone());
    let (kind, dtype, shape, contents) =
        body.parse(app, move |object| object.read::<NewBuffer>()?.resolve(&ledger, &charge)).await?;
    // The command takes the charge along, since it stays queued if the client leaves.
    let buffer = app.worker.create(move |engine| {
        let owner = queued.owner();
        let draft = engine.create(owner, kind, dtype, shape)?;
        match contents {
            Contents::Data(bytes) => engine.write(owner, &draft.info.id, 0, &bytes)?,
            Contents::Fill(value) => engine.fill_new(owner, &draft.info.id, value)?,
        }
        Ok(draft)
    });
    Ok(buffer.await?.keep())
}

pub async fn write(app: &App, charge: Charge, info: &BufferInfo, body: Whole) -> Result<()> {
    let (queued, id, dtype, target) = (charge.clone(), info.id.clone(), info.dtype, info.shape.clone());
    let parsed = body.parse(app, move |object| {
        let BufferWrite { data, offset } = object.read()?;
        let fits = |bytes: u64| match (bytes / dtype.size(), target.len()) {
            (count, len) if count > len => Err(engine::Error::DataTooLong { count, offset: offset.unwrap_or(0), len }),
            _ => Ok(()),
        };
        let (values, shape) = parse_within(&charge, data, Some(dtype), fits)?;
        // Nested data of another row length is most likely transposed.
        if let ([_, rows @ ..], [_, target_rows @ ..]) = (shape.dimensions(), target.dimensions())
            && !rows.is_empty()
            && !target_rows.is_empty()
            && !target_rows.ends_with(rows)
        {
            return Err(Code::LengthMismatch
                .because(format!("`data` has shape {shape}, whose rows do not fit the buffer's {target}")));
        }
        Ok((values, offset.unwrap_or(0)))
    });
    let (values, offset) = parsed.await?;
    Ok(app.worker.call_patiently(move |engine| engine.write(queued.owner(), &id, offset, &values.bytes)).await?)
}

impl NewBuffer<'_> {
    fn resolve(self, ledger: &Ledger, charge: &Charge) -> Result<(Kind, DType, Shape, Contents)> {
        let (dtype, data_shape, contents) = match (self.data, &self.fill) {
            (Some(_), Some(_)) => return Err(Code::InvalidValue.because("give `data` or `fill`, not both")),
            (Some(data), None) => {
                let fits =
                    |bytes| Ok(ledger.check_limits(charge.owner(), &[(self.kind.unwrap_or_default().into(), bytes)])?);
                let (values, shape) = parse_within(charge, data, self.dtype, fits)?;
                (values.dtype, Some(shape), Contents::Data(values.bytes))
            }
            (None, fill) => {
                let dtype = self.dtype.or(fill.as_ref().map(Literal::natural_dtype)).unwrap_or(DType::F64);
                let value = fill.as_ref().map_or(Ok(Scalar::from_index(dtype, 0)), |fill| fill.to_scalar(dtype));
                (dtype, None, Contents::Fill(value.map_err(|error| document::Error::invalid("fill", error))?))
            }
        };
        let stated = |field: &'static str, dimensions| match Shape::new(dimensions, dtype) {
            Ok(shape) => Ok((field, shape)),
            Err(error) => Err(Code::SizeOverflow.because(format!("`{field}`: {error}"))),
        };
        // In order of authority over the shape. All that are given must agree on the number of elements.
        let sizes = [
            self.shape.map(|shape| stated("shape", shape)).transpose()?,
            data_shape.map(|shape| ("data", shape)),
            self.len.map(|len| stated("len", vec![len])).transpose()?,
        ];
        let mut sizes = sizes.into_iter().flatten();
        let (field, shape) = sizes.next().ok_or_else(|| Code::InvalidValue.because("give `data`, `len` or `shape`"))?;
        if let Some((other, size)) = sizes.find(|(_, size)| size.len() != shape.len()) {
            let detail = format!("`{field}` has {} elements, but `{other}` gives {}", shape.len(), size.len());
            return Err(Code::LengthMismatch.because(detail));
        }
        Ok((self.kind.unwrap_or_default(), dtype, shape, contents))
    }
}

/// Values can take four times their text, so they are counted first. `fits` refuses bytes that could never be stored.
fn parse_within(
    charge: &Charge,
    data: Raw,
    dtype: Option<DType>,
    fits: impl FnOnce(u64) -> std::result::Result<(), engine::Error>,
) -> Result<(Values, Shape)> {
    let bytes = Some(json::most_bytes(data, dtype)).filter(|&bytes| bytes > FREE_BYTES);
    bytes.map(fits).transpose()?;
    // The caller charges what is left by what it really takes.
    let parsed = charge.while_holding(bytes.unwrap_or(0), || json::parse(data, dtype))?;
    Ok(parsed.map_err(|error| error.within("data"))?)
}
