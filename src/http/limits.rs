//! Limits on requests.

use std::time::Duration;

use clap::value_parser;

use super::connections::MOST_EXTRA;
use crate::units::{parse_seconds, parse_size};

/// For connections that are being closed or refused, and for the driver's files and the runners' pipes.
const RESERVED_FILES: u64 = 2 * MOST_EXTRA as u64 + 256;

#[derive(clap::Args, Clone)]
pub struct Limits {
    /// Commands that may wait for the worker
    #[arg(long, env = "GPUMEM_QUEUE_DEPTH", default_value_t = 1024, value_parser = value_parser!(u32).range(1..), value_name = "N")]
    pub queue_depth: u32,
    /// Bytes that requests and replies in flight may hold together
    #[arg(long, env = "GPUMEM_QUEUE_BYTES", default_value = "1GiB", value_parser = parse_size, value_name = "SIZE")]
    pub queue_bytes: u64,
    /// The largest JSON body
    #[arg(long, env = "GPUMEM_MAX_BODY", default_value = "256MiB", value_parser = parse_size, value_name = "SIZE")]
    pub max_body: u64,
    /// Connections open at once
    #[arg(long, env = "GPUMEM_MAX_CONNECTIONS", default_value_t = 2048, value_parser = value_parser!(u32).range(1..), value_name = "N")]
    pub max_connections: u32,
    /// Seconds to send a request's headers, which is also how long an idle connection is kept
    #[arg(long, env = "GPUMEM_HEADER_TIMEOUT", default_value = "30", value_parser = parse_seconds, value_name = "SECONDS")]
    pub header_timeout: Duration,
    /// Seconds to send a JSON body, and the longest pause in a streamed body or in taking a reply
    #[arg(long, env = "GPUMEM_BODY_TIMEOUT", default_value = "60", value_parser = parse_seconds, value_name = "SECONDS")]
    pub body_timeout: Duration,
    /// Seconds on one command after which the worker counts as stuck, and the server as not ready
    #[arg(long, env = "GPUMEM_STALL_TIMEOUT", default_value = "30", value_parser = parse_seconds, value_name = "SECONDS")]
    pub stall_timeout: Duration,
}

impl Limits {
    /// With no file left to accept it on, a probe would wait behind idle connections.
    pub fn fit_open_files(&mut self, most_files: u64) {
        let room = most_files.saturating_sub(RESERVED_FILES).max(most_files / 4);
        if room < u64::from(self.max_connections) {
            let needed = u64::from(self.max_connections) + RESERVED_FILES;
            tracing::warn!(
                "--max-connections is lowered to {room}, since `ulimit -n` is {most_files} and not {needed}"
            );
            self.max_connections = room as u32;
        }
    }
}
