//! Shuts a runner in before it meets users' code: Landlock for files, seccomp for everything else.
//! It must come before `cuInit`, since neither reaches threads that already exist.

use std::collections::BTreeMap;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope, path_beneath_rules,
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const NEWEST_KNOWN: ABI = ABI::V6;

/// What the driver reads: its own libraries, and facts about the machine.
const DRIVER_READS: [&str; 16] = [
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/etc/ld.so.cache",
    "/sys/bus/pci",
    "/sys/devices",
    "/sys/module",
    "/sys/kernel/mm",
    "/proc/driver",
    "/proc/devices",
    "/proc/modules",
    "/proc/sys/vm",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/self",
];

/// With no `gpu`, no file can be opened afterwards but those in the `readable` folders.
pub fn confine(gpu: bool, readable: &[PathBuf]) -> std::result::Result<(), String> {
    restrict_files(gpu, readable).and_then(|()| restrict_calls()).map_err(|error| {
        format!("kernel source is refused, because a runner cannot be confined here (it takes Landlock, from Linux 5.13, and seccomp): {error}")
    })
}

fn restrict_files(gpu: bool, readable: &[PathBuf]) -> Result<()> {
    let (mut readable, mut writable) = (readable.to_vec(), Vec::new());
    if gpu {
        readable.extend(DRIVER_READS.map(PathBuf::from));
        let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        readable.extend(
            std::env::split_paths(&search_path)
                .filter(|folder| folder.is_absolute() && folder.join("libcuda.so.1").exists()),
        );
        let devices = std::fs::read_dir("/dev")?.filter_map(|entry| Some(entry.ok()?.path()));
        writable.extend(devices.filter(|path| path.to_string_lossy().starts_with("/dev/nvidia")));
        // The driver names its threads through /proc.
        writable.extend(["/dev/zero", "/dev/null", "/dev/urandom", "/proc/self/task"].map(PathBuf::from));
    }
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST_KNOWN))?
        .scope(Scope::from_all(NEWEST_KNOWN))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::ReadFile | AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(
            writable,
            AccessFs::ReadFile | AccessFs::ReadDir | AccessFs::WriteFile | AccessFs::Truncate | AccessFs::IoctlDev,
        ))?
        .restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced { Err("the kernel has no Landlock".into()) } else { Ok(()) }
}

/// Whatever is not listed fails with ENOSYS: there is no network, no new process, and no reaching another one.
fn restrict_calls() -> Result<()> {
    use libc::*;
    #[rustfmt::skip]
    let mut always = vec![
        SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_pwrite64, SYS_lseek, SYS_openat, SYS_close,
        SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_getdents64, SYS_readlinkat, SYS_faccessat,
        SYS_getcwd, SYS_fcntl, SYS_ioctl, SYS_dup, SYS_dup3, SYS_pipe2, SYS_eventfd2, SYS_ppoll, SYS_memfd_create,
        SYS_ftruncate, SYS_mkdirat, SYS_unlinkat, SYS_umask,
        SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_mlock, SYS_munlock, SYS_mbind,
        SYS_get_mempolicy, SYS_set_mempolicy, SYS_membarrier,
        SYS_futex, SYS_rseq, SYS_set_robust_list, SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_get_priority_max,
        SYS_sched_get_priority_min, SYS_getcpu, SYS_prctl, SYS_exit, SYS_exit_group, SYS_restart_syscall,
        SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack,
        SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_gettimeofday, SYS_getrusage,
        SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_uname, SYS_sysinfo, SYS_getrandom,
        // The driver listens on a local socket of its own. Nothing may connect, accept or send.
        SYS_bind, SYS_listen, SYS_setsockopt,
    ];
    #[cfg(target_arch = "x86_64")]
    always.extend([
        SYS_open,
        SYS_stat,
        SYS_lstat,
        SYS_access,
        SYS_readlink,
        SYS_poll,
        SYS_pipe,
        SYS_mkdir,
        SYS_unlink,
        SYS_time,
    ]);
    let first_argument = |operator, value: u64| {
        SeccompRule::new(vec![SeccompCondition::new(0, SeccompCmpArgLen::Dword, operator, value)?])
    };
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> = always.into_iter().map(|call| (call, Vec::new())).collect();
    rules.extend([
        (SYS_socket, vec![first_argument(SeccompCmpOp::Eq, AF_UNIX as u64)?]),
        (SYS_clone, vec![first_argument(SeccompCmpOp::MaskedEq(CLONE_THREAD as u64), CLONE_THREAD as u64)?]),
        (SYS_tgkill, vec![first_argument(SeccompCmpOp::Eq, std::process::id().into())?]),
        (SYS_prlimit64, vec![first_argument(SeccompCmpOp::Eq, 0)?]),
    ]);
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Errno(ENOSYS as u32),
        SeccompAction::Allow,
        std::env::consts::ARCH.try_into()?,
    )?;
    Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::process::Command;
    use std::{fs, thread};

    use libc::{EACCES, ENOSYS};

    /// Landlock answers EACCES, and our seccomp filter ENOSYS.
    #[test]
    fn a_confined_thread_has_no_files_network_or_processes() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("canary");
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let errors = || {
            let attempts = [
                fs::write(&file, "tweet"),
                fs::read(&file).map(drop),
                TcpStream::connect(address).map(drop),
                Command::new("true").status().map(drop),
                fs::read("/proc/meminfo").map(drop),
            ];
            attempts.map(|attempt| attempt.map_or_else(|error| error.raw_os_error().unwrap(), |()| 0))
        };
        // On a thread of its own, which is all that the restrictions then cover.
        let confined_errors = |gpu, readable: &[_]| {
            let confined = || super::confine(gpu, readable).map(|()| errors());
            thread::scope(|scope| scope.spawn(confined).join().unwrap()).unwrap()
        };
        assert_eq!(errors(), [0; 5], "unconfined, all of these work");
        assert_eq!(confined_errors(true, &[]), [EACCES, EACCES, ENOSYS, ENOSYS, 0], "the driver reads /proc/meminfo");
        assert_eq!(confined_errors(false, &[]), [EACCES, EACCES, ENOSYS, ENOSYS, EACCES]);
        let headers = tempfile::tempdir().unwrap();
        assert_eq!(confined_errors(false, &[headers.path().into()]), [EACCES, EACCES, ENOSYS, ENOSYS, EACCES]);
        assert_eq!(confined_errors(false, &[folder.path().into()]), [EACCES, 0, ENOSYS, ENOSYS, EACCES], "only read");
    }
}
