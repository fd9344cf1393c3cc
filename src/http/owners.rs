//! Who holds what, and freeing all of one owner's buffers.

use std::cmp::Reverse;

use axum::extract::Path;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::access::{Member, Role};
use super::extract::{Caller, Reach};
use super::problem::Code;
use super::reply::Json;
use super::{App, Result, Routes, State};
use crate::document::excerpt;
use crate::engine::{BufferInfo, Owner, Pool, Scope};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_owners)).routes(routes!(delete_buffers_of_owner))
}

#[derive(Serialize, ToSchema)]
pub struct Holdings {
    #[serde(skip)]
    pub owner: Owner,
    /// Its token's name, or `anonymous` on a server with no tokens. One who left the token file becomes
    /// `NAME:former-N` when that name returns with another token.
    pub name: String,
    /// Null if it has no token, as after a reload that took it away.
    role: Option<Role>,
    /// Its buffers, and what its uploads, scenarios, programs and benchmarks hold now.
    used_bytes: u64,
    /// The most that it could hold, were it alone.
    limit_bytes: u64,
    pub buffers: u64,
    /// Queued or running.
    pub jobs: u64,
}

#[derive(Serialize, ToSchema)]
struct OwnerList {
    owners: Vec<Holdings>,
}

#[derive(Serialize, ToSchema)]
struct Deleted {
    buffers: u64,
    bytes: u64,
}

/// Of every owner in the scope, but for those that hold nothing and cannot come to.
pub fn holdings(app: &App, scope: Scope) -> Vec<Holdings> {
    let (ledger, jobs) = (&app.worker.ledger, app.service.jobs.list(scope));
    let unfinished = Vec::from_iter(jobs.iter().filter(|(_, job)| !job.state.is_over()).map(|(owner, _)| *owner));
    let describe = |Member { owner, name, role }| {
        let [used_bytes, buffers] = [Pool::Total, Pool::Buffers].map(|pool| ledger.account(owner).gauge(pool).used());
        let jobs = unfinished.iter().filter(|&&other| other == owner).count() as u64;
        Holdings { owner, name, role, used_bytes, limit_bytes: ledger.limit_for(owner, Pool::Total), buffers, jobs }
    };
    let matters = |it: &Holdings| {
        let may_allocate = matches!(it.role, Some(Role::User | Role::Admin)) || !app.access.has_tokens();
        may_allocate || it.used_bytes > 0 || it.buffers > 0 || it.jobs > 0
    };
    app.access.members(scope).into_iter().map(describe).filter(matters).collect()
}

/// See who holds what, the most bytes first
///
/// An administrator gets everyone, and a user only itself. It never waits behind the queue.
#[utoipa::path(get, path = "/owners", tag = "service", responses((status = 200, description = "The owners.", body = OwnerList)))]
async fn list_owners(app: State, reach: Reach) -> Json<OwnerList> {
    let mut owners = holdings(&app, *reach);
    owners.sort_by_key(|it| Reverse(it.used_bytes));
    Json(OwnerList { owners })
}

/// Delete all of an owner's buffers
///
/// Its uploads that are under way fail. An administrator may name anyone, and a user only itself.
#[utoipa::path(delete, path = "/owners/{name}/buffers", tag = "service", responses(
    (status = 200, description = "What was freed.", body = Deleted)
))]
async fn delete_buffers_of_owner(
    app: State,
    caller: Caller,
    reach: Reach,
    Path(name): Path<String>,
) -> Result<Json<Deleted>> {
    let Some(Member { owner, .. }) = app.access.members(*reach).into_iter().find(|member| member.name == name) else {
        return Err(match *reach {
            Scope::Everyone => {
                Code::UnknownOwner.because(format!("there is no owner `{}`; GET /owners lists them", excerpt(&name)))
            }
            Scope::Only(own) => Code::Forbidden.because(format!(
                "the caller is `{}`, and only an administrator may delete another's buffers",
                app.access.name_of(own)
            )),
        });
    };
    // The command writes the log, since the client may leave before its answer.
    let delete = app.worker.call_patiently(move |engine| {
        let deleted = engine.delete_all(owner)?;
        let (buffers, bytes) = (deleted.len() as u64, deleted.iter().map(BufferInfo::bytes).sum());
        if owner != *caller {
            tracing::info!(owner = name, buffers, bytes, "an administrator deleted an owner's buffers");
        }
        Ok(Deleted { buffers, bytes })
    });
    Ok(Json(delete.await?))
}
