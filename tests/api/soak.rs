//! A class's worth of clients doing a mix of everything for a minute, each checking its own data.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::{Client, KINDS, Reply, Server, eventually, noise, tokens_file};

const CLIENTS: u64 = 64;

/// `None` for the two refusals that a loaded server may give.
#[track_caller]
fn unless_refused(reply: Reply) -> Option<Reply> {
    assert!(reply.status < 400 || [503, 507].contains(&reply.status), "{}", reply.text());
    (reply.status < 400).then_some(reply)
}

/// One buffer's life. Returns how many of its states were checked.
fn round(client: &Client, random: &mut StdRng) -> Option<u64> {
    let (kind, len) = (KINDS.choose(random)?, *[0, 1, 100, 5000, 70_000].choose(random)?);
    let len = if random.random_ratio(1, 100) && *kind != "managed" { 3 << 20 } else { len };
    let (raw, mut expected) = (client.header("content-type", "application/octet-stream"), noise(random.random(), len));
    let create =
        |data: &[u8]| Some(unless_refused(raw.send("POST", &format!("/buffers?dtype=u8&kind={kind}"), data))?.id());
    let (id, factors) = (create(&expected)?, noise(random.random(), len));
    let (other, path) = (create(&factors), format!("/buffers/{id}/data"));
    let mut checked = 0;
    for _ in 0..6 {
        let number: u8 = random.random();
        let (reply, after): (Reply, Vec<u8>) = match (random.random_range(0..5), &other) {
            (0, Some(other))
                if unless_refused(client.put("/symbols/multiplier", json!({"buffer": other}))).is_some() =>
            {
                (
                    client.kernel("multiply", &id, json!({"symbol": "multiplier"})),
                    expected.iter().zip(&factors).map(|(a, b)| a.wrapping_mul(*b)).collect(),
                )
            }
            (1, Some(other)) => (client.post("/copies", json!({"from": other, "to": id})), factors.clone()),
            (2, _) => (raw.send("PUT", &path, noise(number.into(), len)), noise(number.into(), len)),
            (3, _) => (
                client.kernel("iota", &id, json!({"start": number})),
                (0..len).map(|i| number.wrapping_add(i as u8)).collect(),
            ),
            _ => (
                client.kernel("scale", &id, json!({"factor": 3, "addend": number})),
                expected.iter().map(|a| a.wrapping_mul(3).wrapping_add(number)).collect(),
            ),
        };
        expected = if unless_refused(reply).is_some() { after } else { expected };
        if let Some(download) = unless_refused(client.get(&path)) {
            assert!(download.bytes == expected, "a {kind} buffer of {len} has wrong values");
            checked += 1;
        }
    }
    assert_eq!(
        client.get(&format!("/buffers/{id}/stats")).ok()["sum"],
        expected.iter().map(|&byte| u64::from(byte)).sum::<u64>()
    );
    client.kernel("write", &id, json!({"value": 1, "index": len})).problem(422, "index_out_of_range", &[]);
    [id].iter().chain(&other).for_each(|id| client.remove(id));
    Some(checked)
}

fn resident_mib(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
}

#[test]
#[ignore = "takes a minute; .ci/run runs it"]
fn sixty_four_clients_for_a_minute() {
    let tokens = tokens_file(&(0..=CLIENTS).map(|n| format!("client{n}:secret{n}\n")).collect::<String>());
    let server = Server::with(&[
        "--token-file",
        tokens.path().to_str().unwrap(),
        "--max-memory",
        "64MiB",
        "--log",
        "gpumem::cli=info",
    ]);
    let teacher = server.token(&format!("secret{CLIENTS}"));
    let half_a_minute = || {
        let end = Instant::now() + Duration::from_secs(30);
        std::thread::scope(|scope| {
            for n in 0..CLIENTS {
                let (client, mut random) = (server.token(&format!("secret{n}")), StdRng::seed_from_u64(n));
                scope.spawn(move || {
                    let rounds = std::iter::from_fn(|| (Instant::now() < end).then(|| round(&client, &mut random)));
                    assert!(rounds.flatten().sum::<u64>() > 0);
                });
            }
            for name in crate::experiments::names(&teacher).iter().cycle().take_while(|_| Instant::now() < end) {
                let both = unless_refused(teacher.send("POST", &format!("/experiments/{name}/run"), ""))
                    .map(|reply| reply.ok());
                assert!(both.is_none_or(|both| both["fixed"]["outcome"] == "ok"), "{name}");
            }
        });
        eventually("the budget is back at zero", || teacher.used_bytes() == 0);
        resident_mib(&server)
    };
    let (warm, last) = (half_a_minute(), half_a_minute());
    println!("resident memory: {warm} MiB, then {last} MiB");
    assert!(last < warm + 64, "resident memory grew from {warm} to {last} MiB");
}
