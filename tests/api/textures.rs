//! Mistakes with CUDA arrays, textures and surfaces. What a fetch gives is in `tests/programs/texture-tour.good.cu`.
#![cfg(has_nvcc)]

use crate::screen::{built, marked_lines};
use crate::support::exec::{exec, findings, found};

const TEXTURES: &str = include_str!("../projects/textures.cu");

#[test]
fn each_mistake_is_found_at_its_line() {
    let folder = built(TEXTURES, "");
    assert_eq!(exec(&folder, "./a.out none").said(0, &[]).out, "101 127\n");
    for (number, mistake, kind) in marked_lines(TEXTURES) {
        let ran = exec(&folder, &format!("./a.out {mistake}")).said(1, &[]);
        assert_eq!(findings(&folder), [found(kind, number)], "{}", ran.err);
    }
}
