//! A byte of flags for each byte of host memory. Host code looks here before every access, without a lock, and only
//! calls into the runtime if a flag is set.
//!
//! An address's bits from 32 up choose a directory, the next 16 a page of flags, and the last 16 a flag. The hooks in
//! `toolchain/program/quick_hooks.s` walk the same table.
//!
//! Most of a large array is in one state, so all pages whose flags are uniform share one page for each value, which
//! never changes. An entry that points to such a page is odd. A page is split off when a part of it changes, and joins
//! the shared one again once it is uniform. So an array that is filled in order has a few pages of its own at a time.
//!
//! A page that is given up is used again for other addresses. That is only safe while no other thread can still be
//! looking at it, so in a program with threads a page keeps its place, and gives its memory back once it is all zeros.

use std::alloc::Layout;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

/// Outside any live allocation.
pub const FORBIDDEN: u8 = 1;
/// No checked code has written it since it was allocated, though libc may have.
pub const FRESH: u8 = 2;
/// It was copied from a place where it was undefined.
pub const UNDEFINED: u8 = 4;
/// Queued work may still write it, or read it. These two are only cleared once an access finds that the work is over.
pub const QUEUED_WRITE: u8 = 8;
pub const QUEUED_READ: u8 = 16;
/// Each access is looked into: it is part of the host's stand-in for a `__device__` variable, or a short grid left it out.
pub const WATCHED: u8 = 32;
/// Part of a local variable that no checked code has written. It only matters once CUDA is given the bytes.
pub const UNSET: u8 = 64;
/// A pointer that a failed allocation left null, and that the program may yet test.
pub const UNTESTED: u8 = 128;
/// Those that a store takes away.
pub const OF_VALUE: u8 = FRESH | UNDEFINED | UNSET | UNTESTED;
/// Those that a plain load need not look into.
pub const HARMLESS_TO_LOAD: u8 = QUEUED_READ | UNSET;

pub const PAGE_BYTES: u64 = 1 << 16;
const NULL_BYTES: u64 = 1 << 20;
/// How many pages are split off before the first `compact`, and how many are kept for the next split.
const SPARE_PAGES: usize = 32;

type Flags = [u8; PAGE_BYTES as usize];
type Directory = [AtomicPtr<u8>; 1 << 16];

static DIRECTORIES: [AtomicPtr<Directory>; 1 << 15] = [const { AtomicPtr::new(null_mut()) }; 1 << 15];
/// The entry for a page of each value.
static UNIFORM: [AtomicPtr<u8>; 256] = [const { AtomicPtr::new(null_mut()) }; 256];
/// The start and the length of addresses that are forbidden unless they have a page of shadow.
static CLOSED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
/// It is only ever tried, since a signal's handler may come while it is held. Going without it only costs memory.
static POOL: Mutex<Pool> = Mutex::new(Pool { spare: Vec::new(), split: Vec::new(), compact_at: SPARE_PAGES });
static IS_COMPACTION_DUE: AtomicBool = AtomicBool::new(false);
static HAS_THREADS: AtomicBool = AtomicBool::new(false);

struct Pool {
    spare: Vec<&'static mut Flags>,
    /// An address in each page that was split off with flags set, and that stores may yet clear.
    split: Vec<u64>,
    compact_at: usize,
}

enum Page {
    /// It has never had a flag.
    Absent,
    Uniform(u8),
    Detailed(&'static mut Flags),
}

pub fn forbid_unless_shadowed(range: Range<u64>) {
    CLOSED[0].store(range.start, Relaxed);
    CLOSED[1].store(range.end - range.start, Relaxed);
}

/// Before a second thread first looks here.
pub fn expect_threads() {
    HAS_THREADS.store(true, SeqCst);
}

/// Where the table starts, for the hooks that walk it themselves.
pub fn root() -> u64 {
    DIRECTORIES.as_ptr() as u64
}

/// Whether an access needs no closer look. A plain store also makes its bytes defined here.
#[inline(always)]
pub fn admits<const BYTES: usize>(address: u64, is_store: bool) -> bool {
    let start = (address % PAGE_BYTES) as usize;
    if start + BYTES > PAGE_BYTES as usize {
        return false;
    }
    match page(address) {
        Page::Absent if is_closed(address) => false,
        Page::Absent => {
            // The next access then finds a page without calling here.
            set(address..address + 1, 0);
            true
        }
        Page::Uniform(flags) => flags & if is_store { u8::MAX } else { !HARMLESS_TO_LOAD } == 0,
        Page::Detailed(page) => {
            let flags = &mut page[start..start + BYTES];
            let all = flags.iter().fold(0, |all, flag| all | flag);
            let is_harmless = all & !if is_store { OF_VALUE } else { HARMLESS_TO_LOAD } == 0;
            if is_harmless && is_store && all != 0 {
                flags.fill(0);
            }
            is_harmless
        }
    }
}

/// Each flag that any of the bytes has. It looks no further than a forbidden page, since the length may be absurd.
pub fn any(range: Range<u64>) -> u8 {
    let mut all = 0;
    for (address, within) in pieces(range).take(1 << 20) {
        all |= match page(address) {
            Page::Absent if is_closed(address) => FORBIDDEN,
            Page::Absent => 0,
            Page::Uniform(flags) => flags,
            Page::Detailed(page) => page[within].iter().fold(0, |all, flag| all | flag),
        };
        if all & FORBIDDEN != 0 {
            break;
        }
    }
    all
}

pub fn get(range: Range<u64>) -> Vec<u8> {
    let mut all = Vec::with_capacity((range.end - range.start) as usize);
    for (address, within) in pieces(range) {
        match page(address) {
            Page::Absent => all.resize(all.len() + within.len(), 0),
            Page::Uniform(flags) => all.resize(all.len() + within.len(), flags),
            Page::Detailed(page) => all.extend_from_slice(&page[within]),
        }
    }
    all
}

#[inline]
pub fn set(range: Range<u64>, flags: u8) {
    for (address, within) in pieces(range) {
        update(address, within, |old| old | flags);
    }
}

#[inline]
pub fn clear(range: Range<u64>, flags: u8) {
    for (address, within) in pieces(range) {
        if !matches!(page(address), Page::Absent) {
            update(address, within, |old| old & !flags);
        }
    }
}

/// For whole pages that nothing may use any more.
pub fn discard(range: Range<u64>) {
    for entry in pieces(range).filter_map(|(address, _)| entry(address)) {
        if let Page::Detailed(page) = Page::of(entry.swap(null_mut(), AcqRel)) {
            recycle(page);
        }
    }
}

/// Whether `compact` would be worth its time.
pub fn is_compaction_due() -> bool {
    IS_COMPACTION_DUE.load(Relaxed)
}

/// Gives up the pages whose flags stores have cleared, a few at a time. No other thread may set a flag meanwhile, but
/// on its own stack.
pub fn compact() {
    let Ok(mut split) = POOL.try_lock().map(|mut pool| std::mem::take(&mut pool.split)) else { return };
    IS_COMPACTION_DUE.store(false, Relaxed);
    split.sort_unstable();
    split.dedup();
    split.retain(|&address| match page(address) {
        Page::Detailed(page) => !give_up_if_uniform(address, page),
        Page::Absent | Page::Uniform(_) => false,
    });
    if let Ok(mut pool) = POOL.try_lock() {
        // Each page is then looked at a few times on average, in whatever order the array is filled.
        pool.compact_at = SPARE_PAGES.max(2 * split.len());
        pool.split.append(&mut split);
    }
}

impl Page {
    #[inline(always)]
    fn of(entry: *mut u8) -> Self {
        // SAFETY: an entry points to a page of flags, and two threads write the same flags only where the program races
        // on the bytes themselves.
        unsafe {
            match entry.addr() {
                0 => Self::Absent,
                address if address % 2 == 1 => Self::Uniform(*entry),
                _ => Self::Detailed(&mut *entry.cast()),
            }
        }
    }
}

#[inline(always)]
fn is_closed(address: u64) -> bool {
    let is_in_closed = address.wrapping_sub(CLOSED[0].load(Relaxed)) < CLOSED[1].load(Relaxed);
    is_in_closed || !(NULL_BYTES..1 << 47).contains(&address)
}

#[inline(always)]
fn entry(address: u64) -> Option<&'static AtomicPtr<u8>> {
    // SAFETY: a directory is zeroed when it is made, and never freed.
    let directory = unsafe { DIRECTORIES.get((address >> 32) as usize)?.load(Acquire).as_ref()? };
    Some(&directory[usize::from((address / PAGE_BYTES) as u16)])
}

#[inline(always)]
fn page(address: u64) -> Page {
    entry(address).map_or(Page::Absent, |entry| Page::of(entry.load(Acquire)))
}

/// Changes the flags `within` the page of `address`.
#[inline(always)]
fn update(address: u64, within: Range<usize>, change: impl Fn(u8) -> u8) {
    let is_whole = within.len() == PAGE_BYTES as usize;
    let page = match page(address) {
        Page::Detailed(page) => Some(page),
        _ => update_uniform(address, is_whole, &change),
    };
    if let Some(page) = page {
        page[within].iter_mut().for_each(|flags| *flags = change(*flags));
        if is_whole {
            give_up_if_uniform(address, page);
        }
    }
}

/// Makes the change if the page stays uniform. Otherwise gives a page of its own, yet to be changed.
fn update_uniform(address: u64, is_whole: bool, change: &dyn Fn(u8) -> u8) -> Option<&'static mut Flags> {
    let directory = &DIRECTORIES[(address >> 32) as usize];
    if directory.load(Acquire).is_null() {
        // If another thread comes first, this one is never touched, and takes no memory.
        let _ = directory.compare_exchange(null_mut(), map::<Directory>(MapFlags::empty()), Release, Relaxed);
    }
    let entry = entry(address).expect("its directory exists");
    loop {
        let old_entry = entry.load(Acquire);
        let old = match Page::of(old_entry) {
            Page::Absent => 0,
            Page::Uniform(flags) => flags,
            Page::Detailed(page) => return Some(page),
        };
        if is_whole || change(old) == old {
            if entry.compare_exchange(old_entry, uniform(change(old)), Release, Relaxed).is_ok() {
                return None;
            }
        } else {
            let page = split_off(address, old);
            if entry.compare_exchange(old_entry, page.as_mut_ptr(), Release, Relaxed).is_err() {
                recycle(page);
            }
        }
    }
}

/// The entry for a page whose bytes all have these flags.
fn uniform(flags: u8) -> *mut u8 {
    /// The entry points at its second byte.
    type Longer = [u8; PAGE_BYTES as usize + 1];
    let entry = &UNIFORM[usize::from(flags)];
    if entry.load(Acquire).is_null() {
        let page = map::<Longer>(MapFlags::POPULATE);
        // SAFETY: it is a new mapping.
        unsafe { (*page).fill(flags) };
        let _ = entry.compare_exchange(null_mut(), page.cast::<u8>().wrapping_add(1), Release, Relaxed);
    }
    entry.load(Acquire)
}

fn split_off(address: u64, flags: u8) -> &'static mut Flags {
    let spare = POOL.try_lock().ok().and_then(|mut pool| {
        if flags & OF_VALUE != 0 {
            pool.split.push(address / PAGE_BYTES * PAGE_BYTES);
            IS_COMPACTION_DUE.store(pool.split.len() >= pool.compact_at, Relaxed);
        }
        pool.spare.pop()
    });
    // SAFETY: it is a new mapping.
    let page = spare.unwrap_or_else(|| unsafe { &mut *map(MapFlags::POPULATE) });
    page.fill(flags);
    page
}

fn give_up_if_uniform(address: u64, page: &'static mut Flags) -> bool {
    let (flags, has_threads) = (page[0], HAS_THREADS.load(SeqCst));
    if page[1..] != page[..page.len() - 1] || (has_threads && flags != 0) {
        return false;
    }
    if has_threads {
        // SAFETY: the page reads as zeros before and after.
        let _ = unsafe { madvise(page.as_mut_ptr().cast(), page.len(), Advice::LinuxDontNeed) };
    } else if let Some(entry) = entry(address) {
        entry.store(uniform(flags), Release);
        recycle(page);
    }
    true
}

fn recycle(page: &'static mut Flags) {
    match POOL.try_lock() {
        Ok(mut pool) if pool.spare.len() < SPARE_PAGES => pool.spare.push(page),
        // SAFETY: `map` made it, and it is not in the table.
        _ => drop(unsafe { munmap(page.as_mut_ptr().cast(), page.len()) }),
    }
}

/// Zeros. They are not from `malloc`, which the program shares: a page put after its newest block would push the next
/// block into addresses that need a page of their own, and so on for every block.
fn map<T>(flags: MapFlags) -> *mut T {
    let (protection, flags) = (ProtFlags::READ | ProtFlags::WRITE, flags | MapFlags::PRIVATE);
    // SAFETY: it is a new mapping.
    let mapped = unsafe { mmap_anonymous(null_mut(), size_of::<T>(), protection, flags) };
    mapped.unwrap_or_else(|_| std::alloc::handle_alloc_error(Layout::new::<T>())).cast()
}

/// An address in each page of the range, and the part of that page.
fn pieces(range: Range<u64>) -> impl Iterator<Item = (u64, Range<usize>)> {
    let mut next = range.start;
    std::iter::from_fn(move || {
        let (address, start) = (next, next % PAGE_BYTES);
        let len = (PAGE_BYTES - start).min(range.end.saturating_sub(address));
        next += len;
        (len > 0).then_some((address, start as usize..(start + len) as usize))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_cross_pages_and_stores_define() {
        let edge = 0x1234_0000_0000;
        set(edge - 6..edge + 6, FRESH);
        assert_eq!((any(edge - 9..edge - 6), any(edge + 5..edge + 9)), (0, FRESH));
        assert!(!admits::<4>(edge, false) && admits::<4>(edge, true) && admits::<4>(edge, false));
        assert!(!admits::<4>(edge - 2, true), "it straddles two pages");
        set(edge..edge + 1, QUEUED_READ);
        assert!(admits::<4>(edge, false) && !admits::<4>(edge, true));
        assert_eq!(get(edge - 1..edge + 7), [FRESH, QUEUED_READ, 0, 0, 0, FRESH, FRESH, 0]);
        assert!(!admits::<1>(8, false) && !admits::<1>(1 << 50, false) && admits::<8>(1 << 45, true));
    }

    #[test]
    fn a_page_is_shared_while_it_is_uniform() {
        let array = 0x2345_0000_0010..0x2345_4000_0010;
        let detailed = || pieces(array.clone()).filter(|(at, _)| matches!(page(*at), Page::Detailed(_))).count();
        set(array.clone(), FRESH);
        assert_eq!(detailed(), 2, "its ends");
        let middle = 0x2345_2000_0000;
        assert!(!admits::<4>(middle, true), "a shared page never changes");
        clear(middle..middle + 4, OF_VALUE);
        assert_eq!((detailed(), get(middle + 3..middle + 5), any(middle - 4..middle)), (3, vec![0, FRESH], FRESH));
        clear(array.clone(), OF_VALUE);
        assert_eq!((detailed(), any(array.clone())), (2, 0));
    }
}
