//! Reads and writes the program's memory.
//!
//! These are as unsafe as the program is: a bad address crashes the runner, as it would have crashed the program. The
//! runner is confined and belongs to the program, so they are offered as safe.

use std::ffi::CStr;
use std::ops::Range;

use bytemuck::Pod;

/// What a local variable holds until it is set.
pub const UNSET_BYTE: u8 = 0xfe;

/// Fills fresh memory, so that what libc has written there can be told from what nothing has.
/// It is no small number, nothing that `rand` gives, and a NaN as a float or a double.
pub const POISON: [u8; 4] = 0xfff5_a3c9_u32.to_le_bytes();

pub fn bytes<'a>(range: Range<u64>) -> &'a mut [u8] {
    if range.is_empty() {
        return &mut [];
    }
    // SAFETY: see the module's comment. No two of these slices are held at once.
    unsafe { std::slice::from_raw_parts_mut(range.start as *mut u8, (range.end - range.start) as usize) }
}

/// The aligned eight-byte words.
pub fn words(range: Range<u64>) -> impl Iterator<Item = u64> {
    let aligned = bytes(range.start.next_multiple_of(8).min(range.end)..range.end);
    aligned.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

pub fn read<T: Pod>(address: u64) -> T {
    // SAFETY: see the module's comment.
    unsafe { (address as *const T).read_unaligned() }
}

pub fn write<T: Pod>(address: u64, value: T) {
    // SAFETY: see the module's comment.
    unsafe { (address as *mut T).write_unaligned(value) }
}

pub fn text(address: u64) -> String {
    // SAFETY: see the module's comment.
    unsafe { CStr::from_ptr(address as *const _) }.to_string_lossy().into_owned()
}

pub fn poison(range: Range<u64>) {
    let mut pattern = POISON;
    pattern.rotate_left(range.start as usize % POISON.len());
    let (words, rest) = bytes(range).as_chunks_mut();
    words.fill(pattern);
    rest.copy_from_slice(&pattern[..rest.len()]);
}

pub fn is_poisoned(address: u64) -> bool {
    read::<u8>(address) == POISON[address as usize % POISON.len()]
}

/// Whether a pointer looks like one that nothing set, perhaps with an index added.
pub fn is_unset_pointer(address: u64) -> bool {
    let unset = [u64::from_le_bytes([UNSET_BYTE; 8]), bytemuck::cast([POISON; 2])];
    unset.iter().any(|&pattern| address.abs_diff(pattern) < 1 << 32)
}

/// Whether the process has a page there.
pub fn is_mapped(address: u64) -> bool {
    // SAFETY: this advice changes nothing.
    unsafe { libc::madvise((address & !4095) as *mut _, 1, libc::MADV_NORMAL) == 0 }
}

/// Those of a mapping that have been touched, and are still there.
pub fn resident_pages(mapping: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    const PAGES_AT_ONCE: usize = 1 << 12;
    mapping.clone().step_by(4096 * PAGES_AT_ONCE).flat_map(move |start| {
        let (mut states, bytes) = (vec![0_u8; PAGES_AT_ONCE], (mapping.end - start).min(4096 * PAGES_AT_ONCE as u64));
        // SAFETY: there is a byte for each page. If the call fails, they stay zero.
        unsafe { libc::mincore(start as *mut _, bytes as usize, states.as_mut_ptr()) };
        (start..).step_by(4096).zip(states).filter(|(_, state)| state & 1 != 0).map(|(page, _)| page..page + 4096)
    })
}

/// Through C's own buffers, so that it keeps its place among what the host prints.
pub fn print(output: &[u8], errors: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        static stderr: *mut libc::FILE;
    }
    // SAFETY: each pointer and length are a slice's.
    unsafe {
        libc::fwrite(output.as_ptr().cast(), 1, output.len(), stdout);
        libc::fwrite(errors.as_ptr().cast(), 1, errors.len(), stderr);
    }
}

/// Ends the process at once, with what it has printed so far.
pub fn flush_and_exit(code: i32) -> ! {
    // SAFETY: null means every C stream.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(code)
    }
}

/// Dies as the real program would, whatever handlers it has.
pub fn crash(signal: i32) -> ! {
    // SAFETY: the process ends here.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::_exit(128 + signal)
    }
}
