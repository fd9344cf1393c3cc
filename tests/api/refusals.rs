//! Bad input gets a problem that names the cause, changes nothing, and leaves the server working.

use serde_json::json;

use crate::support::Server;

#[test]
fn bad_buffers_are_refused_and_leave_nothing_behind() {
    let server = Server::with(&["--max-memory", "1MiB"]);
    let deep = format!("{{\"data\":{}1{}}}", "[".repeat(100_000), "]".repeat(100_000));
    let long = format!("{{\"dtype\":\"u8\",\"data\":[{}256]}}", "1,".repeat(200_000));
    for (body, status, code, words) in [
        (r#"{"data":[1,2"#, 400, "unreadable_request", &["line 1"][..]),
        (r#"{"len":1} x"#, 400, "unreadable_request", &["trailing"]),
        ("[1,2]", 422, "invalid_value", &["object"]),
        ("", 422, "invalid_value", &["`data`", "`len`"]),
        (r#"{"dtyp":"i32","len":1}"#, 422, "invalid_value", &["`dtyp`", "nearest is `dtype`"]),
        (r#"{"len":1,"len":2}"#, 422, "invalid_value", &["`len`", "twice"]),
        (r#"{"dtype":"f33","len":1}"#, 422, "invalid_value", &["`dtype`", "f33", "f32"]),
        (r#"{"dtype":"<f4","len":1}"#, 422, "invalid_value", &["NumPy code"]),
        (r#"{"kind":"manged","len":1}"#, 422, "invalid_value", &["`kind`", "nearest is `managed`"]),
        (r#"{"len":-1}"#, 422, "invalid_value", &["`len`", "-1"]),
        (r#"{"shape":[2,1.5]}"#, 422, "invalid_value", &["`shape[1]`", "1.5"]),
        (r#"{"dtype":"u8","data":[[1],[300]]}"#, 422, "invalid_value", &["`data[1][0]`", "300", "0 to 255"]),
        (&long, 422, "invalid_value", &["`data[200000]`", "256"]),
        (&long.replace("256", ""), 400, "unreadable_request", &["comma"]),
        (&long.replace("256", "2 5"), 422, "invalid_value", &["`2 5`"]),
        (r#"{"dtype":"i32","data":[0.5]}"#, 422, "invalid_value", &["0.5", "float dtype"]),
        (r#"{"dtype":"i32","len":1,"fill":NaN}"#, 422, "invalid_value", &["`fill`", "NaN"]),
        (r#"{"dtype":"f16","data":[1e5]}"#, 422, "invalid_value", &["1e5", "f16"]),
        (r#"{"data":[1,null]}"#, 422, "invalid_value", &["`data[1]`", "NaN"]),
        (r#"{"data":[true]}"#, 422, "invalid_value", &["true"]),
        (r#"{"data":["1,2"]}"#, 422, "invalid_value", &["1,2"]),
        (r#"{"data":[[1,2],[3]]}"#, 422, "invalid_value", &["`data[1]`", "ragged"]),
        (r#"{"data":[1,[2]]}"#, 422, "invalid_value", &["ragged"]),
        (r#"{"data":[[],1]}"#, 422, "invalid_value", &["ragged"]),
        (&deep, 422, "invalid_value", &["32 dimensions"]),
        (r#"{"data":[1],"fill":1}"#, 422, "invalid_value", &["not both"]),
        (r#"{"data":[1,2],"len":3}"#, 422, "length_mismatch", &["2", "3"]),
        (r#"{"len":18446744073709551615}"#, 422, "size_overflow", &["`len`", "18446744073709551615"]),
        (r#"{"shape":[4294967296,4294967296]}"#, 422, "size_overflow", &["`shape`"]),
        (r#"{"dtype":"u8","len":1048577}"#, 507, "over_budget", &["1048577", "1048576", "--max-memory"]),
        (r#"{"kind":"managed","dtype":"u8","len":1048577}"#, 507, "over_budget", &["--max-memory"]),
    ] {
        server.send("POST", "/buffers", body).problem(status, code, words);
    }
    assert_eq!(server.get("/buffers").ok(), json!({"buffers": []}));
    server.create(json!({"dtype": "u8", "len": 1 << 20}));
}

#[test]
fn bad_calls_leave_the_buffer_as_it_was() {
    let server = Server::start();
    let a = server.create(json!({"dtype": "i32", "data": [1, 2, 3]}));
    let short = server.create(json!({"dtype": "i32", "len": 2}));
    let floats = server.create(json!({"dtype": "f32", "len": 3}));
    for (kernel, fields, status, code, words) in [
        ("scale", json!({}), 422, "invalid_value", &["`factor`", "required"][..]),
        ("scale", json!({"factor": 2.5}), 422, "invalid_value", &["`factor`", "2.5", "float dtype"]),
        ("scale", json!({"factor": 2, "addend": 1e10}), 422, "invalid_value", &["`addend`", "2147483647"]),
        ("scale", json!({"factor": [2]}), 422, "invalid_value", &["`factor`", "a number"]),
        ("scale", json!({"facter": 2}), 422, "invalid_value", &["nearest is `factor`"]),
        ("write", json!({"value": 1, "index": 3}), 422, "index_out_of_range", &["`index`", "3"]),
        ("multiply", json!({"by": short}), 422, "length_mismatch", &["`by`", "2", "3"]),
        ("multiply", json!({"by": floats}), 422, "dtype_mismatch", &["f32", "i32"]),
        ("multiply", json!({"by": "nothing"}), 404, "unknown_buffer", &["nothing"]),
        ("multiply", json!({"by": a, "symbol": "multiplier"}), 422, "invalid_value", &["exactly one"]),
        ("scal", json!({}), 404, "unknown_kernel", &["nearest is `scale`"]),
    ] {
        server.kernel(kernel, &a, fields).problem(status, code, words);
    }
    let data = format!("/buffers/{a}/data");
    server.put(&data, json!({"data": [7, 8], "offset": 2})).problem(422, "length_mismatch", &["room for 1"]);
    server.put(&data, json!({"data": [7], "offset": u64::MAX})).problem(422, "index_out_of_range", &["`offset`"]);
    server.put(&data, json!({"data": [7, 0.5]})).problem(422, "invalid_value", &["`data[1]`"]);
    server.post("/kernels/scale?addend=5", json!({"buffer": a, "factor": 2})).problem(
        422,
        "invalid_value",
        &["addend=5"],
    );
    server.header("content-encoding", "gzip").put(&data, json!({"data": [7]})).problem(
        415,
        "unsupported_media_type",
        &["gzip"],
    );
    let matrix = format!("/buffers/{}/data", server.create(json!({"shape": [2, 3]})));
    server.put(&matrix, json!({"data": [[1, 4], [2, 5], [3, 6]]})).problem(
        422,
        "length_mismatch",
        &["[3, 2]", "[2, 3]"],
    );
    server.post("/copies", json!({"from": short, "to": a})).problem(422, "length_mismatch", &[]);
    server.get(&format!("/buffers/{a}?offset=4")).problem(422, "index_out_of_range", &["4", "3"]);
    server.get(&format!("/buffers/{a}?limt=4")).problem(422, "invalid_value", &["`limit`"]);
    server.put("/symbols/multiplier", json!({"buffer": short})).ok();
    server.kernel("multiply", &a, json!({"symbol": "multiplier"})).problem(422, "length_mismatch", &["multiplier"]);
    assert_eq!(server.data(&a), json!([1, 2, 3]));
}

#[test]
fn the_frameworks_own_errors_are_problems_too() {
    let server = Server::with(&["--max-body", "1KiB"]);
    server.get("/nothing").problem(404, "unknown_route", &["/nothing"]);
    server.get("/docs/nothing.js").problem(404, "unknown_route", &[]);
    server.get("/symbols/multiplyer").problem(404, "unknown_symbol", &["`multiplier`"]);
    server.get("/buffers/%FF").problem(400, "unreadable_request", &["%FF"]);
    let wrong_method = server.send("PATCH", "/buffers", "");
    wrong_method.problem(405, "method_not_allowed", &["PATCH"]);
    assert!(wrong_method.header("allow").contains("POST"));
    server.send("POST", "/buffers", vec![b' '; 8 << 20]).problem(413, "body_too_large", &["1024", "--max-body"]);
    server.header("content-type", "text/csv").send("POST", "/buffers", "1").problem(
        415,
        "unsupported_media_type",
        &["text/csv"],
    );
}

/// The rule is the engine's, so the CPU shows it. On a GPU, a regression here could hang the card.
#[test]
fn managed_memory_is_held_against_free_memory_whatever_the_budget() {
    let server = Server::with(&["--backend", "cpu", "--max-memory", "1PiB", "--max-managed-memory", "1PiB"]);
    let total = &server.get("/device").ok()["memory"]["total_bytes"];
    server.post("/buffers", json!({"kind": "managed", "dtype": "u8", "len": total})).problem(
        507,
        "out_of_memory",
        &["free"],
    );
    assert_eq!(server.used_bytes(), 0);
}
