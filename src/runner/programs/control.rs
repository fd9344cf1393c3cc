//! What ties a program's runs to the request that they serve: its budget, its view of them, and its wish to stop.

use tokio::sync::watch;

use crate::program::Progress;
use crate::runner::{Error, Result};

pub struct Control {
    charge: Box<dyn Fn(i64) -> Result<()> + Send + Sync>,
    stage: watch::Sender<Stage>,
    is_stopped: watch::Sender<bool>,
}

/// How far a program has got. A run on a GPU tells nothing, so this follows the emulated one.
#[derive(Clone)]
pub enum Stage {
    Building,
    /// For a runner.
    Waiting,
    /// With the latest word of its kernels, once there is one.
    Running(Option<Progress>),
}

impl Control {
    /// `charge` is told of the bytes of output and of files that the server takes on or lets go, and may refuse.
    pub fn new(charge: impl Fn(i64) -> Result<()> + Send + Sync + 'static) -> Self {
        let (stage, is_stopped) = (watch::Sender::new(Stage::Building), watch::Sender::new(false));
        Self { charge: Box::new(charge), stage, is_stopped }
    }

    pub fn stage(&self) -> Stage {
        self.stage.borrow().clone()
    }

    /// A run that has begun then reports what it has found so far.
    pub fn stop(&self) {
        self.is_stopped.send_replace(true);
    }

    /// For what comes before a run, and so has nothing to report.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.stopped() => Err(Error::Stopped),
            outcome = work => outcome,
        }
    }

    pub(super) async fn stopped(&self) {
        let _ = self.is_stopped.subscribe().wait_for(|&is_stopped| is_stopped).await;
    }

    pub(super) fn is_stopped(&self) -> bool {
        *self.is_stopped.borrow()
    }

    pub(super) fn set_stage(&self, stage: Stage) {
        self.stage.send_replace(stage);
    }

    pub(super) fn hold(&self, bytes: i64) -> Result<()> {
        (self.charge)(bytes)
    }
}
