//! Where `--fetch-toolkit` keeps NVIDIA's packages.

use std::path::PathBuf;

/// pip's target. Its name changes when a pinned version does, but not when a package is added.
pub fn packages() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("gpumem/cuda-13.0.88"))
}

/// Within `packages`, the folder that holds bin, include and lib.
pub const TOOLKIT: &str = "nvidia/cu13";

pub fn toolkit() -> Option<PathBuf> {
    Some(packages()?.join(TOOLKIT))
}
