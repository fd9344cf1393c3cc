//! Hands this process over to a program, as if it had been started from a terminal.
#![expect(unsafe_code, reason = "the program is a C library")]

use std::convert::Infallible;
use std::ffi::{CString, c_char, c_int};
use std::path::Path;
use std::ptr::null_mut;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::program::call_as_outermost;

type Main = unsafe extern "C" fn(c_int, *mut *mut c_char, *mut *mut c_char) -> c_int;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static environ: *mut *mut c_char;
}

/// Undoes what Rust has set up, and makes each line of output survive a crash.
pub fn restore_defaults() {
    // SAFETY: this is the only thread, and nothing has used C's standard output yet.
    unsafe {
        for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGPIPE] {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::setvbuf(stdout, null_mut(), libc::_IOLBF, 0);
    }
}

/// Loads the library, calls its `main` on this thread, and exits with the result.
pub fn call_main(library: &Path, source_name: &str, args: &[String]) -> Result<Infallible, String> {
    let name = Path::new(".").join(source_name).with_extension("").to_string_lossy().into_owned();
    let words = [&name].into_iter().chain(args).map(|word| CString::new(word.as_str()).map(CString::into_raw));
    let mut argv = words.collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
    let argc = argv.len() as u64;
    argv.push(null_mut());
    // SAFETY: none can be promised of a user's code, which is why this process is confined and then thrown away.
    unsafe {
        let library = Library::open(Some(library), RTLD_NOW | RTLD_LOCAL).map_err(describe)?;
        let main = library.get::<Main>(b"main").map_err(describe)?;
        libc::exit(call_as_outermost(argc, argv.as_mut_ptr() as u64, environ as u64, *main as usize as u64))
    }
}

fn describe(error: libloading::Error) -> String {
    let reason = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
    if !reason.contains("failed to map segment") && !reason.contains("cannot map zero-fill") {
        return reason;
    }
    format!("{reason}; either its global variables are too large, or the server's TMPDIR is mounted noexec")
}
