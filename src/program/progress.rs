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
    /// The CPU time of all threads, the emulator's among them, as the running launch began.
    began: Duration,
    sent: Cell<Instant>,
    /// The server has been told of the running launch, and so must be told of its end.
    is_announced: Cell<bool>,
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
        Self {
            publisher,
            total: Progress::default(),
            began: Duration::ZERO,
            sent: Cell::new(Instant::now()),
            is_announced: Cell::new(false),
        }
    }

    pub fn launches(&self) -> u64 {
        self.total.launches
    }

    pub fn begin(&mut self, kernel: &str, blocks: u64) {
        self.total = Progress { kernel: Some(kernel.into()), launches: self.total.launches + 1, ..self.total };
        self.began = process_time();
        self.report(emulator::Progress { blocks, ..Default::default() });
    }

    pub fn watch(&self, launch: emulator::Progress) -> ControlFlow<()> {
        self.report(launch);
        if IS_INTERRUPTED.load(Ordering::Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    pub fn end(&mut self, launch: emulator::Progress) {
        self.total = Progress { blocks_done: launch.blocks, ..self.with(launch) };
        if self.is_announced.take() {
            self.publisher.send(Update::Progress(self.total.clone()));
        }
    }

    fn report(&self, launch: emulator::Progress) {
        if self.sent.get().elapsed() >= INTERVAL {
            self.sent.set(Instant::now());
            self.is_announced.set(true);
            self.publisher.send(Update::Progress(self.with(launch)));
        }
    }

    fn with(&self, launch: emulator::Progress) -> Progress {
        Progress {
            blocks_done: launch.blocks_done,
            blocks: launch.blocks,
            instructions: self.total.instructions + launch.instructions,
            emulator_time: self.total.emulator_time + process_time().saturating_sub(self.began),
            ..self.total.clone()
        }
    }
}

fn process_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default()
}

/// The CPU time that this thread has used.
pub fn thread_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
