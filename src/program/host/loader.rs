//! What the dynamic loader knows: the executable and the libraries of this process, and where they lie.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::raw;

const EXECUTABLE: &str = "/proc/self/exe";

pub struct Loaded {
    path: PathBuf,
    /// What is added to the addresses in its file.
    pub base: u64,
    pub addresses: Range<u64>,
    pub code: Range<u64>,
    /// Its number among those that have `thread_local` variables, and their size.
    thread_locals: (usize, u64),
}

/// The executable comes first.
pub fn all() -> Vec<Loaded> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> i32 {
        // SAFETY: the loader passes its own description, and `all` as it was given.
        let (info, all) = unsafe { (&*info, &mut *all.cast::<Vec<Loaded>>()) };
        // SAFETY: likewise.
        let (headers, path) = unsafe {
            (std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()), CStr::from_ptr(info.dlpi_name))
        };
        let span = |flags: u32| {
            let segments = headers.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & flags == flags);
            let ranges = segments.map(|it| info.dlpi_addr + it.p_vaddr..info.dlpi_addr + it.p_vaddr + it.p_memsz);
            ranges.reduce(|first, later| first.start..later.end).unwrap_or_default()
        };
        let bytes = headers.iter().find(|header| header.p_type == libc::PT_TLS).map_or(0, |header| header.p_memsz);
        all.push(Loaded {
            path: if all.is_empty() { EXECUTABLE.into() } else { OsStr::from_bytes(path.to_bytes()).into() },
            base: info.dlpi_addr,
            addresses: span(0),
            code: span(libc::PF_X),
            thread_locals: (info.dlpi_tls_modid, bytes),
        });
        0
    }
    let mut all = Vec::new();
    // SAFETY: `add` takes `all` for what it is.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
    all
}

impl Loaded {
    /// Without its folder.
    pub fn name(&self) -> String {
        let path =
            std::fs::read_link(&self.path).ok().filter(|_| self.path == *EXECUTABLE).unwrap_or(self.path.clone());
        path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// It is gpumem itself, or one of the libraries that every program has.
    pub fn is_of_system(&self) -> bool {
        const NAMES: [&str; 6] = ["ld-linux", "libc.so", "libgcc_s", "libgomp", "libpthread", "libstdc++"];
        let name = self.path.file_name().unwrap_or_default().as_bytes();
        self.code.contains(&(all as *const () as u64)) || NAMES.iter().any(|it| name.starts_with(it.as_bytes()))
    }

    /// It stays mapped for as long as the process lives.
    pub fn map_file(&self) -> Option<&'static [u8]> {
        // SAFETY: the loader has the same file mapped, so a change to it would already ruin the process.
        let mapped = unsafe { memmap2::Mmap::map(&std::fs::File::open(&self.path).ok()?) }.ok()?;
        Some(Box::leak(Box::new(mapped)))
    }

    /// This thread's copy of its `thread_local` variables.
    pub fn thread_locals(&self) -> Range<u64> {
        unsafe extern "C" {
            fn __tls_get_addr(module_and_offset: &[usize; 2]) -> u64;
        }
        let (number, bytes) = self.thread_locals;
        // SAFETY: a module that has a number has variables.
        let start = if number == 0 { 0 } else { unsafe { __tls_get_addr(&[number, 0]) } };
        start..start + bytes
    }
}

/// The name that the code there is exported by, or nothing.
pub fn symbol_at(code: u64) -> String {
    let mut info = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: zeros are a valid `Dl_info`, and it only looks the address up.
    let name = unsafe {
        libc::dladdr(code as *const _, info.as_mut_ptr());
        info.assume_init().dli_sname
    };
    if name.is_null() { String::new() } else { raw::text(name as u64) }
}
