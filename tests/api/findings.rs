//! Where one finding ends and another begins, and what the model says when it cannot be sure.

use serde_json::{Value, json};

use crate::scenarios::{D, H, M, blame, predict, run};
use crate::support::reports::{column, reads};
use crate::support::{Server, require_gpu};

#[test]
fn a_short_copy_is_a_mistake_only_when_the_rest_is_needed() {
    let server = Server::start();
    let start = format!("{D}; {H}; write to: h, values: [1, 2, 3, 4]; launch kernel: fill, buffer: d, value: 9");
    let scale = "launch kernel: scale, buffer: d, factor: 2";
    for (steps, expected) in [
        (format!("copy to: d, from: h, bytes: 4; copy to: d+4, from: h+4, bytes: 12; {scale}"), ""),
        (format!("copy to: d+4, from: h+4, bytes: 12; copy to: d, from: h, bytes: 4; {scale}"), ""),
        ("copy to: h, from: d, bytes: 4; read from: h, len: 1".into(), ""),
        ("copy to: h, from: d, bytes: 4; write to: h+4, fill: 0; read from: h".into(), ""),
        ("memset to: d, value: 0, bytes: 4; launch kernel: count, buffer: d, atomic: true".into(), ""),
        // The rest is there already, so this updates one element.
        (format!("copy to: d, from: h; write to: h, values: [5]; copy to: d, from: h, bytes: 4; {scale}"), ""),
        ("copy to: h, from: d, bytes: 4; read from: h".into(), "short_copy@4"),
        ("copy to: h, from: d, bytes: 4; read from: h+12; read from: h".into(), "short_copy@4"),
        (format!("copy to: d, from: h, bytes: 4; copy to: d+4, from: h+4, bytes: 8; {scale}"), "short_copy@4"),
        (format!("memset to: d, value: 0, bytes: 4; {scale}"), "short_copy@4"),
        ("copy to: d, from: h, bytes: 4; copy to: h, from: d; read from: h".into(), "short_copy@4"),
    ] {
        assert_eq!(blame(&run(&server, &format!("{start}; {steps}"))), expected, "{steps}");
    }
}

#[test]
fn an_array_may_be_set_in_two_parts_in_either_order() {
    let server = Server::start();
    let (start, scale) = (format!("{D}; {H}; write to: h, fill: 1"), "launch kernel: scale, buffer: d, factor: 2");
    for first in ["memset to: d, value: 0, bytes: 4", "copy to: d, from: h, bytes: 4"] {
        for rest in ["memset to: d+4, value: 0, bytes: 12", "launch kernel: iota, buffer: d+4"] {
            for steps in [format!("{first}; {rest}"), format!("{rest}; {first}")] {
                assert_eq!(blame(&predict(&server, &format!("{start}; {steps}; {scale}"))), "", "{steps}");
            }
        }
    }
    let leaves_a_gap = format!("{start}; memset to: d+4, value: 0, bytes: 8; copy to: d, from: h, bytes: 4; {scale}");
    assert_eq!(blame(&predict(&server, &leaves_a_gap)), "short_copy@4");
}

#[test]
fn what_may_be_meant_is_no_error() {
    let server = Server::start();
    let temporary = "alloc name: t, space: managed, dtype: i32, len: 4; let name: a, value: t; write to: t, fill: 1; alloc name: t, space: device, dtype: i32, len: 4";
    let local = "alloc name: c, space: host, dtype: i32, len: 1; let name: p, value: c; write to: p, fill: 123; alloc name: p, space: managed, dtype: i32, len: 1";
    for (steps, expected) in [
        (format!("{M}; write to: m, fill: 5; memset to: m, value: 0, bytes: 4; sync; read from: m"), &["warning"][..]),
        (format!("{M}; memset to: m, value: 0, bytes: 4; sync; read from: m"), &["error"]),
        (format!("{temporary}; let name: b, value: t; launch kernel: iota, buffer: b; sync; read from: a"), &[]),
        (format!("{local}; launch kernel: write, buffer: p, value: 5; sync; read from: c; read from: p"), &["error"]),
        (
            format!(
                "{D}; {H}; stream name: s; launch kernel: iota, buffer: d, stream: s; copy to: h, from: d, stream: s; copy to: d, from: h, stream: s"
            ),
            &[],
        ),
        (
            "alloc name: a, space: device, dtype: i32, len: 0; launch kernel: write, buffer: a, value: 1".into(),
            &["warning", "error"],
        ),
    ] {
        assert_eq!(column(&predict(&server, &steps), "findings", "severity"), expected, "{steps}");
    }
}

#[test]
fn a_warning_hides_no_later_error() {
    let server = Server::start();
    for (steps, expected) in [
        (
            format!(
                "{H}; write to: h, fill: 1; read from: h, dtype: u8; read from: h, dtype: f32; read from: h, dtype: f32"
            ),
            &["warning", "error"][..],
        ),
        (format!("{H}; write to: h, fill: 1; read from: h, dtype: f32; read from: h, dtype: u8"), &["error"]),
        (
            format!(
                "{D}; {H}; register pointer: h; stream name: s; launch kernel: iota, buffer: h; copy to: d, from: h, stream: s; read from: h"
            ),
            &["warning", "error"],
        ),
    ] {
        assert_eq!(column(&run(&server, &steps), "findings", "severity"), expected, "{steps}");
    }
}

#[test]
fn a_freed_block_is_inherited_once() {
    let server = Server::start();
    let block = |name: &str| format!("alloc name: {name}, space: device, dtype: i32, len: 4");
    let look = |name: &str| format!("copy to: h, from: {name}; read from: h, len: 1");
    let [keep, old, older, a, b] = ["keep", "old", "older", "a", "b"].map(block);
    let start = format!(
        "{H}; {keep}; {old}; {older}; launch kernel: fill, buffer: old, value: 7; launch kernel: fill, buffer: older, value: 8"
    );
    for (frees, expected) in
        [("free pointer: old", json!([[7], null])), ("free pointer: older; free pointer: old", json!([null, null]))]
    {
        let steps = format!("{start}; {frees}; {a}; {b}; {}; {}", look("a"), look("b"));
        run(&server, &steps);
        let predicted = predict(&server, &steps);
        let reads = predicted["steps"].as_array().unwrap().iter().filter(|step| step["op"] == "read");
        assert_eq!(reads.map(|step| step["typical"].clone()).collect::<Value>(), expected, "{frees}");
    }
}

const NEARLY_ALL_THE_HEAP: &str = "alloc name: a, space: heap, bytes: 7000000";

#[test]
fn only_a_mistake_makes_later_steps_undefined() {
    let server = Server::start();
    let innocent = predict(&server, &format!("{NEARLY_ALL_THE_HEAP}; {M}"));
    assert_eq!((blame(&innocent).as_str(), &innocent["steps"][1]["undefined"]), ("", &Value::Null));
    assert!(innocent["steps"][1]["uncertain"].as_str().unwrap().contains("device heap"));

    let guilty = predict(&server, &format!("{NEARLY_ALL_THE_HEAP}; memset to: a, value: 0; {M}"));
    assert_eq!(column(&guilty, "steps", "undefined"), [Value::Null, Value::Null, json!(true)]);

    // A null pointer is still a pointer there.
    let later = predict(
        &server,
        &format!("{NEARLY_ALL_THE_HEAP}; {D}; launch kernel: multiply, buffer: d, symbol: multiplier"),
    );
    assert_eq!(blame(&later), "");
}

#[test]
#[cfg_attr(not(has_gpu), ignore = "needs a GPU: set GPUMEM_TEST_BACKEND=cuda")]
fn an_observed_report_says_where_comparison_stopped() {
    require_gpu();
    let server = Server::start();
    let whole = run(&server, &format!("{M}; write to: m, fill: 1; read from: m, len: 1"));
    assert_eq!((&whole["compared_steps"], &whole["notes"], reads(&whole)), (&json!(3), &Value::Null, json!([[1]])));
    let part = run(&server, &format!("{NEARLY_ALL_THE_HEAP}; {M}; sync"));
    assert_eq!(part["compared_steps"], 1);
    assert!(part["notes"][0].as_str().unwrap().starts_with("From step 1 on, the run was not held against the model"));
}
