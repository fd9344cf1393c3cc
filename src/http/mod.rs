//! Routes, wire types and the mapping from errors to statuses. The only module that knows axum.

mod access;
mod api;
mod app;
mod benchmarks;
mod buffers;
mod connections;
mod docs;
mod download;
mod extract;
mod finding;
mod guard;
mod in_flight;
mod job;
mod kernels;
mod limits;
mod messages;
mod metrics;
mod observe;
mod offload;
mod operations;
mod page;
mod problem;
mod program_report;
mod programs;
mod reply;
mod report;
mod requests;
mod router;
mod scenarios;
mod server;
mod stall;
mod state;
mod symbols;
mod system;
mod tokens;
mod unread;
mod upload;

pub use access::{Access, AccessOptions};
pub use app::App;
pub use docs::openapi_yaml;
pub use job::{Job, JobState};
pub use limits::Limits;
pub use server::serve;

use self::app::{Routes, Shared, State};
use self::problem::Result;
