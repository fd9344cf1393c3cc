//! Tells the server how far the kernels have come, and lets it stop one.

use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::report::{Progress, Update};
use crate::emulator;

const INTERVAL: Duration = Duration::from_millis(100);

/// Set by a signal's handler.
pub static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// The way to the server.
#[derive(Clone)]
pub struct Publisher(Arc<Mutex<dyn FnMut(Update) + Send>>);

/// The launches so far.
#[derive(Clone)]
pub struct Meter {
    publisher: Publisher,
    total: Progress,
    /// The CPU time of the running launch's thread as that began.
    began: Duration,
    sent: Cell<Instant>,
}

impl Publisher {
    pub fn new(send: impl FnMut(Update) + Send + 'static) -> Self {
        Self(Arc::new(Mutex::new(send)))
    }

    pub fn send(&self, update: Update) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)(update);
    }
}

impl Meter {
    pub fn new(publisher: Publisher) -> Self {
        Self { publisher, total: Progress::default(), began: Duration::ZERO, sent: Cell::new(Instant::now()) }
    }

    pub fn launches(&self) -> u64 {
        self.total.launches
    }

    pub fn begin(&mut self, kernel: &str) {
        self.total = Progress { kernel: Some(kernel.into()), launches: self.total.launches + 1, ..self.total };
        self.began = thread_time();
    }

    pub fn watch(&self, launch: emulator::Progress) -> ControlFlow<()> {
        if self.sent.get().elapsed() >= INTERVAL {
            self.sent.set(Instant::now());
            self.publisher.send(Update::Progress(self.with(launch)));
        }
        if IS_INTERRUPTED.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn end(&mut self, launch: emulator::Progress) {
        self.total = Progress { kernel: None, ..self.with(launch) };
    }

    fn with(&self, launch: emulator::Progress) -> Progress {
        Progress {
            blocks_done: launch.blocks_done,
            blocks: launch.blocks,
            instructions: self.total.instructions + launch.instructions,
            emulator_time: self.total.emulator_time + thread_time().saturating_sub(self.began),
            ..self.total.clone()
        }
    }
}

/// The CPU time that this thread has used.
pub fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
