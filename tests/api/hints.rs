//! How hints are shown: in a report, on the terminal and in SARIF. They change no verdict.
#![cfg(has_nvcc)]

use serde_json::json;

use crate::cli_programs::{Folder, start};
use crate::support::exec::{exec, processes};

const NEVER_FETCHED: &str = "__global__ void number(int *out) { out[threadIdx.x] = threadIdx.x; }
int main() {
    int *d;
    cudaMalloc(&d, 32 * sizeof(int));
    number<<<1, 32>>>(d);
    cudaFree(d);
}
";

#[test]
fn run_shows_a_hint_in_each_format_and_passes() {
    let (server, folder) = (start(), Folder::with(&[("a.cu", NEVER_FETCHED)]));
    folder.run_on(&server, "a.cu").gave(0, &["hint[unused_result]", "a.cu:5", "a.cu: no findings"]);
    let hint = folder.run_on(&server, "--json a.cu").json(0)["hints"][0].take();
    assert_eq!(json!([hint["kind"], hint["file"], hint["line"]]), json!(["unused_result", "a.cu", 5]));
    let result = folder.run_on(&server, "--format sarif a.cu").json(0)["runs"][0]["results"][0].take();
    assert_eq!(json!([result["ruleId"], result["level"]]), json!(["unused_result", "note"]));
}

#[test]
fn exec_reports_a_hint_for_each_process_and_prints_it_once() {
    let folder = Folder::with(&[("a.cu", NEVER_FETCHED)]);
    let ran = exec(&folder, "nvcc a.cu && ./a.out && ./a.out").said(0, &["no findings in 2 processes"]);
    assert_eq!(ran.err.matches("hint[unused_result]").count(), 1, "{}", ran.err);
    assert_eq!(Vec::from_iter(processes(&folder).iter().map(|it| it["hints"][0]["line"].clone())), [5, 5]);
}
