//! Fetches NVIDIA's compilers through the user's own pip, which knows their index, proxy and certificates.

use std::path::Path;
use std::process::{Command, Stdio};

use super::nvcc::{Nvcc, find_nvcc};
use crate::toolchain::{Nvrtc, target};

/// The image and CI install from this file too.
const PACKAGES: &str = include_str!("toolkit-requirements.txt");

/// Each is a download of hundreds of megabytes, so it is only fetched for a program that includes one of its headers.
/// Those start with the package's name, less `nvidia-`.
const LIBRARY_PACKAGES: &str = include_str!("library-requirements.txt");

/// Of these libraries only the headers are kept. The Dockerfile removes them too.
const UNUSED: [&str; 5] = ["libcublas", "libcufft", "libcurand", "libcusparse", "libnvblas"];

/// Fetches into the cache folder, unless nvcc and NVRTC are both found already. A toolkit that is there gains the
/// packages that it lacks. Progress goes to standard error.
///
/// `nvcc` and `nvrtc` are what the user named. A tool that is named is never fetched, since the copy would go unused.
pub fn fetch_toolkit(nvcc: Option<&Path>, nvrtc: Option<&Path>) -> Result<(), String> {
    let are_found =
        (nvcc.is_some() || find_nvcc(None, None).is_ok()) && (nvrtc.is_some() || Nvrtc::load(None, None).is_ok());
    let target = target::fetched_packages();
    if are_found {
        let in_use = target.filter(|target| target.exists() && nvcc.is_none_or(|nvcc| nvcc.starts_with(target)));
        // Most programs need nothing more, so being offline must not stop them.
        if let Some(Err(problem)) = in_use.map(|target| install_missing(&target, PACKAGES.lines())) {
            eprintln!("warning: {problem}. Going on with the toolkit as it is.");
        }
        return Ok(());
    }
    let target = target.ok_or("there is no cache folder to fetch into; set HOME or XDG_CACHE_HOME")?;
    if target.exists() {
        return Err(format!("the toolkit in {} does not work; remove that folder to fetch it again", target.display()));
    }
    install_missing(&target, PACKAGES.lines())
}

/// Adds the headers of cuBLAS and its like to the fetched toolkit, if that is the one in use. `is_included` says whether
/// some header is included whose name starts so. A failure is only a warning, since the build will say what it lacks.
pub fn fetch_library_headers(nvcc: Option<&Path>, is_included: impl Fn(&str) -> bool) {
    let first_found = Nvcc::places(nvcc).into_iter().find(|place| place.exists());
    let Some(target) = target::fetched_packages().filter(|it| first_found.is_some_and(|nvcc| nvcc.starts_with(it)))
    else {
        return;
    };
    let missing = LIBRARY_PACKAGES.lines().filter(|pin| !target.join(record_of(pin)).exists());
    let wanted = missing.filter(|pin| pin.split(['-', '=']).nth(1).is_some_and(&is_included));
    if let Err(problem) = install_missing(&target, wanted) {
        eprintln!("warning: {problem}. Going on with the toolkit as it is.");
    }
}

/// The folder in which pip records that a pin, such as `a-b==1.0`, is installed.
fn record_of(pin: &str) -> String {
    format!("{}.dist-info", pin.replace('-', "_").replace("==", "-"))
}

fn install_missing(target: &Path, pins: impl Iterator<Item = &'static str>) -> Result<(), String> {
    let missing = Vec::from_iter(pins.filter(|pin| !target.join(record_of(pin)).exists()));
    if missing.is_empty() {
        return Ok(());
    }
    let pip = || {
        let mut command = Command::new("python3");
        // `-m` looks in the current folder first, where a stranger's files may lie.
        command.args(["-m", "pip"]).current_dir("/").stdin(Stdio::null());
        command
    };
    if !pip().arg("--version").output().is_ok_and(|output| output.status.success()) {
        return Err("--fetch-toolkit needs pip, and `python3 -m pip` does not run; install it with \
                    `apt install python3-pip` or `dnf install python3-pip`, or install the CUDA toolkit"
            .into());
    }
    let parent = target.parent().unwrap_or(target);
    let cannot_write = |error| format!("the toolkit cannot be written to {}: {error}", parent.display());
    std::fs::create_dir_all(parent).map_err(cannot_write)?;
    // It gets its name only when whole, so an interrupted fetch leaves nothing that would be used.
    let partial = tempfile::Builder::new().prefix("partial-").tempdir_in(parent).map_err(cannot_write)?;
    let packages = partial.path().join("packages");

    let what = if target.exists() { missing.join(", ") } else { "NVIDIA's nvcc, NVRTC and headers".into() };
    eprintln!("Fetching {what}, under NVIDIA's licence, into {}", target.display());
    let status = pip()
        .args(["install", "--no-deps", "--only-binary=:all:", "--disable-pip-version-check", "--target"])
        .arg(&packages)
        .args(&missing)
        .envs([("PIP_USER", "0"), ("PIP_REQUIRE_VIRTUALENV", "0"), ("PIP_ROOT_USER_ACTION", "ignore")])
        .env("TMPDIR", partial.path())
        .stdout(std::io::stderr())
        .status()
        .map_err(|error| format!("pip cannot be run: {error}"))?;
    if !status.success() || !missing.iter().all(|pin| packages.join(record_of(pin)).exists()) {
        return Err(format!("pip could not fetch the toolkit ({status}); its own message is above"));
    }
    for library in std::fs::read_dir(packages.join(target::TOOLKIT).join("lib")).into_iter().flatten().flatten() {
        if UNUSED.iter().any(|start| library.file_name().to_string_lossy().starts_with(start)) {
            std::fs::remove_file(library.path()).map_err(cannot_write)?;
        }
    }
    move_into(&packages, target).map_err(cannot_write)
}

/// Moves whatever `target` lacks, whole folders at once. What is there stays, since a build may be reading it, or
/// another gpumem may have fetched it meanwhile.
fn move_into(source: &Path, target: &Path) -> std::io::Result<()> {
    if !target.exists() {
        match std::fs::rename(source, target) {
            Err(_) if target.exists() => {}
            outcome => return outcome,
        }
    }
    if source.is_dir() {
        let mut names =
            std::fs::read_dir(source)?.map(|entry| Ok(entry?.file_name())).collect::<std::io::Result<Vec<_>>>()?;
        // The records go last, so that a package which was moved only in part is fetched again.
        names.sort_by_key(|name| name.to_string_lossy().ends_with(".dist-info"));
        for name in names {
            move_into(&source.join(&name), &target.join(&name))?;
        }
    }
    Ok(())
}
