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
    claimed_steps(predicted, observed).into_iter().enumerate().find_map(|(index, (model, seen))| {
        let is_allowed = model["may_also_be"].as_array().is_some_and(|others| others.contains(&seen["status"]));
        if model["status"] != seen["status"] && !is_allowed {
            return Some(format!("step {index}: {}, not {}", seen["status"], model["status"]));
        }
        let (at, value, other) = pairs(model, "values", seen).find(|(_, value, other)| value != other)?;
        Some(format!("step {index}, element {at}: {other}, not {value}"))
    })
}

/// Of the values that the model gives as typical only.
#[derive(Default)]
pub struct Typical {
    pub claimed: usize,
    pub held: usize,
}

pub fn typical(predicted: &Value, observed: &Value) -> Typical {
    let mut tally = Typical::default();
    for (model, seen) in claimed_steps(predicted, observed) {
        for (_, usual, other) in pairs(model, "typical", seen).filter(|(at, ..)| model["values"][at].is_null()) {
            tally.claimed += 1;
            tally.held += usize::from(usual == other);
        }
    }
    tally
}

/// Each element that both a list of the model's and the observed values have.
fn pairs<'a>(model: &'a Value, list: &str, seen: &'a Value) -> impl Iterator<Item = (usize, &'a Value, &'a Value)> {
    let all = model[list].as_array().into_iter().flatten().zip(seen["values"].as_array().into_iter().flatten());
    all.enumerate().map(|(at, (ours, theirs))| (at, ours, theirs)).filter(|(_, a, b)| !a.is_null() && !b.is_null())
}

/// The steps up to where the model gives up, or where the run takes another path that the model allows.
fn claimed_steps<'a>(predicted: &'a Value, observed: &'a Value) -> Vec<(&'a Value, &'a Value)> {
    let [model, seen] = [predicted, observed].map(|report| report["steps"].as_array().unwrap());
    assert_eq!(model.len(), seen.len());
    let mut steps = Vec::new();
    for (ours, theirs) in model.iter().zip(seen) {
        if ours["undefined"] == true || ours["uncertain"].is_string() {
            break;
        }
        steps.push((ours, theirs));
        let [usual, status] = [ours, theirs].map(|step| step["status"].as_str().unwrap());
        let surfaces_early = status.ends_with("_ADDRESS") && model.iter().any(|step| step["status"] == status);
        let fails_another_way = [usual, status].iter().all(|it| it.starts_with("CUDA_") && !it.ends_with("_ADDRESS"));
        let needs_gpu = (usual, status) == ("not_run", "ok");
        if usual != status && !surfaces_early && !fails_another_way && !needs_gpu {
            break;
        }
    }
    steps
}
