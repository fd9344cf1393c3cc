//! The system calls that each profile may make, by seccomp. Whatever is not listed fails with ENOSYS: there is no
//! network, no reaching another process, and but for a build no new one.

use std::collections::BTreeMap;
use std::error::Error;

use libc::*;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::profile::Profile;
#[cfg(target_arch = "x86_64")]
use super::refusals;

#[rustfmt::skip]
const ALWAYS: &[c_long] = &[
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_pwrite64, SYS_lseek, SYS_openat, SYS_close,
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_getdents64, SYS_readlinkat, SYS_faccessat,
    SYS_getcwd, SYS_fcntl, SYS_dup, SYS_dup3, SYS_pipe2, SYS_eventfd2, SYS_ppoll, SYS_ftruncate, SYS_mkdirat,
    SYS_unlinkat, SYS_umask,
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_mincore, SYS_membarrier,
    SYS_futex, SYS_rseq, SYS_set_robust_list, SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_getcpu, SYS_exit, SYS_exit_group, SYS_restart_syscall,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack,
    SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_gettimeofday, SYS_getrusage,
    SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_uname, SYS_sysinfo, SYS_getrandom,
];

#[rustfmt::skip]
const DRIVER: &[c_long] = &[
    SYS_ioctl, SYS_prctl, SYS_memfd_create, SYS_mlock, SYS_munlock, SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy,
    // The driver listens on a local socket of its own. Nothing may connect, accept or send.
    SYS_bind, SYS_listen, SYS_setsockopt,
];

/// What ordinary C and C++ ask for.
#[rustfmt::skip]
const HOST_CODE: &[c_long] = &[
    SYS_chdir, SYS_fchdir, SYS_renameat2, SYS_fsync, SYS_fdatasync, SYS_msync, SYS_mincore, SYS_pselect6, SYS_times,
    SYS_setitimer, SYS_getitimer, SYS_rt_sigsuspend, SYS_rt_sigtimedwait, SYS_rt_sigpending, SYS_getppid,
    SYS_sched_getparam, SYS_sched_getscheduler,
];

/// Neither setsid nor setpgid is here, so all that a build starts ends with its group.
const NEW_PROCESSES: &[c_long] = &[SYS_execve, SYS_wait4, SYS_waitid, SYS_set_tid_address, SYS_getpgid, SYS_recvfrom];

/// The older forms of those, which only some processors have.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
mod older {
    use libc::*;
    pub const ALWAYS: &[c_long] = &[
        SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_poll, SYS_pipe, SYS_mkdir, SYS_unlink, SYS_time,
    ];
    pub const HOST_CODE: &[c_long] = &[
        SYS_dup2, SYS_rename, SYS_renameat, SYS_select, SYS_pause, SYS_alarm, SYS_creat, SYS_rmdir,
    ];
    pub const NEW_PROCESSES: &[c_long] = &[SYS_fork, SYS_vfork, SYS_arch_prctl, SYS_getpgrp];
}

#[cfg(not(target_arch = "x86_64"))]
mod older {
    pub const ALWAYS: &[libc::c_long] = &[];
    pub const HOST_CODE: &[libc::c_long] = &[];
    pub const NEW_PROCESSES: &[libc::c_long] = &[];
}

pub fn restrict(profile: Profile) -> Result<(), Box<dyn Error>> {
    let mut calls = Calls::default();
    calls.allow(&[ALWAYS, older::ALWAYS]);
    calls.allow_if(SYS_clone, [bits(0, CLONE_THREAD, CLONE_THREAD)]);
    calls.allow_if(SYS_tgkill, [equals(0, std::process::id() as c_int)]);
    calls.allow_if(SYS_prlimit64, [equals(0, 0)]);
    match profile {
        Profile::Kernels { .. } => {
            calls.allow_driver();
            // A custom kernel's buffers come as descriptors.
            calls.allow(&[&[SYS_recvmsg]]);
        }
        Profile::Build { .. } => {
            calls.allow_host_code();
            calls.close_what_only_the_driver_needs();
            calls.allow_new_processes();
        }
        Profile::Program { gpu, kept, .. } => {
            calls.allow_host_code();
            calls.keep_folders_open();
            if gpu {
                calls.allow_driver();
            } else {
                calls.close_what_only_the_driver_needs();
                calls.keep_within_limits();
            }
            calls.pretend_to_close(kept)?;
        }
    }
    // Programs run only on x86-64.
    #[cfg(target_arch = "x86_64")]
    if let Profile::Program { refusals: Some(log), readable, .. } = profile {
        refusals::install_handler(log, readable)?;
        calls.without_trap().apply(SeccompAction::Allow, SeccompAction::Trap)?;
    }
    // It comes last, since it allows no further filter.
    calls.apply(SeccompAction::Allow, SeccompAction::Errno(ENOSYS as u32))
}

#[derive(Default, Clone)]
struct Calls(BTreeMap<c_long, Vec<SeccompRule>>);

impl Calls {
    fn allow_driver(&mut self) {
        self.allow(&[DRIVER]);
        self.allow_if(SYS_socket, [equals(0, AF_UNIX)]);
    }

    fn allow_host_code(&mut self) {
        self.allow(&[HOST_CODE, older::HOST_CODE]);
        self.allow_if(SYS_kill, [equals(0, std::process::id() as c_int)]);
        // Before Linux 6.2, Landlock lets a file that may only be read be emptied by opening it with O_TRUNC.
        let harmless =
            |flags| [bits(flags, O_TRUNC, 0), bits(flags, O_ACCMODE, O_WRONLY), bits(flags, O_ACCMODE, O_RDWR)];
        self.allow_if(SYS_openat, harmless(2));
        #[cfg(target_arch = "x86_64")]
        self.allow_if(SYS_open, harmless(1));
    }

    /// Other commands can signal another process, take a lease on a file, or change its flags.
    fn close_what_only_the_driver_needs(&mut self) {
        let commands = [F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL];
        self.allow_if(SYS_fcntl, commands.map(|command| equals(1, command)));
        self.allow_if(SYS_ioctl, [TCGETS, FIONREAD, FIONBIO, FIOCLEX].map(|request| equals(1, request as c_int)));
    }

    fn allow_new_processes(&mut self) {
        self.allow(&[NEW_PROCESSES, older::NEW_PROCESSES]);
        let namespaces =
            CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
        self.allow_if(SYS_clone, [bits(0, namespaces | CLONE_PARENT, 0)]);
        // Rust's own way to hear that a child failed to start. Such a socket reaches only its twin.
        self.allow_if(SYS_socketpair, [bits(1, 0xf, SOCK_SEQPACKET)]);
    }

    fn keep_within_limits(&mut self) {
        // RLIMIT_DATA counts neither stacks nor shared memory. A shared mapping of a file is bounded with the file.
        let uncounted = MAP_GROWSDOWN | MAP_HUGETLB;
        self.allow_if(SYS_mmap, [bits(3, uncounted | MAP_SHARED, 0), bits(3, uncounted | MAP_ANONYMOUS, 0)]);
        // Root could raise its limits again.
        let no_new_limit = SeccompCondition::new(2, SeccompCmpArgLen::Qword, SeccompCmpOp::Eq, 0);
        let only_reads = SeccompRule::new(vec![equals(0, 0), no_new_limit.expect("there is such an argument")]);
        self.0.insert(SYS_prlimit64, vec![only_reads.expect("it has conditions")]);
        self.allow_if(SYS_prctl, [PR_SET_NAME, PR_GET_NAME].map(|option| equals(0, option)));
    }

    /// The server must be able to list each folder, or it could not measure what is in it.
    fn keep_folders_open(&mut self) {
        let own = S_IRWXU as c_int;
        self.allow_if(SYS_umask, [bits(0, own, 0)]);
        self.allow_if(SYS_mkdirat, [bits(2, own, own)]);
        #[cfg(target_arch = "x86_64")]
        self.allow_if(SYS_mkdir, [bits(1, own, own)]);
    }

    /// Some programs start by closing every descriptor, and would close the way to the server. So a filter of its own
    /// has those calls succeed and do nothing.
    fn pretend_to_close(&mut self, kept: &[c_int]) -> Result<(), Box<dyn Error>> {
        let mut ignored = Self::default();
        ignored.allow_if(SYS_close, kept.iter().map(|&descriptor| equals(0, descriptor)));
        for calls in [self, &mut ignored] {
            calls.allow(&[&[SYS_close_range]]);
        }
        ignored.apply(SeccompAction::Errno(0), SeccompAction::Allow)
    }

    /// The calls that `refusals` need not hear of.
    #[cfg(target_arch = "x86_64")]
    fn without_trap(&self) -> Self {
        let mut calls = self.clone();
        calls.allow(&[refusals::HARMLESS_CALLS, &[SYS_seccomp]]);
        for call in refusals::WITH_PATH.iter().map(|&(call, _)| call).chain([SYS_rt_sigprocmask, SYS_rt_sigaction]) {
            calls.allow_if(call, [equals(refusals::MARK_ARGUMENT, refusals::MARK)]);
        }
        calls
    }

    /// Of several filters, the strictest answer holds: a trap, then an error, then the call itself.
    fn apply(self, if_listed: SeccompAction, if_not: SeccompAction) -> Result<(), Box<dyn Error>> {
        let filter = SeccompFilter::new(self.0, if_not, if_listed, std::env::consts::ARCH.try_into()?)?;
        Ok(seccompiler::apply_filter(&BpfProgram::try_from(filter)?)?)
    }

    fn allow(&mut self, lists: &[&[c_long]]) {
        self.0.extend(lists.concat().into_iter().map(|call| (call, Vec::new())));
    }

    /// Any one of the conditions will do. They replace what was said of the call before.
    fn allow_if(&mut self, call: c_long, conditions: impl IntoIterator<Item = SeccompCondition>) {
        let rules = conditions.into_iter().map(|it| SeccompRule::new(vec![it]).expect("it has a condition"));
        self.0.insert(call, rules.collect());
    }
}

fn equals(argument: u8, value: c_int) -> SeccompCondition {
    bits(argument, !0, value)
}

fn bits(argument: u8, mask: c_int, value: c_int) -> SeccompCondition {
    let operator = SeccompCmpOp::MaskedEq(mask.cast_unsigned().into());
    SeccompCondition::new(argument, SeccompCmpArgLen::Dword, operator, value.cast_unsigned().into())
        .expect("there is such an argument")
}
