//! C's `tmpfile` for programs. glibc's own ignores `TMPDIR` and tries `/tmp`, which the sandbox refuses.
//!
//! `build.rs` exports these from the binary, where a program's library finds them before libc's.
#![expect(unsafe_code, reason = "these functions are exported to C")]

use std::os::fd::IntoRawFd;

#[unsafe(no_mangle)]
extern "C" fn tmpfile() -> *mut libc::FILE {
    // After a failure, `errno` is still that of the call that failed.
    let Ok(file) = tempfile::tempfile() else { return std::ptr::null_mut() };
    // SAFETY: the descriptor is open, and the stream takes it over.
    unsafe { libc::fdopen(file.into_raw_fd(), c"w+b".as_ptr()) }
}

#[unsafe(no_mangle)]
extern "C" fn tmpfile64() -> *mut libc::FILE {
    tmpfile()
}
