//! Measures the memory that a computation leaves behind, by counting what its thread allocates and frees.
//!
//! What a scenario takes cannot be told from its text: 227 bytes can ask for a million values.
#![expect(unsafe_code, reason = "an allocator's interface is unsafe")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static NET_BYTES: Cell<i64> = const { Cell::new(0) };
}

struct Counting;

/// Also gives how much more is allocated afterwards. That is negative if `work` freed what it was given.
pub fn measure<T>(work: impl FnOnce() -> T) -> (T, i64) {
    let before = NET_BYTES.get();
    (work(), NET_BYTES.get() - before)
}

/// With what malloc adds, which is most of a short string's cost.
fn taken(bytes: usize) -> i64 {
    (bytes + 8).next_multiple_of(16).max(32) as i64
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        NET_BYTES.set(NET_BYTES.get() + taken(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        NET_BYTES.set(NET_BYTES.get() + taken(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        NET_BYTES.set(NET_BYTES.get() + taken(bytes) - taken(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.realloc(block, layout, bytes) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        NET_BYTES.set(NET_BYTES.get() - taken(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_left_counts() {
        let (kept, bytes) = measure(|| {
            drop(std::hint::black_box(vec![1_u8; 1 << 20]));
            vec![String::from("a"); 1000]
        });
        assert_eq!(bytes, 1000 * 32 + taken(1000 * size_of::<String>()));
        assert_eq!(measure(|| drop(kept)).1, -bytes);
    }
}
