//! The start and the end of a checked run, whether it exits or crashes.

use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, OnceLock};

use super::entry::{Held, RUNTIME, STARTER, caller, exports, runtime_unless_interrupted};
use super::hooks::look_for_leaks;
use crate::device::Screening;
use crate::program::call_site::NOWHERE;
use crate::program::checks::blame::{self, Crash};
use crate::program::checks::{hints, host_access, report, short_grids};
use crate::program::files::Files;
use crate::program::findings::{Ending, IS_INTERRUPTED, Publisher, Stopped, Update};
use crate::program::host::arena::Arena;
use crate::program::host::raw;
use crate::program::host::stack::Frame;
use crate::program::state::{Check, Runtime, ThreadShare};

/// The signals at which the runtime reports a last time.
pub const CRASHES: [i32; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGFPE, libc::SIGILL];
/// A real-time signal, which stops the launch that is running, and then the program.
pub const INTERRUPT: i32 = 62;
/// A handler cannot use a stack that has overflowed.
const HANDLER_STACK_BYTES: usize = 1 << 20;

pub struct Setup {
    pub job: Check,
    pub files: &'static Files,
    /// If a report that it gets has `stopped`, the process then ends at once.
    pub publish: Box<dyn FnMut(Update) + Send>,
    pub threads: ThreadShare,
    pub screening: Option<Screening>,
}

static DESCRIBE: OnceLock<fn() -> Setup> = OnceLock::new();

thread_local! {
    static HELD_FOR_FORK: RefCell<Option<Held>> = const { RefCell::new(None) };
}

/// Readies the runtime in a runner, on the thread that will call `main`. Loading the program's library then starts to
/// call it.
pub fn install(setup: Setup) -> Result<(), String> {
    let mut runtime = start(setup)?;
    runtime.findings.report.is_repeatable = !runtime.source.prints_addresses();
    runtime.job.kernels.unchecked.clone().into_iter().for_each(|why| runtime.findings.lapse(why));
    runtime.findings.publish();
    // SAFETY: the function lives as long as the process.
    unsafe { libc::signal(INTERRUPT, on_interrupt as *const () as usize) };
    RUNTIME.set(Mutex::new(runtime)).map_err(|_| "a runner checks one program".into())
}

/// For a process that has loaded gpumem as a library. If it ever calls the runtime, `describe` is asked how to set it up.
pub fn when_first_called(describe: fn() -> Setup) {
    DESCRIBE.get_or_init(|| describe);
    STARTER.get_or_init(|| {
        || {
            // SAFETY: the functions live as long as the process.
            unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(in_child)) };
            start(DESCRIBE.wait()()).unwrap_or_else(|why| {
                eprintln!("gpumem cannot check this program: {why}");
                raw::flush_and_exit(1)
            })
        }
    });
}

fn start(Setup { job, files, publish, threads, screening }: Setup) -> Result<Runtime, String> {
    unsafe extern "C" {
        #[link_name = "on_exit"]
        fn call_on_exit(handler: extern "C" fn(i32), argument: *mut libc::c_void) -> i32;
    }
    let arena = Arena::reserve().map_err(|error| format!("no addresses can be reserved for it: {error}"))?;
    let mut runtime = Runtime::new(job, files, arena, Publisher::new(publish), threads);
    runtime.screening = screening;
    runtime.threads.enter(&mut runtime.cuda.order);
    // SAFETY: zeros are a valid `sigaction`, the stack is never freed, and the functions live as long as the process.
    unsafe {
        // An interpreter that has loaded a library may have a use of its own for these.
        let is_default = |signal: &i32| {
            let mut old: libc::sigaction = MaybeUninit::zeroed().assume_init();
            libc::sigaction(*signal, null_mut(), &mut old) == 0 && old.sa_sigaction == libc::SIG_DFL
        };
        if runtime.host.is_program_checked {
            let stack = Vec::<u8>::with_capacity(HANDLER_STACK_BYTES).leak().as_mut_ptr().cast();
            libc::sigaltstack(&libc::stack_t { ss_sp: stack, ss_flags: 0, ss_size: HANDLER_STACK_BYTES }, null_mut());
        }
        let mut action: libc::sigaction = MaybeUninit::zeroed().assume_init();
        action.sa_sigaction = on_crash as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESETHAND | libc::SA_NODEFER;
        for signal in CRASHES.into_iter().filter(is_default) {
            libc::sigaction(signal, &action, null_mut());
        }
        // The first to be registered runs last, after the program's own destructors.
        call_on_exit(on_exit, null_mut());
    }
    Ok(runtime)
}

/// No other thread may be in the middle of a change to the runtime, since only this one goes on in the child.
extern "C" fn before_fork() {
    let held = runtime_unless_interrupted();
    let _ = HELD_FOR_FORK.try_with(|slot| slot.replace(held));
}

extern "C" fn after_fork() {
    let _ = HELD_FOR_FORK.try_with(RefCell::take);
}

extern "C" fn in_child() {
    if let Ok(Some(mut runtime)) = HELD_FOR_FORK.try_with(RefCell::take) {
        runtime.is_forked_too_late |= !runtime.findings.report.calls.is_empty();
        runtime.findings.start_afresh();
        runtime.queues.output.clear();
        runtime.suspects = Default::default();
    }
}

/// An exit in the middle of a call leaves no last report, so the run counts as only partly checked.
extern "C" fn on_exit(status: i32) {
    let Some(mut runtime) = runtime_unless_interrupted() else { return };
    for fresh in Vec::from_iter(runtime.suspects.allocated_over.keys().copied()) {
        blame::settle_allocated_over(&mut runtime, fresh);
    }
    if let Some(launch) = runtime.queues.output.first().map(|(launch, ..)| runtime.scene().site(launch.queued_at)) {
        runtime.findings.note(format!(
            "What the kernel of {launch} printed is lost, since the host never waits for it. End with cudaDeviceSynchronize."
        ));
        runtime.findings.report.is_repeatable = false;
    }
    short_grids::settle_all(&mut runtime);
    hints::give(&mut runtime);
    finish(&mut runtime, Ending::Exit(status & 0xff));
}

fn finish(runtime: &mut Runtime, ending: Ending) {
    host_access::check_early_result(runtime, None);
    runtime.findings.report.is_repeatable &= !runtime.threads.has_spawned;
    // The signal may have cut a sleep or a read short, so the program's own end is not to be believed.
    if IS_INTERRUPTED.load(Ordering::Relaxed) {
        report::stop(runtime, Stopped::Interrupted, NOWHERE, "it was interrupted");
    }
    if runtime.findings.report.calls.is_empty() && !runtime.is_standalone {
        runtime.findings.lapse("The program made no CUDA call, so none of its CUDA code was checked.".into());
    }
    runtime.findings.report.ending = Some(ending);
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
        on_exit(status);
        // SAFETY: it is what the program asked for.
        unsafe { quick_exit(status) }
    }

    fn __wrap__exit(status: i32) {
        look_for_leaks(caller());
        on_exit(status);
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
extern "C" fn on_crash(signal: i32, info: &libc::siginfo_t, context: &libc::ucontext_t) {
    if let Some(mut runtime) = RUNTIME.get().and_then(|runtime| runtime.try_lock().ok()) {
        const FPE_INTDIV: i32 = 1;
        let is_division = (signal, info.si_code) == (libc::SIGFPE, FPE_INTDIV);
        blame::explain_crash(&mut runtime, &Crash { is_division, ..describe(signal, context) });
        // A failed assertion may be the program's own test of those values.
        short_grids::settle_all(&mut runtime);
        finish(&mut runtime, Ending::Signal(signal));
    }
    raw::crash(signal)
}

#[cfg(target_arch = "x86_64")]
fn describe(signal: i32, context: &libc::ucontext_t) -> Crash {
    use libc::{REG_RAX, REG_RBP, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};
    let register = |which: i32| context.uc_mcontext.gregs[which as usize] as u64;
    Crash {
        is_segfault: signal == libc::SIGSEGV,
        is_division: false,
        frame: Frame { resumes_at: register(REG_RIP) + 1, base: register(REG_RBP) },
        stack_pointer: register(REG_RSP),
        registers: [REG_RDI, REG_RSI, REG_RAX, REG_RDX, REG_RCX].map(register).into(),
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn describe(_: i32, _: &libc::ucontext_t) -> Crash {
    Crash {
        is_segfault: false,
        is_division: false,
        frame: Frame { resumes_at: 0, base: 0 },
        stack_pointer: 0,
        registers: Vec::new(),
    }
}
