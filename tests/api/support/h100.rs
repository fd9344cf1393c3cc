//! Holds the model to a GPU on every machine: to the live one where there is one, and else to a recording of an H100.
//!
//! With `GPUMEM_TEST_RECORD=FILE`, a run on a GPU appends what it observes to that file.

use std::collections::HashMap;
use std::io::Write;
use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use super::reports::{Typical, digest, disagreement, typical};
use super::{Client, on_gpu};

/// By the digest of the scenario's text.
static RECORDED: LazyLock<HashMap<String, Value>> = LazyLock::new(|| {
    let runs = include_str!("../../fixtures/h100-runs.jsonl").lines().map(|line| line.parse::<Value>().unwrap());
    runs.map(|run| (run["scenario"].as_str().unwrap().to_owned(), run)).collect()
});

/// A typical value rests on a race, which a driver that is busy with other tests can turn.
const TRIES_FOR_TYPICAL_VALUES: usize = 4;

/// Runs a scenario on the back end under test. Its predicted statuses, values and typical values must be a GPU's.
#[track_caller]
pub fn run(client: &Client, scenario: &str) -> Value {
    let mut report = client.send("POST", "/scenarios", scenario).ok();
    let predicted = client.send("POST", "/scenarios?predict=true", scenario).ok();
    for _ in 1..TRIES_FOR_TYPICAL_VALUES {
        if !differs_only_in_typical_values(&predicted, &report) {
            break;
        }
        report = client.send("POST", "/scenarios", scenario).ok();
    }
    let observed = observation(scenario, on_gpu().then_some(&report), &predicted);
    assert_eq!(report["matches_model"].as_bool(), on_gpu().then_some(true), "{scenario}\n{report}");
    assert_eq!(disagreement(&predicted, &observed), None, "{scenario}");
    let Typical { held, claimed } = typical(&predicted, &observed);
    assert_eq!(held, claimed, "not every typical value was seen:\n{scenario}\n{predicted}\n{observed}");
    report
}

/// What CUDA promises gets no second try.
fn differs_only_in_typical_values(predicted: &Value, report: &Value) -> bool {
    let Typical { held, claimed } = typical(predicted, report);
    report["matches_model"] == true && disagreement(predicted, report).is_none() && held < claimed
}

/// `live`, or with no GPU the recording. That keeps a sample of each long read, and has null for the other values.
#[track_caller]
pub fn observation(scenario: &str, live: Option<&Value>, predicted: &Value) -> Value {
    if let Some(live) = live {
        record(scenario, live);
        return live.clone();
    }
    let Some(run) = RECORDED.get(&digest(scenario)) else {
        panic!("no H100 run of this scenario is recorded; see docs/development.md\n{scenario}")
    };
    let step = |index: usize| {
        let mut values = Vec::new();
        for (at, value) in
            (0..).filter(is_sampled).zip(run["values"][index.to_string()].as_array().into_iter().flatten())
        {
            values.resize(at, Value::Null);
            values.push(value.clone());
        }
        json!({"status": run["statuses"].get(index.to_string()).unwrap_or(&json!("ok")), "values": values})
    };
    json!({"steps": (0..predicted["steps"].as_array().unwrap().len()).map(step).collect::<Value>()})
}

fn is_sampled(index: &usize) -> bool {
    *index < 10 || index.is_multiple_of(32)
}

fn record(scenario: &str, report: &Value) {
    let Some(path) = std::env::var_os("GPUMEM_TEST_RECORD") else { return };
    let (mut statuses, mut values) = (Map::new(), Map::new());
    for (index, step) in report["steps"].as_array().unwrap().iter().enumerate() {
        if step["status"] != "ok" {
            statuses.insert(index.to_string(), step["status"].clone());
        }
        if let Some(read) = step["values"].as_array() {
            let sample = read.iter().enumerate().filter(|(at, _)| is_sampled(at)).map(|(_, value)| value.clone());
            values.insert(index.to_string(), sample.collect());
        }
    }
    let line = format!("{}\n", json!({"scenario": digest(scenario), "statuses": statuses, "values": values}));
    std::fs::File::options().create(true).append(true).open(path).unwrap().write_all(line.as_bytes()).unwrap();
}
