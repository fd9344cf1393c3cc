//! The start and the end of a checked run, whether it exits or crashes.

use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use super::entry::{RUNTIME, runtime};
use crate::program::checks::blame;
use crate::program::checks::crashes::{self, Crash};
use crate::program::debug::DebugInfo;
use crate::program::host::arena::Arena;
use crate::program::host::raw;
use crate::program::host::stack::{self, Frame};
use crate::program::job::Check;
use crate::program::progress::{IS_INTERRUPTED, Publisher};
use crate::program::report::Update;
use crate::program::state::Runtime;

/// The signals at which the runtime reports a last time.
pub const CRASHES: [i32; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGFPE, libc::SIGILL];
/// A real-time signal, which stops the launch that is running, and then the program.
pub const INTERRUPT: i32 = 62;
/// A handler cannot use a stack that has overflowed.
const HANDLER_STACK_BYTES: usize = 1 << 20;
/// A program that has one of these may print something else on every run.
const UNREPEATABLE: [&str; 7] = ["clock", "chrono", "time", "%p", "random_device", "getpid", "thread"];

/// Readies the runtime in this process, on the thread that will call `main`. Loading the program's library then starts
/// to call it.
///
/// If a report that `publish` gets has `stopped`, the process then ends at once.
pub fn install(job: Check, publish: Box<dyn FnMut(Update) + Send>) -> Result<(), String> {
    let library = std::fs::read(&job.library).map_err(|error| format!("its library cannot be read: {error}"))?;
    let paths = Vec::from_iter(job.files.iter().map(|file| job.path_of(file)));
    let debug =
        DebugInfo::read(&library, &paths).map_err(|error| format!("its debugging information is bad: {error}"))?;
    let arena = Arena::reserve().map_err(|error| format!("no addresses can be reserved for it: {error}"))?;
    let mut runtime = Runtime::new(job, debug, arena, Publisher::new(publish));
    runtime.findings.report.is_repeatable = !runtime.source.mentions_any(&UNREPEATABLE);
    runtime.findings.publish();
    RUNTIME.set((Mutex::new(runtime), std::thread::current().id())).map_err(|_| "a runner checks one program")?;
    stack::whole();
    // SAFETY: zeros are a valid `sigaction`, the stack is never freed, and the functions live as long as the process.
    unsafe {
        let stack = Vec::<u8>::with_capacity(HANDLER_STACK_BYTES).leak().as_mut_ptr().cast();
        libc::sigaltstack(&libc::stack_t { ss_sp: stack, ss_flags: 0, ss_size: HANDLER_STACK_BYTES }, null_mut());
        let mut action: libc::sigaction = MaybeUninit::zeroed().assume_init();
        action.sa_sigaction = on_crash as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESETHAND | libc::SA_NODEFER;
        for signal in CRASHES {
            libc::sigaction(signal, &action, null_mut());
        }
        libc::signal(INTERRUPT, on_interrupt as *const () as usize);
        // The first to be registered runs last, after the program's own destructors.
        libc::atexit(on_exit);
    }
    Ok(())
}

extern "C" fn on_exit() {
    let mut runtime = runtime();
    for fresh in Vec::from_iter(runtime.suspects.allocated_over.keys().copied()) {
        blame::settle_allocated_over(&mut runtime, fresh);
    }
    if let Some(launch) = runtime.queues.output.first().map(|(launch, _)| runtime.scene().site(launch.queued_at)) {
        runtime.findings.note(format!(
            "What the kernel of {launch} printed is lost, since the host never waits for it. End with cudaDeviceSynchronize."
        ));
        runtime.findings.report.is_repeatable = false;
    }
    runtime.findings.publish_last();
}

extern "C" fn on_interrupt(_: i32) {
    IS_INTERRUPTED.store(true, Ordering::Relaxed);
}

/// What it does is not safe in a handler, but the process is dying anyway, and its findings have been sent.
extern "C" fn on_crash(signal: i32, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
    if let Some(mut runtime) = RUNTIME.get().and_then(|(runtime, _)| runtime.try_lock().ok()) {
        crashes::explain(&mut runtime, &describe(signal, context));
        runtime.findings.publish_last();
    }
    raw::crash(signal)
}

#[cfg(target_arch = "x86_64")]
fn describe(signal: i32, context: &libc::ucontext_t) -> Crash {
    use libc::{REG_RAX, REG_RBP, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};
    let register = |which: i32| context.uc_mcontext.gregs[which as usize] as u64;
    Crash {
        is_segfault: signal == libc::SIGSEGV,
        frame: Frame { resumes_at: register(REG_RIP) + 1, base: register(REG_RBP) },
        stack_pointer: register(REG_RSP),
        registers: [REG_RDI, REG_RSI, REG_RAX, REG_RDX, REG_RCX].map(register).into(),
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn describe(_: i32, _: &libc::ucontext_t) -> Crash {
    Crash { is_segfault: false, frame: Frame { resumes_at: 0, base: 0 }, stack_pointer: 0, registers: Vec::new() }
}
