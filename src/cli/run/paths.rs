//! Users' paths as names that a server takes. Nothing here asks the file system.

use std::path::{Component, Path, PathBuf};

/// Takes out `.`, and `..` where it can.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match (part, tidied.components().next_back()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(tidied.pop()),
            _ => tidied.push(part),
        }
    }
    tidied
}

/// nvcc puts names into shell commands, so a server refuses ones such as `a,b.cu`. `path` is absolute.
pub fn plain(path: &Path) -> PathBuf {
    let mut plain = PathBuf::from("/");
    for part in tidy(path).iter().skip(1) {
        let part = part.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric() && !"_.+-".contains(c), "_");
        let is_refused = part.starts_with(['.', '-']) || part.starts_with("gpumem-");
        plain.push(if is_refused { format!("_{part}") } else { part });
    }
    plain
}

/// As typed, so that the program finds it as if it ran here. A file from elsewhere keeps only its own name.
pub fn data_name(path: &Path) -> String {
    let path = tidy(path);
    let is_below = path.components().all(|part| matches!(part, Component::Normal(_)));
    path.file_name().filter(|_| !is_below).map_or(path.as_path(), Path::new).display().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awkward_paths_become_plain_names() {
        assert_eq!(plain(Path::new("/../.a/x/../-b/Lösung (1).cu")), Path::new("/_.a/_-b/L_sung__1_.cu"));
        assert_eq!(["./data/in", "../data/in", "/data/in"].map(Path::new).map(data_name), ["data/in", "in", "in"]);
    }
}
