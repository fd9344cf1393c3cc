//! The private folder that a build or a program works in, and its removal whatever was made there.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};

/// Within a program's scratch folder, what counts against its limit: the next two, which are all that it may write.
pub const MEASURED_FOLDER: &str = "run";
/// Where a program starts. What it leaves here is given back.
pub const WORKING_FOLDER: &str = "run/files";
/// A program's `TMPDIR`.
pub const TEMPORARY_FOLDER: &str = "run/tmp";
/// Where its runner records what the sandbox refused.
pub const REFUSALS_FILE: &str = "refusals";
/// How many threads its kernels may be emulated on.
pub const THREADS_FILE: &str = "threads";

/// Each folder that exists, with the process group that is at work in it.
static ALL: Mutex<BTreeMap<PathBuf, Option<Pid>>> = Mutex::new(BTreeMap::new());

/// It is removed when this is dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    /// Other users of this host cannot look into it. Its path is the one that tools inside it will see.
    pub fn new() -> io::Result<Self> {
        let (mut all, parent) = (all(), std::env::temp_dir().canonicalize()?);
        let folder = tempfile::Builder::new().prefix("gpumem-").permissions(private()).tempdir_in(parent)?.keep();
        all.insert(folder.clone(), None);
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.0);
        all().remove(&self.0);
    }
}

/// Says who works in `folder`. `None` once they are killed, since their id may then become another's.
pub fn set_group(folder: &Path, group: Option<Pid>) {
    if let Some(known) = all().get_mut(folder) {
        *known = group;
    }
}

/// Ends this process at once, but leaves no build, program or scratch folder behind.
pub fn clean_up_and_exit(code: u8) -> ! {
    // The lock is held to the end, so that no new one is made.
    let all = all();
    for &group in all.values().flatten() {
        let _ = kill_process_group(group, Signal::KILL);
    }
    all.keys().for_each(|folder| remove(folder));
    std::process::exit(code.into())
}

fn all() -> MutexGuard<'static, BTreeMap<PathBuf, Option<Pid>>> {
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

fn private() -> Permissions {
    Permissions::from_mode(0o700)
}

pub fn remove(folder: &Path) {
    // A process that has just been killed may still finish making a file.
    for _ in 0..5 {
        if remove_tree(folder).is_ok() || !folder.exists() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    tracing::warn!(folder = %folder.display(), "a scratch folder could not be removed");
}

/// `fs::remove_dir_all` takes a stack frame and a descriptor for each level, and a program can nest thousands before
/// it is seen. So each folder is moved to the top before it is emptied.
fn remove_tree(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder)?.collect::<io::Result<Vec<_>>>()? {
            if entry.file_type()?.is_dir() {
                let _ = fs::set_permissions(entry.path(), private());
                let moved = top.join(format!("{:032x}", rand::random::<u128>()));
                fs::rename(entry.path(), &moved)?;
                folders.push(moved);
            } else {
                fs::remove_file(entry.path())?;
            }
        }
        if folder != top {
            fs::remove_dir(folder)?;
        }
    }
    fs::remove_dir(top)
}

#[cfg(test)]
mod tests {
    use rustix::fs::{CWD, Mode, OFlags, mkdirat, openat};

    use super::*;

    #[test]
    fn a_folder_goes_however_deep_it_is_and_no_link_is_followed() {
        let (scratch, outside) = (Scratch::new().unwrap(), tempfile::tempdir().unwrap());
        let top = scratch.path().to_owned();
        fs::write(outside.path().join("kept"), "").unwrap();
        std::os::unix::fs::symlink(outside.path(), top.join("link")).unwrap();
        let mut folder = openat(CWD, &top, OFlags::PATH, Mode::empty()).unwrap();
        for _ in 0..3000 {
            mkdirat(&folder, "deeper", Mode::RWXU).unwrap();
            folder = openat(folder, "deeper", OFlags::PATH, Mode::empty()).unwrap();
        }
        mkdirat(folder, "locked", Mode::empty()).unwrap();
        drop(scratch);
        assert!(!top.exists() && outside.path().join("kept").exists());
    }
}
