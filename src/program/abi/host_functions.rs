//! Calls the functions that a program queues on its streams. Each gets a thread, since it may wait for the program.

use std::cell::Cell;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

/// The program is held back this long, so that what the two print comes in one order on every run.
const HEAD_START: Duration = Duration::from_millis(200);
const STACK_BYTES: usize = 8 << 20;

/// It is closed once the last function has returned.
static RUNNING: Mutex<Option<Receiver<()>>> = Mutex::new(None);

thread_local! {
    static IS_HOST_FUNCTION: Cell<bool> = const { Cell::new(false) };
}

pub fn start(function: impl FnOnce() + Send + 'static) {
    let (until_return, running) = mpsc::channel();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        IS_HOST_FUNCTION.set(true);
        function();
        drop(until_return);
    });
    thread.expect("a host function needs a thread");
    *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) = Some(running);
    have_returned(HEAD_START);
}

/// Waits for that, unless this is such a function's own thread.
pub fn have_returned(within: Duration) -> bool {
    if IS_HOST_FUNCTION.get() {
        return true;
    }
    let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    running.take_if(|it| it.recv_timeout(within) == Err(RecvTimeoutError::Disconnected));
    running.is_none()
}
