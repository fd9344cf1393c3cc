//! The program's stacks: walking one by its frame pointers, which the program is compiled to keep, and marking the
//! user's local variables as unset when their function starts.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::{raw, shadow};

/// The usual limit, and room for what lies above `main`.
const MAIN_STACK_BYTES: u64 = 9 << 20;
const MAX_FRAMES: usize = 256;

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
        std::iter::successors(Some(self), caller).take(MAX_FRAMES)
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
    let mut addresses = [std::ptr::null_mut(); MAX_FRAMES];
    // SAFETY: it fills no more than it is told that there is.
    let len = unsafe { libc::backtrace(addresses.as_mut_ptr(), MAX_FRAMES as i32) };
    addresses[..len as usize].iter().map(|&address| address as u64).collect()
}

/// How far one of the runner's own thread-local variables lies from `%fs`, which is the same in every thread.
pub fn offset_in_thread<T>(variable: &T) -> u64 {
    // In glibc, a thread's handle is its thread pointer.
    (std::ptr::from_ref(variable) as u64).wrapping_sub(own_handle())
}

/// This thread's `pthread_t`.
pub fn own_handle() -> u64 {
    // SAFETY: it cannot fail.
    unsafe { libc::pthread_self() }
}

/// How often this thread has slept, or waited for something other than a core.
pub fn times_asleep() -> i64 {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: zeros are a valid `rusage`.
    unsafe {
        libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
        usage.assume_init().ru_nvcsw
    }
}

/// The part of another thread's stack that has pages.
pub fn mapped_part(stack: Range<u64>) -> Range<u64> {
    let pages = (stack.start.div_ceil(4096)..stack.end.div_ceil(4096)).rev().map(|page| page * 4096);
    pages.take_while(|&page| raw::is_mapped(page)).last().unwrap_or(stack.end)..stack.end
}

/// Calls a function of the program as though nothing lay above it on the stack. An exception that it does not catch
/// then ends the process as C++ says, and `pthread_exit` ends the thread, where both would else run into Rust's frames.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
pub extern "C" fn call_as_outermost(first: u64, second: u64, third: u64, function: u64) -> i32 {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".cfi_undefined rip",
        "push rbp",
        "xor ebp, ebp",
        "call rcx",
        "pop rbp",
        "ret",
        ".cfi_endproc",
    )
}

#[cfg(not(target_arch = "x86_64"))]
pub extern "C" fn call_as_outermost(_: u64, _: u64, _: u64, _: u64) -> i32 {
    unreachable!("programs run only on x86-64")
}

/// No two functions' first hooks lie as close as this.
const CODE_STEP: u64 = 16;

/// Where one of the user's functions keeps its local variables.
pub struct Layout {
    /// From its frame pointer. Parameters are left out.
    pub variables: Vec<Range<i64>>,
    pub is_main: bool,
}

/// What is known of the function whose first hook lies in one step of a module's code. The quick hooks read it too.
/// It is null until the function first runs, then 1 if its start needs no attention, and else its layout.
#[repr(transparent)]
pub struct LayoutSlot(AtomicPtr<Layout>);

impl LayoutSlot {
    /// One for each step of `code`. Only the pages that are used take memory.
    pub fn table(code: &Range<u64>) -> &'static [Self] {
        let len = (code.end - code.start).div_ceil(CODE_STEP) as usize;
        // SAFETY: zeros are null pointers.
        Box::leak(unsafe { Box::new_zeroed_slice(len).assume_init() })
    }

    pub fn is_known(&self) -> bool {
        !self.0.load(Acquire).is_null()
    }

    pub fn set(&self, layout: Option<Layout>) {
        self.0.store(layout.map_or(std::ptr::without_provenance_mut(1), |it| Box::into_raw(Box::new(it))), Release);
    }

    /// As a function starts, and without a lock. True for `main`.
    #[inline]
    pub fn mark_locals_unset(&self, frame: Frame, stack_pointer: u64) -> bool {
        let layout = self.0.load(Acquire);
        if layout.addr() <= 1 {
            return false;
        }
        // SAFETY: `set` made it, and it is never freed.
        let layout = unsafe { &*layout };
        for Range { start, end } in &layout.variables {
            let range = frame.base.wrapping_add_signed(*start)..frame.base.wrapping_add_signed(*end);
            if range.start >= stack_pointer && range.end <= frame.base {
                raw::bytes(range.clone()).fill(raw::UNSET_BYTE);
                shadow::set(range, shadow::UNSET);
            }
        }
        layout.is_main
    }
}

/// What the calling thread has given to `pthread_setspecific`.
pub fn thread_specific_values() -> impl Iterator<Item = u64> {
    const KEYS: libc::pthread_key_t = 1024;
    // SAFETY: glibc gives null for a key that is not in use.
    (0..KEYS).map(|key| unsafe { libc::pthread_getspecific(key) } as u64)
}
