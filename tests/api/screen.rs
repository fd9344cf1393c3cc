//! Launches that are checked on the GPU. With none, the emulator runs the altered kernels in its place.
#![cfg(has_nvcc)]

use serde_json::Value;

use crate::cli_programs::Folder;
use crate::support::exec::{exec, exec_with, findings, found, processes};
use crate::support::{command, nvcc, on_gpu};

const LARGE: &str = include_str!("../projects/large/main.cu");
const RIGHT_OUTPUT: &str = "the last thread has 0\n2550 11 32640\n";
const ALGORITHMS: &str = include_str!("../projects/large/algorithms.cu");
const OBJECTS: &str = include_str!("../projects/large/objects.cu");
const HEAP: &str = include_str!("../projects/large/heap.cu");
const NEWER: &str = include_str!("../projects/large/newer.cu");
const CLOSED: &str = include_str!("../projects/closed/main.cu");

/// For `sh`: sends every launch to the screen.
pub fn forced() -> &'static str {
    if on_gpu() { "GPUMEM_TEST_SCREEN=gpu" } else { "GPUMEM_TEST_SCREEN=emulator" }
}

pub fn built(source: &str, flags: &str) -> Folder {
    let folder = Folder::with(&[("main.cu", source)]);
    exec(&folder, &format!("nvcc main.cu {flags}")).said(0, &[]);
    folder
}

fn line_of(source: &str, mark: &str) -> u64 {
    1 + source.lines().position(|line| line.ends_with(&format!("  // {mark}"))).unwrap() as u64
}

pub fn assert_each_marked_line_is_found(folder: &Folder, source: &str, script: impl Fn(&str) -> String) {
    for (number, mistake, kind) in marked_lines(source) {
        let ran = exec(folder, &script(mistake)).said(1, &[]);
        assert_eq!(findings(folder), [found(kind, number)], "{}", ran.err);
        assert_eq!(processes(folder)[0]["checked_on"], if on_gpu() { "gpu" } else { "emulator" }, "{}", ran.err);
    }
}

/// Each one's number, with the argument that brings its mistake about and the kind of that.
pub fn marked_lines(source: &str) -> impl Iterator<Item = (u64, &str, &str)> {
    (1..).zip(source.lines()).filter_map(|(number, line)| {
        let (mistake, kind) = line.trim_start().split_once("  // ")?.1.split_once(' ').unwrap();
        Some((number, mistake, kind))
    })
}

#[test]
fn a_mistake_in_one_block_of_a_long_launch_is_found_at_its_line() {
    // On a GPU that is 2^26 threads, which go there unasked.
    let (folder, (screen, blocks)) = (built(LARGE, ""), if on_gpu() { ("", 1 << 18) } else { (forced(), 4) });
    assert_eq!(exec(&folder, &format!("{screen} ./a.out none {blocks}")).said(0, &[]).out, RIGHT_OUTPUT);
    assert_each_marked_line_is_found(&folder, LARGE, |mistake| format!("{screen} ./a.out {mistake} {blocks}"));
}

#[test]
fn short_launches_and_predictions_never_use_the_gpu() {
    let folder = built(LARGE, "");
    for (flags, script) in [("", "./a.out none 2"), ("--predict", "GPUMEM_TEST_SCREEN=gpu ./a.out none 2")] {
        exec_with(&folder, flags, script).said(0, &["emulated, not run on a GPU"]);
        assert_eq!(processes(&folder)[0]["checked_on"], "emulator");
    }
}

#[test]
fn thrust_cub_and_cooperative_groups_give_no_false_finding() {
    let folder = built(ALGORITHMS, "");
    let (screen, size) = if on_gpu() { ("", 26) } else { (forced(), 9) };
    let ran = exec(&folder, &format!("{screen} ./a.out {size}")).said(0, &[]);
    assert_eq!(ran.out, "scan 1\nselect 1\nmerge sort 1\nradix sort 1\nblocks 1\ngrid 1\n");
    assert!(!ran.err.contains("was emulated"), "{}", ran.err);
    if on_gpu() {
        exec(&folder, "./a.out 26 wrong").gave(1, &[]);
        assert_eq!(findings(&folder), [found("out_of_bounds", line_of(ALGORITHMS, "wrong"))]);
    }
}

#[test]
fn objects_on_the_heap_are_checked_through_their_virtual_functions() {
    let (folder, (screen, blocks)) = (built(OBJECTS, ""), if on_gpu() { ("", 1 << 14) } else { (forced(), 1) });
    let ran = exec(&folder, &format!("{screen} ./a.out {blocks}")).said(0, &[]);
    assert!(ran.out == "5050\n" && !ran.err.contains("`walk` was emulated"), "{}{}", ran.out, ran.err);
    exec(&folder, &format!("{screen} ./a.out {blocks} wrong")).gave(1, &[]);
    assert_eq!(findings(&folder), [found("out_of_bounds", line_of(OBJECTS, "wrong"))]);
}

#[test]
fn kernels_that_allocate_are_checked_at_full_size() {
    let (folder, (screen, blocks)) = (built(HEAP, ""), if on_gpu() { ("", 1 << 17) } else { (forced(), 4) });
    let ran = exec(&folder, &format!("{screen} ./a.out none {blocks}")).said(0, &[]);
    assert!(ran.out == "70 76\n" && !ran.err.contains("was emulated"), "{}{}", ran.out, ran.err);
    assert_each_marked_line_is_found(&folder, HEAP, |mistake| format!("{screen} ./a.out {mistake} {blocks}"));
}

#[test]
#[cfg_attr(not(has_gpu), ignore = "needs a GPU")]
fn instructions_that_the_emulator_lacks_run_on_the_gpu() {
    let folder = built(NEWER, "-arch=sm_90");
    assert_eq!(exec(&folder, "./a.out arithmetic").said(0, &[]).out, "992\n");
    assert_eq!(exec(&folder, "./a.out access").said(3, &["in a way that the checks do not know"]).out, "992\n992\n");
    exec(&folder, "./a.out index").gave(1, &[]);
    assert_eq!(findings(&folder), [found("out_of_bounds", line_of(NEWER, "index"))]);
}

#[test]
#[cfg_attr(not(has_gpu), ignore = "needs a GPU")]
fn closed_libraries_run_beside_checked_kernels() {
    let folder = built(CLOSED, "-lcublas -lcublasLt -lcufft -lcurand_static -lcusparse");
    let names = ["cuBLAS ran", "cublasLtMatmul ran", "cuRAND ran", "cufftExecR2C ran", "cusparseSpMV ran"];
    let ran = exec(&folder, "./a.out none").said(3, &names);
    assert_eq!(ran.out, "cuBLAS 1 256 16384 512 256\nbatch 64 256\nbias 65\ncuRAND 4096\ncuFFT 4096 1\ncuSPARSE 3\n");
    assert_eq!(findings(&folder), []);
    assert_each_marked_line_is_found(&folder, CLOSED, |mistake| format!("./a.out {mistake}"));
}

#[test]
fn a_single_program_is_screened_too() {
    let (folder, blocks) = (Folder::with(&[("main.cu", LARGE)]), if on_gpu() { "262144" } else { "4" });
    let run = |flags: &[&str], mistake| {
        let mut command = command();
        command.current_dir(folder.path("")).env("GPUMEM_NVCC", nvcc());
        command.envs((!on_gpu()).then_some(("GPUMEM_TEST_SCREEN", "emulator")));
        let ran =
            crate::cli::run(command.args(["run", "main.cu", "--json"]).args(flags).args(["--", mistake, blocks]), "");
        serde_json::from_str::<Value>(&ran.out).unwrap_or_else(|_| panic!("{}{}", ran.out, ran.err))
    };
    let (report, checked_on) = (run(&[], "none"), if on_gpu() { "gpu" } else { "emulator" });
    assert_eq!(
        [&report["checked"], &report["checked_on"], &report["stdout"]],
        ["all", checked_on, RIGHT_OUTPUT],
        "{report}"
    );
    let report = run(&[], "barrier");
    assert_eq!(report["findings"][0]["line"], line_of(LARGE, "barrier data_race"), "{report}");
}
