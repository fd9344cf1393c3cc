//! How many scenarios and programs are taken on at once, and how many of them compute in the server itself.

use std::sync::Arc;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Error, Result};

/// The model is quick, but at its limits it holds some hundred MiB.
const MOST_COMPUTING: u32 = 4;

#[derive(Debug, Clone, Copy)]
pub struct RunOptions {
    /// Give the model's prediction even where there is a GPU.
    pub predict: bool,
    /// Add the model's picture of memory to each step or call.
    pub with_state: bool,
}

pub struct Admission {
    running: u32,
    waiting: u32,
    admitted: Semaphore,
    computing: Arc<Semaphore>,
}

impl Admission {
    pub fn new(running: u32, waiting: u32) -> Self {
        Self {
            running,
            waiting,
            admitted: Semaphore::new(running.saturating_add(waiting) as usize),
            computing: Arc::new(Semaphore::new(running.min(MOST_COMPUTING) as usize)),
        }
    }

    pub fn admit(&self) -> Result<SemaphorePermit<'_>> {
        let Self { running, waiting, .. } = self;
        self.admitted.try_acquire().map_err(|_| {
            Error::Busy(format!(
                "{running} scenarios or programs are running (--max-runners) and {waiting} are waiting (--runner-queue)"
            ))
        })
    }

    /// Runs `work` off the async threads, a few at a time.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let turn = self.computing.clone().acquire_owned().await;
        let outcome = tokio::task::spawn_blocking(move || {
            // Held here, since the work goes on even if its request is dropped.
            let _turn = turn;
            work()
        });
        outcome.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}
