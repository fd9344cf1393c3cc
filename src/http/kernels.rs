//! Launching the built-in kernels, and binding the `__device__` pointer `multiplier`, which one of them reads.

use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde::{Deserialize, Serialize};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::buffers::MAX_TEXT_BYTES_A_VALUE;
use super::extract::{Caller, Charged, Document, QUICK_BYTES};
use super::operations::Timing;
use super::problem::{Code, Problem};
use super::reply::Json;
use super::{Result, Routes, State};
use crate::array::{Literal, Values};
use crate::backend::{BackendName, LaunchShape};
use crate::document::unknown_name;
use crate::engine::{self, Engine, KernelCall, Owner, Page, Queued, Timed, count_launches};
use crate::units::{median, microseconds};
use crate::worker::Launched;

/// Declares, for each kernel, its request type and its route, and lists them all.
macro_rules! kernels {
    ($($name:ident at $path:literal, $effect:literal, $Request:ident { $($(#[$doc:meta])* $field:ident: $Type:ty),* } => $call:expr;)*) => {
        $(
            #[derive(Deserialize, ToSchema)]
            #[serde(deny_unknown_fields)]
            struct $Request {
                buffer: String,
                $($(#[$doc])* $field: $Type,)*
                /// Also return the first page of `data`.
                read: Option<bool>,
                /// Launch it this many times, up to 1,000.
                repeat: Option<u32>,
            }

            #[utoipa::path(post, path = $path, tag = "kernels", summary = $effect, request_body = $Request, responses(
                (status = 200, description = "The kernel has ended.", body = KernelRun)
            ))]
            async fn $name(app: State, charge: Charged, Document(request): Document<$Request>) -> Result<Response> {
                let $Request { buffer, read, repeat, $($field),* } = request;
                let asked = Asked { kernel: stringify!($name), buffer, call: $call, read: read.unwrap_or(false), repeat };
                run(app, charge, asked).await
            }
        )*

        pub fn routes() -> Routes {
            Routes::new().routes(routes!(list_kernels))$(.routes(routes!($name)))*.route("/kernels/{name}", post(unknown_kernel))
        }

        fn descriptions() -> Vec<KernelDescription> {
            vec![$(KernelDescription {
                name: stringify!($name),
                effect: $effect,
                fields: &[$(stringify!($field)),*],
                required: required_fields(<$Request as utoipa::PartialSchema>::schema()),
            }),*]
        }
    };
}

kernels! {
    scale at "/kernels/scale", "a[i] = a[i] * factor + addend, in one pass", Scale {
        factor: Literal,
        /// When absent, nothing is added.
        addend: Option<Literal>
    } => KernelCall::Scale { factor, addend };

    multiply at "/kernels/multiply", "a[i] *= c[i], where c is a buffer or a __device__ pointer", Multiply {
        /// A buffer of equal dtype and length, or the same one.
        by: Option<String>,
        /// Read `c` through this symbol. The kernel then has no parameter for it.
        symbol: Option<Symbol>
    } => match (by, symbol) {
        (Some(by), None) => KernelCall::Multiply { by },
        (None, Some(Symbol::Multiplier)) => KernelCall::MultiplyBySymbol,
        _ => return Err(Code::InvalidValue.because("give exactly one of `by` and `symbol`")),
    };

    write at "/kernels/write", "a[index] = value, by one thread", Write {
        value: Literal,
        /// 0 by default.
        index: Option<u64>
    } => KernelCall::Write { value, index: index.unwrap_or(0) };

    iota at "/kernels/iota", "a[i] = start + i * step", Iota {
        /// 0 by default.
        start: Option<Literal>,
        /// 1 by default.
        step: Option<Literal>
    } => KernelCall::Iota { start, step };

    fill at "/kernels/fill", "a[i] = value", Fill { value: Literal } => KernelCall::Fill { value };

    add at "/kernels/add", "a[i] += c[i]", Add {
        /// A buffer of equal dtype and length, or the same one.
        by: String
    } => KernelCall::Add { by };
}

#[derive(Serialize, ToSchema)]
struct KernelRun {
    kernel: &'static str,
    buffer: String,
    #[serde(flatten)]
    timing: Timing,
    /// Only with `repeat`: the time of each launch. `elapsed_us` is then their median.
    #[serde(skip_serializing_if = "Option::is_none")]
    samples_us: Option<Vec<f64>>,
    /// Only on a GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<LaunchShape>,
    /// Only with `read`: the first 65,536 values.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<Literal>>)]
    data: Option<Values>,
    /// Only with `read`: where the next page starts, or null at the end.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<u64>)]
    next_offset: Option<Option<u64>>,
}

struct Asked {
    kernel: &'static str,
    buffer: String,
    call: KernelCall,
    read: bool,
    repeat: Option<u32>,
}

async fn run(app: State, charge: Charged, Asked { kernel, buffer, call, read, repeat }: Asked) -> Result<Response> {
    let (owner, launches) = (charge.owner(), count_launches(repeat)?);
    if read {
        // Once a kernel has run, its reply cannot be refused.
        let id = buffer.clone();
        let len = app.worker.call(move |engine| engine.info(owner, &id)).await?.shape.len();
        charge.set(len.min(Page::DEFAULT_LEN) * MAX_TEXT_BYTES_A_VALUE)?;
    }
    // Each launch is a command of its own, so that other clients' work goes on between them.
    let (mut samples, mut page) = (Vec::new(), None);
    let launched = loop {
        let (id, call, is_last) = (buffer.clone(), call.clone(), samples.len() + 1 == launches as usize);
        let launched = if samples.is_empty() && !(read && is_last) {
            app.worker.launch(owner, id, call).await?
        } else {
            // One command, so that no other client's kernel can come between the last launch and the read.
            let both = app.worker.call_patiently(move |engine| {
                let launched = launch_alone(engine, owner, &id, &call)?;
                Ok((launched, (read && is_last).then(|| engine.read(owner, &id, 0, Page::DEFAULT_LEN)).transpose()?))
            });
            let launched;
            (launched, page) = both.await?;
            app.worker.health.count_launches(&[launched.timed.elapsed]);
            launched
        };
        samples.push(launched.timed.elapsed);
        if is_last {
            break launched;
        }
    };
    let timing = Timing::new(&app, Timed { elapsed: median(&samples), ..launched.timed });
    let samples_us = repeat.map(|_| samples.into_iter().map(microseconds).collect());
    let (data, next_offset) = page.map(|page| (page.values, page.next_offset)).unzip();
    let bytes = data.as_ref().map_or(0, |values: &Values| values.bytes.len());
    let run = Json(KernelRun { kernel, buffer, timing, samples_us, launch: launched.shape, data, next_offset });
    match bytes > QUICK_BYTES {
        true => Ok(app.computer.run_prepaid(&charge, |_| run.into_response()).await),
        false => Ok(run.into_response()),
    }
}

fn launch_alone(engine: &mut Engine, owner: Owner, id: &str, call: &KernelCall) -> engine::Result<Launched> {
    let Queued { bytes_moved, shape } = engine.launch(owner, id, call)?;
    Ok(Launched { timed: Timed { bytes_moved, elapsed: engine.finish_launches()?[0] }, shape })
}

#[derive(Serialize, ToSchema)]
struct KernelDescription {
    name: &'static str,
    effect: &'static str,
    /// What it takes besides `buffer`, `read` and `repeat`.
    #[schema(value_type = Vec<String>)]
    fields: &'static [&'static str],
    required: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct KernelList {
    kernels: Vec<KernelDescription>,
}

fn required_fields(schema: RefOr<Schema>) -> Vec<String> {
    match schema {
        RefOr::T(Schema::Object(object)) => object.required,
        _ => Vec::new(),
    }
}

/// List the kernels
#[utoipa::path(get, path = "/kernels", tag = "kernels", responses((status = 200, description = "The kernels.", body = KernelList)))]
async fn list_kernels() -> Json<KernelList> {
    Json(KernelList { kernels: descriptions() })
}

async fn unknown_kernel(Path(name): Path<String>) -> Problem {
    let known: Vec<&str> = descriptions().iter().map(|kernel| kernel.name).chain(["custom"]).collect();
    Code::UnknownKernel.because(unknown_name("kernel", &name, &known))
}

pub fn symbol_routes() -> Routes {
    Routes::new().routes(routes!(get_symbol, bind_symbol, unbind_symbol))
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Symbol {
    Multiplier,
}

#[derive(IntoParams)]
#[into_params(names("name"), parameter_in = Path)]
struct Named(#[param(inline)] Symbol);

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let name = Path::<String>::from_request_parts(parts, state).await.map_or(String::new(), |path| path.0);
        match name.eq_ignore_ascii_case("multiplier") {
            true => Ok(Self(Symbol::Multiplier)),
            false => Err(Code::UnknownSymbol.because(unknown_name("symbol", &name, &["multiplier"]))),
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Bind {
    buffer: String,
}

#[derive(Serialize, ToSchema)]
struct Binding {
    symbol: Symbol,
    /// Null when the symbol is unbound.
    buffer: Option<String>,
    backend: BackendName,
}

/// Read a symbol's binding
#[utoipa::path(get, path = "/symbols/{name}", tag = "kernels", params(Named), responses((status = 200, description = "The binding.", body = Binding)))]
async fn get_symbol(app: State, caller: Caller, Named(symbol): Named) -> Result<Json<Binding>> {
    let buffer = app.worker.call(move |engine| Ok(engine.binding(*caller))).await?;
    Ok(Json(Binding { symbol, buffer, backend: app.worker.device.backend }))
}

/// Store a buffer's address in a `__device__` pointer
#[utoipa::path(put, path = "/symbols/{name}", tag = "kernels", params(Named), request_body = Bind, responses(
    (status = 200, description = "The binding.", body = Binding)
))]
async fn bind_symbol(
    app: State,
    caller: Caller,
    Named(symbol): Named,
    Document(bind): Document<Bind>,
) -> Result<Json<Binding>> {
    let buffer = app.worker.call(move |engine| engine.bind(*caller, &bind.buffer).map(|()| bind.buffer)).await?;
    Ok(Json(Binding { symbol, buffer: Some(buffer), backend: app.worker.device.backend }))
}

/// Set a symbol to null
#[utoipa::path(delete, path = "/symbols/{name}", tag = "kernels", params(Named), responses((status = 204, description = "It is unbound.")))]
async fn unbind_symbol(app: State, caller: Caller, _: Named) -> Result<StatusCode> {
    app.worker.call(move |engine| engine.unbind(*caller)).await?;
    Ok(StatusCode::NO_CONTENT)
}
