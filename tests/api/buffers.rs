//! Buffers of every kind: their life, their pages, and how numbers are read and printed.

use serde_json::{Value, json};

use crate::support::{KINDS, Server, backend, on_gpu};

#[test]
fn every_kind_is_created_listed_written_and_deleted() {
    let server = Server::start();
    for kind in KINDS {
        let reply = server.post("/buffers", json!({"kind": kind, "dtype": "i16", "data": [[1, 2, 3], [4, 5, 6]]}));
        let id = reply.id();
        let described = json!({"id": id, "kind": kind, "dtype": "i16", "shape": [2, 3], "len": 6, "bytes": 12, "backend": backend()});
        assert_eq!(reply.expect(201), described);
        assert_eq!(reply.header("location"), format!("/buffers/{id}"));
        let mut listed = server.get("/buffers").ok();
        let version = listed["buffers"][0].as_object_mut().unwrap().remove("version").unwrap();
        assert_eq!(listed, json!({"buffers": [described]}));
        assert_eq!(server.get(&format!("/buffers/{id}")).ok()["version"], version);

        server.put(&format!("/buffers/{id}/data"), json!({"data": [-8, 9], "offset": 3})).ok();
        let page = server.get(&format!("/buffers/{id}?offset=1&limit=3")).ok();
        assert_eq!((&page["data"], &page["next_offset"]), (&json!([2, 3, -8]), &json!(4)));
        assert!(page["version"].as_u64() > version.as_u64());
        assert_eq!(server.data(&id), json!([1, 2, 3, -8, 9, 6]));
        server.remove(&id);
    }
    assert_eq!(server.get("/buffers").ok(), json!({"buffers": []}));
    assert_eq!(server.used_bytes(), 0);
}

#[test]
fn new_buffers_are_zero_even_where_others_were() {
    let server = Server::start();
    for kind in KINDS {
        server.create(json!({"kind": kind, "len": 1}));
        server.remove(&server.create(json!({"kind": kind, "dtype": "u8", "len": 999, "fill": 255})));
        assert_eq!(server.data(&server.create(json!({"kind": kind, "dtype": "u8", "len": 999}))), json!(vec![0; 999]));
    }
}

#[test]
fn copies_go_between_any_two_kinds() {
    let server = Server::start();
    let len = 300_001;
    for (from_kind, to_kind) in KINDS.into_iter().flat_map(|from| KINDS.map(|to| (from, to))) {
        let [from, to] =
            [from_kind, to_kind].map(|kind| server.create(json!({"kind": kind, "dtype": "i32", "len": len})));
        server.kernel("iota", &from, json!({})).ok();
        let copied = server.post("/copies", json!({"from": from, "to": to})).ok();
        let crosses_the_bus = on_gpu() && (from_kind == "pinned") != (to_kind == "pinned");
        assert_eq!(copied["bytes_moved"], len * if crosses_the_bus { 4 } else { 8 });
        assert_eq!(server.get(&format!("/buffers/{to}/stats")).ok()["sum"], len * (len - 1) / 2_u64);
        assert_eq!(server.get(&format!("/buffers/{to}?offset={}", len - 2)).ok()["data"], json!([len - 2, len - 1]));
        server.remove(&from);
        server.remove(&to);
    }
}

#[test]
fn a_heap_buffer_larger_than_the_staging_area_round_trips() {
    let server = Server::start();
    let data: Value = (0..300_001).collect();
    let id = server.create(json!({"kind": "heap", "dtype": "i32", "data": data}));
    assert!(server.get(&format!("/buffers/{id}?limit=400000")).ok()["data"] == data);
}

#[test]
fn managed_buffers_take_prefetches_and_advice() {
    let server = Server::start();
    let id = server.create(json!({"kind": "managed", "data": [1, 2]}));
    for (advice, to) in
        [("read_mostly", "device"), ("prefer_host", "host"), ("prefer_device", "host"), ("none", "device")]
    {
        assert_eq!(server.post(&format!("/buffers/{id}/advise"), json!({"advice": advice})).ok()["advice"], advice);
        assert_eq!(server.post(&format!("/buffers/{id}/prefetch"), json!({"to": to})).ok()["bytes"], 16);
        server.kernel("scale", &id, json!({"factor": 2})).ok();
    }
    assert_eq!(server.data(&id), json!([16, 32]));
    let plain = server.create(json!({"len": 1}));
    server.post(&format!("/buffers/{plain}/prefetch"), json!({"to": "host"})).problem(409, "not_managed", &["device"]);
}

#[test]
fn numbers_are_read_exactly_and_printed_shortly() {
    let server = Server::start();
    for (body, dtype, shape, printed) in [
        (r#"{"data":[1,"2"]}"#, "i64", json!([2]), "[1,2]"),
        (r#"{"data":[1,2.0]}"#, "f64", json!([2]), "[1.0,2.0]"),
        (r#"{"data":[9007199254740993]}"#, "i64", json!([1]), "[9007199254740993]"),
        (r#"{"dtype":"int64","data":[9007199254740993.0]}"#, "i64", json!([1]), "[9007199254740993]"),
        (r#"{"dtype":"size_t","data":["18446744073709551615"]}"#, "u64", json!([1]), "[18446744073709551615]"),
        (r#"{"dtype":"int","data":[2.0,1e3,-0.0]}"#, "i32", json!([3]), "[2,1000,0]"),
        (r#"{"dtype":"Float","kind":"PINNED","data":[0.96]}"#, "f32", json!([1]), "[0.96]"),
        (r#"{"dtype":"half","data":[0.1,3.14159,65504]}"#, "f16", json!([3]), "[0.1,3.14,65504.0]"),
        (r#"{"data":[NaN,Infinity,-Infinity,"NaN"]}"#, "f64", json!([4]), r#"["NaN","Infinity","-Infinity","NaN"]"#),
        (r#"{"data":7}"#, "i64", json!([]), "[7]"),
        (r#"{"data":[]}"#, "f64", json!([0]), "[]"),
        (r#"{"data":[[],[]]}"#, "f64", json!([2, 0]), "[]"),
        (r#"{"data":[1,2],"shape":[2,1],"len":2}"#, "i64", json!([2, 1]), "[1,2]"),
        (r#"{"len":2e0,"fill":7}"#, "i64", json!([2]), "[7,7]"),
        (r#"{"shape":[1,1],"fill":NaN,"dtype":null}"#, "f64", json!([1, 1]), r#"["NaN"]"#),
    ] {
        let page = server.get(&format!("/buffers/{}", server.send("POST", "/buffers", body).id()));
        assert_eq!((&page.ok()["dtype"], &page.ok()["shape"]), (&json!(dtype), &shape), "{body}");
        assert!(page.text().contains(&format!("\"data\":{printed}")), "{body} gave {}", page.text());
    }
}

#[test]
fn json_is_read_however_it_was_saved_or_labelled() {
    let server = Server::start();
    let text = "\u{feff}{\r\n\"data\": [ 1 ,\r\n\t2 ]\r\n}\r\n";
    let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for body in [text.as_bytes(), &little, &big] {
        for label in ["application/json; charset=utf-8", "application/x-www-form-urlencoded", "text/plain"] {
            assert_eq!(
                server.data(&server.header("content-type", label).send("POST", "/buffers", body).id()),
                json!([1, 2])
            );
        }
    }
    server.send("POST", "/buffers", &little[2..]).problem(400, "unreadable_request", &["UTF-16"]);
}

#[test]
fn stats_skip_nan_and_sum_integers_exactly() {
    let server = Server::start();
    let stats = |body| server.get(&format!("/buffers/{}/stats", server.create(body)));
    let summary =
        |body| ["min", "max", "sum", "mean", "nan_count"].map(|field| stats(Value::clone(&body)).ok()[field].clone());
    assert_eq!(json!(summary(json!({"data": [1.5, "NaN", -0.5]}))), json!([-0.5, 1.5, 1.0, 0.5, 1]));
    assert_eq!(json!(summary(json!({"data": ["NaN"]}))), json!([null, null, 0.0, null, 1]));
    assert_eq!(json!(summary(json!({"data": [], "dtype": "i8"}))), json!([null, null, 0, null, 0]));
    assert_eq!(
        json!(summary(json!({"data": ["Infinity"]}))),
        json!(["Infinity", "Infinity", "Infinity", "Infinity", 0])
    );
    let huge = stats(json!({"dtype": "u64", "len": 1_000_000, "fill": u64::MAX}));
    assert!(huge.text().contains(r#""sum":18446744073709551615000000,"#), "{}", huge.text());
}

#[test]
fn the_list_comes_in_pages_only_when_asked() {
    let server = Server::start();
    let ids = Vec::from_iter((0..5).map(|_| json!(server.create(json!({"len": 1})))));
    for (query, expected, next) in [
        ("", 0..5, None),
        ("?limit=2", 0..2, Some(json!(2))),
        ("?offset=3&limit=2", 3..5, Some(json!(null))),
        ("?offset=9", 0..0, Some(json!(null))),
    ] {
        let page = server.get(&format!("/buffers{query}")).ok();
        assert_eq!(crate::support::reports::column(&page, "buffers", "id"), ids[expected]);
        assert_eq!(page.get("next_offset"), next.as_ref(), "{query}");
    }
    server.get("/buffers?limit=0").problem(422, "invalid_value", &["`limit`"]);
}
