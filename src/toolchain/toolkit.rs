//! Where the CUDA toolkit's headers are. `build.rs` includes this file too, so it uses only `std`.

use std::path::{Path, PathBuf};

/// From the folder of NVRTC's library: the runtime's headers, then libcu++'s where those are apart.
const LAYOUTS: [(&str, &str); 3] = [
    // A toolkit, or pip's packages for CUDA 13.
    ("../include", "../include/cccl"),
    // pip's packages for CUDA 12.
    ("../../cuda_runtime/include", "../../cuda_cccl/include"),
    ("/usr/local/cuda/include", "/usr/local/cuda/include/cccl"),
];

/// Users' source can read these folders, so one that holds the rest of the system's headers is never taken.
const SHARED: [&str; 2] = ["/usr/include", "/usr/local/include"];

/// Empty if there are no headers.
pub fn include_folders(library_folder: &Path) -> Vec<PathBuf> {
    let find = |folder: &str| {
        let folder = library_folder.join(folder).canonicalize().ok()?;
        (!SHARED.map(Path::new).contains(&folder.as_path())).then_some(folder)
    };
    for (runtime, libcudacxx) in LAYOUTS {
        if let Some(runtime) = find(runtime).filter(|folder| folder.join("cuda_fp16.h").is_file()) {
            return [runtime].into_iter().chain(find(libcudacxx)).collect();
        }
    }
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_is_found() {
        for (library, folders) in [
            ("lib64", &["include"][..]),
            ("cu13/lib", &["cu13/include", "cu13/include/cccl"]),
            ("cuda_nvrtc/lib", &["cuda_runtime/include", "cuda_cccl/include"]),
        ] {
            let temporary = tempfile::tempdir().unwrap();
            let root = temporary.path().canonicalize().unwrap();
            for folder in [library, "cuda_nvrtc/include"].iter().chain(folders) {
                std::fs::create_dir_all(root.join(folder)).unwrap();
            }
            std::fs::write(root.join(folders[0]).join("cuda_fp16.h"), "").unwrap();
            assert_eq!(include_folders(&root.join(library)), Vec::from_iter(folders.iter().map(|it| root.join(it))));
        }
    }
}
