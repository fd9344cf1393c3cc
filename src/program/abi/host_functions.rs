//! Calls the functions that a program queues on its streams. Each gets a thread, since it may wait for the program.
//!
//! One runs as soon as it is queued, like all work. What it loads and stores is then held against later accesses, as a
//! kernel's is, until they have waited for it.

use std::cell::RefCell;
use std::ops::Range;
use std::os::unix::thread::JoinHandleExt;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rangemap::RangeSet;

use crate::program::calls::Caller;
use crate::program::checks::{order, places};
use crate::program::host::shadow::{self, QUEUED_READ, QUEUED_WRITE};
use crate::program::host::stack;
use crate::program::threads::{ThreadNumber, own_number};
use crate::rules::{Access, Agent, Intent, Queued, Ticket};

/// One that runs longer is taken to wait for the program by some means that is not seen.
const LONGEST_RUN: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(10);
const STACK_BYTES: usize = 8 << 20;

/// The runtime's lock is never taken while this one is held.
static FUNCTIONS: Mutex<Functions> = Mutex::new(Functions { running: Vec::new(), returned: Vec::new() });
static HAS_RETURNED: Condvar = Condvar::new();

thread_local! {
    /// Only on a host function's own thread.
    static OWN: RefCell<Option<Own>> = const { RefCell::new(None) };
}

struct Functions {
    /// Each with the time since which it has been waiting for another thread, if it is.
    running: Vec<(Ticket, Option<Instant>)>,
    returned: Vec<Returned>,
}

struct Own {
    ticket: Ticket,
    /// What it has loaded, and what it has stored.
    touched: [RangeSet<u64>; 2],
    /// The atomic or volatile variable that it loaded last.
    polled: u64,
}

struct Returned {
    work: Queued,
    queued_by: ThreadNumber,
    touched: [RangeSet<u64>; 2],
    cleared: Vec<Range<u64>>,
}

pub enum Waited {
    UntilReturn,
    /// The function waits for another thread, perhaps for this one.
    UntilItWaits,
    InVain,
}

/// `run` calls the function, and gives the memory whose flags it cleared. Gives the new thread's `pthread_t`.
pub fn start(work: Queued, run: impl FnOnce() -> Vec<Range<u64>> + Send + 'static) -> u64 {
    let (ticket, queued_by) = (work.ticket, own_number());
    functions().running.push((ticket, None));
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        OWN.set(Some(Own { ticket, touched: Default::default(), polled: 0 }));
        let cleared = run();
        let touched = OWN.take().map(|own| own.touched).unwrap_or_default();
        let mut functions = functions();
        functions.running.retain(|(running, _)| *running != ticket);
        functions.returned.push(Returned { work, queued_by, touched, cleared });
        HAS_RETURNED.notify_all();
    });
    thread.expect("a host function needs a thread").as_pthread_t()
}

pub fn is_on_own_thread() -> bool {
    with_own(|_| ()).is_some()
}

pub fn record(range: Range<u64>, is_store: bool) {
    if !range.is_empty() && !stack::whole().contains(&range.start) {
        with_own(|own| own.touched[usize::from(is_store)].insert(range));
    }
}

/// Before a call that may block until another thread acts, and with `false` after it.
pub fn note_waiting(is_waiting: bool) {
    let Some(ticket) = with_own(|own| own.ticket) else { return };
    for (_, since) in functions().running.iter_mut().filter(|(running, _)| *running == ticket) {
        *since = is_waiting.then(|| since.unwrap_or_else(Instant::now));
    }
}

/// To load one atomic or volatile variable again and again is to wait for it.
pub fn note_poll(address: u64) {
    if let Some(last) = with_own(|own| std::mem::replace(&mut own.polled, address)) {
        note_waiting(last == address);
    }
}

/// Waits for the functions that are running, or for just one, unless this is such a function's own thread. It gives up
/// on one that has itself been waiting for `patience`.
pub fn wait_for(only: Option<Ticket>, patience: Duration) -> Waited {
    let mut functions = functions();
    let awaited =
        Vec::from_iter(functions.running.iter().map(|it| it.0).filter(|it| only.is_none_or(|only| only == *it)));
    if awaited.is_empty() || is_on_own_thread() {
        return Waited::UntilReturn;
    }
    let began = Instant::now();
    while let Some((_, since)) = functions.running.iter().find(|(ticket, _)| awaited.contains(ticket)) {
        if since.is_some_and(|since| since.max(began).elapsed() >= patience) {
            return Waited::UntilItWaits;
        } else if began.elapsed() >= LONGEST_RUN {
            return Waited::InVain;
        }
        functions = HAS_RETURNED.wait_timeout(functions, POLL).unwrap_or_else(PoisonError::into_inner).0;
    }
    Waited::UntilReturn
}

fn functions() -> MutexGuard<'static, Functions> {
    FUNCTIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn with_own<T>(action: impl FnOnce(&mut Own) -> T) -> Option<T> {
    OWN.try_with(|own| own.borrow_mut().as_mut().map(action)).ok()?
}

/// Of the functions that this thread queued, since only it can name the variables on its stack.
pub fn note_accesses(caller: &mut Caller) {
    let own = Vec::from_iter(functions().returned.extract_if(.., |it| it.queued_by == own_number()));
    own.into_iter().for_each(|returned| note(caller, returned));
}

fn note(Caller { runtime, call_site, .. }: &mut Caller, Returned { work, touched, cleared, .. }: Returned) {
    cleared.into_iter().for_each(|range| shadow::set(range, QUEUED_READ | QUEUED_WRITE));
    for (ranges, intent) in touched.into_iter().zip([Intent::Read, Intent::Write]) {
        for Range { mut start, end } in ranges {
            // Neighbouring variables are one range here.
            while start < end {
                let pointer = places::pointer(runtime, call_site, start, None);
                let Some(id) = pointer.place.allocation().filter(|&id| !runtime.is_elsewhere(id)) else { break };
                let bytes =
                    (end - start).min((runtime.cuda.allocations[id].bytes - pointer.place.offset).max(1) as u64);
                order::note(
                    runtime,
                    call_site,
                    &work,
                    &Access { intent, ..Access::read(Agent::Driver, pointer, bytes) },
                );
                start += bytes;
            }
        }
    }
}
