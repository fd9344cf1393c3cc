//! Looks for the tools that are installed, and asks them about themselves.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Each place where `name` might be, whether it is there or not.
pub fn on_path(name: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    let folders = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    // A relative entry would take a compiler from among the programs being checked.
    folders.into_iter().filter(|folder| folder.is_absolute()).map(move |folder| folder.join(&name))
}

pub fn output_of(tool: &Path, options: &[&str]) -> Option<String> {
    let output = Command::new(tool).args(options).env("LC_ALL", "C").stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
}

pub fn major_of(version: &str) -> Option<u32> {
    version.trim().split('.').next()?.parse().ok()
}
