//! The atomic operations of checked host code, which calls one of these in the place of each.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::entry::{caller, entry_point};
use super::hooks::{acquire, examine, last_store, release};
use super::host_functions;
use crate::parallel::lock;
use crate::program::checks::host_access::AccessKind;
use crate::program::host::{raw, shadow};
use crate::program::threads::IS_THREADED;

/// An integer that can be changed in one step.
trait Word: Copy + PartialEq {
    /// Stores what `change` makes of it, if anything, and gives the old value.
    fn update(address: u64, change: impl Fn(Self) -> Option<Self>) -> Self;
}

macro_rules! words {
    ($($Bits:ty: $Atomic:ty),*) => {$(
        impl Word for $Bits {
            fn update(address: u64, change: impl Fn(Self) -> Option<Self>) -> Self {
                // SAFETY: the program makes this very access.
                let (Ok(old) | Err(old)) = unsafe { &*(address as *const $Atomic) }.fetch_update(SeqCst, SeqCst, change);
                old
            }
        }
    )*};
}

words!(u8: AtomicU8, u16: AtomicU16, u32: AtomicU32, u64: AtomicU64);

/// Rust has no atomic of this size, so all of them take turns.
impl Word for u128 {
    fn update(address: u64, change: impl Fn(Self) -> Option<Self>) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let (_turn, old) = (lock(&TURN), raw::read(address));
        change(old).into_iter().for_each(|new| raw::write(address, new));
        old
    }
}

/// Checks an atomic access, and makes it. Whatever its memory order, a store releases and a load acquires.
fn atomic<T: Word>(address: u64, [is_load, is_store]: [bool; 2], change: impl Fn(T) -> Option<T>) -> T {
    let bytes = size_of::<T>() as u64;
    if shadow::any(address..address + bytes) & !shadow::UNSET != 0 {
        // What an update loads may come from a kernel.
        examine(caller(), address, bytes, !is_load, AccessKind::Synchronizing(last_store()));
    }
    if is_store {
        shadow::clear(address..address + bytes, shadow::OF_VALUE);
        release(address);
    }
    let old = T::update(address, change);
    if is_load && IS_THREADED.load(Relaxed) {
        acquire(address);
        host_functions::note_poll(address);
    }
    old
}

extern "C" fn load<T: Word>(address: u64) -> T {
    atomic(address, [true, false], |_| None)
}

extern "C" fn store<T: Word>(address: u64, new: T) {
    atomic(address, [false, true], |_| Some(new));
}

extern "C" fn compare_exchange<T: Word>(address: u64, expected: &mut T, new: T) -> i32 {
    let wanted = *expected;
    let old = atomic(address, [true; 2], |old| (old == wanted).then_some(new));
    if old != wanted {
        *expected = old;
    }
    (old == wanted).into()
}

macro_rules! hooks {
    ($($bits:literal $Bits:ty),*) => {$(
        entry_point!(concat!("__tsan_atomic", $bits, "_load"), load::<$Bits>, 0);
        entry_point!(concat!("__tsan_atomic", $bits, "_store"), store::<$Bits>, 0);
        entry_point!(concat!("__tsan_atomic", $bits, "_compare_exchange_strong"), compare_exchange::<$Bits>, 0);
        entry_point!(concat!("__tsan_atomic", $bits, "_compare_exchange_weak"), compare_exchange::<$Bits>, 0);
        hooks!(@updates $bits $Bits:
            "exchange" => |_, new| new,
            "fetch_add" => <$Bits>::wrapping_add,
            "fetch_sub" => <$Bits>::wrapping_sub,
            "fetch_and" => |a, b| a & b,
            "fetch_or" => |a, b| a | b,
            "fetch_xor" => |a, b| a ^ b,
            "fetch_nand" => |a, b| !(a & b)
        );
    )*};
    (@updates $bits:literal $Bits:ty: $($name:literal => $combine:expr),*) => {$(
        const _: () = {
            extern "C" fn update(address: u64, operand: $Bits) -> $Bits {
                let combine: fn($Bits, $Bits) -> $Bits = $combine;
                atomic(address, [true; 2], |old| Some(combine(old, operand)))
            }
            entry_point!(concat!("__tsan_atomic", $bits, "_", $name), update, 0);
        };
    )*};
}

hooks!(8 u8, 16 u16, 32 u32, 64 u64, 128 u128);
