//! Calls the functions that a program queues on its streams. Each gets a thread, since it may wait for the program.
//!
//! One runs as soon as it is queued, like all work. What it loads and stores is then held against later accesses, as a
//! kernel's is, until they have waited for it.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rangemap::RangeSet;

use crate::program::calls::Caller;
use crate::program::checks::{order, places};
use crate::program::host::shadow::{self, QUEUED_READ, QUEUED_WRITE};
use crate::program::host::stack;
use crate::rules::{Access, Agent, Intent, Queued};

/// The program is held back this long, so that what the two print comes in one order on every run.
pub const HEAD_START: Duration = Duration::from_millis(200);
const STACK_BYTES: usize = 8 << 20;

/// It gets the last function's accesses once that has returned.
static RUNNING: Mutex<Option<Receiver<Returned>>> = Mutex::new(None);
static RETURNED: Mutex<Option<Returned>> = Mutex::new(None);

thread_local! {
    /// Only on a host function's own thread: what it has loaded, and what it has stored.
    static TOUCHED: RefCell<Option<[RangeSet<u64>; 2]>> = const { RefCell::new(None) };
}

struct Returned {
    work: Queued,
    touched: [RangeSet<u64>; 2],
    cleared: Vec<Range<u64>>,
}

/// `run` calls the function, and gives the memory whose flags it cleared. Gives the new thread's `pthread_t`.
pub fn start(work: Queued, run: impl FnOnce() -> Vec<Range<u64>> + Send + 'static) -> u64 {
    let (returned, running) = mpsc::channel();
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        TOUCHED.set(Some(Default::default()));
        let cleared = run();
        let _ = returned.send(Returned { work, touched: TOUCHED.take().unwrap_or_default(), cleared });
    });
    *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) = Some(running);
    std::os::unix::thread::JoinHandleExt::as_pthread_t(&thread.expect("a host function needs a thread"))
}

pub fn is_on_own_thread() -> bool {
    TOUCHED.try_with(|touched| touched.borrow().is_some()).unwrap_or(false)
}

pub fn record(range: Range<u64>, is_store: bool) {
    if !range.is_empty() && !stack::whole().contains(&range.start) {
        let _ =
            TOUCHED.try_with(|touched| touched.borrow_mut().as_mut().map(|it| it[usize::from(is_store)].insert(range)));
    }
}

/// Waits for that, unless this is such a function's own thread.
pub fn have_returned(within: Duration) -> bool {
    if is_on_own_thread() {
        return true;
    }
    let mut running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    match running.as_ref().map(|running| running.recv_timeout(within)) {
        Some(Err(RecvTimeoutError::Timeout)) => return false,
        Some(Ok(returned)) => *RETURNED.lock().unwrap_or_else(PoisonError::into_inner) = Some(returned),
        _ => {}
    }
    *running = None;
    true
}

/// Of the function that returned last. It takes a caller of the program's, whose variables those may be.
pub fn note_accesses(Caller { runtime, here, .. }: &mut Caller) {
    let Some(Returned { work, touched, cleared }) = RETURNED.lock().unwrap_or_else(PoisonError::into_inner).take()
    else {
        return;
    };
    cleared.into_iter().for_each(|range| shadow::set(range, QUEUED_READ | QUEUED_WRITE));
    for (ranges, intent) in touched.into_iter().zip([Intent::Read, Intent::Write]) {
        for Range { mut start, end } in ranges {
            // Neighbouring variables are one range here.
            while start < end {
                let pointer = places::pointer(runtime, here, start, None);
                let Some(id) = pointer.place.allocation().filter(|&id| !runtime.is_elsewhere(id)) else { break };
                let bytes =
                    (end - start).min((runtime.cuda.allocations[id].bytes - pointer.place.offset).max(1) as u64);
                order::note(runtime, here, &work, &Access { intent, ..Access::read(Agent::Driver, pointer, bytes) });
                start += bytes;
            }
        }
    }
}
