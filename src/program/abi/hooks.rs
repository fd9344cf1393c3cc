//! What checked host code calls: before each access to memory, for each atomic, and as each function starts and ends.
//!
//! The commonest hooks have a quick form in the library itself, `toolchain/program/quick_hooks.s`, which only comes here if
//! there is something to do.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::entry::{RUNTIME, caller, exports, runtime, runtime_unless_interrupted};
use super::host_functions;
use crate::program::call_site::CallSite;
use crate::program::checks::host_access::{self, AccessKind, InTransit, LastStore};
use crate::program::checks::{host_causes, places, pointers, short_grids};
use crate::program::host::stack::{self, Frame, LOWEST_WATCHED_FRAME, LayoutSlot};
use crate::program::host::{raw, shadow};
use crate::program::state::Runtime;
use crate::program::threads::{IS_THREADED, OWN_NUMBER};
use crate::rules::{Clock, Intent};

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

thread_local! {
    /// Every access of this thread needs a closer look: it is a host function's, or a value is in transit.
    static IS_TRACED: Cell<bool> = const { Cell::new(false) };
    static PER_THREAD: PerThread = const { PerThread { shadow: Cell::new(0), last_store: Cell::new([0; 2]) } };
    /// It is never dropped, since the program's code still runs after a thread's own variables have ended.
    static IN_TRANSIT: ManuallyDrop<RefCell<Vec<InTransit>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    static MAIN_FRAME: Cell<Option<u64>> = const { Cell::new(None) };
}

/// What the quick hooks keep for each thread.
#[repr(C)]
struct PerThread {
    /// The shadow's root, or zero if every hook must come here: the thread is traced, or has not been seen yet.
    shadow: Cell<u64>,
    /// The address of the latest store, and where its hook returns to.
    last_store: Cell<[u64; 2]>,
}

/// What the quick hooks are told once. `quick_hooks.s` says what each is.
#[repr(C)]
pub struct Settings {
    thread: u64,
    lowest_watched: u64,
    load_alarms: [u8; 8],
    store_alarms: [u8; 8],
    code_start: u64,
    functions: *const LayoutSlot,
}

/// As `exports!`, for the hooks that are called all the time. The caller and its stack pointer go in the later
/// arguments. Those with `gpumem` in front are reached only through a module's own quick hook of that name.
macro_rules! hot_exports {
    ($($name:ident => $body:path;)*) => {$(
        #[cfg(target_arch = "x86_64")]
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub extern "C" fn $name() {
            std::arch::naked_asm!("mov rsi, [rsp]", "mov rdx, rbp", "lea rcx, [rsp + 8]", "jmp {}", sym $body)
        }
    )*};
}

const LOAD: bool = false;
const STORE: bool = true;

hot_exports! {
    gpumem__tsan_read1 => plain::<1, LOAD>;
    gpumem__tsan_read2 => plain::<2, LOAD>;
    gpumem__tsan_read4 => plain::<4, LOAD>;
    gpumem__tsan_read8 => plain::<8, LOAD>;
    __tsan_read16 => plain::<16, LOAD>;
    gpumem__tsan_write1 => plain::<1, STORE>;
    gpumem__tsan_write2 => plain::<2, STORE>;
    gpumem__tsan_write4 => plain::<4, STORE>;
    gpumem__tsan_write8 => plain::<8, STORE>;
    __tsan_write16 => plain::<16, STORE>;
    __tsan_volatile_read1 => volatile::<1, LOAD>;
    __tsan_volatile_read2 => volatile::<2, LOAD>;
    __tsan_volatile_read4 => volatile::<4, LOAD>;
    __tsan_volatile_read8 => volatile::<8, LOAD>;
    __tsan_volatile_read16 => volatile::<16, LOAD>;
    __tsan_volatile_write1 => volatile::<1, STORE>;
    __tsan_volatile_write2 => volatile::<2, STORE>;
    __tsan_volatile_write4 => volatile::<4, STORE>;
    __tsan_volatile_write8 => volatile::<8, STORE>;
    __tsan_volatile_write16 => volatile::<16, STORE>;
    __tsan_vptr_update => plain::<8, STORE>;
    __asan_load1_noabort => plain::<1, LOAD>;
    __asan_load2_noabort => plain::<2, LOAD>;
    __asan_load4_noabort => plain::<4, LOAD>;
    __asan_load8_noabort => plain::<8, LOAD>;
    __asan_load16_noabort => plain::<16, LOAD>;
    __asan_store1_noabort => result::<1>;
    __asan_store2_noabort => result::<2>;
    __asan_store4_noabort => result::<4>;
    __asan_store8_noabort => result::<8>;
    __asan_store16_noabort => result::<16>;
    gpumem__tsan_func_entry => enter;
    gpumem__tsan_func_exit => leave;
}

extern "C" fn plain<const BYTES: usize, const IS_STORE: bool>(address: u64, resumes_at: u64, base: u64) {
    if IS_STORE {
        note_store(address, resumes_at);
    }
    if IS_TRACED.get() || !shadow::admits::<BYTES>(address, IS_STORE) {
        access(Frame { resumes_at, base }, address, BYTES as u64, IS_STORE, AccessKind::Plain(last_store()));
    }
}

extern "C" fn result<const BYTES: usize>(address: u64, resumes_at: u64, base: u64) {
    access(Frame { resumes_at, base }, address, BYTES as u64, STORE, AccessKind::OfResult);
}

extern "C" fn volatile<const BYTES: usize, const IS_STORE: bool>(address: u64, resumes_at: u64, base: u64) {
    if IS_STORE {
        release(address);
    } else if IS_THREADED.load(Relaxed) {
        acquire(address);
        host_functions::note_poll(address);
        if let Some(mut runtime) = runtime_unless_interrupted() {
            runtime.threads.own().last_volatile = Some(address);
        }
    }
    if !shadow::admits::<BYTES>(address, IS_STORE) {
        examine(Frame { resumes_at, base }, address, BYTES as u64, IS_STORE, AccessKind::Synchronizing(last_store()));
    }
}

extern "C" fn enter(slot: Option<&LayoutSlot>, resumes_at: u64, base: u64, stack_pointer: u64) {
    let Some(slot) = slot else { return };
    // A thread is entered at its start. A watched frame at or below this one was left by an exception or a `longjmp`.
    let has_left_frames = OWN_NUMBER.get().is_none() || base >= LOWEST_WATCHED_FRAME.get();
    if has_left_frames || !slot.is_known() {
        let Some(mut runtime) = runtime_unless_interrupted() else { return };
        if !slot.is_known() {
            slot.set(runtime.debug.layout(resumes_at));
        }
        if has_left_frames {
            places::leave_frames(&mut runtime, base, MAIN_FRAME.get());
        }
    }
    set_traced(IS_TRACED.get());
    if slot.mark_locals_unset(Frame { resumes_at, base }, stack_pointer) && MAIN_FRAME.get().is_none() {
        MAIN_FRAME.set(Some(base));
        places::watch_return(base);
    }
}

extern "C" fn leave(_: u64, resumes_at: u64, base: u64) {
    if base >= LOWEST_WATCHED_FRAME.get() {
        leave_watched(Frame { resumes_at, base });
    }
}

#[cold]
fn leave_watched(frame: Frame) {
    let Some(mut held) = runtime_unless_interrupted() else { return };
    host_access::check_early_result(&mut held, Some(frame));
    drop(held);
    if MAIN_FRAME.get() == Some(frame.base) {
        MAIN_FRAME.set(None);
        look_for_leaks(frame);
    }
    places::leave_frames(&mut runtime(), frame.base, MAIN_FRAME.get());
}

pub fn look_for_leaks(caller: Frame) {
    let Some(mut runtime) = runtime_unless_interrupted() else { return };
    let call_site = CallSite::new(&runtime.debug, "", caller);
    short_grids::settle_all(&mut runtime);
    pointers::report_leaks(&mut runtime, &call_site);
}

/// From here on this thread is a host function's.
pub fn trace_accesses() {
    set_traced(true);
}

fn set_traced(is_traced: bool) {
    IS_TRACED.set(is_traced);
    let is_quick = !is_traced && OWN_NUMBER.get().is_some();
    PER_THREAD.with(|own| own.shadow.set(if is_quick { shadow::root() } else { 0 }));
}

pub fn last_store() -> LastStore {
    let [address, resumes_at] = PER_THREAD.with(|own| own.last_store.get());
    LastStore { address, resumes_at }
}

fn note_store(address: u64, resumes_at: u64) {
    PER_THREAD.with(|own| own.last_store.set([address, resumes_at]));
}

/// For any number of bytes.
#[inline(never)]
fn access(caller: Frame, address: u64, bytes: u64, is_store: bool, kind: AccessKind) {
    let range = address..address.saturating_add(bytes);
    let harmless = match kind {
        _ if is_store => shadow::OF_VALUE,
        AccessKind::Bulk => shadow::OF_VALUE | shadow::QUEUED_READ,
        _ => shadow::HARMLESS_TO_LOAD,
    };
    match shadow::any(range.clone()) {
        0 => {}
        flags if flags & !harmless != 0 => examine(caller, address, bytes, is_store, kind),
        _ if is_store => shadow::clear(range.clone(), shadow::OF_VALUE),
        _ => {}
    }
    // Flags are set under the runtime's lock. This may be a signal's handler, and so cannot wait for it.
    if shadow::is_compaction_due()
        && let Some(Ok(_runtime)) = RUNTIME.get().map(Mutex::try_lock)
    {
        shadow::compact();
    }
    if IS_TRACED.get() {
        host_functions::record(range.clone(), is_store);
        let (arrived, are_more) = IN_TRANSIT.with(|all| {
            let mut all = all.borrow_mut();
            let index = all.iter().position(|value| is_store && value.hook == caller.resumes_at);
            (index.map(|index| all.swap_remove(index)), !all.is_empty())
        });
        set_traced(are_more || host_functions::is_on_own_thread());
        if let Some(InTransit { cause, .. }) = arrived {
            host_access::store_undefined(&mut runtime(), caller, range, cause);
        }
    }
}

#[cold]
pub fn examine(caller: Frame, address: u64, bytes: u64, is_store: bool, kind: AccessKind) {
    let intent = if is_store { Intent::Write } else { Intent::Read };
    let Some(mut runtime) = runtime_unless_interrupted() else { return };
    let in_transit = host_access::examine(&mut runtime, caller, address, bytes, intent, kind);
    if !in_transit.is_empty() {
        set_traced(true);
        IN_TRANSIT.with(|all| all.borrow_mut().extend(in_transit));
    }
}

/// For what libc does.
pub fn bulk(address: u64, bytes: u64, is_store: bool) {
    access(caller(), address, bytes, is_store, AccessKind::Bulk);
}

pub fn acquire(object: u64) {
    if IS_THREADED.load(Relaxed)
        && let Some(mut runtime) = runtime_unless_interrupted()
    {
        let Runtime { threads, cuda, .. } = &mut *runtime;
        threads.acquire(&mut cuda.order, object);
    }
}

pub fn release(object: u64) {
    if IS_THREADED.load(Relaxed)
        && let Some(mut runtime) = runtime_unless_interrupted()
    {
        let Runtime { threads, cuda, .. } = &mut *runtime;
        threads.release(&cuda.order, object);
    }
}

exports! {
    // It comes before all else in a checked module.
    fn gpumem_attach(settings: &mut Settings) {
        let mut runtime = runtime();
        let Some(module) = runtime.debug.open(std::ptr::from_mut(settings) as u64) else { return };
        runtime.threads.own().thread_locals = runtime.debug.thread_locals();
        runtime.host.plain_inputs.extend(module.plain_input());
        let varies = |name: &&str| UNREPEATABLE.iter().any(|start| name.starts_with(start));
        runtime.findings.report.is_repeatable &= !module.imports.iter().any(varies);
        if runtime.host.is_program_checked {
            settings.thread = PER_THREAD.with(stack::offset_in_thread);
            settings.lowest_watched = LOWEST_WATCHED_FRAME.with(stack::offset_in_thread);
        }
        (settings.load_alarms, settings.store_alarms) = ([!shadow::HARMLESS_TO_LOAD; 8], [!shadow::OF_VALUE; 8]);
        (settings.code_start, settings.functions) = (module.loaded.code.start, LayoutSlot::table(&module.loaded.code).as_ptr());
    }

    // `data` has the place in the source, and then the types of the array and of the index. Each type is its kind, its
    // width and sign, and its name.
    fn __ubsan_handle_out_of_bounds(data: u64, index: u64) {
        let Some(mut runtime) = runtime_unless_interrupted() else { return };
        let [array_type, index_type]: [u64; 2] = raw::read(data + 16);
        let info: u16 = raw::read(index_type + 2);
        let unused = 64_u32.saturating_sub(1 << (info >> 1).min(6));
        let index = if info & 1 == 1 { (index << unused) as i64 >> unused } else { index as i64 };
        host_causes::index_outside_array(&mut runtime, caller(), array_type + 4, index);
    }

    fn __tsan_read_range(address: u64, bytes: u64) {
        access(caller(), address, bytes, LOAD, AccessKind::Plain(last_store()));
    }

    fn __tsan_write_range(address: u64, bytes: u64) {
        note_store(address, caller().resumes_at);
        access(caller(), address, bytes, STORE, AccessKind::Plain(last_store()));
    }

    fn __asan_loadN_noabort(address: u64, bytes: u64) {
        __tsan_read_range::body(address, bytes);
    }

    fn __asan_storeN_noabort(address: u64, bytes: u64) {
        access(caller(), address, bytes, STORE, AccessKind::OfResult);
    }

    fn gpumem_waiting(is_waiting: bool) {
        host_functions::note_waiting(is_waiting);
    }

    fn gpumem_acquire(object: u64) {
        acquire(object);
    }

    fn gpumem_release_to(object: u64) {
        release(object);
    }

    // `main` then never returns.
    fn gpumem_thread_exits() {
        if MAIN_FRAME.take().is_some() {
            look_for_leaks(caller());
            crate::parallel::dismiss_helpers();
            let findings = &mut runtime().findings;
            if !findings.report.calls.is_empty() {
                findings.lapse("`main` ends with pthread_exit. On a GPU, CUDA's own threads may then keep the process from ever ending. Join the other threads, and return.".into());
            }
        }
    }

    fn gpumem_spawning() {
        let Runtime { threads, cuda, .. } = &mut *runtime();
        threads.has_spawned = true;
        threads.begin_spawn(&cuda.order, &Clock::default());
    }

    fn gpumem_spawned(handle: u64) {
        runtime().threads.end_spawn(handle);
    }

    fn gpumem_thread_is_followed() {
        runtime().threads.own().is_foreign = false;
    }

    fn gpumem_order_is_hidden() {
        let Runtime { threads, cuda, .. } = &mut *runtime();
        threads.stop_following(&cuda.order);
    }

    fn __tsan_atomic_thread_fence() {
        fence(SeqCst);
    }

    fn __tsan_atomic_signal_fence() {}
}
