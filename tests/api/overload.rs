//! Legal requests that are each as costly as they can be, alone and all at once, under a cap on the server's memory.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::limits::{WAITING_TO_SEND, capped_at, in_flight_bytes};
use crate::scenarios::yaml;
use crate::support::{Client, Server, command, eventually, nvcc, tokens_file};

const MIB: u64 = 1 << 20;

fn long_write(len: usize) -> String {
    let alloc = json!({"op": "alloc", "name": "a", "space": "host", "dtype": "u8", "len": len});
    json!({"steps": [alloc, {"op": "write", "to": "a", "values": vec![1; len]}]}).to_string()
}

fn long_read(len: usize) -> String {
    yaml(&format!("alloc name: a, space: host, dtype: u64, len: {len}; write to: a, fill: {}; read from: a", u64::MAX))
}

fn copied_pointers(len: usize, copies: usize) -> String {
    let alloc = |name| json!({"op": "alloc", "name": name, "space": "host", "dtype": "ptr", "len": len});
    let values = Vec::from_iter((0..len).map(|index| ["a", "b"][index % 2]));
    let start = [alloc("a"), alloc("b"), json!({"op": "write", "to": "a", "values": values})];
    json!({"steps": ([start.into(), vec![json!({"op": "copy", "to": "b", "from": "a"}); copies]].concat())}).to_string()
}

fn zeros(len: usize) -> String {
    format!("{{\"data\":[{}0]}}", "0,".repeat(len - 1))
}

fn peak_mib(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

/// Sends a request, and reads no more of the reply than its status.
fn unread(client: &Client, start: &str, body: &str) -> (TcpStream, u16) {
    let (mut socket, mut status) = (client.begin(start, &format!("content-length: {}\r\n", body.len())), [0; 12]);
    socket.write_all(body.as_bytes()).and_then(|()| socket.read_exact(&mut status)).unwrap();
    (socket, str::from_utf8(&status[9..]).unwrap().parse().unwrap())
}

#[test]
fn an_array_that_could_never_fit_is_refused_before_it_is_parsed() {
    // As values, this is over the cap.
    let (server, body) = (capped_at("400000", &["--max-memory", "64MiB"]), zeros(60 << 20));
    server.send("POST", "/buffers", &body).problem(507, "over_budget", &["--max-memory", "503316480"]);
    let path = format!("/buffers/{}/data", server.create(json!({"len": 4})));
    assert!(server.send("PUT", &path, &body).expect(422).to_string().contains("62914560"));
}

#[test]
fn a_reply_is_charged_until_it_has_left() {
    let server = Server::with(&["--queue-bytes", "32MiB"]);
    let (holder, status) = unread(&server, "POST /scenarios?predict=true", &long_read(1 << 20));
    assert_eq!((status, in_flight_bytes(&server) / MIB), (200, 21));
    server.send("POST", "/scenarios?predict=true", long_read(1 << 20)).problem(503, "busy", &["--queue-bytes"]);
    server.send("POST", "/scenarios?predict=true", long_read(10)).ok();
    drop(holder);
    eventually("the reply is released", || in_flight_bytes(&server) == 0);
}

#[test]
fn a_long_list_of_buffers_needs_room_too() {
    let server = Server::with(&["--queue-bytes", "512KiB"]);
    (0..200).for_each(|_| drop(server.create(json!({"len": 0}))));
    let mut holder = server.begin("POST /buffers", WAITING_TO_SEND);
    holder.write_all(&vec![b' '; 500_000]).unwrap();
    eventually("the budget is full", || in_flight_bytes(&server) == 512 << 10);
    server.get("/buffers").problem(503, "busy", &["--queue-bytes"]);
    drop(holder);
    eventually("there is room again", || server.get("/buffers").status == 200);
}

#[test]
fn the_copy_that_quotes_nan_is_charged() {
    let server = Server::with(&["--queue-bytes", "4MiB"]);
    let mut holder = server.begin("POST /buffers", WAITING_TO_SEND);
    holder.write_all(&vec![b' '; 500_000]).unwrap();
    eventually("the budget is in use", || in_flight_bytes(&server) > 0);
    let array = |value: &str| format!("{{\"dtype\":\"f16\",\"data\":[{}]}}", vec![value; 1 << 18].join(","));
    server.send("POST", "/buffers", array("1.5")).expect(201);
    server.send("POST", "/buffers", array("NaN")).problem(503, "busy", &["--queue-bytes"]);
}

#[test]
fn a_token_with_every_connection_gives_one_up() {
    let tokens = tokens_file("greedy:greedy-token\nmodest:modest-token\n");
    let server = Server::with(&["--token-file", tokens.path().to_str().unwrap(), "--max-connections", "4"]);
    let greedy = server.token("greedy-token");
    let path = format!("GET /buffers/{}/data", greedy.create(json!({"dtype": "u8", "len": 32 << 20})));
    // A download that is not read is never idle.
    let _held = [(); 8].map(|()| unread(&greedy, &path, ""));
    server.token("modest-token").get("/buffers").ok();
}

#[test]
fn the_model_counts_stored_pointers_as_work() {
    let reply = Server::start().send("POST", "/scenarios?predict=true", copied_pointers(100_000, 1000));
    reply.problem(422, "over_limit", &["model"]);
}

#[test]
fn a_million_pointers_share_their_long_name() {
    let name = "n".repeat(64);
    let steps = format!(
        "alloc name: {name}, space: host, dtype: u8, len: 1; alloc name: a, space: host, dtype: ptr, len: 1048576; \
         write to: a, fill: {name}; read from: a"
    );
    assert_eq!(unread(&capped_at("400000", &[]), "POST /scenarios?predict=true", &yaml(&steps)).1, 200);
}

#[test]
fn the_costliest_scenario_takes_no_more_than_the_manual_says() {
    // The longest text, and then all of the model's work spent on values, which take the most memory for it.
    let mut scenario: serde_json::Value = serde_json::from_str(&long_write(2_080_000)).unwrap();
    let steps = scenario["steps"].as_array_mut().unwrap();
    steps.push(json!({"op": "alloc", "name": "b", "space": "managed", "dtype": "f64", "len": 1 << 20}));
    steps.push(json!({"op": "launch", "kernel": "iota", "buffer": "b"}));
    steps.extend(vec![json!({"op": "launch", "kernel": "scale", "buffer": "b", "factor": 2}); 100]);
    steps.extend([json!({"op": "sync"}), json!({"op": "read", "from": "b"})]);
    let server = Server::start();
    let resting = peak_mib(&server);
    server.send("POST", "/scenarios?predict=true", scenario.to_string()).problem(422, "over_limit", &["model"]);
    let grown = peak_mib(&server) - resting;
    assert!(grown <= 640, "{grown} MiB");
}

#[test]
fn long_scenarios_that_each_need_the_whole_budget_take_turns() {
    // glibc keeps freed memory for each thread's arena, so with several the peak depends on which threads did the work.
    let server = Server::spawn(command().args(["--queue-bytes", "32MiB"]).env("MALLOC_ARENA_MAX", "1"));
    // It takes over 50 MiB while the model works on it.
    let scenario = long_write(500_000);
    let mut slow_upload = server.begin("POST /buffers", WAITING_TO_SEND);
    slow_upload.write_all(&vec![b' '; 100_000]).unwrap();
    eventually("an older request is in the way", || in_flight_bytes(&server) > 0);
    let resting = peak_mib(&server);
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| server.send("POST", "/scenarios?predict=true", &scenario).ok());
        }
    });
    let grown = peak_mib(&server) - resting;
    assert!(grown <= 150, "{grown} MiB");
}

#[test]
fn a_request_is_not_refused_for_one_that_came_after_it() {
    // As values, this is more than the whole budget.
    let (server, body) = (Server::with(&["--queue-bytes", "2MiB"]), zeros(300_000));
    let (most, last) = body.as_bytes().split_at(body.len() - 1);
    let [mut first, mut second] = [1, 2].map(|count| {
        let mut socket = server.begin("POST /buffers", &format!("content-length: {}\r\n", body.len()));
        socket.write_all(most).unwrap();
        eventually("it is charged", || in_flight_bytes(&server) == count * body.len() as u64);
        socket
    });
    for socket in [&mut first, &mut second] {
        socket.write_all(last).unwrap();
        assert_eq!(crate::waiting::status(socket), 201);
    }
}

#[test]
fn ten_times_its_capacity_from_one_token_harms_nobody_else() {
    let tokens = tokens_file("greedy:greedy-token\nmodest:modest-token\n");
    let flags = "--max-memory 64MiB --queue-bytes 32MiB --max-runners 2 --runner-queue 2 --max-connections 256";
    let (token_file, nvcc) = (tokens.path().to_str().unwrap(), nvcc());
    let more = ["--token-file", token_file, "--allow-programs", "--nvcc", &nvcc];
    let server = capped_at("1000000", &Vec::from_iter(flags.split(' ').chain(more)));
    let (greedy, modest) = (server.token("greedy-token"), server.token("modest-token"));
    let kept = modest.create(json!({"data": [1, 2, 3]}));
    let large = greedy.create(json!({"dtype": "f32", "len": 1 << 20, "fill": 0.123456}));
    let hog = "#include <vector>\nint main() { return std::vector<char>(1 << 27, 1)[9] - 1; }";
    let mix = [
        ("POST /scenarios".to_owned(), long_write(500_000)),
        ("POST /scenarios".into(), long_read(1 << 19)),
        ("POST /scenarios".into(), copied_pointers(20_000, 100)),
        ("POST /scenarios/cuda".into(), long_write(200_000)),
        ("POST /programs?predict=true".into(), hog.into()),
        ("POST /buffers".into(), zeros(10 << 20)),
        (format!("GET /buffers/{large}?limit=1048576"), String::new()),
        ("GET /buffers".into(), String::new()),
    ];

    let announce = |_| greedy.begin("POST /buffers", "content-type: application/json\r\ncontent-length: 268435456\r\n");
    let stalled = Vec::from_iter((0..4).map(announce));
    let is_over = AtomicBool::new(false);
    let statuses = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                server.get("/health/ready").ok();
                assert_eq!(modest.data(&kept), json!([1, 2, 3]));
                modest.send("POST", "/scenarios?predict=true", long_read(4)).ok();
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
        });
        // There is room for four scenarios or programs, and for 32 MiB.
        let flood = mix.iter().cycle().take(10 * mix.len());
        let flood = Vec::from_iter(flood.map(|(start, body)| scope.spawn(|| unread(&greedy, start, body))));
        let replies = Vec::from_iter(flood.into_iter().map(|request| request.join()));
        is_over.store(true, Ordering::Relaxed);
        watcher.join().unwrap();
        Vec::from_iter(replies.into_iter().map(|reply| reply.unwrap().1))
    });
    // With no nvcc, a program gets 409.
    assert!(statuses.iter().all(|status| [200, 409, 503, 507].contains(status)), "{statuses:?}");
    assert!(statuses.contains(&200) && statuses.contains(&503), "{statuses:?}");
    drop(stalled);
    eventually("all is released", || in_flight_bytes(&modest) == 0);
    greedy.send("POST", "/scenarios?predict=true", long_write(500_000)).ok();
}
