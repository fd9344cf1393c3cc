//! The start and the end of a checked run, whether it exits or crashes.

use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use super::entry::{RUNTIME, caller, exports, runtime};
use super::hooks::look_for_leaks;
use crate::program::call_site::NOWHERE;
use crate::program::checks::blame::{self, Crash};
use crate::program::checks::{host_access, report};
use crate::program::debug::DebugInfo;
use crate::program::findings::{IS_INTERRUPTED, Publisher, Stopped, Update};
use crate::program::host::arena::Arena;
use crate::program::host::raw;
use crate::program::host::stack::{self, Frame};
use crate::program::state::{Check, Runtime, ThreadShare};

/// The signals at which the runtime reports a last time.
pub const CRASHES: [i32; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGFPE, libc::SIGILL];
/// A real-time signal, which stops the launch that is running, and then the program.
pub const INTERRUPT: i32 = 62;
/// A handler cannot use a stack that has overflowed.
const HANDLER_STACK_BYTES: usize = 1 << 20;
/// A program that calls a function whose name starts so may print something else on every run.
const UNREPEATABLE: [&str; 9] = [
    "clock",
    "time",
    "gettimeofday",
    "getrusage",
    "getpid",
    "getrandom",
    "_ZNSt6chrono",
    "_ZNSt13random_device",
    "_ZNSolsEPKv",
];

/// Readies the runtime in this process, on the thread that will call `main`. Loading the program's library then starts
/// to call it.
///
/// If a report that `publish` gets has `stopped`, the process then ends at once.
pub fn install(job: Check, publish: Box<dyn FnMut(Update) + Send>, threads: ThreadShare) -> Result<(), String> {
    let library = std::fs::read(&job.library).map_err(|error| format!("its library cannot be read: {error}"))?;
    let paths = Vec::from_iter(job.files.iter().map(|file| job.path_of(file)));
    let debug =
        DebugInfo::read(&library, &paths).map_err(|error| format!("its debugging information is bad: {error}"))?;
    let arena = Arena::reserve().map_err(|error| format!("no addresses can be reserved for it: {error}"))?;
    let mut runtime = Runtime::new(job, debug, arena, Publisher::new(publish), threads);
    let varies = |name: &String| UNREPEATABLE.iter().any(|start| name.starts_with(start));
    runtime.findings.report.is_repeatable =
        !runtime.debug.imports.iter().any(varies) && !runtime.source.prints_addresses();
    runtime.job.kernels.unchecked.clone().into_iter().for_each(|why| runtime.findings.lapse(why));
    runtime.threads.enter(&mut runtime.cuda.order);
    runtime.findings.publish();
    RUNTIME.set(Mutex::new(runtime)).map_err(|_| "a runner checks one program")?;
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
    if let Some(launch) = runtime.queues.output.first().map(|(launch, ..)| runtime.scene().site(launch.queued_at)) {
        runtime.findings.note(format!(
            "What the kernel of {launch} printed is lost, since the host never waits for it. End with cudaDeviceSynchronize."
        ));
        runtime.findings.report.is_repeatable = false;
    }
    finish(&mut runtime);
}

fn finish(runtime: &mut Runtime) {
    host_access::check_early_result(runtime, None);
    runtime.findings.report.is_repeatable &= !runtime.threads.has_spawned;
    // The signal may have cut a sleep or a read short, so the program's own end is not to be believed.
    if IS_INTERRUPTED.load(Ordering::Relaxed) {
        report::stop(runtime, Stopped::Interrupted, NOWHERE, "it was interrupted");
    }
    if runtime.findings.report.calls.is_empty() {
        runtime.findings.lapse("The program made no CUDA call, so none of its CUDA code was checked.".into());
    }
    runtime.findings.publish_last();
}

exports! {
    fn __wrap_exit(status: i32) {
        look_for_leaks(caller());
        // SAFETY: it is what the program asked for.
        unsafe { libc::exit(status) }
    }

    fn __wrap_quick_exit(status: i32) {
        unsafe extern "C" {
            fn quick_exit(status: i32) -> !;
        }
        look_for_leaks(caller());
        on_exit();
        // SAFETY: it is what the program asked for.
        unsafe { quick_exit(status) }
    }

    fn __wrap__exit(status: i32) {
        look_for_leaks(caller());
        on_exit();
        // SAFETY: it is what the program asked for.
        unsafe { libc::_exit(status) }
    }

    fn __wrap__Exit(status: i32) {
        __wrap__exit::body(status);
    }
}

extern "C" fn on_interrupt(_: i32) {
    IS_INTERRUPTED.store(true, Ordering::Relaxed);
}

/// What it does is not safe in a handler, but the process is dying anyway, and its findings have been sent.
extern "C" fn on_crash(signal: i32, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
    if let Some(mut runtime) = RUNTIME.get().and_then(|runtime| runtime.try_lock().ok()) {
        blame::explain_crash(&mut runtime, &describe(signal, context));
        finish(&mut runtime);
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
