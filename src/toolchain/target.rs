//! Choosing a compiler: whether one suits this machine's GPU and driver, and where pip keeps its own.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::backend::DeviceInfo;

/// The device's, if no option names one and there is no GPU.
pub const USUAL_ARCHITECTURE: u32 = 80;
/// `gpumem exec` gives it that of the machine's GPU, for the builds and the programs that it starts.
pub const ARCHITECTURE_VARIABLE: &str = "GPUMEM_GPU_ARCHITECTURE";

pub fn architecture_under_exec() -> Option<u32> {
    std::env::var(ARCHITECTURE_VARIABLE).ok()?.parse().ok()
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Target {
    /// As in 90, for `sm_90`.
    pub architecture: u32,
    /// Of the newest CUDA that the driver supports.
    pub driver_major: u32,
}

/// The least harmful first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit {
    /// It compiles, but the driver loads only what its own major version of CUDA, or an older one, has made.
    DriverTooOld,
    GpuTooNew,
    GpuDropped,
}

impl Target {
    /// `None` with no GPU.
    pub fn of(device: &DeviceInfo) -> Option<Self> {
        Some(Self {
            architecture: device.attributes.as_ref()?.compute_capability.replace('.', "").parse().ok()?,
            driver_major: device.driver.as_ref()?.split('.').next()?.parse().ok()?,
        })
    }

    /// For a compiler of CUDA `major`, which lists `architectures`.
    pub(super) fn misfit(self, major: u32, architectures: &[u32]) -> Option<Misfit> {
        if architectures.iter().min().is_some_and(|&oldest| self.architecture < oldest) {
            Some(Misfit::GpuDropped)
        } else if !architectures.contains(&self.architecture) {
            Some(Misfit::GpuTooNew)
        } else {
            (major > self.driver_major).then_some(Misfit::DriverTooOld)
        }
    }

    /// `compiler` is its name and version, and `flag` the one that names another.
    pub(super) fn explain(self, misfit: Misfit, compiler: &str, flag: &str) -> String {
        let Self { architecture, driver_major } = self;
        match misfit {
            Misfit::DriverTooOld => format!(
                "{compiler} needs a newer driver than this one, which is for CUDA {driver_major}; \
                 update the driver, or name a compiler of CUDA {driver_major} with {flag}"
            ),
            Misfit::GpuTooNew => {
                format!("{compiler} does not know this GPU (sm_{architecture}); name a newer one with {flag}")
            }
            Misfit::GpuDropped => format!(
                "{compiler} no longer supports this GPU (sm_{architecture}); name a compiler of CUDA 12 with {flag}"
            ),
        }
    }
}

/// The first that fits, and else the first of the least misfit. Those after one that fits are never looked at.
pub(super) fn choose<T>(found: impl Iterator<Item = (T, Option<Misfit>)>) -> Option<(T, Option<Misfit>)> {
    let mut misfits = Vec::new();
    for (compiler, misfit) in found {
        if misfit.is_none() {
            return Some((compiler, None));
        }
        misfits.push((compiler, misfit));
    }
    misfits.into_iter().min_by_key(|(_, misfit)| *misfit)
}

/// pip's target. Its name changes when a pinned version does, but not when a package is added.
pub fn fetched_packages() -> Option<PathBuf> {
    Some(cache_folder()?.join("cuda-13.0.88"))
}

pub fn cache_folder() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("gpumem"))
}

/// Within `packages`, the folder that holds bin, include and lib.
pub const TOOLKIT: &str = "nvidia/cu13";

/// The toolkits that pip may have installed: the one in the same environment as this command, which the wheel's `toolkit`
/// extra brings, and the one that `--fetch-toolkit` keeps.
pub fn pip_toolkits() -> Vec<PathBuf> {
    let command = std::env::current_exe().unwrap_or_default();
    let prefix = command.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
    let beside = prefix.map(packages_under).unwrap_or_default();
    beside.into_iter().chain(fetched_packages()).map(|packages| packages.join(TOOLKIT)).collect()
}

/// Those of a Python environment's folders of packages that have a toolkit.
fn packages_under(prefix: &Path) -> Vec<PathBuf> {
    // In a folder such as /tmp, anyone could have put a compiler there.
    if !prefix.metadata().is_ok_and(|it| it.mode() & 0o002 == 0) {
        return Vec::new();
    }
    let pythons = std::fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let pythons = pythons.filter(|entry| entry.file_name().to_string_lossy().starts_with("python3"));
    let usual = pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.path().join(name)));
    // `pip install --target` puts them in the prefix itself.
    let mut found = Vec::from_iter(usual.chain([prefix.into()]).filter(|packages| packages.join(TOOLKIT).is_dir()));
    found.sort();
    found
}

#[cfg(test)]
mod tests {

    use super::Misfit::*;
    use super::*;
    use crate::backend::{Attributes, cpu};

    type Compiler = (&'static str, u32, &'static [u32]);

    const V12_6: Compiler = ("12.6", 12, &[50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90]);
    const V12_9: Compiler =
        ("12.9", 12, &[50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 103, 120, 121]);
    const V13: Compiler = ("13.0", 13, &[75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121]);

    #[test]
    fn a_toolkit_is_found_in_each_layout_of_an_environment() {
        for packages in ["lib/python3.12/site-packages", "lib/python3.10/dist-packages", ""] {
            let prefix = tempfile::tempdir().unwrap();
            std::fs::create_dir_all(prefix.path().join("lib/python3.9/site-packages/nvidia/cublas")).unwrap();
            assert_eq!(packages_under(prefix.path()), [] as [PathBuf; 0]);
            std::fs::create_dir_all(prefix.path().join(packages).join(TOOLKIT)).unwrap();
            assert_eq!(packages_under(prefix.path()), [prefix.path().join(packages)]);
            std::fs::set_permissions(&prefix, std::os::unix::fs::PermissionsExt::from_mode(0o1777)).unwrap();
            assert_eq!(packages_under(prefix.path()), [] as [PathBuf; 0]);
        }
    }

    #[test]
    fn the_compiler_is_chosen_for_the_card_and_the_driver() {
        for (capability, driver, found, expected) in [
            ("9.0", "13.0", &[V13, V12_9][..], ("13.0", None)),
            ("9.0", "13.0", &[V12_6, V13], ("12.6", None)),
            ("9.0", "12.2", &[V13, V12_9], ("12.9", None)),
            ("9.0", "12.2", &[V13], ("13.0", Some(DriverTooOld))),
            ("6.1", "13.0", &[V13, V12_9], ("12.9", None)),
            ("7.0", "13.0", &[V13], ("13.0", Some(GpuDropped))),
            ("12.0", "13.0", &[V12_6, V13], ("13.0", None)),
            ("12.0", "12.8", &[V12_6], ("12.6", Some(GpuTooNew))),
            ("12.0", "12.8", &[V12_6, V13], ("13.0", Some(DriverTooOld))),
        ] {
            let attributes = Some(Attributes { compute_capability: capability.into(), ..Attributes::h100() });
            let target =
                Target::of(&DeviceInfo { attributes, driver: Some(driver.into()), ..cpu::describe() }).unwrap();
            let found = found.iter().map(|(name, major, architectures)| (*name, target.misfit(*major, architectures)));
            assert_eq!(choose(found), Some(expected), "{capability} on {driver}");
        }
    }
}
