//! Finds nvcc, and the host compiler that it needs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};

use super::gcc::{self, Gcc};
use super::installed::{major_of, on_path, output_of};
use super::readable;
use crate::toolchain::cache;
use crate::toolchain::target::{self, Misfit, Target};

const GET_NVCC: &str = "pass --fetch-toolkit to download it, or install the CUDA toolkit (12 or 13) and name it with --nvcc, \
                        or build the image with --target programs";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Nvcc {
    pub path: PathBuf,
    /// As in `13.0.88`.
    pub version: String,
    /// 12 or 13.
    pub major: u32,
    /// All that a build has to read or execute, outside its own folder. A few are files.
    pub readable: Vec<PathBuf>,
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
        let newest_host_major = gcc::newest_supported(settings.folders("INCLUDES"));
        if given_host.is_none() {
            host = Gcc::best(&path, newest_host_major).unwrap_or(host);
        }
        let mut roots = Vec::from_iter(path.ancestors().nth(2).map(PathBuf::from));
        roots.extend(settings.folders("TOP"));
        let libraries = roots.iter().flat_map(|root| ["lib64", "lib"].map(|folder| root.join(folder)));
        let static_runtime = (libraries.chain(settings.folders("LIBRARIES")))
            .find_map(|folder| folder.join("libcudart_static.a").canonicalize().ok());
        let named = ["INCLUDES", "CICC_PATH", "NVVMIR_LIBRARY_DIR"].into_iter().flat_map(|name| settings.folders(name));
        // Debian's profile is a link into /etc.
        let files = [path.with_file_name("nvcc.profile")].into_iter().chain(static_runtime.clone());
        let readable = readable::for_build(&roots, &host.path, named.chain(files));
        let cpp_library = output_of(&host.path, &["-print-file-name=libstdc++.so"])
            .and_then(|path| Path::new(path.trim()).canonicalize().ok());
        Ok(Self {
            path,
            version,
            major,
            readable,
            host_compiler: host.path,
            host_version: host.version,
            host_major: host.major,
            newest_host_major,
            cpp_library,
            static_runtime,
            why_not_for_gpu,
        })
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
    let places: Vec<PathBuf> = match given {
        Some(folder) if folder.is_dir() => {
            ["nvcc", "bin/nvcc", "nvidia/cu13/bin/nvcc"].map(|it| folder.join(it)).into()
        }
        Some(file) => vec![file.into()],
        None => (on_path("nvcc").chain(["/usr/local/cuda/bin/nvcc".into()]))
            .chain(cache::toolkit().map(|toolkit| toolkit.join("bin/nvcc")))
            .collect(),
    };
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
}
