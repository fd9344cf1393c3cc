//! Which calls wait. Each is made while a slow kernel has yet to set a flag, and the host then reads that flag.

use serde_json::{Value, json};

use crate::scenarios::{blame, predict, run};
use crate::support::reports::{column, reads};
use crate::support::{Server, eventually, on_gpu};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Waits {
    Yes,
    /// Drivers do, but CUDA does not promise it.
    Usually,
    No,
}
use Waits::*;

const SPACES: [&str; 5] = ["host", "registered", "pinned", "device", "managed"];

/// Two blocks of 128 KiB in each space, as in `device` and `device2`, and three streams.
fn setup() -> String {
    let mut steps = "stream name: blocking; stream name: apart, blocking: false".to_owned();
    for name in SPACES.iter().flat_map(|space| [space.to_string(), format!("{space}2")]) {
        let space = name.trim_end_matches('2').replace("registered", "host");
        steps += &format!("; alloc name: {name}, space: {space}, dtype: u8, len: 131072");
        steps += &match space.as_str() {
            "device" => format!("; memset to: {name}, value: 0"),
            _ => format!("; write to: {name}, fill: 0"),
        };
        if name.starts_with("registered") {
            steps += &format!("; register pointer: {name}");
        }
    }
    steps + "; alloc name: flag, space: pinned, dtype: i32, len: 1; sync"
}

/// Each row is the stream of the slow kernel, a call, and whether it waits for that kernel.
#[track_caller]
fn check(rows: &[(&str, String, Waits)]) {
    let server = Server::start();
    let row = |(stream, call, _): &(&str, String, Waits)| {
        format!(
            "; write to: flag, fill: 0; launch kernel: delay, ms: 30, stream: {stream}; launch kernel: fill, buffer: flag, value: 1, stream: {stream}; {call}; read from: flag; sync"
        )
    };
    let steps = setup() + &rows.iter().map(row).collect::<String>();
    run(&server, &steps);

    let predicted = predict(&server, &steps);
    let steps = predicted["steps"].as_array().unwrap().iter().enumerate();
    let findings = predicted["findings"].as_array().unwrap();
    let flags: Vec<(usize, &Value)> = steps.filter(|(_, step)| step["op"] == "read").collect();
    assert_eq!((flags.len(), findings.len()), (rows.len(), rows.iter().filter(|row| row.2 != Yes).count()));
    for ((index, read), (_, call, waits)) in flags.into_iter().zip(rows) {
        let severity = findings.iter().find(|it| it["step"] == index).map(|it| it["severity"].as_str().unwrap());
        let expected = match waits {
            Yes => (json!([1]), Value::Null, None),
            Usually => (json!([1]), Value::Null, Some("warning")),
            No => (json!([null]), json!([0]), Some("error")),
        };
        assert_eq!((read["values"].clone(), read["typical"].clone(), severity), expected, "{call}");
    }
}

/// A row for each source, and a column for each destination, both in the order of `SPACES`.
fn copies(table: [[Waits; 5]; 5], stream: &'static str, fields: &str) -> Vec<(&'static str, String, Waits)> {
    let mut rows = Vec::new();
    for (from, waits) in SPACES.iter().zip(table) {
        for (to, waits) in SPACES.iter().zip(waits) {
            rows.extend(
                [16, 131072].map(|len| (stream, format!("copy to: {to}2, from: {from}, len: {len}{fields}"), waits)),
            );
        }
    }
    rows
}

#[test]
fn a_plain_copy_waits_unless_it_stays_on_the_device() {
    let mut table = [[Yes; 5]; 5];
    table[3][3] = No;
    check(&copies(table, "default", ""));
}

#[test]
fn an_async_copy_waits_only_within_the_host_or_into_pageable_memory() {
    let (from_host, from_device) = ([Yes, Yes, Yes, No, No], [Usually, No, No, No, No]);
    check(&copies([from_host, from_host, from_host, from_device, from_device], "apart", ", stream: apart"));
}

#[test]
fn the_other_calls_wait_as_the_manual_says() {
    let rows = [
        ("blocking", "sync stream: default", Yes),
        ("apart", "sync stream: default", No),
        ("default", "sync stream: blocking", No),
        ("apart", "sync stream: apart", Yes),
        ("apart", "sync", Yes),
        ("blocking", "copy to: host, from: device", Yes),
        ("apart", "copy to: host, from: device", No),
        ("default", "memset to: pinned, value: 0", Yes),
        ("default", "memset to: registered, value: 0", Yes),
        ("default", "memset to: managed, value: 0", Usually),
        ("default", "memset to: device, value: 0", No),
        ("default", "bind symbol: multiplier, value: device", Yes),
        ("default", "prefetch pointer: managed", No),
        ("apart", "alloc name: object, space: heap, bytes: 4", Yes),
        ("apart", "free pointer: object", Yes),
        ("apart", "free pointer: device", Usually),
        ("apart", "free pointer: pinned", Usually),
        ("apart", "free pointer: managed", Usually),
        ("apart", "free pointer: host", No),
        ("apart", "free pointer: null", No),
        ("apart", "unregister pointer: registered", Usually),
        ("apart", "register pointer: registered", No),
    ];
    check(&rows.map(|(stream, call, waits)| (stream, call.to_owned(), waits)));
}

#[test]
fn a_pageable_upload_has_usually_arrived_only_if_it_is_small_whatever_it_holds() {
    let server = Server::start();
    for (dtype, value) in [("u64", json!(7)), ("ptr", json!("d"))] {
        for (len, severity, seen) in [(4, "warning", &value), (8192, "warning", &value), (8193, "error", &Value::Null)]
        {
            let array =
                |name: &str, space: &str| format!("alloc name: {name}, space: {space}, dtype: {dtype}, len: {len}");
            let steps = format!(
                "{}; {}; {}; stream name: s, blocking: false; write to: h, fill: {value}; copy to: d, from: h; launch kernel: copy, buffer: out, from: d, stream: s; sync; read from: out, len: 1",
                array("h", "host"),
                array("d", "device"),
                array("out", "pinned")
            );
            let report = run(&server, &steps);
            assert_eq!(
                (blame(&report), column(&report, "findings", "severity")),
                ("missing_sync@6".into(), vec![json!(severity)])
            );
            let predicted = predict(&server, &steps);
            assert_eq!(reads(&predicted), json!([[null]]), "{steps}");
            assert_eq!(&predicted["steps"][8]["typical"][0], seen, "{steps}");
            if on_gpu() && !seen.is_null() {
                eventually("a small upload arrives first", || reads(&run(&server, &steps)) == json!([[seen]]));
            }
        }
    }
}

#[test]
fn a_kernel_may_overtake_a_bind_that_nothing_waited_for_and_later_steps_still_run() {
    let server = Server::start();
    let multiply = "launch kernel: multiply, buffer: m, symbol: multiplier, stream: s; sync";
    let steps = |wait: &str| {
        format!(
            "alloc name: m, space: managed, dtype: i32, len: 1; alloc name: by, space: managed, dtype: i32, len: 1; \
             write to: m, fill: 1; write to: by, fill: 3; stream name: s, blocking: false; \
             bind symbol: multiplier, value: by; {wait}; {multiply}; {multiply}; read from: m"
        )
    };
    let read = |report: &Value| report["steps"][11].clone();
    let waited = read(&predict(&server, &steps("sync")));
    assert_eq!((&waited["values"], &waited["uncertain"]), (&json!([9]), &Value::Null));

    let hasty = predict(&server, &steps("read from: by"));
    assert_eq!((&read(&hasty)["values"], &read(&hasty)["typical"]), (&json!([null]), &json!([9])), "{hasty}");
    assert!(read(&hasty)["uncertain"].as_str().unwrap().contains("step 7"), "{hasty}");
    let is_uncertain = |step: usize| hasty["steps"][step]["uncertain"].is_string();
    assert_eq!((is_uncertain(6), is_uncertain(7)), (false, true), "the launch itself may fault: {hasty}");
    let message = hasty["findings"][0]["message"].as_str().unwrap();
    assert!(message.contains("because step 5 uploads little"), "{message}");
}

#[test]
fn a_small_upload_has_arrived_once_a_later_call_has_usually_waited_for_it() {
    let server = Server::start();
    for (call, waits) in [
        ("free pointer: device2", true),
        ("free pointer: pinned2", true),
        ("unregister pointer: registered", true),
        ("memset to: managed, value: 0", true),
        ("copy to: host2, from: device2, stream: blocking", true),
        ("copy to: host2, from: device2, stream: apart", false),
        ("memset to: device2, value: 0", false),
        ("free pointer: host2", false),
    ] {
        let steps = format!(
            "{}; write to: host, fill: 7; copy to: device, from: host, len: 16; {call}; \
             launch kernel: copy, buffer: pinned, from: device, len: 16, stream: apart; sync; read from: pinned, len: 1",
            setup()
        );
        run(&server, &steps);
        let predicted = predict(&server, &steps);
        assert_eq!(reads(&predicted), json!([[waits.then_some(7)]]), "{call}");
        assert_eq!(column(&predicted, "findings", "severity"), ["warning"], "{call}");
    }
}

#[test]
fn memory_may_be_freed_while_kernels_use_it_unless_the_host_owns_it() {
    let server = Server::start();
    let launch = "alloc name: d, space: device, dtype: i32, len: 4; alloc name: h, space: host, dtype: i32, len: 4; register pointer: h; launch kernel: iota, buffer: d; launch kernel: iota, buffer: h";
    for (steps, severities) in [
        ("free pointer: d", &[][..]),
        ("sync; unregister pointer: h; free pointer: h; free pointer: d", &[]),
        ("free pointer: d; sync; read from: h", &[]),
        ("unregister pointer: h", &["warning"]),
        ("free pointer: d; free pointer: h", &["warning"]),
        ("free pointer: h", &["error"]),
    ] {
        assert_eq!(column(&run(&server, &format!("{launch}; {steps}")), "findings", "severity"), severities, "{steps}");
    }
}
