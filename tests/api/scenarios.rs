//! The scenario language and its model, through small scenarios. Each is held to a GPU's run of it.

use serde_json::{Value, json};

use crate::support::reports::{column, reads};
use crate::support::{Client, Server, eventually, h100, require_gpu};

/// Steps written as `op field: value, field: value`, separated by `;`.
pub fn yaml(steps: &str) -> String {
    let step = |text: &str| {
        let (op, fields) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        format!("  - {{op: {op}, {fields}}}\n")
    };
    format!("steps:\n{}", steps.split(';').map(step).collect::<String>())
}

#[track_caller]
pub fn run(client: &Client, steps: &str) -> Value {
    h100::run(client, &yaml(steps))
}

pub fn predict(client: &Client, steps: &str) -> Value {
    client.send("POST", "/scenarios?predict=true", yaml(steps)).ok()
}

/// As in "leak@2 null_pointer@3".
pub fn blame(report: &Value) -> String {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .map(|finding| format!("{}@{}", finding["kind"].as_str().unwrap(), finding["step"]))
        .collect::<Vec<_>>()
        .join(" ")
}

pub const M: &str = "alloc name: m, space: managed, dtype: i32, len: 4";
pub const D: &str = "alloc name: d, space: device, dtype: i32, len: 4";
pub const H: &str = "alloc name: h, space: host, dtype: i32, len: 4";

/// Each with the kind of finding that it shows. Those in the manual itself have none.
pub fn examples() -> Vec<(Option<&'static str>, &'static str)> {
    let correct = include_str!("../../docs/scenarios.md").split("```yaml\n").skip(1);
    let broken = include_str!("../fixtures/findings.yaml").split("--- # ").skip(1);
    let correct = correct.map(|rest| (None, rest.split("```").next().unwrap()));
    correct.chain(broken.map(|text| text.split_once('\n').unwrap()).map(|(kind, steps)| (Some(kind), steps))).collect()
}

#[test]
fn every_example_shows_just_its_own_finding() {
    let server = Server::start();
    for (kind, example) in examples() {
        assert_eq!(column(&h100::run(&server, example), "findings", "kind"), Vec::from_iter(kind), "{example}");
    }
}

#[test]
fn correct_programs_have_no_findings_and_exact_values() {
    let server = Server::start();
    for (steps, expected) in [
        // Growing an array, and swapping two, re-point names on purpose.
        (
            format!(
                "{M}; write to: m, fill: 1; let name: old, value: m; {M}; write to: m, fill: 2; read from: old, len: 1"
            ),
            json!([[1]]),
        ),
        (
            format!(
                "{M}; write to: m, fill: 0; stream name: s; stream name: t; launch kernel: count, buffer: m, atomic: true, block: 8, stream: s; launch kernel: count, buffer: m, atomic: true, block: 8, stream: t; sync stream: default; read from: m, len: 1"
            ),
            json!([[16]]),
        ),
        (
            format!(
                "{M}; write to: m, fill: 7; let name: old, value: m; {M}; copy to: m, from: old; free pointer: old; read from: m"
            ),
            json!([[7, 7, 7, 7]]),
        ),
        (
            format!(
                "{H}; write to: h, fill: 1; let name: p, value: h; alloc name: p, space: device, dtype: i32, len: 4; copy to: p, from: h; launch kernel: scale, buffer: p, factor: 3; copy to: h, from: p; read from: h"
            ),
            json!([[3, 3, 3, 3]]),
        ),
        (
            format!(
                "{M}; stream name: s; launch kernel: iota, buffer: m, stream: s; launch kernel: multiply, buffer: m, by: m; sync; read from: m+8"
            ),
            json!([[4, 9]]),
        ),
        (
            format!(
                "{H}; register pointer: h; launch kernel: iota, buffer: h, start: 5, grid: 1, block: 3, loop: true; sync; unregister pointer: h; read from: h"
            ),
            json!([[5, 6, 7, 8]]),
        ),
        (
            format!(
                "{M}; memset to: m, value: -1; launch kernel: count, buffer: m, atomic: true, grid: 10, block: 100; sync; read from: m, len: 2"
            ),
            json!([[999, -1]]),
        ),
        (
            format!(
                "{M}; alloc name: t, space: pinned, dtype: ptr, len: 3; write to: t, values: [null, m+4, t]; launch kernel: fill, buffer: '*(t+8)', value: 2; sync; read from: t; read from: '*(t+8)+4'"
            ),
            json!([["null", "m+4", "t"], [2, 2]]),
        ),
        (
            format!(
                "{D}; {H}; write to: h, values: [1, 2]; copy to: d, from: h; copy to: h+8, from: d, len: 2; read from: h; free pointer: null"
            ),
            json!([[1, 2, 1, 2]]),
        ),
    ] {
        let report = run(&server, &steps);
        assert_eq!(
            (blame(&report).as_str(), reads(&report), &report["outcome"]),
            ("", expected, &json!("ok")),
            "{steps}"
        );
    }
}

#[test]
fn findings_blame_the_cause_and_leave_out_its_consequences() {
    let server = Server::start();
    for (steps, expected) in [
        (
            format!(
                "alloc name: d, space: device, dtype: i32, len: 99; {H}; write to: h, fill: 1; copy to: d, from: h, bytes: 3; launch kernel: scale, buffer: d, factor: 2"
            ),
            "short_copy@3",
        ),
        (
            format!(
                "{D}; {H}; launch kernel: fill, buffer: d, value: 1, block: 2000; copy to: h, from: d; read from: h"
            ),
            "invalid_launch@2",
        ),
        (
            format!(
                "{D}; {H}; launch kernel: fill, buffer: d, value: 1, grid: 1, block: 2; copy to: h, from: d; read from: h"
            ),
            "incomplete_launch@2",
        ),
        (
            format!(
                "{D}; {H}; write to: h, fill: 1; copy to: d, from: h, bytes: 4; launch kernel: scale, buffer: d, factor: 2"
            ),
            "short_copy@3",
        ),
        (
            format!(
                "{D}; {H}; register pointer: h; stream name: s; launch kernel: delay, ms: 2; launch kernel: iota, buffer: h; copy to: d, from: h, stream: s; sync; copy to: h, from: d; read from: h"
            ),
            "missing_sync@6",
        ),
        (format!("{D}; {H}; copy to: h, from: d; read from: h"), "uninitialized_read@2"),
        (format!("{D}; let name: e, value: d; {D}; let name: e; free pointer: d"), "leak@3"),
        (
            format!(
                "{D}; alloc name: t, space: host, dtype: ptr, len: 1; write to: t, values: [d]; let name: d; free pointer: t"
            ),
            "leak@4",
        ),
        (
            format!(
                "{M}; stream name: s, blocking: false; launch kernel: iota, buffer: m, stream: s; launch kernel: scale, buffer: m, factor: 2; sync; read from: m"
            ),
            "missing_sync@3",
        ),
        (
            format!(
                "{M}; launch kernel: iota, buffer: m; read from: m; read from: m; sync; free pointer: m; free pointer: m"
            ),
            "missing_sync@2 double_free@6",
        ),
    ] {
        assert_eq!(blame(&run(&server, &steps)), expected, "{steps}");
    }
}

#[test]
fn the_model_reinterprets_bytes_exactly_and_guesses_nothing() {
    let server = Server::start();
    let floats = "alloc name: f, space: managed, dtype: f32, len: 2";
    let report = run(
        &server,
        &format!(
            "{floats}; write to: f, values: [1, -2]; launch kernel: scale, buffer: f, dtype: u16, factor: 2; sync; read from: f+2, dtype: u8, len: 3; read from: f, dtype: i64"
        ),
    );
    assert_eq!(reads(&report), json!([[0, 127, 0], [i64::MIN + 0x7f00_0000]]));

    let early = predict(
        &server,
        &format!(
            "{M}; write to: m, fill: 1; launch kernel: write, buffer: m, index: 1, value: 9; read from: m, len: 2"
        ),
    );
    assert_eq!((&early["steps"][3]["values"], &early["steps"][3]["typical"]), (&json!([1, null]), &json!([1, 1])));
    let after_fault = predict(
        &server,
        &format!("launch kernel: write, buffer: null, dtype: i32, value: 1; sync; {M}; write to: m, fill: 1"),
    );
    assert_eq!((blame(&after_fault).as_str(), &after_fault["outcome"]), ("null_pointer@0", &json!("host_crash")));
    let payload = predict(
        &server,
        &format!(
            "{floats}; write to: f, fill: .inf; launch kernel: scale, buffer: f, factor: 0; sync; read from: f; read from: f, dtype: u32"
        ),
    );
    assert_eq!(reads(&payload), json!([["NaN", "NaN"], [null, null]]));
}

#[test]
fn a_gigabyte_and_ten_thousand_steps_cost_the_model_little() {
    let server = Server::start();
    let scales = "launch kernel: scale, buffer: d, factor: 1, addend: 1;".repeat(9_990);
    let steps = format!(
        "alloc name: d, space: device, dtype: i32, len: 268000000; {H}; launch kernel: iota, buffer: d; {scales} copy to: h, from: d+1000000000; read from: h, len: 1"
    );
    assert_eq!(reads(&predict(&server, &steps)), json!([[250_009_990]]));
}

#[test]
fn a_scenario_cannot_reach_the_runners_own_memory() {
    let server = Server::start();
    let table = "alloc name: t, space: managed, dtype: ptr, len: 1";
    for (steps, withheld) in [
        (format!("{H}; write to: h+1000000000, values: [1]"), 1),
        (format!("{H}; read from: h-100000000, len: 1"), 1),
        (format!("{M}; read from: m+4096, len: 1"), 1),
        (format!("{H}; {D}; copy to: d, from: h+100000000, bytes: 16"), 2),
        (format!("{table}; write to: t, dtype: u64, values: [93824992231424]; read from: '*t', dtype: u8, len: 8"), 2),
        (format!("{table}; memset to: t, value: 85; launch kernel: write, buffer: '*t', dtype: i32, value: 1"), 2),
        (
            format!(
                "{table}; {H}; write to: t, values: [h]; launch kernel: scale, buffer: t, dtype: u64, factor: 1, addend: 99999999; sync; read from: '*t', dtype: u8, len: 1"
            ),
            5,
        ),
        (
            format!(
                "{table}; {M}; write to: t, values: [m]; launch kernel: iota, buffer: '*t'; write to: t, dtype: u64, values: [4096]"
            ),
            4,
        ),
        (format!("{H}; free pointer: h; free pointer: h"), 2),
    ] {
        let report = run(&server, &steps);
        assert_eq!(report["steps"][withheld]["status"], "not_run", "{steps}\n{report}");
        assert!(report["steps"][withheld]["reason"].as_str().unwrap().contains("runner's own memory"));
        assert_ne!(blame(&report), "", "{steps}");
    }
}

#[test]
fn a_scenario_that_cannot_be_understood_is_refused_by_step_and_field() {
    let server = Server::start();
    for (steps, code, words) in [
        (format!("{M}; reed from: m"), "invalid_value", &["`steps[1].op`", "`read`"][..]),
        (format!("{M}; read form: m"), "invalid_value", &["`steps[1]`", "`from`"]),
        (format!("{M}; read from: n"), "invalid_value", &["`steps[1].from`", "`n`"]),
        (format!("{M}; read from: '4096'"), "invalid_value", &["`steps[1].from`", "not a pointer"]),
        (format!("{M}; write to: m, values: [1, 0.5]"), "invalid_value", &["`steps[1].values[1]`", "0.5"]),
        (format!("{M}; launch kernel: scale, buffer: m"), "invalid_value", &["`steps[1].factor`"]),
        (format!("{M}; launch kernel: iota, buffer: m, factor: 2"), "invalid_value", &["`steps[1].factor`", "start"]),
        (format!("{M}; sync stream: s"), "invalid_value", &["`steps[1].stream`"]),
        ("let name: p; read from: p".into(), "invalid_value", &["`steps[1].dtype`"]),
        ("sync;".repeat(10_000) + "sync", "over_limit", &["10001", "10000"]),
        ("alloc name: a, space: device, bytes: 1073741825".into(), "over_limit", &["`steps[0].bytes`", "1073741824"]),
        ("alloc name: a, space: managed, len: 18446744073709551615".into(), "over_limit", &["`steps[0].len`"]),
        ("alloc name: a, space: managed, bytes: 67108865".into(), "over_limit", &["managed"]),
        (format!("{M}; launch kernel: iota, buffer: m, grid: 2000000, block: 1024"), "over_limit", &["threads"]),
        (
            format!(
                "{M}; alloc name: h, space: host, dtype: ptr, len: 20000; alloc name: d, space: device, dtype: ptr, len: 20000; \
                write to: h, values: [{}]{}",
                "m,".repeat(20_000),
                "; copy to: d, from: h".repeat(1000)
            ),
            "over_limit",
            &["the model's work"],
        ),
        (
            "launch kernel: delay, ms: 3000; launch kernel: delay, ms: 3000".into(),
            "over_limit",
            &["`steps[1].ms`", "5000"],
        ),
    ] {
        server.send("POST", "/scenarios", yaml(&steps)).problem(422, code, words);
    }
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for (text, word) in [
        (format!("a0: &a0 [x]\n{doubling}"), "limit"),
        (format!("steps: {}", "[".repeat(100_000)), "YAML"),
        (yaml("read from: *a"), "quotes"),
        (r#"{"steps": [{"op": "sync"},]}"#.into(), "JSON"),
    ] {
        server.send("POST", "/scenarios", text).problem(400, "unreadable_request", &[word]);
    }
    server.send("POST", "/scenarios", vec![b' '; 5 << 20]).problem(413, "body_too_large", &["4194304"]);
}

#[test]
#[cfg_attr(not(has_gpu), ignore = "needs a GPU: set GPUMEM_TEST_BACKEND=cuda")]
fn a_runner_ends_at_its_deadline_and_with_its_server() {
    require_gpu();
    let server = Server::with(&["--scenario-timeout", "0.3"]);
    let late = server.send("POST", "/scenarios", yaml("launch kernel: delay, ms: 2000; sync; sync")).ok();
    assert_eq!(
        (&late["outcome"], column(&late, "steps", "status")),
        (&json!("timeout"), vec![json!("ok"), json!("SIGKILL"), json!("not_run")])
    );

    let mut spare = Vec::new();
    eventually("a new spare stands by", || {
        spare = server.children();
        spare.len() == 1 && server.get("/device").ok()["memory"]["used_bytes"] == 0
    });
    crate::support::kill(spare[0]);
    assert_eq!(reads(&run(&server, &format!("{M}; write to: m, fill: 2; read from: m, len: 1"))), json!([[2]]));

    eventually("a spare stands by", || !server.children().is_empty());
    let orphans = server.children();
    crate::support::kill(server.pid());
    eventually("the runners die with the server", || !orphans.iter().any(|&pid| crate::support::is_running(pid)));
}
