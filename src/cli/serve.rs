//! `gpumem serve`: starts the worker and the HTTP server, and stops them on a signal.

use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::{Failure, logging};
use crate::backend::{self, Choice};
use crate::engine::{Budget, Pool};
use crate::http::{self, Access, App};
use crate::runner::{self, Runners};
use crate::units::parse_size;
use crate::worker::Worker;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:8080";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The address to listen on; port 0 takes any free port
    #[arg(long, env = "GPUMEM_LISTEN", default_value = DEFAULT_LISTEN, value_parser = parse_address)]
    listen: SocketAddr,
    /// Where buffers live and kernels run
    #[arg(long, env = "GPUMEM_BACKEND", value_enum, ignore_case = true, default_value_t = Choice::Auto)]
    backend: Choice,
    /// Which GPU to use
    #[arg(long, env = "GPUMEM_DEVICE", default_value_t = 0, value_name = "N")]
    device: u32,
    #[command(flatten)]
    logging: logging::Options,
    #[command(flatten, next_help_heading = "Access")]
    access: http::AccessOptions,
    #[command(flatten, next_help_heading = "Memory limits")]
    memory: MemoryOptions,
    #[command(flatten, next_help_heading = "Request limits")]
    limits: http::Limits,
    #[command(flatten, next_help_heading = "Scenarios and benchmarks")]
    runners: runner::Options,
}

#[derive(clap::Args)]
struct MemoryOptions {
    /// Bytes of every kind together [default: 90% of the GPU's memory, or 75% of the host's]
    #[arg(long, env = "GPUMEM_MAX_MEMORY", value_parser = parse_size, value_name = "SIZE")]
    max_memory: Option<u64>,
    /// Bytes of device buffers [default: as --max-memory's]
    #[arg(long, env = "GPUMEM_MAX_DEVICE_MEMORY", value_parser = parse_size, value_name = "SIZE")]
    max_device_memory: Option<u64>,
    /// Bytes of managed buffers [default: 25% of the GPU's memory]
    #[arg(long, env = "GPUMEM_MAX_MANAGED_MEMORY", value_parser = parse_size, value_name = "SIZE")]
    max_managed_memory: Option<u64>,
    /// Bytes of pinned buffers [default: 25% of the host's memory]
    #[arg(long, env = "GPUMEM_MAX_PINNED_MEMORY", value_parser = parse_size, value_name = "SIZE")]
    max_pinned_memory: Option<u64>,
    /// The heap behind device-side `new`, which heap buffers share
    #[arg(long, env = "GPUMEM_HEAP_SIZE", value_parser = parse_size, value_name = "SIZE", default_value = "8MiB")]
    heap_size: u64,
    /// Buffers alive at once
    #[arg(long, env = "GPUMEM_MAX_BUFFERS", value_name = "N", default_value_t = 50_000)]
    max_buffers: u64,
}

impl MemoryOptions {
    fn budget(&self, owners: usize) -> Budget {
        let set =
            |limits: &[(Pool, Option<u64>)]| limits.iter().filter_map(|&(pool, limit)| Some((pool, limit?))).collect();
        let overall = set(&[
            (Pool::Total, self.max_memory),
            (Pool::Device, self.max_device_memory.or(self.max_memory)),
            (Pool::Managed, self.max_managed_memory),
            (Pool::Pinned, self.max_pinned_memory),
            (Pool::Heap, Some(self.heap_size)),
            (Pool::Buffers, Some(self.max_buffers)),
        ]);
        Budget { overall, per_owner: Vec::new(), owners }
    }
}

pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let first = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    first.ok_or_else(|| format!("expected a host and a port, such as {DEFAULT_LISTEN}"))
}

pub fn run(options: Options) -> Result<ExitCode, Failure> {
    let _flush_log = logging::start(&options.logging)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(serve(options));
    runtime.shutdown_timeout(Duration::from_secs(1));
    outcome.map(|()| ExitCode::SUCCESS)
}

async fn serve(options: Options) -> Result<(), Failure> {
    let Options { listen, backend, device, memory, limits, runners, .. } = options;
    let access = Access::new(options.access, listen)?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = TcpListener::bind(listen).await.map_err(|error| format!("cannot listen on {listen}: {error}"))?;

    let heap_bytes = memory.heap_size;
    let open = Box::new(move || backend::open(backend, device, heap_bytes));
    let worker = Worker::start(open, memory.budget(access.owners()), limits.queue_depth as usize).await;
    let worker = worker.map_err(|error| format!("the cuda back end did not start: {error}"))?;
    let info = &worker.device;
    tracing::info!(backend = %info.backend, device = info.name, "listening on http://{}", listener.local_addr()?);

    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let runners = Runners::start(runners, worker.device.clone(), worker.ledger.clone());
    let outcome = http::serve(listener, App::new(worker, runners.clone(), access, limits), stop).await;
    runners.close().await;
    Ok(outcome?)
}
