//! Gets from a C call to the runtime, and learns on the way where the call came from.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use super::host_functions::{self, Waited};
use crate::program::calls::{Caller, call};
use crate::program::checks::{host_access, report};
use crate::program::codes::{self, Outcome};
use crate::program::findings::Stopped;
use crate::program::host::stack::Frame;
use crate::program::state::Runtime;
use crate::program::threads::own_number;

const HOST_FUNCTION_TIME: Duration = Duration::from_secs(5);

pub static RUNTIME: OnceLock<Mutex<Runtime>> = OnceLock::new();
/// Makes the runtime of a program that stands alone.
pub static STARTER: OnceLock<fn() -> Runtime> = OnceLock::new();

thread_local! {
    static CALLER: Cell<Frame> = const { Cell::new(Frame { resumes_at: 0, base: 0 }) };
    static FIRST_ARGUMENT: Cell<u64> = const { Cell::new(0) };
    static HAS_PER_THREAD_STREAM: Cell<bool> = const { Cell::new(false) };
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static THREAD_END: ThreadEnd = const { ThreadEnd };
}

/// It is the first thing that a thread has to drop, and so the last that it does drop.
struct ThreadEnd;

impl Drop for ThreadEnd {
    fn drop(&mut self) {
        let Runtime { threads, cuda, .. } = &mut *runtime();
        threads.end(&cuda.order);
    }
}

/// Exports a symbol that leads to `body`. With `per_thread` as 1, stream 0 is the calling thread's own.
macro_rules! entry_point {
    ($symbol:expr, $body:path, $per_thread:literal) => {
        #[cfg(target_arch = "x86_64")]
        const _: () = {
            #[unsafe(export_name = $symbol)]
            #[unsafe(naked)]
            extern "C" fn entry_point() {
                std::arch::naked_asm!(
                    "lea r11, [rip + {}]", "mov r10d, {}", "jmp {}",
                    sym $body, const $per_thread, sym super::entry::enter,
                )
            }
        };
    };
}
pub(super) use entry_point;

/// Gives functions of `exports!` the names that `--default-stream=per-thread` calls them by.
macro_rules! per_thread_names {
    ($($name:ident)*) => {$(
        super::entry::entry_point!(concat!(stringify!($name), "_ptsz"), $name::body, 1);
        super::entry::entry_point!(concat!(stringify!($name), "_ptds"), $name::body, 1);
    )*};
}
pub(super) use per_thread_names;

/// Defines C functions. Their bodies may ask for `caller()`, which Rust has no other way to learn.
macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $Type:ty),*) $(-> $Result:ty)? $body:block)*) => {$(
        super::entry::entry_point!(stringify!($name), $name::body, 0);

        #[allow(non_snake_case, clippy::too_many_arguments, reason = "C has named and shaped them")]
        mod $name {
            #[allow(unused_imports, reason = "a few bodies need nothing")]
            use super::*;
            pub extern "C" fn body($($argument: $Type),*) $(-> $Result)? $body
        }
    )*};
}
pub(super) use exports;

/// Notes the return address and the frame pointer, and goes on to r11 with the arguments as they were.
/// No CUDA function takes a float.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub extern "C" fn enter() {
    std::arch::naked_asm!(
        "push rdi", "push rsi", "push rdx", "push rcx", "push r8", "push r9", "push r11",
        "mov rdx, rdi", "mov rdi, [rsp + 56]", "mov rsi, rbp", "mov rcx, r10", "call {}",
        "pop r11", "pop r9", "pop r8", "pop rcx", "pop rdx", "pop rsi", "pop rdi",
        "jmp r11",
        sym note_caller,
    )
}

extern "C" fn note_caller(resumes_at: u64, base: u64, first_argument: u64, has_per_thread_stream: bool) {
    HAS_PER_THREAD_STREAM.set(has_per_thread_stream);
    CALLER.set(Frame { resumes_at, base });
    FIRST_ARGUMENT.set(first_argument);
}

/// For a function that is entered another way.
pub fn set_caller(Frame { resumes_at, base }: Frame, first_argument: u64) {
    note_caller(resumes_at, base, first_argument, false);
}

pub fn caller() -> Frame {
    CALLER.get()
}

/// The runtime, while the calling thread holds it.
pub struct Held {
    runtime: MutexGuard<'static, Runtime>,
    /// It is dropped after the lock is given up.
    _inside: Inside,
}

struct Inside;

impl Drop for Inside {
    fn drop(&mut self) {
        IS_INSIDE.set(false);
    }
}

impl Deref for Held {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

impl DerefMut for Held {
    fn deref_mut(&mut self) -> &mut Runtime {
        &mut self.runtime
    }
}

pub fn runtime() -> Held {
    let start = || Mutex::new(STARTER.get().expect("it is set as gpumem is loaded")());
    IS_INSIDE.set(true);
    let mut runtime = RUNTIME.get_or_init(start).lock().unwrap_or_else(PoisonError::into_inner);
    let Runtime { threads, cuda, debug, .. } = &mut *runtime;
    // Handlers run on the first thread after its variables have ended.
    if threads.enter(&mut cuda.order) && own_number() != 0 {
        threads.own().thread_locals = debug.thread_locals();
        let _ = THREAD_END.try_with(|_| ());
    }
    Held { runtime, _inside: Inside }
}

/// Whether this thread is in gpumem's own code, or in NVIDIA's driver on its behalf.
pub fn is_inside_runtime() -> bool {
    IS_INSIDE.get()
}

/// For what a signal's handler may do. `None` if one has interrupted the runtime on this thread, and so cannot enter it.
pub fn runtime_unless_interrupted() -> Option<Held> {
    (!IS_INSIDE.get()).then(runtime)
}

/// A function of the runtime API, which gives its status.
pub fn call(name: &'static str, function: impl FnOnce(&mut Caller) -> Outcome) -> u32 {
    unlisted(name, |caller| codes::number(call::in_context(caller, function)))
}

/// One that neither fails nor shows among the program's calls.
pub fn unlisted<T>(name: &'static str, function: impl FnOnce(&mut Caller) -> T) -> T {
    // Work runs as it is queued, so none may be queued behind a host function that is still running.
    let may_go_on = matches!(host_functions::wait_for(None, HOST_FUNCTION_TIME), Waited::UntilReturn);
    let mut runtime = runtime();
    if !runtime.host.early_results.is_empty() {
        host_access::check_early_result(&mut runtime, Some(caller()));
    }
    let mut caller = Caller::new(&mut runtime, name, caller(), FIRST_ARGUMENT.get());
    caller.has_per_thread_stream = HAS_PER_THREAD_STREAM.get();
    host_functions::note_accesses(&mut caller);
    if !may_go_on {
        let why = "a host function is still running, and may be waiting for this very call";
        report::stop(caller.runtime, Stopped::Unchecked, caller.call_site.at, why);
    }
    function(&mut caller)
}
