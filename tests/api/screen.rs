//! Launches that `gpumem exec` checks on the GPU. With none, the emulator runs the altered kernels in its place.
#![cfg(has_nvcc)]

use crate::cli_programs::Folder;
use crate::support::exec::{exec, exec_with, findings, found, processes};
use crate::support::on_gpu;

const LARGE: &str = include_str!("../projects/large/main.cu");

/// For `sh`: sends every launch to the screen.
pub fn forced() -> &'static str {
    if on_gpu() { "GPUMEM_TEST_SCREEN=gpu" } else { "GPUMEM_TEST_SCREEN=emulator" }
}

fn built() -> Folder {
    let folder = Folder::with(&[("main.cu", LARGE)]);
    exec(&folder, "nvcc main.cu").gave(0, &[]);
    folder
}

#[test]
fn a_mistake_in_one_block_of_a_long_launch_is_found_at_its_line() {
    // On a GPU that is 2^26 threads, which go there unasked.
    let (folder, (screen, blocks)) = (built(), if on_gpu() { ("", 1 << 18) } else { (forced(), 4) });
    let ran = exec(&folder, &format!("{screen} ./a.out none {blocks}")).gave(0, &[]);
    assert_eq!(ran.out, "the last thread has 0\n2550 11 32640\n");
    let checked_on = if on_gpu() { "gpu" } else { "emulator" };
    assert_eq!(processes(&folder)[0]["checked_on"], checked_on);
    let marked = (1..).zip(LARGE.lines()).filter_map(|(number, line)| Some((number, line.split_once("  // ")?.1)));
    for (number, mark) in marked {
        let (mistake, kind) = mark.split_once(' ').unwrap();
        let ran = exec(&folder, &format!("{screen} ./a.out {mistake} {blocks}")).gave(1, &[]);
        assert_eq!(findings(&folder), [found(kind, number)], "{}", ran.err);
        assert_eq!(processes(&folder)[0]["checked_on"], checked_on, "{}", ran.err);
    }
}

#[test]
fn short_launches_and_predictions_never_use_the_gpu() {
    let folder = built();
    for (flags, script) in [("", "./a.out none 2"), ("--predict", "GPUMEM_TEST_SCREEN=gpu ./a.out none 2")] {
        exec_with(&folder, flags, script).said(0, &["emulated, not run on a GPU"]);
        assert_eq!(processes(&folder)[0]["checked_on"], "emulator");
    }
}
