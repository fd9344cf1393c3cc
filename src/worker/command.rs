//! What crosses the channel to the worker thread, and how it is answered.

use std::time::Instant;

use tokio::sync::oneshot;

use super::Health;
use crate::backend::{self, LaunchShape};
use crate::engine::{self, Engine, KernelCall, Owner, Timed};

#[derive(Debug, Clone, Copy)]
pub struct Launched {
    pub timed: Timed,
    pub shape: Option<LaunchShape>,
}

pub(super) struct Envelope {
    pub(super) command: Command,
    pub(super) span: tracing::Span,
    pub(super) queued_at: Instant,
}

pub(super) enum Command {
    /// Queued on the GPU with its neighbours, and answered after one wait for them all.
    Launch { owner: Owner, buffer: String, call: KernelCall, reply: Reply<Launched> },
    /// Runs alone, after everything before it has ended. It sends its own reply.
    Call(Work),
}

pub(super) type Work = Box<dyn FnOnce(&mut Engine, &Health) + Send>;

pub(super) type Reply<T> = oneshot::Sender<engine::Result<T>>;

impl Command {
    pub(super) fn call<T: Send + 'static>(
        work: impl FnOnce(&mut Engine) -> engine::Result<T> + Send + 'static,
    ) -> (Self, oneshot::Receiver<engine::Result<T>>) {
        let (reply, receiver) = oneshot::channel();
        let run = move |engine: &mut Engine, health: &Health| {
            // Nobody is waiting for a command whose client has gone.
            if !reply.is_closed() {
                answer(reply, work(engine), health);
            }
        };
        (Self::Call(Box::new(run)), receiver)
    }
}

impl From<Command> for Envelope {
    fn from(command: Command) -> Self {
        Self { command, span: tracing::Span::current(), queued_at: Instant::now() }
    }
}

/// Publishes a lost context before the client can hear of it, so that readiness never lags behind a reply.
pub(super) fn answer<T>(reply: Reply<T>, result: engine::Result<T>, health: &Health) {
    if let Err(error) = &result {
        note_lost_context(error, health);
    }
    let _ = reply.send(result);
}

pub(super) fn note_lost_context(error: &engine::Error, health: &Health) {
    if let engine::Error::Backend(backend::Error::Lost(_)) = error {
        health.fail(error.to_string());
    }
}
