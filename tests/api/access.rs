//! The safe defaults: loopback, `Origin`, `Host` and the token.

use serde_json::json;

use crate::support::{Server, command};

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
