//! What `-fsanitize=thread` makes host code call: before each access to memory, for each atomic, and at each return.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, fence};

use super::entry::{caller, exports, runtime};
use crate::program::checks::host_access::{self, Manner};
use crate::program::checks::{frames, leaks};
use crate::program::here::Here;
use crate::program::host::shadow;
use crate::program::host::stack::{self, Frame, LOWEST_WATCHED_FRAME};
use crate::rules::Intent;

/// As `exports!`, for the hooks that are called all the time. The caller goes in the second and third arguments.
macro_rules! hot_exports {
    ($($name:ident => $body:path;)*) => {$(
        #[cfg(target_arch = "x86_64")]
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        pub extern "C" fn $name() {
            std::arch::naked_asm!("mov rsi, [rsp]", "mov rdx, rbp", "jmp {}", sym $body)
        }
    )*};
}

const LOAD: bool = false;
const STORE: bool = true;

hot_exports! {
    __tsan_read1 => plain::<1, LOAD>;
    __tsan_read2 => plain::<2, LOAD>;
    __tsan_read4 => plain::<4, LOAD>;
    __tsan_read8 => plain::<8, LOAD>;
    __tsan_read16 => plain::<16, LOAD>;
    __tsan_write1 => plain::<1, STORE>;
    __tsan_write2 => plain::<2, STORE>;
    __tsan_write4 => plain::<4, STORE>;
    __tsan_write8 => plain::<8, STORE>;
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
    __tsan_func_entry => nothing;
    __tsan_func_exit => leave;
}

extern "C" fn plain<const BYTES: usize, const IS_STORE: bool>(address: u64, resumes_at: u64, base: u64) {
    if !shadow::admits::<BYTES>(address, IS_STORE) {
        examine(Frame { resumes_at, base }, address, BYTES as u64, IS_STORE, Manner::Plain);
    }
}

extern "C" fn volatile<const BYTES: usize, const IS_STORE: bool>(address: u64, resumes_at: u64, base: u64) {
    if !shadow::admits::<BYTES>(address, IS_STORE) {
        examine(Frame { resumes_at, base }, address, BYTES as u64, IS_STORE, Manner::Synchronizing);
    }
}

extern "C" fn nothing() {}

extern "C" fn leave(_: u64, resumes_at: u64, base: u64) {
    if base >= LOWEST_WATCHED_FRAME.get() {
        leave_watched(Frame { resumes_at, base });
    }
}

#[cold]
fn leave_watched(frame: Frame) {
    let mut runtime = runtime();
    let here = Here::new(&runtime.debug, "", frame);
    if here.frames == [frame] && here.function(&runtime.debug).is_some_and(|function| function.name == "main") {
        leaks::report(&mut runtime, &here);
    }
    frames::leave(&mut runtime, frame.base, here.frames.last().map(|outermost| outermost.base));
}

#[cold]
fn examine(caller: Frame, address: u64, bytes: u64, is_store: bool, manner: Manner) {
    let intent = if is_store { Intent::Write } else { Intent::Read };
    host_access::examine(&mut runtime(), caller, address, bytes, intent, manner);
}

/// For any number of bytes.
pub fn bulk(address: u64, bytes: u64, is_store: bool) {
    let range = address..address.saturating_add(bytes);
    match shadow::any(range.clone()) {
        0 => {}
        flags if flags & !(shadow::FRESH | shadow::UNDEFINED) != 0 => {
            examine(caller(), address, bytes, is_store, Manner::Bulk)
        }
        _ if is_store => shadow::clear(range, shadow::FRESH | shadow::UNDEFINED),
        _ => {}
    }
}

/// Checks an atomic access, and gives the program's memory as what it is.
fn atomic<'a, T>(address: u64, is_store: bool) -> &'a T {
    let bytes = size_of::<T>() as u64;
    if shadow::any(address..address + bytes) != 0 {
        // An update loads too, and what it loads may come from a kernel.
        examine(caller(), address, bytes, LOAD, Manner::Synchronizing);
        shadow::clear(address..address + if is_store { bytes } else { 0 }, shadow::FRESH | shadow::UNDEFINED);
    }
    // SAFETY: the program makes this very access.
    unsafe { &*(address as *const T) }
}

macro_rules! atomics {
    ($($Atomic:ty, $Bits:ty: $load:ident $store:ident $strong:ident $weak:ident, $($update:ident $method:ident)*;)*) => {$(
        exports! {
            fn $load(address: u64) -> $Bits {
                atomic::<$Atomic>(address, LOAD).load(SeqCst)
            }

            fn $store(address: u64, value: $Bits) {
                bulk(address, size_of::<$Bits>() as u64, STORE);
                // SAFETY: the program makes this very access.
                unsafe { &*(address as *const $Atomic) }.store(value, SeqCst);
            }

            fn $strong(address: u64, expected: &mut $Bits, new: $Bits) -> i32 {
                let outcome = atomic::<$Atomic>(address, STORE).compare_exchange(*expected, new, SeqCst, SeqCst);
                outcome.map_err(|found| *expected = found).is_ok().into()
            }

            fn $weak(address: u64, expected: &mut $Bits, new: $Bits) -> i32 {
                $strong::body(address, expected, new)
            }

            $(fn $update(address: u64, value: $Bits) -> $Bits {
                atomic::<$Atomic>(address, STORE).$method(value, SeqCst)
            })*
        }
    )*};
}

atomics! {
    AtomicU8, u8: __tsan_atomic8_load __tsan_atomic8_store __tsan_atomic8_compare_exchange_strong
        __tsan_atomic8_compare_exchange_weak, __tsan_atomic8_exchange swap __tsan_atomic8_fetch_add fetch_add
        __tsan_atomic8_fetch_sub fetch_sub __tsan_atomic8_fetch_and fetch_and __tsan_atomic8_fetch_or fetch_or
        __tsan_atomic8_fetch_xor fetch_xor;
    AtomicU16, u16: __tsan_atomic16_load __tsan_atomic16_store __tsan_atomic16_compare_exchange_strong
        __tsan_atomic16_compare_exchange_weak, __tsan_atomic16_exchange swap __tsan_atomic16_fetch_add fetch_add
        __tsan_atomic16_fetch_sub fetch_sub __tsan_atomic16_fetch_and fetch_and __tsan_atomic16_fetch_or fetch_or
        __tsan_atomic16_fetch_xor fetch_xor;
    AtomicU32, u32: __tsan_atomic32_load __tsan_atomic32_store __tsan_atomic32_compare_exchange_strong
        __tsan_atomic32_compare_exchange_weak, __tsan_atomic32_exchange swap __tsan_atomic32_fetch_add fetch_add
        __tsan_atomic32_fetch_sub fetch_sub __tsan_atomic32_fetch_and fetch_and __tsan_atomic32_fetch_or fetch_or
        __tsan_atomic32_fetch_xor fetch_xor;
    AtomicU64, u64: __tsan_atomic64_load __tsan_atomic64_store __tsan_atomic64_compare_exchange_strong
        __tsan_atomic64_compare_exchange_weak, __tsan_atomic64_exchange swap __tsan_atomic64_fetch_add fetch_add
        __tsan_atomic64_fetch_sub fetch_sub __tsan_atomic64_fetch_and fetch_and __tsan_atomic64_fetch_or fetch_or
        __tsan_atomic64_fetch_xor fetch_xor;
}

exports! {
    // It comes before all else in the library.
    fn __tsan_init() {
        runtime().debug.base = stack::library_base(caller().resumes_at);
    }

    fn __tsan_read_range(address: u64, bytes: u64) {
        bulk(address, bytes, LOAD);
    }

    fn __tsan_write_range(address: u64, bytes: u64) {
        bulk(address, bytes, STORE);
    }

    fn __tsan_atomic_thread_fence() {
        fence(SeqCst);
    }

    fn __tsan_atomic_signal_fence() {}
}
