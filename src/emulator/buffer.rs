//! Bytes that all of a launch's threads can load and store, a warp at a time.
//!
//! Every access is checked against the buffer's bounds, but nothing orders one thread's accesses with another's. Two
//! threads meet on a byte only where the kernel's own blocks race. That is noticed afterwards, and the launch then starts
//! again on one thread, so no value from such a meeting is kept.
#![expect(unsafe_code, reason = "threads store to one allocation without a lock")]

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering, compiler_fence};

use rustix::mm::{Advice, madvise};

use super::lanes::{ALL_LANES, OCTET, Register, Row, WARP_THREADS, each_lane, inlined, join, with_simd};
use super::pattern::Pattern;

const HUGE_PAGE_BYTES: usize = 2 << 20;
const PREFETCH_BYTES: usize = 512;

/// A clone shares the bytes.
#[derive(Clone)]
pub struct Buffer {
    start: *mut u8,
    len: usize,
    owner: Arc<Owner>,
}

/// It is not touched while a `Buffer` points into it.
struct Owner(UnsafeCell<Vec<u8>>);

// SAFETY: see the module's comment.
unsafe impl Send for Buffer {}
// SAFETY: it is only ever dropped or taken apart, by its last holder.
unsafe impl Sync for Owner {}

/// What one lane loads or stores, with its place in a register's two rows.
pub trait Element: bytemuck::Pod {
    fn from_words(low: u32, high: u32) -> Self;
    fn words(self) -> [u32; 2];
}

macro_rules! elements {
    ($($T:ty)*) => {$(
        impl Element for $T {
            #[inline(always)]
            fn from_words(low: u32, high: u32) -> Self {
                join(low, high) as Self
            }

            #[inline(always)]
            fn words(self) -> [u32; 2] {
                [self as u32, (self as i64 >> 32) as u32]
            }
        }
    )*};
}

elements!(u8 i8 u16 i16 u32 i32 u64);

impl Buffer {
    pub fn new(data: Vec<u8>) -> Self {
        let owner = Arc::new(Owner(UnsafeCell::new(data)));
        // SAFETY: nothing else has seen it yet.
        let data = unsafe { &mut *owner.0.get() };
        Self { start: data.as_mut_ptr(), len: data.len(), owner }
    }

    /// No clone may be left.
    pub fn into_vec(self) -> Vec<u8> {
        Arc::into_inner(self.owner).expect("every region has been dropped").0.into_inner()
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Little-endian, of 1, 2, 4 or 8 bytes.
    #[inline(always)]
    pub fn read(&self, at: usize, bytes: usize) -> u64 {
        let from = self.part(&(at..at + bytes));
        // SAFETY: those bytes are inside the buffer.
        unsafe {
            match bytes {
                8 => from.cast::<u64>().read_unaligned(),
                4 => from.cast::<u32>().read_unaligned().into(),
                2 => from.cast::<u16>().read_unaligned().into(),
                1 => from.read().into(),
                _ => unreachable!("an element has no other size"),
            }
        }
    }

    #[inline(always)]
    pub fn write(&self, at: usize, bytes: usize, value: u64) {
        match bytes {
            8 => self.copy_in(at, &value.to_le_bytes()),
            4 => self.copy_in(at, &(value as u32).to_le_bytes()),
            _ => self.copy_in(at, &value.to_le_bytes()[..bytes]),
        }
    }

    #[inline(always)]
    pub fn copy_in(&self, at: usize, bytes: &[u8]) {
        // SAFETY: the range is inside the buffer.
        unsafe { self.part(&(at..at + bytes.len())).copy_from(bytes.as_ptr(), bytes.len()) }
    }

    /// A fault for each small page costs more than emulating the stores to it.
    pub fn prefer_huge_pages(&self) {
        let skipped = self.start.align_offset(HUGE_PAGE_BYTES).min(self.len);
        // SAFETY: this advice changes no byte.
        let _ = unsafe { madvise(self.start.add(skipped).cast(), self.len - skipped, Advice::LinuxHugepage) };
    }

    /// Has the system commit these pages now, so that stores to them do not fault.
    pub fn commit(&self, range: Range<usize>) {
        let start = self.part(&range);
        let skipped = start.align_offset(rustix::param::page_size()).min(range.len());
        // SAFETY: this advice changes no byte.
        let _ = unsafe { madvise(start.add(skipped).cast(), range.len() - skipped, Advice::LinuxPopulateWrite) };
    }

    pub fn zero(&self) {
        // SAFETY: these are all its bytes.
        unsafe { self.start.write_bytes(0, self.len) }
    }

    /// # Safety
    /// Nothing else may touch these bytes while the slice lives.
    #[expect(clippy::mut_from_ref, reason = "the caller vouches for it")]
    pub unsafe fn exclusive(&self, range: Range<usize>) -> &mut [u8] {
        // SAFETY: the range is inside the buffer, and the caller has it to itself.
        unsafe { std::slice::from_raw_parts_mut(self.part(&range), range.len()) }
    }

    /// To read a page that has never been touched and then write it would take two page faults. This takes one.
    ///
    /// # Safety
    /// Nothing may store to these bytes while the slice lives. There must be some.
    pub unsafe fn about_to_change(&self, range: Range<usize>) -> &[u8] {
        let start = self.part(&range);
        // SAFETY: the range is inside the buffer, and swapping a zero for a zero changes nothing.
        unsafe {
            let last = AtomicU8::from_ptr(start.add(range.len() - 1));
            let _ = last.compare_exchange(0, 0, Ordering::Relaxed, Ordering::Relaxed);
            std::slice::from_raw_parts(start, range.len())
        }
    }

    /// Loads these lanes of a register. The pattern's first lane is at `first`.
    #[inline(always)]
    pub fn load<T: Element>(&self, (first, pattern): (i64, &Pattern), active: u32, to: Register, rows: &mut [Row]) {
        if active == ALL_LANES && !to.is_wide && size_of::<T>() == 4 {
            return self.gather::<T>(first, pattern, &mut rows[to.row as usize], &mut Row::default());
        }
        with_simd(
            #[inline(always)]
            move || {
                let [mut low, mut high] = [Row::ZERO; 2];
                self.gather::<T>(first, pattern, &mut low, &mut high);
                to.write(rows, &[low, high], active);
            },
        );
    }

    /// One element for each lane of the pattern. Those that are not active get any value.
    #[inline(always)]
    fn gather<T: Element>(&self, first: i64, pattern: &Pattern, low: &mut Row, high: &mut Row) {
        let place = self.places::<T>(first, pattern);
        let (low, high) = (low.0.as_chunks_mut::<OCTET>().0, high.0.as_chunks_mut::<OCTET>().0);
        let mut set = inlined(
            #[inline(always)]
            |octet: usize, elements: [T; OCTET]| {
                for (lane, element) in elements.into_iter().enumerate() {
                    [low[octet][lane], high[octet][lane]] = element.words();
                }
                // This keeps the compiler from joining the stores of the three cases, which would make them scalar.
                compiler_fence(Ordering::SeqCst);
            },
        );
        let octets = 0..WARP_THREADS / OCTET;
        match pattern.step() {
            Some(0) => {
                for octet in octets {
                    // SAFETY: `places` saw that every lane's element is inside the buffer.
                    set(octet, [unsafe { place(octet * OCTET).read_unaligned() }; OCTET]);
                }
            }
            Some(step) if step as usize == size_of::<T>() => {
                prefetch(place(0));
                prefetch(place(WARP_THREADS / 2));
                for octet in octets {
                    // SAFETY: likewise, and these are the elements of eight lanes.
                    set(octet, unsafe { place(octet * OCTET).cast::<[T; OCTET]>().read_unaligned() });
                }
            }
            _ => {
                for octet in octets {
                    let mut elements = [T::zeroed(); OCTET];
                    for (lane, element) in elements.iter_mut().enumerate() {
                        // SAFETY: likewise.
                        *element = unsafe { place(octet * OCTET + lane).read_unaligned() };
                    }
                    set(octet, elements);
                }
            }
        }
    }

    /// Where lanes share an address, the last one's value stays.
    #[inline(always)]
    pub fn scatter<T: Element>(&self, first: i64, pattern: &Pattern, [low, high]: [&Row; 2]) {
        let place = self.places::<T>(first, pattern);
        let element = |lane: usize| T::from_words(low.0[lane], high.0[lane]);
        if pattern.step() == Some(size_of::<T>() as i32) {
            prefetch(place(0));
            prefetch(place(WARP_THREADS / 2));
            for start in [0, OCTET, 2 * OCTET, 3 * OCTET] {
                let mut elements = [T::zeroed(); OCTET];
                for (lane, own) in elements.iter_mut().enumerate() {
                    *own = element(start + lane);
                }
                // SAFETY: `places` saw that every lane's element is inside the buffer, and these are eight lanes'.
                unsafe { place(start).cast::<[T; OCTET]>().write_unaligned(elements) }
            }
        } else if pattern.active == ALL_LANES {
            for lane in 0..WARP_THREADS {
                // SAFETY: `places` saw that every lane's element is inside the buffer.
                unsafe { place(lane).write_unaligned(element(lane)) }
            }
        } else {
            for lane in each_lane(pattern.active) {
                // SAFETY: likewise.
                unsafe { place(lane).write_unaligned(element(lane)) }
            }
        }
    }

    #[inline(always)]
    fn places<'p, T>(&self, first: i64, pattern: &'p Pattern) -> impl Fn(usize) -> *mut T + use<'p, T> {
        let (lowest, highest) = pattern.reach();
        assert!(first >= -lowest && first <= self.len as i64 - highest - size_of::<T>() as i64);
        let base = self.start.wrapping_offset(first as isize);
        move |lane| base.wrapping_offset(pattern.delta(lane) as isize).cast()
    }

    #[inline(always)]
    fn part(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.len);
        self.start.wrapping_add(range.start)
    }
}

/// Asks for what a later warp of a dense access will want. The CPU does not look beyond a page by itself.
#[inline(always)]
fn prefetch<T>(place: *mut T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint, and any address will do.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(place.cast::<i8>().wrapping_add(PREFETCH_BYTES));
    }
}
