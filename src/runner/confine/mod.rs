//! Shuts a runner in before it meets users' code: Landlock for files, seccomp for everything else.
//! It must come before `cuInit`, since neither reaches threads that already exist.

mod calls;
mod files;
mod profile;

pub use profile::Profile;

pub fn confine(profile: Profile) -> Result<(), String> {
    files::restrict(profile).and_then(|()| calls::restrict(profile)).map_err(|error| {
        let refused = if matches!(profile, Profile::Kernels { .. }) { "kernel source is" } else { "programs are" };
        format!("{refused} refused, because a runner cannot be confined here (it takes Landlock, from Linux 5.13, and seccomp): {error}")
    })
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
            let confined = || super::confine(super::Profile::Kernels { gpu, readable }).map(|()| errors());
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
