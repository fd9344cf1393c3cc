//! A byte of flags for each byte of host memory. Host code looks here before every access, without a lock, and only
//! calls into the runtime if a flag is set.

use std::alloc::Layout;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// Outside any live allocation.
pub const FORBIDDEN: u8 = 1;
/// No checked code has written it since it was allocated, though libc may have.
pub const FRESH: u8 = 2;
/// It was copied from a place where it was undefined.
pub const UNDEFINED: u8 = 4;
/// Queued work may still write it, or read it. These two are only cleared once an access finds that the work is over.
pub const QUEUED_WRITE: u8 = 8;
pub const QUEUED_READ: u8 = 16;
/// Part of the host's stand-in for a `__device__` variable.
pub const STAND_IN: u8 = 32;
/// Part of a local variable that no checked code has written. It only matters once CUDA is given the bytes.
pub const UNSET: u8 = 64;
/// A pointer that a failed allocation left null, and that the program may yet test.
pub const UNTESTED: u8 = 128;
/// Those that a store takes away.
pub const OF_VALUE: u8 = FRESH | UNDEFINED | UNSET | UNTESTED;

pub const PAGE_BYTES: u64 = 1 << 16;
const NULL_BYTES: u64 = 1 << 20;

type Page = [u8; PAGE_BYTES as usize];
type Directory = [AtomicPtr<Page>; 1 << 16];

static DIRECTORIES: [AtomicPtr<Directory>; 1 << 15] = [const { AtomicPtr::new(null_mut()) }; 1 << 15];
/// The start and the length of addresses that are forbidden unless they have a page of shadow.
static CLOSED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

pub fn forbid_unless_shadowed(range: Range<u64>) {
    CLOSED[0].store(range.start, Relaxed);
    CLOSED[1].store(range.end - range.start, Relaxed);
}

/// Whether an access needs no closer look. A plain store also makes its bytes defined here.
#[inline(always)]
pub fn admits<const BYTES: usize>(address: u64, is_store: bool) -> bool {
    let start = (address % PAGE_BYTES) as usize;
    let Some(page) = page(address) else { return start + BYTES <= PAGE_BYTES as usize && !is_closed(address) };
    let Some(flags) = page[start..].first_chunk_mut::<BYTES>() else { return false };
    if *flags == [0; BYTES] {
        return true;
    }
    let harmless = if is_store { OF_VALUE } else { QUEUED_READ | UNSET };
    let is_harmless = flags.iter().all(|flag| flag & !harmless == 0);
    if is_harmless && is_store {
        *flags = [0; BYTES];
    }
    is_harmless
}

/// Each flag that any of the bytes has. It looks no further than a forbidden page, since the length may be absurd.
pub fn any(range: Range<u64>) -> u8 {
    let mut all = 0;
    for (address, within) in pieces(range).take(1 << 20) {
        all |= match page(address) {
            Some(page) => page[within].iter().fold(0, |all, flag| all | flag),
            None if is_closed(address) => FORBIDDEN,
            None => 0,
        };
        if all & FORBIDDEN != 0 {
            break;
        }
    }
    all
}

pub fn get(range: Range<u64>) -> Vec<u8> {
    let mut flags = Vec::with_capacity((range.end - range.start) as usize);
    for (address, within) in pieces(range) {
        match page(address) {
            Some(page) => flags.extend_from_slice(&page[within]),
            None => flags.resize(flags.len() + within.len(), 0),
        }
    }
    flags
}

pub fn set(range: Range<u64>, flags: u8) {
    for (address, within) in pieces(range) {
        make_page(address)[within].iter_mut().for_each(|flag| *flag |= flags);
    }
}

pub fn clear(range: Range<u64>, flags: u8) {
    for (address, within) in pieces(range) {
        page(address).into_iter().for_each(|page| page[within.clone()].iter_mut().for_each(|flag| *flag &= !flags));
    }
}

/// For whole pages that nothing may use any more.
pub fn discard(range: Range<u64>) {
    for (address, _) in pieces(range) {
        let page = entry(address).map_or(null_mut(), |entry| entry.swap(null_mut(), Release));
        if !page.is_null() {
            // SAFETY: `make_page` mapped it, and it is no longer in the table.
            let _ = unsafe { munmap(page.cast(), size_of::<Page>()) };
        }
    }
}

#[inline(always)]
fn is_closed(address: u64) -> bool {
    let is_in_closed = address.wrapping_sub(CLOSED[0].load(Relaxed)) < CLOSED[1].load(Relaxed);
    is_in_closed || !(NULL_BYTES..1 << 47).contains(&address)
}

#[inline(always)]
fn entry(address: u64) -> Option<&'static AtomicPtr<Page>> {
    // SAFETY: a directory is zeroed when it is made, and never freed.
    let directory = unsafe { DIRECTORIES.get((address >> 32) as usize)?.load(Acquire).as_ref()? };
    Some(&directory[usize::from((address / PAGE_BYTES) as u16)])
}

#[inline(always)]
fn page<'a>(address: u64) -> Option<&'a mut Page> {
    // SAFETY: two threads touch the same flags only where the program races on the bytes themselves.
    unsafe { entry(address)?.load(Acquire).as_mut() }
}

/// Not from `malloc`, which the program shares: a page put after its newest block would push the next block into
/// addresses that need a page of their own, and so on for every block.
fn make_page<'a>(address: u64) -> &'a mut Page {
    fn fill<T>(slot: &AtomicPtr<T>, flags: MapFlags) {
        if slot.load(Acquire).is_null() {
            // SAFETY: it is a new mapping, and both types are valid as zeros.
            let mapped =
                unsafe { mmap_anonymous(null_mut(), size_of::<T>(), ProtFlags::READ | ProtFlags::WRITE, flags) };
            let mapped = mapped.unwrap_or(null_mut());
            if slot.compare_exchange(null_mut(), mapped.cast(), Release, Relaxed).is_err() {
                // SAFETY: another thread came first, so nothing has seen this one.
                let _ = unsafe { munmap(mapped, size_of::<T>()) };
            }
        }
    }
    fill(&DIRECTORIES[(address >> 32) as usize], MapFlags::PRIVATE);
    entry(address).into_iter().for_each(|page| fill(page, MapFlags::PRIVATE | MapFlags::POPULATE));
    page(address).unwrap_or_else(|| std::alloc::handle_alloc_error(Layout::new::<Page>()))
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
}
