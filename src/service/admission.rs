//! How many scenarios and programs are taken on at once, and the `Computer`, which runs what is too long for an async
//! thread, a few at a time, and charges what it leaves allocated to its request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::budget::Charge;
use super::{Error, Result, footprint};
use crate::engine::{Headcount, Owner};
use crate::runner::{Turn, Turns};

/// The model is quick, but at its limits it holds some hundred MiB.
const MAX_COMPUTING: u32 = 4;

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
    admitted: Turns,
    pub computer: Computer,
}

impl Admission {
    pub fn new(running: u32, waiting: u32, users: Headcount) -> Self {
        let admitted = Turns::new(running.saturating_add(waiting), users.clone());
        Self { running, waiting, admitted, computer: Computer::new(running.min(MAX_COMPUTING), users) }
    }

    pub fn admit(&self, owner: Owner) -> Result<Turn> {
        let Self { running, waiting, .. } = self;
        self.admitted.try_take(owner).ok_or_else(|| {
            Error::Busy(format!(
                "this caller has no room among the {running} scenarios or programs that may run (--max-runners) and the \
                 {waiting} that may wait (--runner-queue)"
            ))
        })
    }
}

pub struct Computer {
    computing: Turns,
    beginning: Turns,
}

/// Set once nobody waits for the result.
#[derive(Clone, Default)]
pub struct Abandoned(Arc<AtomicBool>);

struct AbandonOnDrop(Abandoned);

impl Computer {
    pub fn new(at_once: u32, users: Headcount) -> Self {
        Self { computing: Turns::new(at_once, users.clone()), beginning: Turns::new(at_once, users) }
    }

    /// As `run`, for the first of a request's stages. Few of those queue ahead of later ones, so that a burst of
    /// requests does not all sit half done, where each holds the most.
    pub async fn begin<T: Send + 'static>(
        &self,
        charge: &Charge,
        work: impl FnOnce(&Abandoned) -> T + Send + 'static,
    ) -> Result<T> {
        let _turn = self.beginning.wait(charge.owner()).await;
        self.run(charge, work).await
    }

    /// If the budget has no room for the result, that is dropped and the request is refused.
    pub async fn run<T: Send + 'static>(
        &self,
        charge: &Charge,
        work: impl FnOnce(&Abandoned) -> T + Send + 'static,
    ) -> Result<T> {
        let own_charge = charge.clone();
        let charged = move |abandoned: &Abandoned| {
            let (value, bytes) = footprint::measure(|| work(abandoned));
            own_charge.add(bytes).map(|()| value)
        };
        self.run_prepaid(charge, charged).await
    }

    /// For work whose result has its room already, and may not be refused.
    pub async fn run_prepaid<T: Send + 'static>(
        &self,
        charge: &Charge,
        work: impl FnOnce(&Abandoned) -> T + Send + 'static,
    ) -> T {
        let (sender, result) = tokio::sync::oneshot::channel();
        self.run_boxed(charge, Box::new(move |abandoned| drop(sender.send(work(abandoned))))).await;
        result.await.expect("the work has ended")
    }

    /// Takes a box, since tokio's task machinery is compiled again for every type that it is given.
    async fn run_boxed(&self, charge: &Charge, work: Box<dyn FnOnce(&Abandoned) + Send>) {
        let (turn, abandoned) = (self.computing.wait(charge.owner()).await, Abandoned::default());
        let _if_the_client_goes = AbandonOnDrop(abandoned.clone());
        let task = tokio::task::spawn_blocking(move || {
            work(&abandoned);
            drop(turn);
        });
        match task.await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(()) => {}
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and this task with it.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

impl Abandoned {
    pub fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for AbandonOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}
