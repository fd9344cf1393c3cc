//! Dynamic parallelism.
#![cfg(has_nvcc)]

use serde_json::{Value, json};

use crate::cli_programs::Folder;
use crate::screen::{built, marked_lines};
use crate::support::exec::{build_plainly, exec, findings, found};
use crate::support::{command, nvcc, on_gpu};

const CHILDREN: &str = include_str!("../projects/children.cu");
const ON_H100: &str = "1515 1515 1105 1406 1103 1164\n";

#[test]
fn children_run_as_on_a_gpu_and_each_mistake_is_found_at_its_line() {
    let folder = built(CHILDREN, "-rdc=true");
    assert_eq!(exec(&folder, "./a.out none").said(0, &[]).out, ON_H100);
    for (number, mistake, kind) in marked_lines(CHILDREN) {
        let ran = exec(&folder, &format!("./a.out {mistake}")).said(1, &[]);
        assert_eq!(findings(&folder), [found(kind, number)], "{}", ran.err);
    }
    if on_gpu() {
        build_plainly(&folder, "main.cu -rdc=true -o plain");
        let ran = std::process::Command::new(folder.path("plain")).arg("none").output().unwrap();
        assert_eq!(String::from_utf8_lossy(&ran.stdout), ON_H100);
    }
}

#[test]
fn a_single_program_may_launch_children_if_it_asks_for_rdc() {
    let folder = Folder::with(&[("main.cu", CHILDREN)]);
    let run = |options: &[&str]| {
        let mut command = command();
        command.current_dir(folder.path("")).env("GPUMEM_NVCC", nvcc()).args(["run", "main.cu", "--json"]);
        crate::cli::run(command.args(options).args(["--", "none"]), "")
    };
    let ran = run(&["--nvcc-option=-rdc=true"]);
    let report: Value = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{}{}", ran.out, ran.err));
    let got = [&report["stdout"], &report["findings"], &report["checked"]];
    assert_eq!(got, [&json!(ON_H100), &json!([]), &json!("all")], "{report}");
    let refused = run(&[]);
    assert!((refused.out + &refused.err).contains("needs the option -rdc=true"));
}
