//! Routes, wire types and the mapping from errors to statuses. The only module that knows axum.

mod access;
mod api;
mod app;
mod benchmarks;
mod buffers;
mod connections;
mod custom;
mod docs;
mod download;
mod experiments;
mod extract;
mod kernels;
mod metrics;
mod middleware;
mod operations;
mod owners;
mod problem;
mod program_report;
mod programs;
mod reply;
mod report;
mod report_parts;
mod router;
mod scenarios;
mod server;
mod system;
mod upload;

pub use access::{Access, AccessOptions};
pub use app::{App, Limits};
pub use docs::openapi_yaml;
pub use program_report::ProcessReport;
pub use server::serve;

use self::app::{Routes, Shared, State};
use self::problem::Result;
