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
    launches: AtomicU64,
}

impl Health {
    pub(super) fn new() -> Self {
        Self {
            started: Instant::now(),
            busy_since_ms: AtomicU64::new(IDLE),
            failure: SetOnce::new(),
            launches: AtomicU64::new(0),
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

    /// Kernels run for clients so far.
    pub fn launches(&self) -> u64 {
        self.launches.load(Relaxed)
    }

    pub(super) fn count_launches(&self, count: usize) {
        self.launches.fetch_add(count as u64, Relaxed);
    }

    pub(super) fn begin(&self, now: Instant) {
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
