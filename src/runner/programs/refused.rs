//! Puts into words what a runner has recorded of its sandbox's refusals. `confine/refusals.rs` has the format.

use std::ffi::CStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use libc::*;

use crate::document::cut_short;

/// The program can write to the file too.
const MOST_BYTES: u64 = 256 << 10;
const MOST_LISTED: usize = 8;
const MOST_PATH_CHARS: usize = 200;

/// Each completes "the sandbox did not let it…".
pub fn read(log: &Path) -> Vec<String> {
    let (mut bytes, mut refused) = (Vec::new(), Vec::new());
    let _ = File::open(log).and_then(|file| file.take(MOST_BYTES).read_to_end(&mut bytes));
    let mut rest = bytes.as_slice();
    while let Some((call, after)) = rest.split_first_chunk()
        && let Ok(path) = CStr::from_bytes_until_nul(after)
        && refused.len() < MOST_LISTED
    {
        let words = describe(u32::from_le_bytes(*call).into(), &cut_short(&path.to_string_lossy(), MOST_PATH_CHARS));
        if !refused.contains(&words) {
            refused.push(words);
        }
        rest = &after[path.count_bytes() + 1..];
    }
    refused
}

#[expect(non_upper_case_globals, reason = "C has named them")]
fn describe(call: c_long, path: &str) -> String {
    // A few processors have only the newer form of each call.
    #[cfg(target_arch = "x86_64")]
    let call = match call {
        SYS_open | SYS_creat => SYS_openat,
        SYS_mkdir => SYS_mkdirat,
        SYS_unlink | SYS_rmdir => SYS_unlinkat,
        SYS_rename | SYS_renameat => SYS_renameat2,
        SYS_fork | SYS_vfork => SYS_clone,
        SYS_link | SYS_symlink => SYS_linkat,
        SYS_chmod => SYS_fchmod,
        call => call,
    };
    match call {
        SYS_openat => format!("open `{path}`"),
        SYS_mkdirat => format!("make the folder `{path}`"),
        SYS_unlinkat => format!("remove `{path}`"),
        SYS_renameat2 => format!("move a file to `{path}`"),
        _ if !path.is_empty() => format!("reach `{path}`"),
        SYS_clone | SYS_execve | SYS_execveat => "start another process".into(),
        SYS_wait4 | SYS_waitid => "wait for another process".into(),
        SYS_kill | SYS_tgkill => "signal another process".into(),
        SYS_socket | SYS_socketpair | SYS_connect | SYS_bind | SYS_sendto => "use a socket".into(),
        SYS_linkat | SYS_symlinkat => "make a link".into(),
        SYS_fchmod | SYS_fchmodat | SYS_umask => "change files' permissions".into(),
        SYS_flock | SYS_fcntl => "lock or control a file".into(),
        SYS_mmap | SYS_memfd_create | SYS_shmget => "make shared memory".into(),
        SYS_prlimit64 => "change its limits".into(),
        SYS_sched_setaffinity | SYS_sched_setscheduler | SYS_setpriority => "change how it is scheduled".into(),
        _ => format!("make system call {call}"),
    }
}
