//! `gpumem compare`, on results that an earlier release saved and on fresh ones.

use std::path::Path;

use serde_json::{Value, json};

use crate::cli::{Ran, run};
use crate::support::command;

/// Written by `bench --save` and `check --json` of commit 18a850e, and never edited.
pub const RELEASED: [(&str, &str); 4] = [
    ("cpu-stream", include_str!("../fixtures/results-18a850e/cpu-stream.json")),
    ("cpu-latency", include_str!("../fixtures/results-18a850e/cpu-latency.json")),
    ("cpu-check", include_str!("../fixtures/results-18a850e/cpu-check.json")),
    ("h100-check", include_str!("../fixtures/results-18a850e/h100-check.json")),
];

pub fn released(name: &str) -> Value {
    serde_json::from_str(RELEASED.iter().find(|file| file.0 == name).unwrap().1).unwrap()
}

/// As if every figure had been `factor` times as large.
pub fn scaled(mut result: Value, factor: f64) -> Value {
    let scale = |figure: &mut Value| *figure = json!(figure.as_f64().unwrap() * factor);
    for measurement in result["measurements"].as_array_mut().unwrap() {
        scale(&mut measurement["median"]);
        scale(&mut measurement["best"]);
        measurement["samples"].as_array_mut().unwrap().iter_mut().for_each(scale);
    }
    result
}

fn compare_paths(old: &Path, new: &Path, flags: &[&str]) -> Ran {
    run(command().arg("compare").args([old, new]).args(flags), "")
}

fn compare_bytes(old: &[u8], new: &[u8], flags: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let [old, new] = [("old.json", old), ("new.json", new)].map(|(name, bytes)| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        folder.path().join(name)
    });
    compare_paths(&old, &new, flags)
}

fn compare(old: &Value, new: &Value, flags: &[&str]) -> Ran {
    compare_bytes(old.to_string().as_bytes(), new.to_string().as_bytes(), flags)
}

#[test]
fn results_of_the_release_open_whole() {
    for (name, text) in RELEASED {
        let file = released(name);
        let result = if file["jobs"].is_array() { &file["jobs"][0]["result"] } else { &file };
        let code = if result["skipped"].is_string() { 3 } else { 0 };
        let shown = compare_bytes(text.as_bytes(), text.as_bytes(), &["--json"]).json(code);
        let figures =
            |rows: &Value, key: &str| Vec::from_iter(rows.as_array().unwrap().iter().map(|row| row[key].clone()));
        assert_eq!(
            figures(&shown["comparisons"][0]["rows"], "old"),
            figures(&result["measurements"], "median"),
            "{name}"
        );
        compare_bytes(text.as_bytes(), text.as_bytes(), &[]).gave(code, &[result["device"]["name"].as_str().unwrap()]);
    }
}

#[test]
fn only_a_clear_loss_exits_1() {
    let (stream, latency) = (released("cpu-stream"), released("cpu-latency"));
    compare(&stream, &scaled(stream.clone(), 0.5), &[]).gave(1, &["triad", "-50.0%", "WORSE", "5 fell behind"]);
    compare(&stream, &scaled(stream.clone(), 2.0), &[]).gave(0, &["+100.0%", "better"]);
    compare(&stream, &scaled(stream.clone(), 0.97), &[]).gave(0, &["-3.0%", "noise"]);
    compare(&stream, &scaled(stream.clone(), 0.5), &["--tolerance", "200%"]).gave(0, &["noise"]);
    // A GPU's memory is held closer than its copies are.
    let check = released("h100-check")["jobs"][0]["result"].take();
    compare(&check, &scaled(check.clone(), 0.9), &[]).gave(1, &["Of 10 figures, 8 fell behind"]);
    compare(&latency, &scaled(latency.clone(), 2.0), &[]).gave(1, &["4 KiB", "WORSE"]);
    compare(&latency, &scaled(latency.clone(), 0.5), &[]).gave(0, &["better"]);
}

#[test]
fn each_row_shows_the_tolerance_that_it_was_judged_by() {
    let mut old = released("cpu-stream");
    old["measurements"][0]["name"] = json!("pageable");
    let shown = compare(&old, &scaled(old.clone(), 0.65), &[]).gave(1, &["tolerance"]).out;
    for (name, ending) in [("pageable", ["60%", "noise"]), ("triad", ["25%", "WORSE"])] {
        let row = shown.lines().find(|line| line.trim_start().starts_with(name)).unwrap();
        assert!(Vec::from_iter(row.split_whitespace()).ends_with(&ending), "{shown}");
    }
}

#[test]
fn jobs_folders_and_powershells_files_open_too() {
    let folder = tempfile::tempdir().unwrap();
    let bench = "bench stream -o len=65536 -o rounds=4 --json --save".split(' ');
    let job = run(command().args(bench).arg(folder.path()), "").gave(0, &[]).out;
    let finished_at =
        serde_json::from_str::<Value>(&job).unwrap()["result"]["finished_at"].as_str().unwrap().to_owned();
    compare_paths(folder.path(), &folder.path().join("stream.json"), &[]).gave(0, &[&finished_at, "Of 5 figures"]);
    let utf16 = Vec::from_iter(format!("\u{feff}{job}\r\n").encode_utf16().flat_map(u16::to_le_bytes));
    compare_bytes(&utf16, job.as_bytes(), &[]).gave(0, &["Of 5 figures"]);

    let jobs = |results: &[Value]| json!({"jobs": Vec::from_iter(results.iter().map(|it| json!({"result": it})))});
    let old =
        jobs(&[released("cpu-stream"), released("cpu-latency"), released("cpu-check")["jobs"][0]["result"].take()]);
    compare(&old, &old, &[]).gave(0, &["stream", "latency", "skipped"]);
    compare(&old, &jobs(&[scaled(released("cpu-latency"), 3.0)]), &[]).gave(1, &["Only the old run has `stream`"]);
    compare(&old, &jobs(&[released("cpu-latency"), Value::Null]), &[]).gave(3, &["inconclusive: Only the old"]);
    compare(&old, &released("cpu-latency"), &[]).gave(0, &["latency"]);
    std::fs::write(folder.path().join("monday.json"), job).unwrap();
    assert!(compare_paths(folder.path(), folder.path(), &[]).gave(0, &[]).err.contains("monday.json is left out"));
}

#[test]
fn a_fleet_that_lost_a_node_or_gained_a_bad_one_is_no_success() {
    let node = |host: &str, verdict: &str| {
        let mut result = released("cpu-stream");
        (result["host"], result["verdict"]) = (json!(host), json!(verdict));
        json!({"result": result})
    };
    let old = json!({"jobs": [node("a", "pass"), node("b", "pass")]});
    compare(&old, &json!({"jobs": [node("b", "pass"), node("c", "pass"), node("a", "pass")]}), &[]).gave(0, &["c's"]);
    compare(&old, &json!({"jobs": [node("a", "pass"), node("c", "fail")]}), &[]).gave(1, &["c's", "it failed"]);
    let down = json!({"jobs": [node("a", "pass")], "nodes": [{"name": "a"}, {"name": "b", "error": "no answer"}]});
    assert_eq!(compare(&old, &down, &["--json"]).json(3)["gaps"][1]["detail"], "No new result from b: no answer");
    let crashed = json!({"benchmark": "stream", "result": null, "error": "SIGKILL"});
    compare(&old, &crashed, &[]).gave(4, &["stream: SIGKILL"]);
}

#[test]
fn what_cannot_be_compared_is_named() {
    let stream = released("cpu-stream");
    let changed = |field: &str, value: Value| {
        let mut result = stream.clone();
        result[field] = value;
        result
    };
    compare(&stream, &released("cpu-latency"), &[]).gave(4, &["`stream`", "`latency`"]);
    compare(&stream, &changed("backend", json!("cuda")), &[]).gave(4, &["host memory"]);
    compare(&stream, &changed("format", json!(2)), &[]).gave(4, &["new.json", "newer gpumem"]);
    compare(&json!({"steps": []}), &stream, &[]).gave(4, &["old.json", "no benchmark's result"]);
    compare(&json!({"result": null}), &stream, &[]).gave(4, &["old.json", "no finished result"]);
    compare_bytes(b"suite,backend\n", b"", &[]).gave(4, &["old.json", "not JSON"]);
    compare_paths("missing.json".as_ref(), "missing.json".as_ref(), &[]).gave(4, &["cannot read missing.json"]);
    compare(&stream, &changed("host", json!("\u{1b}[2J")), &[]).gave(0, &["\\u001b[2J", "not recorded"]);
}
