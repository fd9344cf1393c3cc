//! Walks a thread's stack by its frame pointers, which the program is compiled to keep.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::raw;

/// The usual limit, and room for what lies above `main`.
const MAIN_STACK_BYTES: u64 = 9 << 20;
const MOST_FRAMES: usize = 256;

/// One function that has not returned.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Frame {
    /// Where it goes on once its call returns.
    pub resumes_at: u64,
    /// Its frame pointer. Its variables lie below, and its caller's above.
    pub base: u64,
}

thread_local! {
    static BOUNDS: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
    /// The runtime is told when a frame at or above this one returns.
    pub static LOWEST_WATCHED_FRAME: Cell<u64> = const { Cell::new(u64::MAX) };
}

impl Frame {
    /// This frame and its callers. Code that keeps no frame pointer may hide one, or end the walk.
    pub fn and_callers(self) -> impl Iterator<Item = Self> {
        let stack = bounds();
        let caller = move |frame: &Self| {
            let is_sound = frame.base.is_multiple_of(8) && (stack.start..stack.end - 16).contains(&frame.base);
            let [base, resumes_at]: [u64; 2] = is_sound.then(|| raw::read(frame.base))?;
            (base > frame.base).then_some(Self { resumes_at, base })
        };
        std::iter::successors(Some(self), caller).take(MOST_FRAMES)
    }
}

/// The part of this thread's stack that is in use.
pub fn bounds() -> Range<u64> {
    let marker = 0_u8;
    let now = std::ptr::from_ref(std::hint::black_box(&marker)) as u64;
    // A signal's handler runs on a stack of its own.
    let whole = whole();
    if whole.contains(&now) { now..whole.end } else { whole }
}

pub fn whole() -> Range<u64> {
    if BOUNDS.get().1 == 0 {
        BOUNDS.set(find_bounds());
    }
    BOUNDS.get().0..BOUNDS.get().1
}

fn find_bounds() -> (u64, u64) {
    unsafe extern "C" {
        static __libc_stack_end: u64;
    }
    let (mut attributes, mut start, mut bytes) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are only read once they have been filled in.
    unsafe {
        // For the first thread this reads /proc, which may not be mounted.
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return (__libc_stack_end - MAIN_STACK_BYTES, __libc_stack_end);
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut start, &mut bytes);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    (start as u64, start as u64 + bytes as u64)
}

/// Of this thread, innermost first, through code with no frame pointers and through a signal's handler.
pub fn return_addresses() -> Vec<u64> {
    let mut addresses = [std::ptr::null_mut(); MOST_FRAMES];
    // SAFETY: it fills no more than it is told that there is.
    let len = unsafe { libc::backtrace(addresses.as_mut_ptr(), MOST_FRAMES as i32) };
    addresses[..len as usize].iter().map(|&address| address as u64).collect()
}

/// Where the library that holds this code is loaded.
pub fn library_base(code: u64) -> u64 {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: zeros are a valid `Dl_info`, and it only looks the address up.
    unsafe {
        libc::dladdr(code as *const _, info.as_mut_ptr());
        info.assume_init().dli_fbase as u64
    }
}
