//! The files that each profile may open, by Landlock.

use std::error::Error;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    make_bitflags, path_beneath_rules,
};
use rustix::io::fcntl_dupfd_cloexec;

use super::driver;
use super::profile::Profile;
use crate::runner::scratch::{TEMPORARY_FOLDER, WORKING_FOLDER};

const NEWEST_KNOWN: ABI = ABI::V6;

const SYSTEM_LIBRARIES: [&str; 5] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache"];

/// For `localtime`, and for a seed. `/dev/zero` is not writable, since mapping it so would give shared memory.
const READ_BY_HOST_CODE: [&str; 5] =
    ["/etc/localtime", "/usr/share/zoneinfo", "/dev/zero", "/dev/urandom", "/dev/random"];

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir});
const EXECUTE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir | Execute});
const USE_DEVICE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | Truncate | IoctlDev});
/// No links, which would let a program have the server read another file in place of its own.
const KEEP_FILES: BitFlags<AccessFs> =
    make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | Truncate | MakeReg | RemoveFile});
const KEEP_FOLDERS: BitFlags<AccessFs> = make_bitflags!(AccessFs::{MakeDir | RemoveDir | Refer});

pub type Rule = (Vec<PathBuf>, BitFlags<AccessFs>);

pub fn restrict(rules: Vec<Rule>) -> Result<(), Box<dyn Error>> {
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST_KNOWN))?
        .scope(Scope::from_all(NEWEST_KNOWN))?
        .create()?;
    for (paths, access) in rules {
        paths.iter().filter(|path| path.starts_with("/proc")).for_each(|path| pin_until_exit(path));
        ruleset = ruleset.add_rules(path_beneath_rules(paths, access))?;
    }
    let status = ruleset.restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced { Err("the kernel has no Landlock".into()) } else { Ok(()) }
}

pub fn rules(profile: Profile) -> Vec<Rule> {
    let mut rules = match profile {
        Profile::Kernels { readable, .. } => vec![(readable.to_vec(), READ)],
        Profile::Build { toolchain, folder } => vec![
            (toolchain.to_vec(), EXECUTE),
            (vec![folder.into()], KEEP_FILES | KEEP_FOLDERS),
            (vec!["/dev/null".into()], USE_DEVICE),
        ],
        Profile::Program { readable, folder, .. } => vec![
            (libraries_with("libstdc++.so.6"), READ),
            (readable.to_vec(), READ),
            (READ_BY_HOST_CODE.map(PathBuf::from).into(), READ),
            // libc finds the main thread's stack in the map.
            (vec!["/proc/self/maps".into()], READ),
            (vec![folder.join(WORKING_FOLDER), folder.join(TEMPORARY_FOLDER)], KEEP_FILES | KEEP_FOLDERS),
            (vec!["/dev/null".into()], USE_DEVICE),
        ],
    };
    if matches!(profile, Profile::Kernels { gpu: true, .. } | Profile::Program { gpu: true, .. }) {
        rules.extend(driver_rules());
    }
    rules
}

fn driver_rules() -> [Rule; 2] {
    let mut readable = libraries_with("libcuda.so.1");
    readable.extend(driver::LIBRARIES.into_iter().chain(driver::READS).map(PathBuf::from));
    let mut writable = driver::devices(Path::new("/dev"));
    writable.extend(driver::WRITES.map(PathBuf::from));
    [(readable, READ), (writable, USE_DEVICE)]
}

/// A rule is on an inode, and /proc makes a new one for an entry that the kernel has evicted. An open descriptor
/// prevents that. It is `O_PATH`, so it gives a program nothing, and one that closes it can only lose access.
fn pin_until_exit(path: &Path) {
    /// Above the numbers that a program's first files get, and within its limit on open files.
    const FIRST_DESCRIPTOR: i32 = 48;
    std::mem::forget(PathFd::new(path).map(|opened| fcntl_dupfd_cloexec(opened, FIRST_DESCRIPTOR)));
}

/// The system's libraries, and those folders of the library path that hold `wanted`.
fn libraries_with(wanted: &str) -> Vec<PathBuf> {
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let holders = std::env::split_paths(&search_path).filter(|it| it.is_absolute() && it.join(wanted).exists());
    SYSTEM_LIBRARIES.map(PathBuf::from).into_iter().chain(holders).collect()
}
