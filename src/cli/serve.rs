//! `gpumem serve`: its flags and the memory budget that they make. It starts the worker and the HTTP server, stops them
//! on a signal, and reloads the tokens on another.

use std::net::{SocketAddr, ToSocketAddrs};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Failure, logging};
use crate::backend::{self, Choice};
use crate::engine::{Budget, Headcount, Pool};
use crate::http::{self, Access, App};
use crate::service::{self, Service};
use crate::units::{parse_seconds, parse_size};
use crate::worker::{OpenBackend, Worker};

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
    #[command(flatten, next_help_heading = "Scenarios, programs and benchmarks")]
    pub service: service::Options,
}

pub fn parse_address(text: &str) -> Result<SocketAddr, String> {
    let first = text.to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    first.ok_or_else(|| format!("expected a host and a port, such as {DEFAULT_LISTEN}"))
}

pub fn run(options: Options) -> Result<ExitCode, Failure> {
    let _flush_log = logging::start(&options.logging)?;
    // Before signals are caught, so that Ctrl-C still ends a download.
    options.fetch_toolkit()?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(serve(options));
    runtime.shutdown_timeout(Duration::from_secs(1));
    // Through the log, so that it has the log's format and cannot block.
    Ok(outcome.inspect_err(|failure| tracing::error!("{failure}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

async fn serve(mut options: Options) -> Result<(), Failure> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    // The usual soft limit of 1,024 files is under --max-connections.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    options.limits.fit_open_files(getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX));
    let (listen, open) = (options.listen, options.opener());
    let listener = TcpListener::bind(listen).await.map_err(|error| format!("cannot listen on {listen}: {error}"))?;
    serve_on(listener, options, open, stop).await
}

impl Options {
    pub fn fetch_toolkit(&self) -> Result<(), Failure> {
        Ok(self.service.fetch_toolkit()?)
    }

    pub fn opener(&self) -> OpenBackend {
        let (backend, device, heap_bytes) = (self.backend, self.device, self.memory.heap_size);
        Box::new(move || backend::open(backend, device, heap_bytes))
    }
}

/// Serves until `stop`, or until the worker fails, which is an error.
pub async fn serve_on(
    listener: TcpListener,
    options: Options,
    open: OpenBackend,
    stop: impl Future<Output = ()>,
) -> Result<(), Failure> {
    let Options { access, memory, limits, service, .. } = options;
    let access = Arc::new(Access::new(access, listener.local_addr()?)?);
    // With nothing to reload, the server ends with its terminal. A command's private server never has a file.
    if access.has_token_file() {
        tokio::spawn(reload_tokens(signal(SignalKind::hangup())?, access.clone()));
    }
    let catalogue = service.catalogue()?;
    let worker = Worker::start(open, memory.budget(access.users()), limits.queue_depth as usize).await;
    let worker = worker.map_err(|error| format!("the cuda back end did not start: {error}"))?;
    let info = &worker.device;
    tracing::info!(backend = %info.backend, device = info.name, "listening on http://{}", listener.local_addr()?);

    if let Some(idle) = memory.idle_expiry {
        tokio::spawn(worker.clone().expire_idle_buffers(idle));
    }
    let service = Service::start(service, catalogue, &worker);
    let outcome = http::serve(listener, App::new(worker, service.clone(), access, limits), stop).await;
    service.close().await;
    Ok(outcome?)
}

async fn reload_tokens(mut hangups: Signal, access: Arc<Access>) {
    while hangups.recv().await.is_some() {
        let access = access.clone();
        let reload = move || match access.load_tokens() {
            Ok(tokens) => tracing::info!(tokens, "the tokens were reloaded"),
            Err(reason) => tracing::error!(reason, "the tokens were not reloaded, and the old ones still hold"),
        };
        let _ = tokio::task::spawn_blocking(reload).await;
    }
}

#[derive(clap::Args)]
pub struct MemoryOptions {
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
    pub heap_size: u64,
    /// Buffers alive at once
    #[arg(long, env = "GPUMEM_MAX_BUFFERS", value_name = "N", default_value_t = 50_000)]
    max_buffers: u64,
    /// As --max-memory, for each token
    #[arg(long, env = "GPUMEM_MAX_MEMORY_PER_TOKEN", value_parser = parse_size, value_name = "SIZE")]
    max_memory_per_token: Option<u64>,
    /// As --max-device-memory, for each token
    #[arg(long, env = "GPUMEM_MAX_DEVICE_MEMORY_PER_TOKEN", value_parser = parse_size, value_name = "SIZE")]
    max_device_memory_per_token: Option<u64>,
    /// As --max-managed-memory, for each token
    #[arg(long, env = "GPUMEM_MAX_MANAGED_MEMORY_PER_TOKEN", value_parser = parse_size, value_name = "SIZE")]
    max_managed_memory_per_token: Option<u64>,
    /// As --max-pinned-memory, for each token
    #[arg(long, env = "GPUMEM_MAX_PINNED_MEMORY_PER_TOKEN", value_parser = parse_size, value_name = "SIZE")]
    max_pinned_memory_per_token: Option<u64>,
    /// As --max-buffers, for each token
    #[arg(long, env = "GPUMEM_MAX_BUFFERS_PER_TOKEN", value_name = "N")]
    max_buffers_per_token: Option<u64>,
    /// Delete a buffer that nothing has used for this many seconds [default: never]
    #[arg(long, env = "GPUMEM_IDLE_EXPIRY", value_parser = parse_seconds, value_name = "SECONDS")]
    pub idle_expiry: Option<Duration>,
}

impl MemoryOptions {
    pub fn budget(&self, users: Headcount) -> Budget {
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
        let per_owner = set(&[
            (Pool::Total, self.max_memory_per_token),
            (Pool::Device, self.max_device_memory_per_token),
            (Pool::Managed, self.max_managed_memory_per_token),
            (Pool::Pinned, self.max_pinned_memory_per_token),
            (Pool::Buffers, self.max_buffers_per_token),
        ]);
        Budget { overall, per_owner, users }
    }
}
