//! What the worker publishes about itself, so that probes never wait behind its queue.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::sync::SetOnce;

const IDLE: u64 = u64::MAX;

#[derive(Debug)]
pub struct Health {
    started: Instant,
    /// When the current command began, in milliseconds since `started`.
    busy_since_ms: AtomicU64,
    failure: SetOnce<String>,
    commands: AtomicU64,
    queue_ns: AtomicU64,
    launches: AtomicU64,
    device_ns: AtomicU64,
}

/// Since the start.
pub struct Totals {
    pub commands: u64,
    pub queue_time: Duration,
    pub launches: u64,
    pub device_time: Duration,
}

impl Health {
    pub(super) fn new() -> Self {
        Self {
            started: Instant::now(),
            busy_since_ms: AtomicU64::new(IDLE),
            failure: SetOnce::new(),
            commands: 0.into(),
            queue_ns: 0.into(),
            launches: 0.into(),
            device_ns: 0.into(),
        }
    }

    /// How long the worker has spent on its current command.
    pub fn busy_for(&self) -> Duration {
        self.started.elapsed().saturating_sub(Duration::from_millis(self.busy_since_ms.load(Relaxed)))
    }

    pub(super) fn is_resting(&self) -> bool {
        self.busy_since_ms.load(Relaxed) == IDLE
    }

    /// Why the worker can never serve again, if so.
    pub fn failure(&self) -> Option<&str> {
        self.failure.get().map(String::as_str)
    }

    pub async fn failed(&self) -> &str {
        self.failure.wait().await
    }

    pub fn totals(&self) -> Totals {
        let [queue_time, device_time] =
            [&self.queue_ns, &self.device_ns].map(|time| Duration::from_nanos(time.load(Relaxed)));
        Totals { commands: self.commands.load(Relaxed), queue_time, launches: self.launches.load(Relaxed), device_time }
    }

    pub fn count_launches(&self, times: &[Duration]) {
        self.launches.fetch_add(times.len() as u64, Relaxed);
        self.device_ns.fetch_add(times.iter().sum::<Duration>().as_nanos() as u64, Relaxed);
    }

    pub(super) fn begin(&self, queued_at: Instant) {
        let now = Instant::now();
        self.commands.fetch_add(1, Relaxed);
        self.queue_ns.fetch_add((now - queued_at).as_nanos() as u64, Relaxed);
        self.busy_since_ms.store(now.duration_since(self.started).as_millis() as u64, Relaxed);
    }

    pub(super) fn rest(&self) {
        self.busy_since_ms.store(IDLE, Relaxed);
    }

    /// The first reason is the one that is kept.
    pub(super) fn fail(&self, reason: String) {
        let _ = self.failure.set(reason);
    }
}
