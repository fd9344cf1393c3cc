//! Spreads work over the cores. Only this module knows rayon, whose scheduler is compiled again for every closure
//! that it is given: here it is given few.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// How often `side_by_side` looks around while it only waits.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
/// Of the memory that a thread has freed.
const KEPT_BYTES: usize = 8 << 20;

static HELPERS: Mutex<Option<Arc<ThreadPool>>> = Mutex::new(None);
static ARE_HELPERS_DISMISSED: AtomicBool = AtomicBool::new(false);

/// Calls `work` with each item, and returns the results in order. An item should be worth waking a thread for.
pub fn map<I: Send, R: Send>(items: impl Iterator<Item = I>, work: impl Fn(I) -> R + Sync) -> Vec<R> {
    let work = &work;
    let mut jobs: Vec<Job<I, R>> = items.map(|item| Job { work, item: Some(item), result: None }).collect();
    run_all(jobs.iter_mut().map(|job| job as &mut dyn Run).collect());
    jobs.into_iter().map(|job| job.result.expect("every job has run")).collect()
}

/// Calls `work` with each item on a thread of its own, the first on this one, and returns the results in any order.
/// Where there are not that many threads to be had, items wait for one.
///
/// `work` is given a function to call now and then. On this thread that is `look`, which is also called while waiting.
pub fn side_by_side<I: Send, R: Send>(
    mut items: impl ExactSizeIterator<Item = I>,
    work: impl Fn(I, &dyn Fn()) -> R + Sync,
    look: &dyn Fn(),
) -> Vec<R> {
    let Some(pool) = helpers(items.len().saturating_sub(1)) else {
        return items.map(|item| work(item, look)).collect();
    };
    let (own, work, (sender, receiver)) = (items.next(), &work, mpsc::channel());
    pool.in_place_scope(|scope| {
        for item in items {
            let sender = sender.clone();
            scope.spawn(move |_| drop(sender.send(work(item, &|| {}))));
        }
        drop(sender);
        let mut results = Vec::from_iter(own.map(|item| work(item, look)));
        loop {
            match receiver.recv_timeout(LOOK_INTERVAL) {
                Ok(result) => results.push(result),
                Err(RecvTimeoutError::Timeout) => look(),
                Err(RecvTimeoutError::Disconnected) => return results,
            }
        }
    })
}

/// Ends the threads of `side_by_side` for good, for a process that is to end with the last of its own threads.
pub fn dismiss_helpers() {
    ARE_HELPERS_DISMISSED.store(true, Ordering::SeqCst);
    lock(&HELPERS).take();
}

/// Has each thread keep some of the memory that it frees. Otherwise glibc gives that back after each job, and the next
/// job faults it in again.
pub fn keep_freed_memory() {
    static ONCE: Once = Once::new();
    // It keeps up to twice the largest block that it has seen freed.
    ONCE.call_once(|| allocate_and_free(KEPT_BYTES / 2));
}

fn allocate_and_free(bytes: usize) {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(bytes)));
}

/// A panic on another thread reaches the caller by itself, so a poisoned lock is no news.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A pool of at least so many threads, which is made when it is first needed.
fn helpers(threads: usize) -> Option<Arc<ThreadPool>> {
    let mut pool = lock(&HELPERS);
    // Otherwise glibc grows each thread's heap a page at a time, and every other thread's page faults wait for that.
    let grow_heap = |_| allocate_and_free(KEPT_BYTES / 8 * 3);
    let build = || {
        ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(|_| "emulator".into())
            .start_handler(grow_heap)
            .build()
    };
    if pool.as_ref().map_or(0, |pool| pool.current_num_threads()) < threads
        && !ARE_HELPERS_DISMISSED.load(Ordering::SeqCst)
        && let Ok(larger) = with_signals_blocked(build)
    {
        *pool = Some(Arc::new(larger));
    }
    pool.clone()
}

/// Threads inherit the mask, so those that `start` makes never take a signal that is meant for a checked program's own.
#[expect(unsafe_code, reason = "rustix has no stable way to set a thread's signal mask")]
pub fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
    let (mut blocked, mut before) = (MaybeUninit::zeroed(), MaybeUninit::zeroed());
    // SAFETY: zeros are a valid set of signals.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        // A thread raises these itself, and the kernel kills one that has them blocked.
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSYS] {
            libc::sigdelset(blocked.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, blocked.as_ptr(), before.as_mut_ptr());
    }
    let started = start();
    // SAFETY: likewise.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    started
}

fn run_all(mut jobs: Vec<&mut dyn Run>) {
    jobs.par_iter_mut().for_each(|job| job.run());
}

trait Run: Send {
    fn run(&mut self);
}

struct Job<'a, I, R> {
    work: &'a (dyn Fn(I) -> R + Sync),
    item: Option<I>,
    result: Option<R>,
}

impl<I: Send, R: Send> Run for Job<'_, I, R> {
    fn run(&mut self) {
        self.result = self.item.take().map(self.work);
    }
}
