//! The allocators, the copies, the input and the output of libc, which is not instrumented. The build sends the program's calls here.

use super::entry::{caller, exports, runtime, runtime_unless_interrupted};
use super::hooks::bulk;
use crate::program::call_site::site_of;
use crate::program::checks::host_access::{self, Carried};
use crate::program::host::shadow::{self, FORBIDDEN, FRESH, UNDEFINED, UNSET};
use crate::program::host::{blocks, raw};

exports! {
    fn __wrap_malloc(bytes: u64) -> u64 {
        allocate(bytes, 0, false)
    }

    fn __wrap_calloc(len: u64, size: u64) -> u64 {
        allocate(len.saturating_mul(size), 0, true)
    }

    fn __wrap_aligned_alloc(alignment: u64, bytes: u64) -> u64 {
        allocate(bytes, alignment, false)
    }

    fn __wrap_posix_memalign(out: u64, alignment: u64, bytes: u64) -> i32 {
        if !alignment.is_power_of_two() || alignment < 8 {
            return libc::EINVAL;
        }
        bulk(out, 8, true);
        raw::write(out, allocate(bytes, alignment, false));
        if raw::read::<u64>(out) == 0 { libc::ENOMEM } else { 0 }
    }

    fn __wrap_realloc(old: u64, bytes: u64) -> u64 {
        host_access::reallocate(&mut runtime(), caller(), old, bytes)
    }

    fn __wrap_reallocarray(old: u64, len: u64, size: u64) -> u64 {
        __wrap_realloc::body(old, len.saturating_mul(size))
    }

    fn __wrap_free(address: u64) {
        if address != 0 {
            host_access::free(&mut runtime(), caller(), address);
        }
    }

    // The bytes after a block are not the program's to use.
    fn __wrap_malloc_usable_size(address: u64) -> u64 {
        let known = runtime().host.blocks.around(address).map(|(_, block)| block.bytes);
        // SAFETY: it is what the program asked for.
        known.unwrap_or_else(|| unsafe { libc::malloc_usable_size(address as *mut _) } as u64)
    }

    // Only what it can write to could hold a pointer.
    fn gpumem_mapping_changed(start: u64, bytes: u64, is_writable: bool) {
        let (mappings, range) = (&mut runtime().host.mappings, start..start.saturating_add(bytes.max(1)));
        if is_writable { mappings.insert(range) } else { mappings.remove(range) }
    }

    fn gpumem_new(bytes: u64, alignment: u64) -> u64 {
        allocate(bytes, alignment, false)
    }

    fn gpumem_delete(address: u64) {
        __wrap_free::body(address);
    }

    fn gpumem_reallocate(old: u64, bytes: u64) -> u64 {
        __wrap_realloc::body(old, bytes)
    }

    fn gpumem_read(start: u64, bytes: u64) {
        bulk(start, bytes, false);
    }

    fn gpumem_output(start: u64, bytes: u64, element_bytes: u64) {
        bulk(start, bytes, false);
        let range = start..start.saturating_add(bytes);
        let flags = shadow::any(range.clone());
        if flags & (FRESH | UNDEFINED) != 0 && flags & FORBIDDEN == 0 && let Some(mut runtime) = runtime_unless_interrupted() {
            host_access::output_undefined(&mut runtime, caller(), range, element_bytes);
        }
    }

    fn gpumem_input(start: u64, bytes: u64) {
        bulk(start, bytes, true);
    }

    // How much `scanf` has stored there is not known. If it looks like nothing, it is a word that happens to.
    fn gpumem_scanned(start: u64) {
        bulk(start, 1, true);
        if start.is_multiple_of(4) && ((start..start + 4).all(raw::is_poisoned) || raw::read::<[u8; 4]>(start) == [raw::UNSET_BYTE; 4]) {
            shadow::clear(start..start + 4, shadow::OF_VALUE);
        }
    }

    fn __wrap_memmove(to: u64, from: u64, bytes: u64) -> u64 {
        bulk(from, bytes, false);
        let flags = shadow::any(from..from.saturating_add(bytes));
        let has_flags = flags & (FRESH | UNDEFINED | UNSET) != 0 && flags & FORBIDDEN == 0;
        let carried = has_flags.then(runtime_unless_interrupted).flatten().map(|mut runtime| Carried::at(&mut runtime, from..from + bytes));
        bulk(to, bytes, true);
        // SAFETY: it is what the program asked for.
        unsafe { libc::memmove(to as *mut _, from as *const _, bytes as usize) };
        carried.into_iter().for_each(|carried| carried.put(&mut runtime(), caller(), to));
        to
    }

    fn __wrap_memcpy(to: u64, from: u64, bytes: u64) -> u64 {
        __wrap_memmove::body(to, from, bytes)
    }

    fn __wrap_memset(to: u64, value: i32, bytes: u64) -> u64 {
        bulk(to, bytes, true);
        // SAFETY: it is what the program asked for.
        unsafe { libc::memset(to as *mut _, value, bytes as usize) as u64 }
    }

    fn __wrap_getdelim(line: u64, capacity: u64, delimiter: i32, file: u64) -> isize {
        unsafe extern "C" {
            fn getdelim(line: u64, capacity: u64, delimiter: i32, file: u64) -> isize;
        }
        runtime().host.blocks.forget(raw::read(line));
        // SAFETY: it is what the program asked for.
        unsafe { getdelim(line, capacity, delimiter, file) }
    }

    fn __wrap_getline(line: u64, capacity: u64, file: u64) -> isize {
        __wrap_getdelim::body(line, capacity, b'\n'.into(), file)
    }
}

/// Every `free` of the process asks this, gpumem's own too, so it takes no lock and leaves `caller()` as it is.
#[unsafe(no_mangle)]
extern "C" fn gpumem_is_block(address: u64) -> bool {
    address != 0 && blocks::starts_at(address)
}

fn allocate(bytes: u64, alignment: u64, is_zeroed: bool) -> u64 {
    let mut runtime = runtime();
    // Its `free` might not be seen.
    if !runtime.host.is_program_checked {
        return blocks::allocate_unknown(bytes, alignment, is_zeroed);
    }
    let at = site_of(&runtime.debug, caller());
    runtime.host.blocks.allocate(bytes, alignment, is_zeroed, at)
}
