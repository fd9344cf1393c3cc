//! What a build may read. A program can `#include` any of it, so it is the tools' own folders and no more.

use std::path::{Path, PathBuf};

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
pub fn for_build(toolkits: &[PathBuf], host_compiler: &Path, named: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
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
    fn only_a_toolkits_own_folders_are_taken_and_no_link_widens_them() {
        let temporary = tempfile::tempdir().unwrap();
        let root = temporary.path().canonicalize().unwrap();
        for folder in ["bin", "targets/include", "documents"] {
            std::fs::create_dir_all(root.join(folder)).unwrap();
        }
        std::os::unix::fs::symlink("targets/include", root.join("include")).unwrap();
        std::os::unix::fs::symlink("/", root.join("lib")).unwrap();
        let paths = for_build(std::slice::from_ref(&root), Path::new("/usr/bin/g++"), ["/etc".into()].into_iter());
        let is_readable = |path: &Path| paths.iter().any(|folder| path.starts_with(folder));
        assert!(is_readable(&root.join("bin/nvcc")) && is_readable(&root.join("targets/include/cuda.h")));
        assert!(!is_readable(&root.join("documents")) && !is_readable(Path::new("/etc/passwd")));
    }
}
