//! What a report's steps quote of the scenario: their text, line, note and fields.

use serde_json::{Value, json};

use crate::support::reports::column;
use crate::support::{Client, Server};

fn predict(client: &Client, text: impl AsRef<[u8]>) -> Value {
    client.send("POST", "/scenarios?predict=true", text.as_ref()).ok()
}

const JSON: &str = r#"{"title": "größer\n大", "steps": [
  {"op": "alloc", "name": "a", "space": "host", "dtype": "f32", "len": 2},

  {
    "op": "write", "to": "a",
    "values": [NaN,
               -Infinity]
  }, {"op": "sync"},
  {"op": "sync"}]}"#;

const YAML: &str = "# größer 大
title: |
  two
  lines
steps:
  - {op: alloc, name: a, space: host, dtype: f32, len: 2}

  - op: write
    to: a
    values:
      - 1
      - .nan
  - &again {op: read, from: a}
  # A comment.
  - *again
  - <<: *again
    len: 1
  - {op: sync}";

#[test]
fn lines_are_the_files_own_however_it_was_saved() {
    let server = Server::start();
    for (text, lines) in [(JSON, &[2, 4, 8, 9][..]), (YAML, &[6, 8, 13, 15, 16, 18])] {
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let saved = [text.into(), text.replace('\n', "\r\n"), text.replace('\n', "\r"), format!("\u{feff}{text}")];
        for bytes in saved.map(String::into_bytes).into_iter().chain([utf16]) {
            assert_eq!(column(&predict(&server, &bytes), "steps", "line"), lines, "{}", bytes.escape_ascii());
        }
    }
}

#[test]
fn a_refusal_gives_an_editor_the_line_at_fault() {
    let server = Server::start();
    for (text, line) in [
        (YAML.replace("to: a", "to: b"), json!(8)),
        (JSON.replace(r#""to": "a""#, r#""to": "b""#), json!(4)),
        (YAML.replace("title", "titel"), json!(2)),
        (YAML.replace("len: 2}", "len: 2]"), json!(6)),
        (JSON.replace("2},", "2}"), json!(4)),
        ("title: x".into(), Value::Null),
    ] {
        let problem = |path| serde_json::from_str::<Value>(&server.send("POST", path, &*text).text()).unwrap();
        assert_eq!(problem("/scenarios?state=true")["line"], line, "{text}");
        assert_eq!(problem("/scenarios").get("line"), None);
    }
}

#[test]
fn a_step_is_quoted_on_one_line_as_it_was_written() {
    let server = Server::start();
    let steps = &predict(&server, JSON)["steps"];
    assert_eq!(steps[1]["text"], r#"{op: write, to: a, values: ["NaN", "-Infinity"]}"#);
    assert_eq!(predict(&server, YAML)["steps"][3]["text"], "{op: read, from: a}");

    let step =
        &server.send("POST", "/experiments/managed-is-a-new-allocation/run?state=true", "").ok()["broken"]["steps"][3];
    assert_eq!((step.get("line"), &step["note"]), (None, &json!("Meant to share the number with the GPU.")));
    assert_eq!(step["fields"], json!({"name": "pointer", "space": "managed", "dtype": "i32", "len": "1"}));
}

#[test]
fn quotes_stay_short_at_the_limits() {
    let server = Server::start();
    let long = json!({"steps": [
        {"op": "alloc", "name": "a", "space": "host", "dtype": "u8", "len": 50_000, "note": "é".repeat(1 << 20)},
        {"op": "write", "to": "a", "values": vec![1; 50_000]},
    ]});
    let report = predict(&server, long.to_string());
    assert_eq!(report["steps"][0]["note"], "é".repeat(1000) + "…");
    assert!(column(&report, "steps", "text").iter().all(|text| text.as_str().unwrap().chars().count() < 160));

    let many = format!("steps:\n- &s {{op: let, name: a}}\n{}", "\n- *s\n".repeat(9_999));
    let last = &predict(&server, many)["steps"][9_999];
    assert_eq!((&last["line"], &last["text"]), (&json!(20_000), &json!("{op: let, name: a}")));
}
