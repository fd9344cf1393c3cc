//! Tells cargo what the build reads besides Rust, and tells the tests what this machine has.

use std::env;
use std::path::PathBuf;

#[path = "src/toolchain/toolkit.rs"]
mod toolkit;

fn main() {
    // These folders are embedded whole, and rustc does not notice a file being added to one.
    println!("cargo::rerun-if-changed=experiments");
    println!("cargo::rerun-if-changed=kernels/ptx/experiments");
    println!("cargo::rerun-if-changed=web");

    if env::var("TARGET").is_ok_and(|target| target == "x86_64-unknown-linux-gnu") {
        link_as_library_too();
    }

    println!("cargo::rustc-check-cfg=cfg(has_gpu, has_nvrtc, has_headers, has_nvcc)");
    // A release build is not incremental, so a change of variable would compile it all again.
    if env::var("PROFILE").is_ok_and(|profile| profile == "debug") {
        enable_tests();
    }
}

/// The one file is both the command and a shared library: the CUDA runtime and driver of checked programs, with the
/// hooks of their host code. A library can be run if it has an entry point and names its loader, as `main.rs` does.
fn link_as_library_too() {
    let exports =
        PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default()).join("src/program/abi/exports.map");
    println!("cargo::rerun-if-changed={}", exports.display());
    let script = format!("--version-script={}", exports.display());
    for option in
        ["-shared", "-l:Scrt1.o", "-Wl,-e,_start,-Bsymbolic,-soname=libgpumem.so,-z,nodelete", "-Xlinker", &script]
    {
        println!("cargo::rustc-link-arg-bins={option}");
    }
}

/// A test that needs a GPU, nvcc, NVRTC or the toolkit's headers is ignored without its cfg.
fn enable_tests() {
    println!("cargo::rerun-if-env-changed=GPUMEM_TEST_BACKEND");
    println!("cargo::rerun-if-env-changed=GPUMEM_TEST_NVRTC");
    let has_gpu = env::var("GPUMEM_TEST_BACKEND").is_ok_and(|backend| backend == "cuda");
    if has_gpu {
        println!("cargo::rustc-cfg=has_gpu");
    }
    println!("cargo::rerun-if-env-changed=GPUMEM_TEST_NVCC");
    if has_gpu || env::var_os("GPUMEM_TEST_NVCC").is_some() {
        println!("cargo::rustc-cfg=has_nvcc");
    }
    // On a GPU host, the toolkit's NVRTC is used.
    let nvrtc = env::var_os("GPUMEM_TEST_NVRTC").or_else(|| has_gpu.then(|| "/usr/local/cuda/lib64".into()));
    if let Some(folder) = nvrtc.map(PathBuf::from) {
        println!("cargo::rustc-cfg=has_nvrtc");
        if !toolkit::include_folders(&folder).is_empty() {
            println!("cargo::rustc-cfg=has_headers");
        }
    }
}
