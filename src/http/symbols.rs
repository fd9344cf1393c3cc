//! Binding the `__device__` pointer `multiplier` to a buffer.

use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::extract::{Caller, Document};
use super::problem::{Code, Problem};
use super::reply::Json;
use super::{Result, Routes, State};
use crate::backend::BackendName;
use crate::document::unknown_name;

pub fn routes() -> Routes {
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
