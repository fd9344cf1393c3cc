//! The safe defaults: loopback, `Origin`, `Host` and the token.

use serde_json::json;

use crate::support::{Client, Server, command, eventually, tokens_file};

#[test]
fn listening_beyond_loopback_needs_a_token_or_consent() {
    let refused = command().args(["--listen", "0.0.0.0:0"]).output().unwrap();
    assert!(!refused.status.success());
    assert!(String::from_utf8_lossy(&refused.stderr).contains("--allow-anonymous"));
    assert!(!command().args(["--token", ""]).output().unwrap().status.success());
    Server::spawn(command().env("GPUMEM_LISTEN", "0.0.0.0:0").env("GPUMEM_ALLOW_ANONYMOUS", "1")).get("/buffers").ok();
    Server::with(&["--listen", "0.0.0.0:0", "--token", "secret"]).token("secret").get("/buffers").ok();
}

#[test]
fn a_foreign_page_cannot_drive_the_server() {
    let server = Server::with(&["--allow-host", "gpu.example,Lab.example"]);
    for origin in ["http://other.example", "null", "http://127.0.0.1:1"] {
        server.header("origin", origin).post("/buffers", json!({"len": 1})).problem(403, "foreign_origin", &[origin]);
    }
    for host in ["other.example", "localhost.other.example:80", "other.example@localhost"] {
        server.header("host", host).get("/buffers").problem(403, "foreign_host", &[host, "--allow-host"]);
    }
    for host in ["localhost:8080", "LOCALHOST", "[::1]:8080", "127.0.0.2", "lab.example:443"] {
        let own_page = server.header("host", host).header("origin", &format!("http://{host}"));
        assert_eq!(own_page.get("/buffers").ok(), json!({"buffers": []}));
    }
}

#[test]
fn a_page_behind_a_proxy_on_another_port_is_the_servers_own() {
    let from = |client: &Client, host: &str, site: &str| {
        let client = client.header("host", host).header("origin", &format!("https://{host}:8443"));
        client.header("sec-fetch-site", site).post("/buffers", json!({"len": 1}))
    };
    let (open, guarded) = (Server::with(&["--allow-host", "gpu.example"]), Server::with(&["--token", "s3cret"]));
    for client in [&*open, &guarded.token("s3cret")] {
        from(client, "gpu.example", "same-origin").id();
        for site in ["same-site", "cross-site", "none"] {
            from(client, "gpu.example", site).problem(403, "foreign_origin", &[]);
        }
    }
    // To the browser, a name that was pointed at this server is the same origin too.
    from(&open, "other.example", "same-origin").problem(403, "foreign_host", &[]);
    from(&guarded, "other.example", "same-origin").problem(401, "unauthorized", &[]);
}

#[test]
fn a_token_guards_everything_but_probes_and_docs() {
    let server = Server::with(&["--token", "s3cret", "--log", "trace"]);
    let anonymous = server.get("/buffers");
    anonymous.problem(401, "unauthorized", &["Bearer"]);
    assert_eq!(anonymous.header("www-authenticate"), "Bearer");
    server.token("s3cre").get("/device").problem(401, "unauthorized", &[]);
    server.token("s3cret").header("host", "any.example").get("/device").ok();
    for path in ["/health/live", "/health/ready", "/openapi.yaml", "/docs"] {
        assert_eq!(server.get(path).status, 200, "{path}");
    }
    assert!(!server.log().contains("s3cre"));
}

/// Each method and path of the spec, and the routes that it leaves out.
pub fn every_route() -> Vec<(String, String)> {
    let spec: serde_json::Value = serde_saphyr::from_str(include_str!("../../openapi.yaml")).unwrap();
    let described = spec["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(move |method| (method.to_uppercase(), path.replace(['{', '}'], "")))
    });
    described
        .chain(["/", "/docs", "/docs/index.css", "/openapi.yaml", "/nothing"].map(|path| ("GET".into(), path.into())))
        .collect()
}

#[test]
fn the_rules_hold_on_every_route() {
    let (open, guarded) = (Server::start(), Server::with(&["--token", "s3cret"]));
    assert!(every_route().len() > 30);
    for (method, path) in every_route() {
        open.header("host", "other.example").send(&method, &path, "").problem(403, "foreign_host", &[]);
        for client in [(*open).clone(), guarded.token("s3cret")] {
            client.header("origin", "https://other.example").send(&method, &path, "").problem(
                403,
                "foreign_origin",
                &[],
            );
        }
        let is_public = ["/health/", "/docs", "/openapi"].iter().any(|start| path.starts_with(start)) || path == "/";
        assert_eq!(guarded.send(&method, &path, "").status == 401, !is_public, "{method} {path}");
    }
}

#[test]
fn no_cache_may_keep_a_callers_reply() {
    let server = Server::with(&["--token", "one"]);
    assert_eq!(server.token("one").get("/buffers").header("cache-control"), "no-store");
}

#[test]
fn a_caller_is_told_the_name_of_its_own_token() {
    let file = tokens_file("ada:one\ngrace:two\n");
    let server = Server::with(&["--token", "three", "--token-file", file.path().to_str().unwrap()]);
    let names = ["one", "two", "three"].map(|token| server.token(token).get("/device").ok()["caller"].clone());
    assert_eq!(names, ["ada", "grace", "--token"]);
    assert_eq!(Server::start().token("one").get("/device").ok()["caller"], json!(null));
}

#[test]
fn each_token_has_its_own_buffers_binding_jobs_and_quota() {
    let file = tokens_file("\u{feff}# The class\r\nfirst: one\r\n\r\nsecond:two\r\n");
    let server = Server::with(&[
        "--token-file",
        file.path().to_str().unwrap(),
        "--max-buffers-per-token",
        "2",
        "--log-format",
        "json",
    ]);
    let [first, second] = ["one", "two"].map(|token| server.token(token));
    let bind = |client: &Client, factor: i32| {
        client.put("/symbols/multiplier", json!({"buffer": client.create(json!({"data": [factor]}))})).ok();
        client.create(json!({"data": [1]}))
    };
    let (a, b) = (bind(&first, 2), bind(&second, 3));
    first.post("/buffers", json!({"len": 1})).problem(507, "over_budget", &["this token's"]);
    for (client, id, product) in [(&first, &a, 2), (&second, &b, 3), (&first, &a, 4)] {
        assert_eq!(
            client.kernel("multiply", id, json!({"symbol": "multiplier", "read": true})).ok()["data"],
            json!([product])
        );
    }
    let path = format!("/buffers/{a}");
    for reply in [
        second.get(&path),
        second.delete(&path),
        second.get(&format!("{path}/data")),
        second.kernel("multiply", &b, json!({"by": a})),
        second.put("/symbols/multiplier", json!({"buffer": a})),
    ] {
        reply.problem(404, "unknown_buffer", &[]);
    }
    assert!(!second.get("/buffers").text().contains(&a));
    let job = crate::benchmarks::start(&first, "stream", json!({"len": 1024, "rounds": 2}));
    second.delete(&job).problem(404, "unknown_job", &[]);
    assert_eq!(second.get("/jobs").ok(), json!({"jobs": []}));

    eventually("the log names the caller", || server.log().contains(r#""caller":"second""#));
    assert!(server.log().lines().all(|line| line.parse::<serde_json::Value>().is_ok() && !line.contains("\"two\"")));
    let refused = command().arg("--token-file").arg(tokens_file("a:same\nb:same").path()).output().unwrap();
    let message = String::from_utf8_lossy(&refused.stderr);
    assert!(message.contains("line 2") && !message.contains("same"), "{message}");
}
