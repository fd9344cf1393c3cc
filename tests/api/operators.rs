//! What an operator has: the roles, reloading the tokens, and the log.

use std::os::unix::process::ExitStatusExt;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::access::every_route;
use crate::benchmarks::{outcome, start, start_endless};
use crate::limits::{WAITING_TO_SEND, in_flight_bytes};
use crate::support::reports::column;
use crate::support::{Client, Server, command, eventually, kill, signal, tokens_file};

const CLASS: &str = "ada:one\ngrace:two\nroot:three admin\nprometheus:four metrics\n";

/// A server with a token file, and a log in JSON.
pub struct Class {
    pub server: Server,
    file: NamedTempFile,
}

impl Class {
    pub fn start(tokens: &str, flags: &[&str]) -> Self {
        let file = tokens_file(tokens);
        let server =
            Server::spawn(command().args(["--log-format", "json", "--token-file"]).arg(file.path()).args(flags));
        Self { server, file }
    }

    pub fn clients<const N: usize>(&self, tokens: [&str; N]) -> [Client; N] {
        tokens.map(|token| self.server.token(token))
    }

    /// Gives the line that the reload logged.
    pub fn reload(&self, tokens: &str) -> Value {
        std::fs::write(&self.file, tokens).unwrap();
        self.hang_up()
    }

    fn hang_up(&self) -> Value {
        let before = self.lines("reloaded").len();
        signal(self.server.pid(), "HUP");
        eventually("the reload is logged", || self.lines("reloaded").len() > before);
        self.lines("reloaded").remove(before)
    }

    fn lines(&self, words: &str) -> Vec<Value> {
        self.server.log().lines().filter(|line| line.contains(words)).map(|line| line.parse().unwrap()).collect()
    }

    fn line(&self, words: &str) -> Value {
        eventually(words, || !self.lines(words).is_empty());
        self.lines(words).remove(0)
    }
}

fn bytes(client: &Client, len: u64) -> String {
    client.create(json!({"dtype": "u8", "len": len}))
}

#[test]
fn an_administrator_sees_who_filled_the_budget_and_frees_it() {
    let class = Class::start(CLASS, &["--max-memory", "1000"]);
    let [ada, grace, root] = class.clients(["one", "two", "three"]);
    let ids = [bytes(&ada, 10), bytes(&grace, 600), bytes(&grace, 300), bytes(&grace, 90)];
    ada.post("/buffers", json!({"len": 1})).problem(507, "over_budget", &[]);
    let owners = root.get("/owners").ok();
    assert_eq!(column(&owners, "owners", "name"), ["grace", "ada", "root"]);
    assert_eq!(
        owners["owners"][0],
        json!({"name": "grace", "role": "user", "used_bytes": 990, "limit_bytes": 1000, "buffers": 3, "jobs": 0})
    );
    let list = root.get("/buffers").ok();
    assert_eq!(column(&list, "buffers", "id"), ids);
    assert_eq!(column(&list, "buffers", "owner"), ["ada", "grace", "grace", "grace"]);

    // A user learns nothing of the others, and an administrator nothing of what their buffers hold.
    assert_eq!(column(&ada.get("/owners").ok(), "owners", "name"), ["ada"]);
    for name in ["grace", "nobody"] {
        ada.delete(&format!("/owners/{name}/buffers")).problem(403, "forbidden", &["`ada`"]);
    }
    root.get(&format!("/buffers/{}", ids[0])).problem(404, "unknown_buffer", &[]);
    root.kernel("fill", &ids[0], json!({"value": 1})).problem(404, "unknown_buffer", &[]);

    grace.put("/symbols/multiplier", json!({"buffer": ids[1]})).ok();
    root.remove(&ids[1]);
    assert_eq!(grace.get("/symbols/multiplier").ok()["buffer"], json!(null));
    let line = class.line("an administrator deleted a buffer");
    assert_eq!(json!([line["buffer"], line["owner"], line["span"]["caller"]]), json!([ids[1], "grace", "root"]));

    assert_eq!(root.delete("/owners/grace/buffers").ok(), json!({"buffers": 2, "bytes": 390}));
    assert_eq!(class.line("an owner's buffers")["bytes"], 390);
    root.delete("/owners/nobody/buffers").problem(404, "unknown_owner", &["nobody"]);
    assert_eq!((ada.used_bytes(), ada.data(&ids[0])), (10, json!(vec![0; 10])));
}

#[test]
fn an_upload_that_never_ends_can_be_freed() {
    let class = Class::start("a b/c:one\nroot:two admin", &[]);
    let [user, root] = class.clients(["one", "two"]);
    let head = "content-type: application/octet-stream\r\ncontent-length: 1000\r\n";
    let mut upload = user.begin("POST /buffers?dtype=u8", head);
    std::io::Write::write_all(&mut upload, &[0; 10]).unwrap();
    eventually("it holds its memory", || root.used_bytes() == 1000);
    assert_eq!(root.delete("/owners/a%20b%2Fc/buffers").ok()["bytes"], 1000);
    std::io::Write::write_all(&mut upload, &[0; 990]).unwrap();
    assert_eq!((crate::waiting::status(&mut upload), root.used_bytes()), (404, 0));
}

#[test]
fn an_administrator_lists_and_cancels_anyones_jobs() {
    let class = Class::start(CLASS, &[]);
    let [ada, grace, root] = class.clients(["one", "two", "three"]);
    let (endless, waiting) = (start_endless(&ada), start(&grace, "stream", json!({"len": 1024, "rounds": 2})));
    assert_eq!(column(&root.get("/jobs").ok(), "jobs", "owner"), ["ada", "grace"]);
    assert_eq!(column(&root.get("/owners").ok(), "owners", "jobs"), [1, 1, 0]);
    assert_eq!(root.delete(&endless).ok()["state"], "cancelled");
    assert_eq!(class.line("an administrator cancelled a job")["owner"], "ada");
    assert_eq!(
        json!([ada.get(&endless).ok()["state"], outcome(&root, &waiting)["state"]]),
        json!(["cancelled", "done"])
    );
}

#[test]
fn a_metrics_token_opens_nothing_else() {
    let server = Server::spawn(command().args(["--token", "one"]).env("GPUMEM_METRICS_TOKEN", "two"));
    for (method, path) in every_route() {
        let (reply, is_public) =
            (server.token("two").send(&method, &path, ""), server.send(&method, &path, "").status == 200);
        match is_public || path == "/metrics" {
            true => assert_eq!(reply.status, 200, "{path}"),
            false => reply.problem(403, "forbidden", &["/metrics"]),
        }
    }
}

#[test]
fn an_operators_token_is_refused_where_it_would_guard_nothing_or_be_anothers() {
    for (flags, cause) in [
        (&["--admin-token", "s3cret"][..], "--admin-token needs --token or --token-file"),
        (&["--metrics-token", "s3cret", "--allow-anonymous"], "--metrics-token needs --token or --token-file"),
        (&["--token", "s3cret", "--admin-token", "s3cret"], "a value of its own"),
    ] {
        let refused = command().args(flags).output().unwrap();
        let message = String::from_utf8_lossy(&refused.stderr);
        assert!(!refused.status.success() && message.contains(cause) && !message.contains("s3cret"), "{message}");
    }
}

#[test]
fn shares_follow_the_number_of_users_and_operators_do_not_count() {
    let class =
        Class::start("ada:one", &["--queue-bytes", "400KiB", "--admin-token", "two", "--metrics-token", "three"]);
    let [ada, root] = class.clients(["one", "two"]);
    // A body that is larger than a share is counted as exactly that.
    let share = || {
        eventually("nothing is held", || in_flight_bytes(&root) == 0);
        let mut socket = ada.begin("POST /buffers", WAITING_TO_SEND);
        assert_eq!(crate::waiting::status(&mut socket), 100);
        std::io::Write::write_all(&mut socket, &[b' '; 500_000]).unwrap();
        eventually("it has all arrived", || in_flight_bytes(&root) > 256 << 10);
        in_flight_bytes(&root) >> 10
    };
    assert_eq!(share(), 400);
    class.reload("ada:one\ngrace:four");
    assert_eq!(share(), 300);
    class.reload("ada:one\ngrace:four admin");
    assert_eq!(share(), 400);
}

#[test]
fn an_owner_keeps_what_it_holds_through_every_reload() {
    let class = Class::start(CLASS, &["--token", "flag", "--max-buffers-per-token", "1"]);
    let [ada, grace, root, flag] = class.clients(["one", "two", "three", "flag"]);
    let ids = [&ada, &grace, &flag].map(|client| client.create(json!({"data": [7]})));
    let own_ids = |client: &Client| column(&client.get("/buffers").ok(), "buffers", "id");

    // Ada's token changes and moves. A new name takes Grace's line, and even her secret.
    assert_eq!(class.reload("root:three admin\nalan:two\nada:five")["tokens"], 4);
    let [rotated, alan] = class.clients(["five", "two"]);
    ada.get("/buffers").problem(401, "unauthorized", &[]);
    assert_eq!([rotated.data(&ids[0]), flag.data(&ids[2])], [json!([7]), json!([7])]);
    rotated.post("/buffers", json!({"len": 1})).problem(507, "over_budget", &["this token's"]);
    assert!(own_ids(&alan).is_empty());
    alan.delete(&format!("/buffers/{}", ids[1])).problem(404, "unknown_buffer", &[]);
    alan.post("/scenarios", json!({"steps": []})).ok();
    bytes(&alan, 1);
    assert_eq!(column(&root.get("/buffers").ok(), "buffers", "owner"), ["ada", "grace", "--token", "alan"]);
    let role_of_grace = || {
        let owners = root.get("/owners").ok();
        owners["owners"].as_array().unwrap().iter().find(|it| it["name"] == "grace").map(|it| it["role"].clone())
    };
    assert_eq!(role_of_grace(), Some(json!(null)));

    class.reload("root:three admin\ngrace:two");
    assert_eq!(own_ids(&grace), [json!(ids[1])]);
    class.reload("root:three admin");
    root.remove(&ids[1]);
    assert_eq!(role_of_grace(), None);
    class.server.get("/buffers").problem(401, "unauthorized", &[]);
}

#[test]
fn a_name_that_returns_with_a_new_token_inherits_nothing() {
    let class = Class::start(CLASS, &["--max-buffers-per-token", "1"]);
    let [grace, root, newcomer] = class.clients(["two", "three", "five"]);
    let (id, job) = (bytes(&grace, 10), start(&grace, "stream", json!({"len": 1024, "rounds": 2})));
    grace.put("/symbols/multiplier", json!({"buffer": id})).ok();
    outcome(&grace, &job);
    class.reload("root:three admin");
    class.reload("root:three admin\ngrace:five");

    assert_eq!(newcomer.get("/device").ok()["caller"], "grace");
    newcomer.get(&format!("/buffers/{id}")).problem(404, "unknown_buffer", &[]);
    newcomer.get(&job).problem(404, "unknown_job", &[]);
    for (path, field, nothing) in [
        ("/buffers", "buffers", json!([])),
        ("/jobs", "jobs", json!([])),
        ("/symbols/multiplier", "buffer", json!(null)),
    ] {
        assert_eq!(newcomer.get(path).ok()[field], nothing);
    }
    let own = bytes(&newcomer, 1);
    assert_eq!(column(&root.get("/owners").ok(), "owners", "name"), ["grace:former-1", "grace", "root"]);

    // Each token leads back to what it left, so a slip in the file costs nothing.
    class.reload("root:three admin\ngrace:two");
    assert_eq!(column(&grace.get("/buffers").ok(), "buffers", "id"), [id]);
    newcomer.get(&format!("/buffers/{own}")).problem(401, "unauthorized", &[]);
    assert_eq!(root.delete("/owners/grace:former-2/buffers").ok(), json!({"buffers": 1, "bytes": 1}));
}

#[test]
fn a_bad_file_keeps_the_old_tokens_and_says_why() {
    let class = Class::start(CLASS, &[]);
    let [ada] = class.clients(["one"]);
    let id = bytes(&ada, 1);
    let check = |line: Value, cause: &str| {
        assert!(line["level"] == "ERROR" && line["reason"].as_str().unwrap().contains(cause), "{line}");
        assert_eq!(ada.data(&id), json!([0]));
        class.server.get("/buffers").problem(401, "unauthorized", &[]);
        class.server.token("s3cret").get("/buffers").problem(401, "unauthorized", &[]);
    };
    for (text, cause) in [
        ("", "it has no tokens"),
        ("# ada:one\n", "it has no tokens"),
        ("alan:s3cret\ns3cret", "line 2: expected name:token"),
        ("alan:s3cret\nalan:other", "line 2"),
        ("alan:s3cret\nroot: admin", "`root` is only the name of a role"),
        ("alan:half s3cret", "only user, admin or metrics"),
    ] {
        check(class.reload(text), cause);
    }
    std::fs::remove_file(&class.file).unwrap();
    check(class.hang_up(), "No such file");
    assert!(!class.server.log().contains("s3cret"));
}

#[test]
fn with_no_file_to_reload_a_hangup_ends_the_process() {
    // Under nohup, which the suite may be, a child would inherit the ignoring of hangups.
    let command = || {
        let mut env = std::process::Command::new("env");
        env.args(["--default-signal=HUP"]).arg(crate::support::binary());
        crate::support::for_tests(env)
    };
    let mut server = Server::spawn(command().args(["--token", "one"]));
    signal(server.pid(), "HUP");
    assert_eq!(server.stop().signal(), Some(1));

    let (file, mut bench) = (tokens_file(CLASS), command());
    bench.args(["bench", "memtest", "-o", "bytes=1MiB", "-o", "seconds=60"]).env("GPUMEM_TOKEN_FILE", file.path());
    let mut bench = bench.spawn().unwrap();
    eventually("its private server has a runner", || !crate::support::children_of(bench.id()).is_empty());
    signal(bench.id(), "HUP");
    assert_eq!(bench.wait().unwrap().signal(), Some(1));
}

#[test]
fn the_log_has_error_codes_failed_jobs_and_verdicts() {
    let class = Class::start(CLASS, &["--spare-runners", "0"]);
    let [ada] = class.clients(["one"]);
    ada.get("/buffers/none");
    ada.get("/nothing");
    class.server.get("/device");
    ada.get("/kernels");
    let codes = ["/buffers/none", "/nothing", "/device", "/kernels"].map(|path| class.line(path)["code"].take());
    assert_eq!(json!(codes), json!(["unknown_buffer", "unknown_route", "unauthorized", null]));

    let job = start_endless(&ada);
    kill(class.server.children()[0]);
    let (failed, line) = (outcome(&ada, &job), class.line("a job failed"));
    assert_eq!(
        json!([line["level"], line["job"], line["error"], line["span"]["caller"]]),
        json!(["WARN", failed["id"], failed["error"].as_str().unwrap(), "ada"])
    );
    let checked = outcome(&ada, &start(&ada, "check", json!({"bytes": "128MiB"})));
    let line = class.line("a job is done");
    assert_eq!(line["verdict"], checked["result"]["verdict"].as_str().unwrap());
    assert_eq!(line["reasons"].is_string(), line["verdict"] != "pass", "{line}");
}
