//! Gets from a C call to the runtime, and learns on the way where the call came from.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use super::host_functions::{self, Waited};
use crate::program::calls::{Caller, call};
use crate::program::checks::{host_access, report};
use crate::program::codes::{self, Outcome};
use crate::program::findings::Stopped;
use crate::program::host::stack::{self, Frame};
use crate::program::state::Runtime;

const HOST_FUNCTION_TIME: Duration = Duration::from_secs(5);

pub static RUNTIME: OnceLock<Mutex<Runtime>> = OnceLock::new();

thread_local! {
    static CALLER: Cell<Frame> = const { Cell::new(Frame { resumes_at: 0, base: 0 }) };
    static FIRST_ARGUMENT: Cell<u64> = const { Cell::new(0) };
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

/// Defines C functions. Their bodies may ask for `caller()`, which Rust has no other way to learn.
macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $Type:ty),*) $(-> $Result:ty)? $body:block)*) => {$(
        #[cfg(target_arch = "x86_64")]
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub extern "C" fn $name() {
            std::arch::naked_asm!("lea r11, [rip + {}]", "jmp {}", sym $name::body, sym super::entry::enter)
        }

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
        "mov rdx, rdi", "mov rdi, [rsp + 56]", "mov rsi, rbp", "call {}",
        "pop r11", "pop r9", "pop r8", "pop rcx", "pop rdx", "pop rsi", "pop rdi",
        "jmp r11",
        sym note_caller,
    )
}

extern "C" fn note_caller(resumes_at: u64, base: u64, first_argument: u64) {
    CALLER.set(Frame { resumes_at, base });
    FIRST_ARGUMENT.set(first_argument);
}

pub fn caller() -> Frame {
    CALLER.get()
}

pub fn runtime() -> MutexGuard<'static, Runtime> {
    let runtime = RUNTIME.get().expect("a program is only loaded once the runtime is installed");
    let mut runtime = runtime.lock().unwrap_or_else(PoisonError::into_inner);
    let Runtime { threads, cuda, debug, .. } = &mut *runtime;
    // The first thread enters before the program is loaded, and handlers run on it after its variables have ended.
    if threads.enter(&mut cuda.order) && debug.base != 0 {
        threads.own().thread_locals = stack::thread_locals(debug.base);
        let _ = THREAD_END.try_with(|_| ());
    }
    runtime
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
    host_functions::note_accesses(&mut caller);
    if !may_go_on {
        let why = "a host function is still running, and may be waiting for this very call";
        report::stop(caller.runtime, Stopped::Unchecked, caller.call_site.at, why);
    }
    function(&mut caller)
}
