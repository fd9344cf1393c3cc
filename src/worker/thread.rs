//! The worker's loop: take what is queued, launch it all, wait for the GPU once.

use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use tokio::sync::mpsc::Receiver;

use super::Health;
use super::command::{Command, Envelope, Launched, Reply, answer, note_lost_context};
use crate::engine::{Engine, Queued, Timed};

/// Bounds how long the first launch of a batch waits for its answer.
const MAX_IN_BATCH: usize = 32;
/// A launch this large ends its batch, for the same reason.
const LARGE_LAUNCH_BYTES: u64 = 1 << 20;
/// Waking a sleeping thread costs more than a small kernel, so the worker looks for more work this long first.
const LINGER: Duration = Duration::from_micros(150);

/// Serves until the last handle is dropped or the worker fails. Dropping `commands` then fails what is pending.
pub(super) fn serve(engine: Engine, mut commands: Receiver<Envelope>, health: &Health) {
    // The process ends with this loop, and freeing buffers one by one would race the driver's own teardown.
    let mut engine = ManuallyDrop::new(engine);
    let served = catch_unwind(AssertUnwindSafe(|| {
        while health.failure().is_none()
            && let Some(first) = next_command(&mut commands)
        {
            serve_batch(&mut engine, first, &mut commands, health);
            if let Err(error) = engine.settle_drafts() {
                tracing::error!(%error, "an abandoned buffer could not be freed");
                note_lost_context(&error, health);
            }
            health.rest();
        }
    }));
    if let Err(panic) = served {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        health.fail(format!("it panicked: {}", message.unwrap_or("no message")));
    }
}

fn next_command(commands: &mut Receiver<Envelope>) -> Option<Envelope> {
    let start = Instant::now();
    while start.elapsed() < LINGER {
        match commands.try_recv() {
            Ok(envelope) => return Some(envelope),
            Err(_) => std::thread::yield_now(),
        }
    }
    commands.blocking_recv()
}

fn serve_batch(engine: &mut Engine, first: Envelope, commands: &mut Receiver<Envelope>, health: &Health) {
    let mut in_flight = Vec::new();
    let rest = std::iter::from_fn(|| commands.try_recv().ok());
    for Envelope { command, span, queued_at } in [first].into_iter().chain(rest).take(MAX_IN_BATCH) {
        let _entered = span.enter();
        health.begin(queued_at);
        match command {
            Command::Launch { reply, .. } if reply.is_closed() => {}
            Command::Launch { owner, buffer, call, reply } => match engine.launch(owner, &buffer, &call) {
                Ok(queued) => {
                    in_flight.push((queued, reply));
                    if queued.bytes_moved >= LARGE_LAUNCH_BYTES {
                        break;
                    }
                }
                Err(error) => answer(reply, Err(error), health),
            },
            Command::Call(run) => {
                finish(engine, &mut in_flight, health);
                if health.failure().is_none() {
                    run(engine, health);
                }
                break;
            }
        }
    }
    finish(engine, &mut in_flight, health);
}

fn finish(engine: &mut Engine, in_flight: &mut Vec<(Queued, Reply<Launched>)>, health: &Health) {
    if in_flight.is_empty() {
        return;
    }
    let times = engine.finish_launches();
    match &times {
        Ok(times) => health.count_launches(times),
        Err(error) => note_lost_context(error, health),
    }
    let launches = std::mem::take(in_flight);
    let is_alone = launches.len() == 1;
    let answer_all = move || {
        for (index, (Queued { bytes_moved, shape }, reply)) in launches.into_iter().enumerate() {
            let launched =
                times.as_ref().map(|times| Launched { timed: Timed { bytes_moved, elapsed: times[index] }, shape });
            let _ = reply.send(launched.map_err(Clone::clone));
        }
    };
    // Each reply sent from here may cost this thread a system call to wake another. One task pays for them all.
    if is_alone { answer_all() } else { drop(tokio::spawn(async { answer_all() })) }
}
