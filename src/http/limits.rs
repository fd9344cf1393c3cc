//! Limits on requests, and the admission of bodies by size before they are read.

use std::sync::Arc;
use std::time::Duration;

use clap::value_parser;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Result;
use super::problem::Code;
use crate::units::{parse_seconds, parse_size};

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

/// Counts the bytes of bodies in flight, in units of 1 KiB.
pub struct Admission {
    room: Arc<Semaphore>,
    capacity_bytes: u64,
}

pub type Admitted = OwnedSemaphorePermit;

impl Admission {
    pub fn new(limits: &Limits) -> Self {
        Self { room: Arc::new(Semaphore::new(units(limits.queue_bytes) as usize)), capacity_bytes: limits.queue_bytes }
    }

    /// Something larger than the whole capacity is admitted alone, so that a retry can succeed.
    pub fn admit(&self, bytes: u64) -> Result<Admitted> {
        // Small bodies are bounded by the connection limit, so a few large ones cannot shut them out.
        const FREE_BYTES: u64 = 64 << 10;
        let counted = if bytes <= FREE_BYTES { 0 } else { bytes.min(self.capacity_bytes) };
        self.room.clone().try_acquire_many_owned(units(counted)).map_err(|_| {
            let most = self.capacity_bytes;
            Code::Busy.because(format!("{bytes} more bytes in flight would pass the limit of {most} (--queue-bytes)"))
        })
    }
}

fn units(bytes: u64) -> u32 {
    u32::try_from(bytes.div_ceil(1024)).unwrap_or(u32::MAX)
}
