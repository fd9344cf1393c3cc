//! Ctrl-C and SIGTERM as a request to stop, so that a command can cancel its work and say what it has.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::unix::{SignalKind, signal};

use super::Failure;
use super::terminal::Exit;
use crate::runner::clean_up_and_exit;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// From now on the first signal only sets `is_interrupted`. A second ends the process at once.
pub fn catch_signals() -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut terminate, mut interrupt) = {
        let _context = runtime.enter();
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    let watch = async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                clean_up_and_exit(Exit::Interrupted.code());
            }
        }
    };
    std::thread::Builder::new().name("signals".into()).spawn(move || runtime.block_on(watch))?;
    Ok(())
}

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}
