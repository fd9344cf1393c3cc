//! The files that each profile may open, by Landlock.

use std::error::Error;
use std::io;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, BitFlags, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope, make_bitflags,
    path_beneath_rules,
};

use super::profile::Profile;

const NEWEST_KNOWN: ABI = ABI::V6;

const SYSTEM_LIBRARIES: [&str; 5] = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache"];

/// What the driver reads besides its own libraries: facts about the machine.
const DRIVER_READS: [&str; 11] = [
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

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir});
const EXECUTE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir | Execute});
const USE_DEVICE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | Truncate | IoctlDev});
/// No links, and no folders, which could be nested or locked so that they cannot be measured or removed.
const KEEP_FILES: BitFlags<AccessFs> =
    make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | Truncate | MakeReg | RemoveFile});
const KEEP_FOLDERS: BitFlags<AccessFs> = make_bitflags!(AccessFs::{MakeDir | RemoveDir | Refer});

type Rule = (Vec<PathBuf>, BitFlags<AccessFs>);

pub fn restrict(profile: Profile) -> Result<(), Box<dyn Error>> {
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST_KNOWN))?
        .scope(Scope::from_all(NEWEST_KNOWN))?
        .create()?;
    for (paths, access) in rules(profile)? {
        ruleset = ruleset.add_rules(path_beneath_rules(paths, access))?;
    }
    let status = ruleset.restrict_self()?;
    if status.ruleset == RulesetStatus::NotEnforced { Err("the kernel has no Landlock".into()) } else { Ok(()) }
}

fn rules(profile: Profile) -> io::Result<Vec<Rule>> {
    let mut rules = match profile {
        Profile::Kernels { readable, .. } => vec![(readable.to_vec(), READ)],
        Profile::Build { toolchain, folder } => vec![
            (toolchain.to_vec(), EXECUTE),
            (vec![folder.into()], KEEP_FILES | KEEP_FOLDERS),
            (vec!["/dev/null".into()], USE_DEVICE),
        ],
        Profile::Program { libraries, folder, .. } => vec![
            (libraries_with("libstdc++.so.6"), READ),
            (libraries.to_vec(), READ),
            // libc finds the main thread's stack in the map.
            (vec!["/proc/self/maps".into()], READ),
            (vec![folder.into()], KEEP_FILES),
        ],
    };
    if matches!(profile, Profile::Kernels { gpu: true, .. } | Profile::Program { gpu: true, .. }) {
        rules.extend(driver_rules()?);
    }
    Ok(rules)
}

fn driver_rules() -> io::Result<[Rule; 3]> {
    let devices = std::fs::read_dir("/dev")?.filter_map(|entry| Some(entry.ok()?.path()));
    let mut writable = Vec::from_iter(devices.filter(|path| path.to_string_lossy().starts_with("/dev/nvidia")));
    // The driver names its threads through /proc.
    writable.extend(["/dev/zero", "/dev/null", "/dev/urandom", "/proc/self/task"].map(PathBuf::from));
    Ok([(libraries_with("libcuda.so.1"), READ), (DRIVER_READS.map(PathBuf::from).into(), READ), (writable, USE_DEVICE)])
}

/// The system's libraries, and those folders of the library path that hold `wanted`.
fn libraries_with(wanted: &str) -> Vec<PathBuf> {
    let search_path = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let holders = std::env::split_paths(&search_path).filter(|it| it.is_absolute() && it.join(wanted).exists());
    SYSTEM_LIBRARIES.map(PathBuf::from).into_iter().chain(holders).collect()
}
