//! Finds the g++ that nvcc uses for host code.
//!
//! nvcc's front end parses g++'s own headers, so each toolkit knows g++ only up to some version, and a system's default
//! is often newer. The choice is made here from version numbers alone, which costs no compile. `probe` finds out when
//! it was wrong.

use std::path::{Path, PathBuf};

use super::installed::{major_of, on_path, output_of};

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
pub fn newest_supported(include_folders: impl Iterator<Item = PathBuf>) -> Option<u32> {
    // Debian's toolkit names no folder, and keeps its headers with the system's.
    let mut folders = include_folders.chain(["/usr/include".into()]);
    let header = folders.find_map(|folder| std::fs::read_to_string(folder.join("crt/host_config.h")).ok())?;
    header.lines().find_map(|line| line.strip_prefix("#if __GNUC__ > ")?.split_whitespace().next()?.parse().ok())
}
