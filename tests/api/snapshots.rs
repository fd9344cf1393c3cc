//! Holds the model's reports still. After a change that is meant to alter them, run this with
//! `GPUMEM_TEST_UPDATE=1`, and read the fixture's diff.

use std::fmt::Write;

use serde_json::Value;

use crate::support::reports::digest;
use crate::support::{Server, command};
use crate::{experiments, random_scenarios, scenarios};

const RANDOM_SCENARIOS: u64 = 400;
const PREDICTED_FIELDS: [&str; 7] = ["status", "reason", "values", "typical", "may_also_be", "undefined", "uncertain"];

/// Every step that is more than a plain `ok`, and every finding, one to a line.
fn in_full(report: &Value) -> String {
    let mut text = format!("  outcome {}\n", report["outcome"]);
    for (index, step) in report["steps"].as_array().unwrap().iter().enumerate() {
        let given = PREDICTED_FIELDS.iter().filter(|field| !step[field].is_null() && step[field] != "ok");
        let fields: String = given.map(|field| format!(" {field}={}", step[field])).collect();
        if !fields.is_empty() {
            writeln!(text, "  step {index}{fields}").unwrap();
        }
    }
    for finding in report["findings"].as_array().unwrap() {
        let [severity, kind, message, fix] =
            ["severity", "kind", "message", "fix"].map(|it| finding[it].as_str().unwrap());
        writeln!(text, "  {severity}[{kind}] at {}: {message}\n    fix: {fix}", finding["step"]).unwrap();
    }
    text
}

#[test]
fn predictions_are_as_recorded() {
    // A GPU's attributes would change them.
    let server = Server::spawn(command().env("GPUMEM_BACKEND", "cpu"));
    let mut text = String::new();
    for name in experiments::names(&server) {
        let both = server.send("POST", &format!("/experiments/{name}/run"), "").ok();
        for half in ["broken", "fixed"] {
            write!(text, "experiment {name}, {half}\n{}", in_full(&both[half])).unwrap();
        }
    }
    for (kind, example) in scenarios::examples() {
        let report = server.send("POST", "/scenarios", example).ok();
        write!(text, "example of {}\n{}", kind.unwrap_or("a correct scenario"), in_full(&report)).unwrap();
    }
    for seed in 0..RANDOM_SCENARIOS {
        let report = server.post("/scenarios", random_scenarios::scenario(seed)).ok();
        writeln!(text, "seed {seed}: {} {}", digest(&in_full(&report)), scenarios::blame(&report)).unwrap();
    }

    if std::env::var_os("GPUMEM_TEST_UPDATE").is_some() {
        std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/predictions.txt"), &text).unwrap();
    }
    let recorded = include_str!("../fixtures/predictions.txt");
    let first_difference = text.lines().zip(recorded.lines()).find(|(now, then)| now != then);
    assert_eq!((first_difference, text.lines().count()), (None, recorded.lines().count()));
}
