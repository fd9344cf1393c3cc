//! The program's stacks: walking one by its frame pointers, which the program is compiled to keep, and marking the
//! user's local variables as unset when their function starts.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::OnceLock;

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

/// This thread's copy of the `thread_local` variables of the library that is loaded at `base`.
pub fn thread_locals(base: u64) -> Range<u64> {
    unsafe extern "C" {
        fn __tls_get_addr(module_and_offset: &[usize; 2]) -> u64;
    }
    unsafe extern "C" fn look(info: *mut libc::dl_phdr_info, _: usize, found: *mut libc::c_void) -> i32 {
        // SAFETY: the loader passes its own description, and `found` as it was given.
        let (info, [base, module, bytes]) = unsafe { (&*info, &mut *found.cast::<[u64; 3]>()) };
        // SAFETY: likewise.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        if let Some(header) = headers.iter().find(|header| header.p_type == libc::PT_TLS && info.dlpi_addr == *base) {
            (*module, *bytes) = (info.dlpi_tls_modid as u64, header.p_memsz);
        }
        0
    }
    let mut found = [base, 0, 0];
    // SAFETY: `look` takes `found` for what it is, and a module that has a number has variables.
    unsafe {
        libc::dl_iterate_phdr(Some(look), found.as_mut_ptr().cast());
        let start = if found[1] == 0 { 0 } else { __tls_get_addr(&[found[1] as usize, 0]) };
        start..start + found[2]
    }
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

/// Where the library that holds this code is loaded.
pub fn library_base(code: u64) -> u64 {
    look_up(code).dli_fbase as u64
}

/// The name that the code there is exported by, or nothing.
pub fn symbol_at(code: u64) -> String {
    let name = look_up(code).dli_sname;
    if name.is_null() { String::new() } else { raw::text(name as u64) }
}

fn look_up(address: u64) -> libc::Dl_info {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: zeros are a valid `Dl_info`, and it only looks the address up.
    unsafe {
        libc::dladdr(address as *const _, info.as_mut_ptr());
        info.assume_init()
    }
}

/// No two functions' first hooks lie as close as this.
const CODE_STEP: u64 = 16;

static LAYOUTS: OnceLock<Layouts> = OnceLock::new();

/// Where one of the user's functions keeps its local variables.
pub struct Layout {
    pub code: Range<u64>,
    /// From its frame pointer. Parameters are left out.
    pub variables: Vec<Range<i64>>,
    pub is_main: bool,
}

struct Layouts {
    start: u64,
    /// For each step of code from `start`, the number of its function.
    by_code: Vec<u32>,
    all: Vec<Layout>,
}

/// `all` are in the order of their addresses.
pub fn install_layouts(mut all: Vec<Layout>) {
    all.retain(|layout| layout.is_main || !layout.variables.is_empty());
    let (start, mut by_code) = (all.first().map_or(0, |first| first.code.start), Vec::new());
    for (number, Layout { code, .. }) in (0..).zip(&all) {
        // The step in which a function starts may hold the end of another, but not its own hook.
        by_code.resize(((code.start - start) / CODE_STEP + 1) as usize, u32::MAX);
        by_code.resize((code.end - start).div_ceil(CODE_STEP) as usize, number);
    }
    LAYOUTS.get_or_init(|| Layouts { start, by_code, all });
}

/// Where the code starts, and for each step of it `u32::MAX` if `mark_locals_unset` has nothing to do there.
pub fn layout_table() -> (u64, &'static [u32]) {
    LAYOUTS.get().map_or((0, &[]), |layouts| (layouts.start, &layouts.by_code))
}

/// As a function starts, and without a lock. True for `main`.
#[inline]
pub fn mark_locals_unset(frame: Frame, stack_pointer: u64) -> bool {
    let layout = LAYOUTS.get().and_then(|layouts| {
        let number = layouts.by_code.get((frame.resumes_at.wrapping_sub(layouts.start) / CODE_STEP) as usize)?;
        layouts.all.get(*number as usize)
    });
    let Some(layout) = layout else { return false };
    for Range { start, end } in &layout.variables {
        let range = frame.base.wrapping_add_signed(*start)..frame.base.wrapping_add_signed(*end);
        if range.start >= stack_pointer && range.end <= frame.base {
            raw::bytes(range.clone()).fill(raw::UNSET_BYTE);
            shadow::set(range, shadow::UNSET);
        }
    }
    layout.is_main
}
