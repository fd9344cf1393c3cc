//! Notices what the sandbox refuses a program, so that its report can say so.
//!
//! A refused call only returns an error, and the program may then skip the very work that was to be checked. So a
//! second seccomp filter turns each call that may be refused into a SIGSYS. For a call that is never allowed, the
//! handler records it and returns the error. For one with a path, only Landlock knows the answer. The handler makes
//! that call again, with a mark in its unused sixth argument that gets it past this filter, and records it if it
//! fails. The real filter and Landlock judge it as ever, so a program that uses the mark gains nothing but silence.
//!
//! The kernel kills a thread that traps while SIGSYS is blocked, and libc blocks every signal around `system`. So the
//! calls that block or handle signals trap as well, and the handler leaves SIGSYS out of them.
//!
//! The handler may have interrupted `malloc`, or another thread's report. So it allocates nothing, and appends to a
//! file of its own, which the server reads at the end: a call's number in four bytes, a path, and a NUL.
#![expect(unsafe_code, reason = "a signal handler makes system calls in the program's place")]
#![expect(non_upper_case_globals, reason = "C has named the system calls")]

use std::ffi::CStr;
use std::io::{self, IoSlice};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use libc::*;

use super::profile::IS_PAUSED;

pub const MARK_ARGUMENT: u8 = 5;
pub const MARK: c_int = 0x6770_756d;

/// Each with the argument that is its path.
#[rustfmt::skip]
pub const WITH_PATH: &[(c_long, usize)] = &[
    (SYS_openat, 1), (SYS_mkdirat, 1), (SYS_unlinkat, 1), (SYS_renameat2, 3), (SYS_chdir, 0), (SYS_faccessat, 1),
    (SYS_newfstatat, 1), (SYS_statx, 1), (SYS_readlinkat, 1),
    (SYS_open, 0), (SYS_creat, 0), (SYS_mkdir, 0), (SYS_rmdir, 0), (SYS_unlink, 0), (SYS_rename, 1), (SYS_renameat, 3),
    (SYS_access, 0), (SYS_stat, 0), (SYS_lstat, 0), (SYS_readlink, 0),
];

/// What libc, libstdc++ and Rust's own library try by themselves, and do as well without.
#[rustfmt::skip]
pub const HARMLESS_CALLS: &[c_long] = &[
    SYS_clone3, SYS_faccessat2, SYS_ioctl, SYS_prctl, SYS_arch_prctl, SYS_fadvise64, SYS_fallocate, SYS_sendfile,
    SYS_copy_file_range, SYS_get_mempolicy,
];

/// The same for paths, by how they start: the count of cores, the ways of memory, the process itself, and
/// translated messages.
const HARMLESS_PATHS: [&str; 12] = [
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm",
    "/proc/stat",
    "/proc/sys/vm",
    "/proc/self/auxv",
    "/proc/self/cgroup",
    "/proc/self/maps",
    "/proc/self/mountinfo",
    "/usr/share/locale",
    "/etc/locale.alias",
    "/etc/ld.so.",
];

const MAX_RECORDS: usize = 64;
/// The kernel's own set of signals is one word.
const SIGSYS_BIT: u64 = 1 << (SIGSYS - 1);

static WATCH: OnceLock<Watch> = OnceLock::new();

struct Watch {
    log: RawFd,
    /// Where the loader looks before it comes to the system's libraries.
    library_folders: Vec<PathBuf>,
    records: AtomicUsize,
    has_changed_folder: AtomicBool,
}

/// It comes before the filter. `log` must stay open, and `libraries` are those that the program is linked to.
pub fn install_handler(log: RawFd, libraries: &[PathBuf]) -> io::Result<()> {
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let beside = libraries.iter().filter_map(|library| library.parent()).map(PathBuf::from);
    let library_folders = std::env::split_paths(&search_path).chain(beside).filter(|it| it.is_absolute()).collect();
    WATCH.get_or_init(|| Watch { log, library_folders, records: 0.into(), has_changed_folder: false.into() });
    // SAFETY: zeros are a valid `sigaction` and a valid set, and the handler lives as long as the process.
    let status = unsafe {
        let (mut action, mut own): (sigaction, sigset_t) = std::mem::zeroed();
        action.sa_sigaction = on_trap as *const () as usize;
        action.sa_flags = SA_SIGINFO;
        // A handler of the program's must not run inside this one, where SIGSYS is blocked.
        sigfillset(&mut action.sa_mask);
        sigaddset(&mut own, SIGSYS);
        sigprocmask(SIG_UNBLOCK, &own, std::ptr::null_mut());
        sigaction(SIGSYS, &action, std::ptr::null_mut())
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

extern "C" fn on_trap(_: c_int, info: &siginfo_t, context: &mut ucontext_t) {
    const FROM_SECCOMP: c_int = 1;
    let (Some(watch), FROM_SECCOMP) = (WATCH.get(), info.si_code) else { return };
    let registers = &mut context.uc_mcontext.gregs;
    let call = registers[REG_RAX as usize];
    let arguments = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8].map(|register| registers[register as usize]);
    // SAFETY: the pointers among the arguments are ones that the program meant for this very call.
    registers[REG_RAX as usize] = unsafe {
        match call {
            SYS_rt_sigprocmask => change_mask(&mut *(&raw mut context.uc_sigmask).cast(), arguments),
            SYS_rt_sigaction => set_action(arguments),
            _ => watch.attempt(call, arguments),
        }
    };
}

impl Watch {
    /// Gives the call's result as the kernel does, with an error as its negative number.
    unsafe fn attempt(&self, call: c_long, arguments: [c_long; 5]) -> c_long {
        let Some(&(_, index)) = WITH_PATH.iter().find(|(known, _)| *known == call) else {
            self.record(call, c"");
            return -c_long::from(ENOSYS);
        };
        // SAFETY: the program's own call.
        let result = unsafe { call_marked(call, arguments) };
        self.has_changed_folder.fetch_or(call == SYS_chdir && result == 0, Relaxed);
        let error = -result as c_int;
        if arguments[index] != 0 && matches!(error, EACCES | EPERM | ENOSYS | EXDEV | EMFILE | ENOENT) {
            // SAFETY: the program meant it as a path.
            let path = unsafe { CStr::from_ptr(arguments[index] as *const _) };
            // What is beside the user's own folder is not beside this one.
            let leads_out = path.to_bytes().starts_with(b"../") && !self.has_changed_folder.load(Relaxed);
            if (error != ENOENT || leads_out) && !self.is_harmless(call, path.to_bytes()) {
                self.record(call, path);
            }
        }
        result
    }

    fn is_harmless(&self, call: c_long, path: &[u8]) -> bool {
        let is_searched = |folder| Path::new(std::ffi::OsStr::from_bytes(path)).starts_with(folder);
        let is_like_loader = matches!(call, SYS_stat | SYS_newfstatat) || path.windows(3).any(|part| part == b".so");
        HARMLESS_PATHS.iter().any(|start| path.starts_with(start.as_bytes()))
            || (is_like_loader && self.library_folders.iter().any(is_searched))
    }

    fn record(&self, call: c_long, path: &CStr) {
        let is_programs = !IS_PAUSED.load(Relaxed) && !crate::program::is_inside_runtime();
        if is_programs && self.records.fetch_add(1, Relaxed) < MAX_RECORDS {
            // SAFETY: the sandbox does not let it be closed.
            let log = unsafe { BorrowedFd::borrow_raw(self.log) };
            let _ =
                rustix::io::writev(log, &[&(call as u32).to_le_bytes(), path.to_bytes_with_nul()].map(IoSlice::new));
        }
    }
}

/// `mask` is the one that the thread gets back when the handler returns.
unsafe fn change_mask(mask: &mut u64, [how, new, old, ..]: [c_long; 5]) -> c_long {
    // SAFETY: each is null or a set of signals.
    let (new, old) = unsafe { ((new as *const u64).as_ref().copied(), (old as *mut u64).as_mut()) };
    let changed = match (new, how as c_int) {
        (None, _) => *mask,
        (Some(new), SIG_BLOCK) => *mask | new,
        (Some(new), SIG_UNBLOCK) => *mask & !new,
        (Some(new), SIG_SETMASK) => new,
        _ => return -c_long::from(EINVAL),
    };
    if let Some(old) = old {
        *old = *mask;
    }
    *mask = changed & !SIGSYS_BIT;
    0
}

unsafe fn set_action([signal, new, old, set_bytes, _]: [c_long; 5]) -> c_long {
    // SAFETY: it is null, or the kernel's `struct sigaction`: a handler, flags, a restorer and a mask.
    let action = unsafe { (new as *const [u64; 4]).as_ref() }.filter(|_| signal as c_int != SIGSYS);
    let action = action.map(|&[handler, flags, restorer, mask]| [handler, flags, restorer, mask & !SIGSYS_BIT]);
    let new = action.as_ref().map_or(std::ptr::null(), |action| action.as_ptr().cast::<c_void>());
    // SAFETY: the program's own call, with a copy that outlives it.
    unsafe { call_marked(SYS_rt_sigaction, [signal, new as c_long, old, set_bytes, 0]) }
}

/// Not through libc, which would change the program's `errno`.
unsafe fn call_marked(call: c_long, [a, b, c, d, e]: [c_long; 5]) -> c_long {
    let result;
    // SAFETY: the caller answers for the call itself, and these are the registers that the kernel takes and changes.
    unsafe {
        std::arch::asm!(
            "syscall",
            inlateout("rax") call => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") c_long::from(MARK),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}
