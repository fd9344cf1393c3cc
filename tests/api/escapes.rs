//! A JSON string means the same however it is escaped. .NET, for one, writes `+` as `\u002B`.

use serde_json::{Value, json};

use crate::support::reports::reads;
use crate::support::{Server, eventually};

/// With every character of every string escaped, names included.
fn escaped(value: &Value) -> String {
    let text = value.to_string();
    let escape = |inside: &str| inside.chars().map(|c| format!("\\u{:04X}", u32::from(c))).collect();
    let pieces =
        text.split('"').enumerate().map(|(index, piece)| if index % 2 == 1 { escape(piece) } else { piece.into() });
    pieces.collect::<Vec<String>>().join("\"")
}

#[test]
fn in_scenarios() {
    let server = Server::start();
    let scenario = json!({"guard_allocations": "false", "steps": [
        {"op": "alloc", "name": "a", "space": "managed", "dtype": "f32", "len": "4e+0"},
        {"op": "alloc", "name": "t", "space": "managed", "dtype": "ptr", "len": 1},
        {"op": "write", "to": "a", "fill": "1e+3"},
        {"op": "write", "to": "a+8", "values": ["-Infinity", "+2"]},
        {"op": "write", "to": "t", "values": ["a+4"]},
        {"op": "launch", "kernel": "scale", "buffer": "*t", "dtype": "f32", "len": 3, "factor": "2e+0", "block": "32"},
        {"op": "sync"},
        {"op": "read", "from": "a"},
    ]});
    let report = server.send("POST", "/scenarios", escaped(&scenario)).ok();
    assert_eq!(reads(&report), json!([[1000.0, 2000.0, "-Infinity", 4.0]]));
    assert_eq!(report["steps"][2]["text"], server.post("/scenarios", scenario).ok()["steps"][2]["text"]);
    let no_character = r#"{"steps": [{"op": "read", "from": "a\ud800"}]}"#;
    server.send("POST", "/scenarios", no_character).problem(422, "invalid_value", &["not a pointer"]);
}

#[test]
fn in_buffers_and_their_kernels() {
    let server = Server::start();
    let create = |request: Value| server.send("POST", "/buffers", escaped(&request)).id();
    assert_eq!(server.data(&create(json!({"data": ["-5", "+7"]}))), json!([-5, 7]));
    assert_eq!(
        server.data(&create(json!({"dtype": "f64", "data": [["-Infinity"], [" 1e+3"]]}))),
        json!(["-Infinity", 1000.0])
    );
    let long = create(json!({"dtype": "i32", "data": vec!["1e+3"; 20_000]}));
    assert_eq!(server.get(&format!("/buffers/{long}/stats")).ok()["sum"], 20_000_000);

    let id = create(json!({"dtype": "i32", "len": "2", "fill": "1e+1"}));
    let scale = json!({"buffer": id, "factor": "-2", "read": "true"});
    assert_eq!(server.send("POST", "/kernels/scale", escaped(&scale)).ok()["data"], json!([-20, -20]));
}

#[test]
fn in_the_options_of_a_benchmark() {
    let server = Server::start();
    let started = server.send("POST", "/benchmarks/memtest", escaped(&json!({"bytes": "1MiB", "seconds": "1e-1"})));
    let path = format!("/jobs/{}", started.expect(202)["id"].as_str().unwrap());
    eventually("the job is done", || server.get(&path).ok()["state"] == "done");
    let options = &server.get(&path).ok()["result"]["options"];
    assert_eq!((&options["bytes"], &options["seconds"]), (&json!(1 << 20), &json!(0.1)));
}
