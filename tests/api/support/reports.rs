//! Reading scenario reports, and holding an observed one against a predicted one without the server's help.

use serde_json::Value;
use sha2::{Digest, Sha256};

pub fn column(report: &Value, list: &str, field: &str) -> Vec<Value> {
    report[list].as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// The values of each `read` that ran.
pub fn reads(report: &Value) -> Value {
    column(report, "steps", "values").into_iter().filter(Value::is_array).collect()
}

/// Short, and the same on every machine.
pub fn digest(text: &str) -> String {
    Sha256::digest(text)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The first status or value in `observed` that `predicted` rules out.
pub fn disagreement(predicted: &Value, observed: &Value) -> Option<String> {
    let steps = |report: &Value| report["steps"].as_array().unwrap().clone();
    assert_eq!(column(predicted, "steps", "op"), column(observed, "steps", "op"));
    let claimed = steps(predicted).into_iter().take_while(|step| step["undefined"] != true);
    claimed.zip(steps(observed)).enumerate().find_map(|(index, (model, seen))| {
        let is_allowed = model["may_also_be"].as_array().is_some_and(|others| others.contains(&seen["status"]));
        let values = model["values"].as_array().into_iter().flatten().enumerate();
        let wrong = values
            .filter(|_| seen["status"] == "ok")
            .find(|(at, value)| !value.is_null() && **value != seen["values"][at]);
        match wrong {
            _ if model["status"] != seen["status"] && !is_allowed => {
                Some(format!("step {index}: {}, not {}", seen["status"], model["status"]))
            }
            Some((at, value)) => Some(format!("step {index}, element {at}: {}, not {value}", seen["values"][at])),
            None => None,
        }
    })
}
