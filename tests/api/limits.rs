//! Each limit just under, just over and at ten times over, with the server's own memory capped.

use std::io::{Read, Write};
use std::process::Command;

use serde_json::json;

use crate::support::{Client, Server, command, eventually, on_gpu};

pub const WAITING_TO_SEND: &str =
    "content-type: application/json\r\ncontent-length: 524288\r\nexpect: 100-continue\r\n";

pub fn in_flight_bytes(client: &Client) -> u64 {
    let metrics = client.get("/metrics").text();
    metrics.lines().find_map(|line| line.strip_prefix("gpumem_in_flight_bytes ")).unwrap().parse().unwrap()
}

/// Under `ulimit -d`, a server that took in what it should refuse would die. The driver needs more than the cap.
fn capped(flags: &[&str]) -> Server {
    capped_at("400000", flags)
}

pub fn capped_at(kib: &str, flags: &[&str]) -> Server {
    under_ulimit(&format!("-d {}", if on_gpu() { "unlimited" } else { kib }), flags)
}

fn under_ulimit(limit: &str, flags: &[&str]) -> Server {
    let plain = command();
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit {limit} && exec \"$0\" \"$@\"")]);
    shell.envs(plain.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.envs([("TOKIO_WORKER_THREADS", "2"), ("RAYON_NUM_THREADS", "2")]);
    Server::spawn(shell.arg(plain.get_program()).args(flags))
}

#[test]
fn every_memory_limit_holds_overall_and_per_token() {
    const LIMIT: u64 = 4 << 20;
    for (flag, kind) in [
        ("--max-memory", "device"),
        ("--max-device-memory", "device"),
        ("--max-managed-memory", "managed"),
        ("--max-pinned-memory", "pinned"),
    ] {
        for flag in [flag.to_owned(), format!("{flag}-per-token")] {
            let server = capped(&[&flag, "4MiB"]);
            let create = |bytes: u64| server.post("/buffers", json!({"kind": kind, "dtype": "u8", "len": bytes}));
            for bytes in [LIMIT + 1, 10 * LIMIT] {
                create(bytes).problem(507, "over_budget", &[&format!("({flag})"), "4194304"]);
            }
            let (_, last) = (create(LIMIT - 1).id(), create(1).id());
            create(1).problem(507, "over_budget", &[&flag]);
            server.remove(&last);
            create(1).id();
        }
    }
}

#[test]
fn the_number_of_buffers_is_limited() {
    for flag in ["--max-buffers", "--max-buffers-per-token"] {
        let server = capped(&[flag, "3"]);
        let statuses: Vec<u16> = (0..30).map(|_| server.post("/buffers", json!({"len": 0})).status).collect();
        assert_eq!(statuses, [vec![201; 3], vec![507; 27]].concat());
    }
}

#[test]
fn bodies_are_limited_in_size_and_nesting_whether_or_not_they_state_a_length() {
    const LIMIT: usize = 48 << 20;
    let server = capped(&["--max-body", "48MiB"]);
    let padded = |bytes: usize| [br#"{"len":1}"#.to_vec(), vec![b' '; bytes - 9]].concat();
    server.send("POST", "/buffers", padded(LIMIT)).id();
    server.send("POST", "/buffers", padded(LIMIT + 1)).problem(413, "body_too_large", &["--max-body"]);

    let mut socket = server.begin("POST /buffers", "transfer-encoding: chunked\r\n");
    let chunk = [b"100000\r\n", &vec![b' '; 1 << 20][..], b"\r\n"].concat();
    (0..(10 * LIMIT) >> 20).for_each(|_| socket.write_all(&chunk).unwrap());
    let mut status = [0; 12];
    socket.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");

    let nested = |depth: usize| {
        server.send("POST", "/buffers", format!("{{\"data\":{}1{}}}", "[".repeat(depth), "]".repeat(depth)))
    };
    assert_eq!([32, 33, 320].map(|depth| nested(depth).status), [201, 422, 422]);
}

#[test]
fn a_body_is_charged_as_it_arrives_and_not_as_it_is_announced() {
    let server = capped(&["--queue-bytes", "1MiB"]);
    let mut holder = server.begin("POST /buffers", WAITING_TO_SEND);
    holder.read_exact(&mut [0; 12]).unwrap();
    let send =
        |bytes: usize| server.send("POST", "/buffers", [br#"{"len":1}"#.to_vec(), vec![b' '; bytes - 9]].concat());
    assert_eq!(send(10 << 20).status, 201);
    holder.write_all(&vec![b' '; 500_000]).unwrap();
    eventually("it is charged", || in_flight_bytes(&server) == 512 << 10);
    assert_eq!([512 << 10, (512 << 10) + 1, 10 << 20].map(|bytes| send(bytes).status), [201, 503, 503]);
    assert_eq!(send(10 << 20).header("retry-after"), "1");
    drop(holder);
    eventually("a large body is admitted alone", || send(10 << 20).status == 201);
}

#[test]
fn connections_are_limited_and_slow_ones_are_dropped() {
    let server = capped(&["--max-connections", "4"]);
    let open = || {
        let (mut socket, mut status) = (server.begin("GET /kernels", ""), [0; 12]);
        socket.read_exact(&mut status).unwrap();
        (socket, status.ends_with(b"200"))
    };
    // A request that is under way keeps its place, however long this takes.
    let stall = || {
        let (mut socket, mut status) = (server.begin("POST /buffers", WAITING_TO_SEND), [0; 12]);
        socket.read_exact(&mut status).unwrap();
        (socket, status.ends_with(b"100"))
    };
    let connections: Vec<_> = (0..40).map(|_| stall()).collect();
    assert_eq!(
        connections.iter().map(|(_, is_served)| *is_served).collect::<Vec<_>>(),
        [vec![true; 4], vec![false; 36]].concat()
    );
    let silent = Vec::from_iter((0..400).map(|_| std::net::TcpStream::connect(&server.address).unwrap()));
    server.get("/health/live").ok();
    server.get("/health/ready").ok();
    drop((connections, silent));
    eventually("there is room again", || open().1);
    let _idle = [(); 4].map(|()| open());
    eventually("an idle connection gives way", || open().1);

    let server = capped(&["--header-timeout", "0.3", "--body-timeout", "0.3"]);
    let mut no_headers = std::net::TcpStream::connect(&server.address).unwrap();
    no_headers.write_all(b"GET /device HTTP/1.1\r\n").unwrap();
    assert!(!std::io::read_to_string(no_headers).unwrap().contains("200"));
    for start in ["POST /buffers", "POST /buffers?dtype=u8", "POST /scenarios"] {
        let label = if start.contains('?') { "application/octet-stream" } else { "application/json" };
        let mut socket = server.begin(start, &format!("content-type: {label}\r\ncontent-length: 100\r\n"));
        socket.write_all(b"{        ").unwrap();
        assert!(std::io::read_to_string(socket).unwrap().contains("body_timeout"), "{start}");
    }
    eventually("nothing is left", || server.used_bytes() == 0);
}

#[test]
fn idle_connections_cannot_take_every_open_file() {
    // Were they all kept until they time out, the probe would wait for ten minutes.
    let server = under_ulimit("-n 400", &["--header-timeout", "600"]);
    let _silent = Vec::from_iter((0..400).map(|_| std::net::TcpStream::connect(&server.address).unwrap()));
    server.get("/health/live").ok();
}

#[test]
fn scenarios_past_the_runner_queue_are_refused() {
    let server = Server::with(&["--max-runners", "1", "--runner-queue", "1"]);
    let slow = crate::scenarios::yaml(&["launch kernel: delay, ms: 0"; 9000].join(";"));
    let statuses: Vec<u16> = std::thread::scope(|scope| {
        let requests: Vec<_> =
            (0..20).map(|_| scope.spawn(|| server.send("POST", "/scenarios", &slow).status)).collect();
        requests.into_iter().map(|request| request.join().unwrap()).collect()
    });
    let count = |status: u16| statuses.iter().filter(|&&other| other == status).count();
    assert!(count(200) >= 2 && count(503) >= 1 && count(200) + count(503) == 20, "{statuses:?}");
}

#[test]
fn idle_buffers_expire_only_when_asked_to() {
    let server = Server::with(&["--idle-expiry", "2"]);
    let [used, idle] = [(); 2].map(|()| server.create(json!({"data": [1]})));
    eventually("the idle buffer expires", || server.data(&used) == json!([1]) && server.used_bytes() == 8);
    server.get(&format!("/buffers/{idle}")).problem(404, "unknown_buffer", &["expired"]);
}

#[test]
fn a_buffer_does_not_expire_during_its_upload() {
    let server = Server::with(&["--idle-expiry", "1"]);
    let (target, _idle) = (server.create(json!({"dtype": "u8", "len": 8})), server.create(json!({"data": [1]})));
    let headers = "content-type: application/octet-stream\r\ncontent-length: 8\r\nconnection: close\r\n";
    let mut upload = server.begin(&format!("PUT /buffers/{target}/data"), headers);
    eventually("the other buffer expires", || server.used_bytes() == 8);
    upload.write_all(&[7; 8]).unwrap();
    assert!(std::io::read_to_string(upload).unwrap().starts_with("HTTP/1.1 200"));
    assert_eq!(server.data(&target), json!(vec![7; 8]));
}
