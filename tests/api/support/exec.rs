//! Runs `gpumem exec` in a folder, and reads its report.
#![cfg(has_nvcc)]

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{command, nvcc};
use crate::cli::{Ran, run};
use crate::cli_programs::Folder;

/// Every test shares it, as a user's builds do.
fn cache() -> PathBuf {
    std::env::temp_dir().join("gpumem-tests-cache")
}

/// `script` is for `sh`. Its result is saved as report.json, unless `flags` say otherwise.
pub fn exec_with(folder: &Folder, flags: &str, script: &str) -> Ran {
    let mut command = command();
    command.current_dir(folder.path("")).env("GPUMEM_NVCC", nvcc()).env("XDG_CACHE_HOME", cache()).arg("exec");
    command.args((!flags.contains("--report")).then_some("--report=report.json")).args(flags.split_whitespace());
    run(command.args(["--", "sh", "-c", script]), "typed\n")
}

pub fn exec(folder: &Folder, script: &str) -> Ran {
    exec_with(folder, "", script)
}

pub fn read_json(folder: &Folder, name: &str) -> Value {
    serde_json::from_slice(&folder.read(name)).unwrap()
}

pub fn processes(folder: &Folder) -> Vec<Value> {
    read_json(folder, "report.json")["processes"].as_array().unwrap().clone()
}

/// The kind and the line of each, in all processes.
pub fn findings(folder: &Folder) -> Vec<(String, Option<u64>)> {
    let all = processes(folder).into_iter().flat_map(|process| process["findings"].as_array().unwrap().clone());
    all.map(|finding| (finding["kind"].as_str().unwrap().into(), finding["line"].as_u64())).collect()
}

pub fn found(kind: &str, line: u64) -> (String, Option<u64>) {
    (kind.into(), Some(line))
}

pub fn stack(finding: &Value) -> Vec<String> {
    let frame = |it: &Value| format!("{} {}:{}", it["function"], it["file"], it["line"]).replace('"', "");
    finding["stack"].as_array().unwrap().iter().map(frame).collect()
}

/// With no gpumem.
pub fn build_plainly(folder: &Folder, arguments: &str) {
    let libraries = Path::new(&nvcc()).parent().unwrap().with_file_name("lib");
    let mut command = Command::new(nvcc());
    // pip's toolkit has no libcudart.so.
    let shared = libraries.join("libcudart.so.13");
    if shared.exists() && !folder.path("libcudart.so").exists() {
        std::os::unix::fs::symlink(shared, folder.path("libcudart.so")).unwrap();
    }
    command.current_dir(folder.path("")).arg("-L.").arg("-L").arg(libraries).args(arguments.split(' '));
    run(&mut command, "").gave(0, &[]);
}

impl Ran {
    /// gpumem's own words are on standard error.
    #[track_caller]
    pub fn said(self, code: i32, words: &[&str]) -> Self {
        let ran = self.gave(code, &[]);
        words.iter().for_each(|word| assert!(ran.err.contains(word), "no `{word}` in:\n{}", ran.err));
        ran
    }
}
