//! The files that each profile may open, by Landlock, and where NVIDIA's driver keeps its own on each kind of machine.
//! A path that a machine lacks is passed over.

use std::error::Error;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, PathFd, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    make_bitflags, path_beneath_rules,
};
use rustix::io::fcntl_dupfd_cloexec;
use walkdir::WalkDir;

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
    readable.extend(LIBRARIES.into_iter().chain(READS).map(PathBuf::from));
    let mut writable = devices(Path::new("/dev"));
    writable.extend(WRITES.map(PathBuf::from));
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

/// Besides the system's folders and the library path.
pub const LIBRARIES: [&str; 4] = [
    // Mounts of their own on WSL, and on GKE.
    "/usr/lib/wsl",
    "/usr/local/nvidia/lib64",
    // Jetson, from JetPack 7.
    "/opt/nvidia/l4t-gpu-libs",
    // A newer libcuda for an older kernel module.
    "/usr/local/cuda/compat",
];

/// Facts about the machine.
const READS: [&str; 12] = [
    "/sys/bus/pci",
    "/sys/devices",
    "/sys/firmware/devicetree",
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

/// The driver names its threads through /proc.
const WRITES: [&str; 4] = ["/dev/zero", "/dev/null", "/dev/urandom", "/proc/self/task"];

/// Of Jetson's nodes, those for running kernels. The rest debug, profile or schedule other processes' work.
const TEGRA_GPU_NODES: [&str; 5] = ["as", "channel", "ctrl", "power", "tsg"];

/// The GPU's device nodes under `dev`.
pub fn devices(dev: &Path) -> Vec<PathBuf> {
    let is_tegra = dev.join("nvmap").exists();
    let walk = |(folder, depth)| WalkDir::new(dev.join(folder)).min_depth(depth).max_depth(depth);
    let entries = [("", 1), ("dri", 1), ("nvgpu", 2)].into_iter().flat_map(walk);
    let paths = entries.filter_map(|entry| Some(entry.ok()?.into_path()));
    let is_wanted = |path: &PathBuf| {
        path.strip_prefix(dev).ok().and_then(Path::to_str).is_some_and(|name| is_of_gpu(name, is_tegra))
    };
    paths.filter(is_wanted).collect()
}

fn is_of_gpu(name: &str, is_tegra: bool) -> bool {
    match Vec::from_iter(name.split('/'))[..] {
        ["dxg"] => true,
        ["nvmap" | "host1x-fence" | "nvhost-ctrl" | "nvhost-gpu"] => is_tegra,
        ["nvgpu", _, node] => TEGRA_GPU_NODES.contains(&node),
        // Elsewhere these are other makers' GPUs, or for graphics only.
        ["dri", node] => is_tegra && node.starts_with("renderD"),
        [node] => node.starts_with("nvidia") || TEGRA_GPU_NODES.iter().any(|it| node == format!("nvhost-{it}-gpu")),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[track_caller]
    fn check(allowed: &str, others: &str) {
        let dev = tempfile::tempdir().unwrap();
        for path in allowed.split(' ').chain(others.split(' ')).map(|name| dev.path().join(name)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        let expected = BTreeSet::from_iter(allowed.split(' ').map(|name| dev.path().join(name)));
        assert_eq!(BTreeSet::from_iter(devices(dev.path())), expected);
    }

    #[test]
    fn each_machine_gets_its_gpus_nodes_and_no_others() {
        check("nvidia0 nvidiactl nvidia-uvm", "nvme0n1 nvram mem dri/card0 dri/renderD128 shm/nvidia");
        // WSL2
        check("dxg", "sda kvm dri/renderD128");
        // Jetson Orin
        check(
            "nvmap host1x-fence dri/renderD128 nvgpu/igpu0/ctrl nvgpu/igpu0/power nvgpu/igpu0/as nvgpu/igpu0/channel \
             nvgpu/igpu0/tsg nvhost-gpu nvhost-ctrl-gpu nvhost-as-gpu nvhost-power-gpu nvhost-tsg-gpu nvidia0 nvidiactl",
            "nvme0 fb0 dri/card0 nvgpu/igpu0/dbg nvgpu/igpu0/prof nvgpu/igpu0/sched nvhost-dbg-gpu nvhost-ctrl-nvdla0",
        );
        // Jetson Thor
        check("nvmap nvgpu/igpu-0000:01:00.0/ctrl", "nvgpu/igpu-0000:01:00.0/dbg");
    }
}
