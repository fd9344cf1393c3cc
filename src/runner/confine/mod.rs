//! Shuts a runner in before it meets users' code: Landlock for files, seccomp for everything else.
//! It must come before `cuInit`, since neither reaches threads that already exist.

mod calls;
mod files;
mod profile;
#[cfg(target_arch = "x86_64")]
mod refusals;
mod root;

pub use profile::{Profile, unrecorded};
pub use root::as_user_of;

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Sandbox {
    #[default]
    On,
    /// Only for the private server of `gpumem run --no-sandbox`.
    Off,
}

impl Sandbox {
    pub fn confine(self, profile: Profile) -> Result<(), String> {
        if self == Self::Off {
            return Ok(());
        }
        let refused = if matches!(profile, Profile::Kernels { .. }) { "kernel source is" } else { "programs are" };
        let rules = files::rules(profile);
        root::give_up(profile, &rules)
            .map_err(|error| format!("{refused} refused, because a runner cannot give up root's rights: {error}"))?;
        files::restrict(rules).and_then(|()| calls::restrict(profile)).map_err(|error| {
            format!(
                "{refused} refused, because a runner cannot be confined here (it takes Landlock, from Linux 5.13, and \
                 seccomp): {error}; `gpumem run --no-sandbox` runs a file of your own unconfined"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;
    use std::net::{TcpListener, TcpStream};
    use std::process::Command;
    use std::sync::mpsc;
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
            let confined = || super::Sandbox::On.confine(super::Profile::Kernels { gpu, readable }).map(|()| errors());
            thread::scope(|scope| scope.spawn(confined).join().unwrap()).unwrap()
        };
        assert_eq!(errors(), [0; 5], "unconfined, all of these work");
        assert_eq!(confined_errors(true, &[]), [EACCES, EACCES, ENOSYS, ENOSYS, 0], "the driver reads /proc/meminfo");
        assert_eq!(confined_errors(false, &[]), [EACCES, EACCES, ENOSYS, ENOSYS, EACCES]);
        let headers = tempfile::tempdir().unwrap();
        assert_eq!(confined_errors(false, &[headers.path().into()]), [EACCES, EACCES, ENOSYS, ENOSYS, EACCES]);
        assert_eq!(confined_errors(false, &[folder.path().into()]), [EACCES, 0, ENOSYS, ENOSYS, EACCES], "only read");
    }

    #[test]
    fn a_confined_emulator_can_start_threads() {
        let confined = || {
            super::Sandbox::On.confine(super::Profile::Kernels { gpu: false, readable: &[] }).unwrap();
            let pool = rayon::ThreadPoolBuilder::new().num_threads(3).thread_name(|_| "emulator".into()).build();
            pool.unwrap().broadcast(|thread| thread.index())
        };
        assert_eq!(thread::spawn(confined).join().unwrap(), [0, 1, 2]);
    }

    /// Remounting a /proc of its own evicts that one's entries, as a shortage of memory would.
    #[test]
    #[expect(unsafe_code, reason = "mounts, in a namespace of one thread's own")]
    fn rules_on_proc_outlast_the_kernels_cache() {
        let mount = |kind: &CStr, at: &CStr, flags| {
            // SAFETY: the strings end in NUL.
            unsafe { libc::mount(kind.as_ptr(), at.as_ptr(), kind.as_ptr(), flags, std::ptr::null()) == 0 }
        };
        let in_own_namespace = move || {
            // SAFETY: it takes only flags.
            let is_apart = unsafe { libc::unshare(libc::CLONE_NEWNS) } == 0;
            if !(is_apart && mount(c"", c"/", libc::MS_REC | libc::MS_PRIVATE) && mount(c"proc", c"/proc", 0)) {
                return eprintln!("skipped: it needs the right to mount");
            }
            let ((confined, is_confined), (evicted, is_evicted)) = (mpsc::channel(), mpsc::channel());
            let runner = thread::spawn(move || {
                super::Sandbox::On.confine(super::Profile::Kernels { gpu: true, readable: &[] }).unwrap();
                confined.send(()).unwrap();
                is_evicted.recv().unwrap();
                let paths = ["/proc/meminfo", "/proc/self/maps", "/proc/sys/vm/mmap_min_addr", "/proc/version"];
                (paths.map(|path| fs::read(path).is_ok()), crate::backend::cpu::host_memory().available_bytes)
            });
            is_confined.recv().unwrap();
            assert!(mount(c"proc", c"/proc", libc::MS_REMOUNT));
            evicted.send(()).unwrap();
            let (are_readable, available_bytes) = runner.join().unwrap();
            assert_eq!(are_readable, [true, true, true, false]);
            assert!(available_bytes > 0, "an integrated GPU's runner asks for this");
        };
        thread::spawn(in_own_namespace).join().unwrap();
    }
}
