//! What programs and scenarios have in common, since one device lies under both.

use serde_json::{Value, json};

use crate::cli_programs::start;
use crate::source;
use crate::support::Server;
use crate::support::reports::column;

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_program_is_judged_by_what_its_run_shows() {
    let server = start();
    for (case, findings, checked) in [
        ("numbers", json!([["warning", "type_mismatch", 19]]), "all"),
        ("bits", json!([]), "all"),
        ("converted", json!([]), "all"),
        ("heap", json!([["error", "uninitialized_read", 8]]), "part"),
        ("flag", json!([]), "part"),
    ] {
        let request = json!({"source": include_str!("../fixtures/device.cu"), "args": [case]});
        let report = server.post("/programs?predict=true", request).ok();
        let found = report["findings"].as_array().unwrap().iter();
        let found = Value::from_iter(found.map(|it| json!([it["severity"], it["kind"], it["line"]])));
        assert_eq!((found, &report["checked"]), (findings, &json!(checked)), "{case}: {}", report["notes"]);
    }
}

#[test]
fn a_memset_is_bytewise_unless_its_value_is_a_pattern() {
    let server = Server::start();
    for (value, findings) in [(0, 0), (1, 1), (0x3f, 0), (100, 1), (0xcd, 0), (-1, 0), (300, 1)] {
        let steps = json!([
            {"op": "alloc", "name": "a", "space": "device", "dtype": "i32", "len": 4},
            {"op": "memset", "to": "a", "value": value},
        ]);
        let report = server.post("/scenarios?predict=true", json!({"steps": steps})).ok();
        assert_eq!(column(&report, "findings", "kind"), vec![json!("memset_is_bytewise"); findings], "{value}");
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn scattered_stores_keep_the_recipes_between_them() {
    let scenario = json!({
        "source": "__global__ void negate(int *a) { a[threadIdx.x * 3000] *= -1; }",
        "steps": [
            {"op": "alloc", "name": "a", "space": "managed", "dtype": "i32", "len": 300_000},
            {"op": "launch", "kernel": "iota", "buffer": "a"},
            {"op": "launch", "kernel": "scale", "buffer": "a", "factor": 2},
            {"op": "launch", "kernel": "negate", "args": ["a"], "grid": 1, "block": 100},
            {"op": "sync"},
            {"op": "read", "from": format!("a+{}", 4 * 296_999), "len": 3},
            {"op": "read", "from": format!("a+{}", 4 * 295_500), "len": 1},
        ],
    });
    let report = source::server(&[]).post("/scenarios?predict=true", scenario).ok();
    assert_eq!(column(&report, "steps", "values")[5..], [json!([593_998, -594_000, 594_002]), json!([591_000])]);
}
