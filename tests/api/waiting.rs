//! A client that waits for `100 Continue` hears it only if its body could be taken.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::json;

use crate::limits::{WAITING_TO_SEND, in_flight_bytes};
use crate::support::{Client, Server, eventually};

const MIB: u64 = 1 << 20;
const JSON: &str = "application/json";
const NPY: &str = "application/x-npy";
const RAW: &str = "application/octet-stream";
const CURLS: &str = "application/x-www-form-urlencoded";

/// Of the next reply, whose head is taken off the socket.
pub fn status(socket: &mut TcpStream) -> u16 {
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") {
        socket.read_exact(&mut byte).unwrap();
        head.extend(byte);
    }
    String::from_utf8_lossy(&head[9..12]).parse().unwrap()
}

fn announce(client: &Client, request: &str, label: &str, bytes: u64) -> TcpStream {
    client.begin(request, &format!("content-type: {label}\r\ncontent-length: {bytes}\r\nexpect: 100-continue\r\n"))
}

#[track_caller]
fn assert_refused(mut socket: TcpStream, expected: u16, words: &str) {
    assert_eq!(status(&mut socket), expected, "{words}");
    let problem = std::io::read_to_string(socket).unwrap();
    assert!(problem.contains(words), "no `{words}` in {problem}");
}

fn npy_of_bytes(len: u64) -> Vec<u8> {
    let header = format!("{:<117}\n", format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({len},), }}"));
    [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &vec![1; len as usize]].concat()
}

#[test]
fn every_memory_limit_refuses_from_the_head_and_takes_what_just_fits() {
    let kinds =
        [("memory", "device"), ("device-memory", "device"), ("managed-memory", "managed"), ("pinned-memory", "pinned")];
    for (limit, kind) in kinds {
        for flag in [format!("--max-{limit}"), format!("--max-{limit}-per-token")] {
            let server = Server::with(&[&flag, "2MiB"]);
            server.create(json!({"kind": kind, "dtype": "u8", "len": MIB}));
            let (post, named) = (format!("POST /buffers?kind={kind}"), format!("({flag})"));
            for label in [NPY, RAW, CURLS] {
                assert_refused(announce(&server, &format!("{post}&dtype=u8"), label, 3 * MIB / 2), 507, &named);
            }
            let shaped = format!("{post}&dtype=u8&shape={}", MIB + 1);
            assert_refused(announce(&server, &shaped, RAW, MIB + 1), 507, &named);
            assert_refused(
                server.begin(&shaped, "transfer-encoding: chunked\r\nexpect: 100-continue\r\n"),
                507,
                &named,
            );

            // The file is larger than the room, but its data is not.
            let file = npy_of_bytes(MIB);
            let mut socket = announce(&server, &post, RAW, file.len() as u64);
            assert_eq!(status(&mut socket), 100);
            socket.write_all(&file).unwrap();
            assert_eq!(status(&mut socket), 201);
            assert_eq!(server.get("/device").ok()["memory"]["peak_bytes"], 2 * MIB);
        }
    }
}

#[test]
fn a_new_buffer_is_refused_if_it_would_fail_as_all_that_it_may_be() {
    let server =
        Server::with(&["--max-memory", "8MiB", "--max-body", "4MiB", "--heap-size", "4MiB", "--max-buffers", "1"]);
    for (query, label, bytes, expected, words) in [
        ("", JSON, 4 * MIB + 1, 413, "--max-body"),
        ("", CURLS, 9 * MIB, 507, "(--max-body), and as .npy"),
        ("?kind=heap", NPY, 5 * MIB, 507, "--heap-size"),
        ("?kind=pinned", JSON, 10, 422, "the query is for binary bodies"),
        ("?dtype=f32&shape=2,3", RAW, 20, 422, "needs 24"),
        ("?dtype=f32&shape=2,3", NPY, 24, 422, "a header too"),
        ("?dtype=f32&shape=4294967296,4294967296", RAW, 20, 422, "size_overflow"),
        ("", "image/png", 20, 415, "image/png"),
    ] {
        assert_refused(announce(&server, &format!("POST /buffers{query}"), label, bytes), expected, words);
    }
    assert_eq!(status(&mut announce(&server, "POST /buffers", CURLS, 7 * MIB)), 100);
    server.create(json!({"len": 0}));
    for label in [JSON, NPY, RAW, CURLS] {
        assert_refused(announce(&server, "POST /buffers", label, 200), 507, "--max-buffers");
    }
}

#[test]
fn a_replacement_is_held_to_its_buffer() {
    let server = Server::with(&["--max-memory", "6MiB", "--max-body", "1MiB"]);
    let [small, large] = [MIB, 3 * MIB].map(|len| server.create(json!({"dtype": "u8", "len": len})));
    let put = |id: &str, label, bytes| announce(&server, &format!("PUT /buffers/{id}/data"), label, bytes);
    for (label, bytes) in [(RAW, MIB - 1), (RAW, MIB + 8), (RAW, 2 * MIB), (NPY, MIB), (CURLS, 2 * MIB)] {
        assert_refused(put(&small, label, bytes), 422, "needs 1048576");
    }
    assert_refused(put(&small, JSON, MIB + 1), 413, "--max-body");
    assert_refused(put(&large, RAW, 3 * MIB), 507, "a second allocation");
    assert_refused(put("none", CURLS, 10), 404, "unknown_buffer");
    let file = npy_of_bytes(MIB);
    for (label, body) in [(RAW, &file[128..]), (RAW, &file), (NPY, &file), (CURLS, &file), (CURLS, br#"{"data":[1]}"#)]
    {
        let mut socket = put(&small, label, body.len() as u64);
        assert_eq!(status(&mut socket), 100);
        socket.write_all(body).unwrap();
        assert_eq!(status(&mut socket), 200);
    }
}

#[test]
fn a_full_queue_refuses_every_form_from_the_head() {
    let server = Server::with(&["--queue-bytes", "1MiB"]);
    let id = server.create(json!({"dtype": "u8", "len": MIB}));
    let mut holder = server.begin("POST /buffers", WAITING_TO_SEND);
    holder.write_all(&[b' '; 500_000]).unwrap();
    eventually("it is charged", || in_flight_bytes(&server) == 512 << 10);
    for request in ["POST /buffers".into(), format!("PUT /buffers/{id}/data")] {
        for label in [JSON, NPY, RAW, CURLS] {
            assert_refused(announce(&server, &request, label, MIB + 128), 503, "--queue-bytes");
        }
    }
}

#[test]
fn no_route_asks_for_a_body_over_its_limit() {
    let server = Server::with(&["--allow-programs"]);
    let id = server.create(json!({"len": 1}));
    let mut too_large = 0;
    for (method, path) in crate::access::every_route() {
        let path = path.replace("/id", &format!("/{id}")).replace("symbols/name", "symbols/multiplier");
        for label in [JSON, CURLS].into_iter().filter(|_| ["POST", "PUT"].contains(&&*method)) {
            let status = status(&mut announce(&server, &format!("{method} {path}"), label, 1 << 50));
            assert!(status >= 400, "{method} {path}: {status}");
            too_large += usize::from(status == 413);
        }
    }
    assert!(too_large > 30, "{too_large}");
    assert_refused(announce(&server, "POST /programs", CURLS, 1024 * MIB), 413, "--max-body");
    for (path, words) in [("/scenarios", "for a scenario"), ("/kernels/custom", "for a custom")] {
        assert_refused(announce(&server, &format!("POST {path}"), CURLS, 9 * MIB), 413, words);
    }
}
