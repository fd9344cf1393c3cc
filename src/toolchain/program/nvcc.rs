//! Finds the installed tools: nvcc, the g++ that it uses for host code, and the folders that a build may read. A
//! program can `#include` anything in those, so they are the tools' own and no more.
//!
//! nvcc's front end parses g++'s own headers, so each toolkit knows g++ only up to some version, and a system's default
//! is often newer. The choice is made here from version numbers alone, which costs no compile. `build` finds out when
//! it was wrong.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use crate::toolchain::target::{self, Misfit, Target};

const GET_NVCC: &str = "pass --fetch-toolkit to download it, or install the CUDA toolkit (12 or 13) and name it with --nvcc, \
                        or build the image with --target programs";

/// A file in each folder of wrappers that `gpumem exec` puts on `PATH`. The real compilers are never those.
pub const WRAPPERS_MARK: &str = "gpumem-wrappers";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Nvcc {
    pub path: PathBuf,
    /// As in `13.0.88`.
    pub version: String,
    /// 12 or 13.
    pub major: u32,
    /// All that a build has to read or execute, outside its own folder. A few are files.
    pub readable: Vec<PathBuf>,
    /// The folders of the toolkit's headers and libraries, if it has any of its own.
    pub include: Option<PathBuf>,
    pub libraries: Vec<PathBuf>,
    /// g++.
    pub host_compiler: PathBuf,
    /// As in `13.3.0`.
    pub host_version: String,
    pub(super) host_major: u32,
    /// Of the last g++ that the toolkit supports, if it says.
    pub(super) newest_host_major: Option<u32>,
    /// Its libstdc++. That of a g++ from conda, or of a cluster's module, is newer than the system's.
    pub cpp_library: Option<PathBuf>,
    /// The real runtime, which only a run on a GPU needs.
    pub(super) static_runtime: Option<PathBuf>,
    /// Why what it builds can only be emulated on this machine.
    pub(super) why_not_for_gpu: Option<String>,
}

pub(super) struct Found {
    path: PathBuf,
    version: String,
    major: u32,
}

impl Nvcc {
    /// `given` and `given_host` are the nvcc and the g++ that the user named. The error says what is missing, and how
    /// to get it.
    pub fn find(given: Option<&Path>, given_host: Option<&Path>, target: Option<Target>) -> Result<Self, String> {
        if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
            return Err("whole programs can be run only on x86-64 Linux; scenarios work here".into());
        }
        let (Found { path, version, major }, misfit) = find_nvcc(given, target)?;
        let why_not_for_gpu =
            target.zip(misfit).map(|(target, it)| target.explain(it, &format!("nvcc {version}"), "--nvcc"));
        let mut host = match given_host {
            Some(given) => Gcc::named(given).map_err(|problem| format!("--host-compiler: {problem}"))?,
            None => Gcc::any(&path)?,
        };
        let settings = match Settings::of(&path, &host) {
            Err(error) if given_host.is_none() => {
                Gcc::all(&path, None).iter().find_map(|other| Settings::of(&path, other).ok()).ok_or(error)?
            }
            outcome => outcome?,
        };
        // What was found may be a script that starts the real one, as Debian's is.
        let path = settings.folders("_HERE_").next().map_or(path, |folder| folder.join("nvcc"));
        let newest_host_major = newest_supported(settings.folders("INCLUDES"));
        if given_host.is_none() {
            host = Gcc::best(&path, newest_host_major).unwrap_or(host);
        }
        let mut roots = Vec::from_iter(path.ancestors().nth(2).map(PathBuf::from));
        roots.extend(settings.folders("TOP"));
        let libraries = roots.iter().flat_map(|root| ["lib64", "lib"].map(|folder| root.join(folder)));
        let libraries = Vec::from_iter(libraries.chain(settings.folders("LIBRARIES")));
        let static_runtime = libraries.iter().find_map(|folder| folder.join("libcudart_static.a").canonicalize().ok());
        let named = ["INCLUDES", "CICC_PATH", "NVVMIR_LIBRARY_DIR"].into_iter().flat_map(|name| settings.folders(name));
        // Debian's profile is a link into /etc.
        let files = [path.with_file_name("nvcc.profile")].into_iter().chain(static_runtime.clone());
        let readable = readable_folders(&roots, &host.path, named.chain(files));
        let cpp_library = output_of(&host.path, &["-print-file-name=libstdc++.so"])
            .and_then(|path| Path::new(path.trim()).canonicalize().ok());
        Ok(Self {
            path,
            version,
            major,
            readable,
            include: settings.folders("INCLUDES").next(),
            libraries,
            host_compiler: host.path,
            host_version: host.version,
            host_major: host.major,
            newest_host_major,
            cpp_library,
            static_runtime,
            why_not_for_gpu,
        })
    }

    /// Where it is looked for, in order.
    pub fn places(given: Option<&Path>) -> Vec<PathBuf> {
        match given {
            Some(folder) if folder.is_dir() => {
                ["nvcc", "bin/nvcc", "nvidia/cu13/bin/nvcc"].map(|it| folder.join(it)).into()
            }
            Some(file) => vec![file.into()],
            None => (on_path("nvcc").chain(["/usr/local/cuda/bin/nvcc".into()]))
                .chain(target::pip_toolkits().into_iter().map(|toolkit| toolkit.join("bin/nvcc")))
                .collect(),
        }
    }

    /// This nvcc with each other g++ that is installed, the likeliest to work first.
    pub fn with_other_host_compilers(&self, target: Option<Target>) -> Vec<Self> {
        let all = Gcc::all(&self.path, self.newest_host_major);
        let others = all.iter().filter(|gcc| gcc.path != self.host_compiler);
        others.filter_map(|gcc| Self::find(Some(&self.path), Some(&gcc.path), target).ok()).collect()
    }
}

/// Of those that are usable, the one that best suits `target`.
pub(super) fn find_nvcc(given: Option<&Path>, target: Option<Target>) -> Result<(Found, Option<Misfit>), String> {
    let places = Nvcc::places(given);
    let mut unusable = None;
    // Through a link, nvcc would not find the rest of its toolkit.
    let usable = places.iter().filter_map(|place| place.canonicalize().ok()).filter_map(|path| {
        let problem = match output_of(&path, &["--version"]).as_deref().and_then(nvcc_version) {
            Some((version, major @ (12 | 13))) => {
                let misfit = target.and_then(|target| misfit(&path, major, target));
                return Some((Found { path, version, major }, misfit));
            }
            Some((version, _)) => format!("{} is nvcc {version}, and programs need 12 or 13", path.display()),
            None => format!("{} does not answer --version as nvcc does", path.display()),
        };
        unusable.get_or_insert(problem);
        None
    });
    if let Some(chosen) = target::choose(usable) {
        return Ok(chosen);
    }
    let problem = unusable.unwrap_or_else(|| match given {
        Some(given) => format!("there is no nvcc at {}", given.display()),
        None => "nvcc, the CUDA compiler, was not found on PATH, in /usr/local/cuda or in the cache folder".into(),
    });
    Err(format!("{problem}; {GET_NVCC}"))
}

fn misfit(nvcc: &Path, major: u32, target: Target) -> Option<Misfit> {
    let listed = output_of(nvcc, &["--list-gpu-code"]).unwrap_or_default();
    let architectures = Vec::from_iter(listed.lines().filter_map(|line| line.strip_prefix("sm_")?.parse().ok()));
    // A newer GPU gets PTX, which its driver compiles.
    target.misfit(major, &architectures).filter(|misfit| *misfit != Misfit::GpuTooNew)
}

fn nvcc_version(banner: &str) -> Option<(String, u32)> {
    let version = banner.split_once("Cuda compilation tools")?.1.split_once(", V")?.1.split_whitespace().next()?;
    Some((version.into(), major_of(version)?))
}

/// The variables of nvcc.profile, which is how each packaging says where it has put things.
struct Settings(String);

impl Settings {
    fn of(nvcc: &Path, host: &Gcc) -> Result<Self, String> {
        let mut command = Command::new(nvcc);
        command.args(["--dryrun", "-c", "main.cu", "-ccbin"]).arg(&host.path);
        command.env_remove("NVCC_PREPEND_FLAGS").env_remove("NVCC_APPEND_FLAGS").stdin(Stdio::null());
        let output = command.output().map_err(|error| format!("{} cannot be run: {error}", nvcc.display()))?;
        let text = String::from_utf8_lossy(&output.stderr).into_owned();
        if !output.status.success() {
            let said = Vec::from_iter(text.lines().filter(|line| !line.is_empty() && !line.starts_with("#$")).take(3));
            return Err(format!(
                "{} does not work with g++ {} ({}): {}; reinstall them, or name another g++ with --host-compiler",
                nvcc.display(),
                host.version,
                host.path.display(),
                said.join("; ").trim_end_matches('.')
            ));
        }
        Ok(Self(text))
    }

    /// A value is one folder, or a list of options that name folders.
    fn folders(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let prefix = format!("#$ {name}=");
        let value = self.0.lines().rev().find_map(|line| line.strip_prefix(&prefix)).unwrap_or_default();
        let words = value.split('"').flat_map(|part| part.split(" -")).map(|word| word.trim());
        let paths = words.map(|word| Path::new(word.trim_start_matches(['-', 'I', 'L'])));
        paths.filter(|path| path.is_absolute()).filter_map(|path| path.canonicalize().ok())
    }
}

const GET_GCC: &str =
    "install it with `apt install g++` or `dnf install gcc-c++`, or build the image with --target programs";

const OF_CONDA: &str = "x86_64-conda-linux-gnu-g++";

/// Distributions install further compilers under names such as `g++-13`.
const NUMBERED: std::ops::RangeInclusive<u32> = 7..=24;

#[derive(Debug, Clone, PartialEq)]
pub struct Gcc {
    /// It has no link in it.
    pub path: PathBuf,
    /// As in `13.3.0`.
    pub version: String,
    pub major: u32,
}

impl Gcc {
    /// As nvcc's `-ccbin` has it: a file, its folder, or a name on `PATH`.
    pub fn named(given: &Path) -> Result<Self, String> {
        let is_bare_name = given.components().count() == 1;
        let found = if is_bare_name { on_path(given).find(|path| path.is_file()) } else { None };
        let path = found.unwrap_or_else(|| if given.is_dir() { given.join("g++") } else { given.into() });
        // gcc would compile C++, but not link it.
        match path.file_name().and_then(|name| name.to_str()?.rsplit_once("gcc")) {
            Some((before, after)) if !after.contains("++") => {
                Self::at(&path.with_file_name(format!("{before}g++{after}")))
            }
            _ => Self::at(&path),
        }
    }

    fn at(place: &Path) -> Result<Self, String> {
        let shown = place.display();
        let path = place.canonicalize().map_err(|_| format!("there is no g++ at {shown}"))?;
        // A link to ccache or distcc is no use, since a confined build reaches neither a cache nor a network.
        if !path.file_name().is_some_and(|name| name.to_string_lossy().contains("++")) {
            return Err(format!("{shown} is not g++; name the compiler itself, and not a launcher such as ccache"));
        }
        let is_gnu = output_of(&path, &["--version"]).is_some_and(|it| it.contains("Free Software Foundation"));
        let version = output_of(&path, &["-dumpfullversion", "-dumpversion"]).unwrap_or_default();
        match major_of(&version) {
            Some(major) if is_gnu => Ok(Self { path, version: version.trim().into(), major }),
            _ => Err(format!("{shown} is not g++, and host code is checked with options that only g++ has")),
        }
    }

    /// Any that runs, since nvcc will not tell its settings without one.
    pub fn any(nvcc: &Path) -> Result<Self, String> {
        (defaults(nvcc).chain(others(nvcc)).next()).ok_or_else(|| {
            format!("g++, which nvcc needs for host code, was not found; name it with --host-compiler, or {GET_GCC}")
        })
    }

    /// A default one that the toolkit supports, or else the best of all. `newest` is the last version that it supports.
    pub fn best(nvcc: &Path, newest: Option<u32>) -> Option<Self> {
        defaults(nvcc).find(|gcc| gcc.is_supported(newest)).or_else(|| Self::all(nvcc, newest).into_iter().next())
    }

    /// The likeliest to work come first: the supported ones, and within each group the nearest to `newest`.
    pub fn all(nvcc: &Path, newest: Option<u32>) -> Vec<Self> {
        let mut all = Vec::new();
        for gcc in defaults(nvcc).chain(others(nvcc)) {
            if !all.contains(&gcc) {
                all.push(gcc);
            }
        }
        all.sort_by_key(|gcc| (!gcc.is_supported(newest), gcc.major.abs_diff(newest.unwrap_or(u32::MAX))));
        all
    }

    fn is_supported(&self, newest: Option<u32>) -> bool {
        newest.is_none_or(|newest| self.major <= newest)
    }
}

/// What nvcc would take by itself, in its order. Debian keeps a script beside nvcc that starts a supported g++.
fn defaults(nvcc: &Path) -> impl Iterator<Item = Gcc> {
    let named = std::env::var_os("NVCC_CCBIN").filter(|name| !name.is_empty());
    let named = named.and_then(|name| Gcc::named(name.as_ref()).ok());
    let places = [nvcc.with_file_name("g++")].into_iter().chain(on_path("g++")).chain(["/usr/bin/g++".into()]);
    named.into_iter().chain(places.filter_map(|place| Gcc::at(&place).ok()))
}

fn others(nvcc: &Path) -> impl Iterator<Item = Gcc> {
    let numbered = NUMBERED.rev().flat_map(|major| on_path(format!("g++-{major}")));
    let of_conda = [nvcc.with_file_name(OF_CONDA)].into_iter().chain(on_path(OF_CONDA));
    numbered.chain(of_conda).filter_map(|place| Gcc::at(&place).ok())
}

/// The last version of g++ that a toolkit supports, from its header's own test: `#if __GNUC__ > 13`.
fn newest_supported(include_folders: impl Iterator<Item = PathBuf>) -> Option<u32> {
    // Debian's toolkit names no folder, and keeps its headers with the system's.
    let mut folders = include_folders.chain(["/usr/include".into()]);
    let header = folders.find_map(|folder| std::fs::read_to_string(folder.join("crt/host_config.h")).ok())?;
    header.lines().find_map(|line| line.strip_prefix("#if __GNUC__ > ")?.split_whitespace().next()?.parse().ok())
}

/// Each place where `name` might be, whether it is there or not.
pub fn on_path(name: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    let folders = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    // A relative entry would take a compiler from among the programs being checked.
    folders
        .into_iter()
        .filter(|folder| folder.is_absolute() && !folder.join(WRAPPERS_MARK).exists())
        .map(move |folder| folder.join(&name))
}

fn output_of(tool: &Path, options: &[&str]) -> Option<String> {
    let output = Command::new(tool).args(options).env("LC_ALL", "C").stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
}

fn major_of(version: &str) -> Option<u32> {
    version.trim().split('.').next()?.parse().ok()
}

const SYSTEM: [&str; 10] = [
    "/bin",
    "/lib",
    "/lib64",
    "/usr/bin",
    "/usr/include",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/local/include",
    "/etc/ld.so.cache",
];

/// A root is never taken whole, since a toolkit may have been unpacked into a home folder.
const IN_TOOLKIT: [&str; 6] = ["bin", "include", "lib", "lib64", "nvvm", "targets"];
const IN_HOST_COMPILER: [&str; 6] = ["bin", "include", "lib", "lib64", "libexec", "x86_64-conda-linux-gnu"];

/// Every path exists and has no link in it, and none lies within another.
fn readable_folders(toolkits: &[PathBuf], host_compiler: &Path, named: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(SYSTEM.map(PathBuf::from).into_iter().chain(named));
    paths.extend(toolkits.iter().flat_map(|root| IN_TOOLKIT.map(|folder| root.join(folder))));
    if let Some(root) = host_compiler.ancestors().nth(2) {
        paths.extend(IN_HOST_COMPILER.map(|folder| root.join(folder)));
    }
    let mut paths = Vec::from_iter(paths.iter().filter_map(|path| path.canonicalize().ok()));
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let private = Vec::from_iter(["/etc", "/home", "/tmp"].map(PathBuf::from).into_iter().chain(home));
    paths.retain(|path| !private.iter().any(|private| private.starts_with(path)));
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn the_version_is_read_from_the_banner() {
        let banner = "nvcc: NVIDIA (R) Cuda compiler driver\nCuda compilation tools, release 12.6, V12.6.85\nBuild x";
        assert_eq!(nvcc_version(banner), Some(("12.6.85".into(), 12)));
        assert_eq!(nvcc_version("g++ (Debian 12.2.0-14) 12.2.0"), None);
    }

    #[test]
    fn settings_name_folders_with_or_without_quotes() {
        let settings = Settings("#$ TOP=/usr/bin/..\n#$ LIBRARIES=  \"-L/usr/lib\" -L/nowhere -L/usr/bin\n".into());
        assert_eq!(Vec::from_iter(settings.folders("TOP")), [Path::new("/usr")]);
        assert_eq!(Vec::from_iter(settings.folders("LIBRARIES")), ["/usr/lib", "/usr/bin"].map(Path::new));
        assert_eq!(settings.folders("INCLUDES").count(), 0);
    }

    #[test]
    #[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
    fn an_nvcc_that_does_not_suit_the_machine_only_emulates() {
        let given = std::env::var_os("GPUMEM_TEST_NVCC").map(PathBuf::from);
        let why_not = |architecture, driver_major| {
            Nvcc::find(given.as_deref(), None, Some(Target { architecture, driver_major })).unwrap().why_not_for_gpu
        };
        assert_eq!([why_not(90, 13), why_not(990, 14)], [None, None]);
        assert!(why_not(90, 11).unwrap().contains("needs a newer driver"));
        assert!(why_not(35, 13).unwrap().contains("no longer supports this GPU (sm_35)"));
    }

    #[test]
    fn a_missing_or_wrong_nvcc_is_told_with_the_way_to_get_one() {
        let folder = tempfile::tempdir().unwrap();
        let missing = Nvcc::find(Some(folder.path()), None, None).unwrap_err();
        assert!(missing.starts_with("there is no nvcc at") && missing.contains("--fetch-toolkit"), "{missing}");
        let wrong = Nvcc::find(Some(Path::new("/bin/true")), None, None).unwrap_err();
        assert!(wrong.contains("does not answer --version as nvcc does"), "{wrong}");
    }

    #[test]
    fn only_a_toolkits_own_folders_are_taken_and_no_link_widens_them() {
        let temporary = tempfile::tempdir().unwrap();
        let root = temporary.path().canonicalize().unwrap();
        for folder in ["bin", "targets/include", "documents"] {
            std::fs::create_dir_all(root.join(folder)).unwrap();
        }
        std::os::unix::fs::symlink("targets/include", root.join("include")).unwrap();
        std::os::unix::fs::symlink("/", root.join("lib")).unwrap();
        let paths =
            readable_folders(std::slice::from_ref(&root), Path::new("/usr/bin/g++"), ["/etc".into()].into_iter());
        let is_readable = |path: &Path| paths.iter().any(|folder| path.starts_with(folder));
        assert!(is_readable(&root.join("bin/nvcc")) && is_readable(&root.join("targets/include/cuda.h")));
        assert!(!is_readable(&root.join("documents")) && !is_readable(Path::new("/etc/passwd")));
    }
}
