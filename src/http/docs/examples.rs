//! The examples that `/docs` fills its forms with. Each succeeds as it stands, once its handles name something.

use serde_json::{Value, json};
use utoipa::openapi::RefOr;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};

/// Handles are random, so these stand in for them. `web/docs.js` swaps in the last that were made from `/docs`.
const BUFFER: &str = "BUFFER_ID";
const JOB: &str = "JOB_ID";

pub const HOW_TO_USE: &str = "In the examples, `BUFFER_ID` and `JOB_ID` stand for handles. On `/docs` they mean the last \
                              buffer and job made there, so start with `POST /buffers` or `POST /benchmarks/{name}`.";

pub fn add(path: &str, operation: &mut Operation) {
    for parameter in operation.parameters.iter_mut().flatten() {
        if let RefOr::T(parameter) = parameter
            && parameter.parameter_in == ParameterIn::Path
        {
            *parameter =
                ParameterBuilder::from(parameter.clone()).example(path_parameter(path).map(Value::from)).build();
        }
    }
    let Some(RefOr::T(request)) = &mut operation.request_body else { return };
    for (media_type, content) in &mut request.content {
        if let RefOr::T(content) = content {
            content.example = body(path, media_type);
        }
    }
}

fn path_parameter(path: &str) -> Option<&'static str> {
    match path.split('/').nth(1)? {
        "buffers" => Some(BUFFER),
        "jobs" => Some(JOB),
        "benchmarks" => Some("stream"),
        "experiments" => Some("use-after-free"),
        "owners" => Some("anonymous"),
        "programs" => Some("RUN_ID"),
        "symbols" => Some("multiplier"),
        _ => None,
    }
}

/// None for a file, and where the body's schema has an example of its own.
fn body(path: &str, media_type: &str) -> Option<Value> {
    if (path, media_type) == ("/programs", "text/plain") {
        return Some("#include <cstdio>\n\nint main() { puts(\"hello\"); }\n".into());
    }
    let example = match path {
        // Managed, so that the examples of `prefetch` and `advise` work on it too.
        "/buffers" => json!({"kind": "managed", "dtype": "i32", "data": [1, 2, 3]}),
        "/buffers/{id}/data" => json!({"data": [20, 30], "offset": 1}),
        "/buffers/{id}/prefetch" => json!({"to": "device"}),
        "/buffers/{id}/advise" => json!({"advice": "read_mostly"}),
        "/copies" => json!({"from": BUFFER, "to": BUFFER}),
        "/kernels/scale" => json!({"buffer": BUFFER, "factor": 2, "addend": 1, "read": true}),
        "/kernels/multiply" | "/kernels/add" => json!({"buffer": BUFFER, "by": BUFFER, "read": true}),
        "/kernels/write" => json!({"buffer": BUFFER, "value": 555, "index": 0, "read": true}),
        "/kernels/iota" => json!({"buffer": BUFFER, "start": 10, "step": 5, "read": true}),
        "/kernels/fill" => json!({"buffer": BUFFER, "value": 7, "read": true}),
        "/kernels/custom" => json!({
            "source": "__global__ void twice(int *a) { a[threadIdx.x] *= 2; }",
            "kernel": "twice",
            "block": 3,
            "args": [BUFFER],
        }),
        "/symbols/{name}" => json!({"buffer": BUFFER}),
        // No option is common to all the suites.
        "/benchmarks/{name}" => json!({}),
        _ => return None,
    };
    (media_type == "application/json").then_some(example)
}
