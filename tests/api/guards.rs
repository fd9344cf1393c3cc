//! A stranger's program reaches nothing of the host's, is ended at each limit, and leaves nothing behind.

use std::io::{ErrorKind, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Reply, Server, command, eventually, kill, nvcc};

const UNRULY: &str = include_str!("../fixtures/unruly.cu");
const SECRET: &str = "yellow_bird_sings";
/// It takes the preprocessor for ever, and little memory.
fn endless_build() -> String {
    let doubling: String = (1..50).map(|n| format!("#define M{n} M{0} M{0}\n", n - 1)).collect();
    format!("#define M0\n{doubling}M49")
}

/// A server whose scratch folders are in one of the test's own.
struct Guarded {
    server: Server,
    scratch: TempDir,
}

impl Guarded {
    fn with(flags: &[&str]) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let mut command = command();
        command.args(["--allow-programs", "--spare-runners", "0", "--nvcc", &nvcc()]).args(flags);
        Self { server: Server::spawn(command.env("TMPDIR", scratch.path())), scratch }
    }

    /// On the GPU too, if there is one.
    fn run(&self, args: &[&str]) -> Value {
        self.server.post("/programs", json!({"source": UNRULY, "args": args})).ok()
    }

    fn predict(&self, args: &[&str]) -> Reply {
        self.server.post("/programs?predict=true", json!({"source": UNRULY, "args": args}))
    }

    /// Sends a program, and does not wait for the reply.
    fn begin(&self, program: Value) -> std::net::TcpStream {
        let body = program.to_string();
        let mut socket =
            self.server.begin("POST /programs?predict=true", &format!("content-length: {}\r\n", body.len()));
        socket.write_all(body.as_bytes()).unwrap();
        socket
    }

    /// Those at work in a scratch folder, whoever their parent is by now.
    fn processes(&self) -> usize {
        let folders = std::fs::read_dir("/proc").unwrap().filter_map(|it| it.ok()?.path().join("cwd").read_link().ok());
        let scratch = self.scratch.path().canonicalize().unwrap();
        folders.filter(|folder| folder.starts_with(&scratch)).count()
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        eventually("no process is left", || self.processes() == 0 && self.server.children().is_empty());
        eventually("no folder is left", || self.scratch.path().read_dir().unwrap().next().is_none());
    }
}

#[track_caller]
fn assert_all_refused(report: &Value, attempts: usize) {
    let stdout = report["stdout"].as_str().unwrap();
    assert_eq!((stdout.matches(": refused\n").count(), &report["exit_code"]), (attempts, &json!(0)), "{report}");
    assert!(!stdout.contains("worked"), "{stdout}");
    assert!(report["checked"] == "part" && report["refused"] != json!([]), "{report}");
}

#[track_caller]
fn assert_ended(report: &Value, outcome: &str, why: &str) {
    let notes = report["notes"].to_string();
    assert!(notes.contains(why), "no `{why}` in {notes}");
    assert_eq!(
        [&report["outcome"], &report["checked"], &report["exit_code"]],
        [&json!(outcome), &json!("part"), &json!(null)]
    );
    assert!(report["stdout"].as_str().unwrap().starts_with("started\n"));
}

fn canary_in(folder: &Path) -> String {
    let path = folder.join("canary");
    std::fs::write(&path, format!("int tweet = {SECRET};\n")).unwrap();
    path.to_str().unwrap().into()
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_build_cannot_be_made_to_show_a_file() {
    let (guarded, folder) = (Guarded::with(&[]), tempfile::tempdir().unwrap());
    let path = canary_in(folder.path());
    let embed = |path: &str| {
        format!(
            r#"#include <cstdio>
            asm(".section .rodata\n.global bird\nbird: .incbin \"{path}\"\n.byte 0\n.text");
            extern "C" const char bird[];
            int main() {{ puts(bird); }}"#
        )
    };
    let own = guarded.server.post("/programs", json!({"source": embed("own.txt"), "files": {"own.txt": "chirp"}}));
    assert_eq!(own.ok()["stdout"], "chirp\n", "the same trick works on a file of its own");
    for source in [
        format!("#include \"{path}\"\nint main() {{}}"),
        format!("#include <{}{path}>\nint main() {{}}", "../".repeat(20)),
        format!("#line 1 \"{path}\"\nerror here\nint main() {{}}"),
        format!("asm(\".include \\\"{path}\\\"\");\nint main() {{}}"),
        embed(&path),
    ] {
        let reply = guarded.server.send("POST", "/programs", &source);
        reply.problem(422, "compile_error", &[]);
        assert!(!reply.text().contains(SECRET), "{}", reply.text());
    }
    guarded.assert_nothing_is_left();
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_program_reaches_no_file_socket_or_process() {
    let (guarded, folder) = (Guarded::with(&[]), tempfile::tempdir().unwrap());
    let path = canary_in(folder.path());
    assert!(guarded.run(&["show", "main.cu"])["stdout"].as_str().unwrap().contains("read: worked\n// Does what"));
    let report = guarded.run(&["show", &path]);
    assert_all_refused(&report, 1);
    assert!(!report.to_string().contains(SECRET));
    assert_all_refused(&guarded.run(&["alter", &path]), 6);
    assert!(std::fs::read_to_string(&path).unwrap().contains(SECRET));
    assert_ne!(std::fs::metadata(&path).unwrap().permissions().mode() & 0o400, 0);
    assert_all_refused(&guarded.run(&["alter-itself"]), 6);

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    assert_all_refused(&guarded.run(&["call", &listener.local_addr().unwrap().port().to_string()]), 2);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    assert_all_refused(&guarded.run(&["reach-out"]), 6);
    guarded.assert_nothing_is_left();
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_hog_is_ended_and_told_why() {
    let guarded = Guarded::with(&["--program-memory", "256MiB", "--scenario-timeout", "120"]);
    assert_all_refused(&guarded.predict(&["dodge-limits"]).ok(), 7);
    for (args, why) in [
        (&["memory"][..], "256 MiB of host memory (--program-memory)"),
        (&["threads"], " threads"),
        (&["files", "1", "300"], "256 MiB in them"),
        (&["files", "10", "30"], "256 MiB in them"),
        (&["files", "2000", "0"], "1000 files"),
        (&["nest"], "bytes in a file's path"),
        (&["temporary"], "--program-memory"),
    ] {
        assert_ended(&guarded.predict(args).ok(), "host_crash", why);
    }
    let report = guarded.predict(&["print"]).ok();
    assert_ended(&report, "host_crash", "128 MiB of output");
    assert_ended(&report, "host_crash", "`stdout` is cut at 1 MiB");
    assert_eq!(report["stdout"].as_str().unwrap().len(), 1 << 20);
    assert_eq!((report.get("stdout_base64"), &report["ran_to_end"]), (None, &json!(false)));
    assert_eq!(guarded.predict(&["behave"]).ok()["outcome"], "ok");
    guarded.assert_nothing_is_left();
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn an_endless_program_or_build_is_ended_at_its_deadline() {
    let guarded = Guarded::with(&["--scenario-timeout", "2"]);
    for what in ["loop", "sleep"] {
        assert_ended(&guarded.predict(&[what]).ok(), "timeout", "--scenario-timeout");
    }
    guarded.assert_nothing_is_left();
    let hasty = Guarded::with(&["--build-timeout", "1"]);
    hasty.server.send("POST", "/programs", endless_build()).problem(422, "over_limit", &["--build-timeout"]);
    hasty.assert_nothing_is_left();
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_forged_report_ends_only_its_own_request() {
    let guarded = Guarded::with(&[]);
    let forge = |json: &str| guarded.predict(&["forge", &json.len().to_string(), json]);
    let report = |file: usize, number: u32, message: &str| {
        let finding = json!({"kind": "leak", "severity": "warning", "line": {"file": file, "number": number},
            "message": message, "fix": "", "related": [], "stack": [], "repeated_at": [], "is_provisional": false});
        let report = json!({"findings": [finding], "hints": [], "traffic": [], "calls": [], "notes": [],
            "has_ended": true, "is_wholly_checked": true, "has_failed_call": false, "has_faulted": false, "has_used_gpu": false, "is_repeatable": false});
        json!({"Checked": report}).to_string()
    };
    guarded.predict(&["forge", "2000000000", ""]).problem(422, "invalid_report", &["2000000000 bytes", "limit"]);
    for (json, why) in [
        ("junk", "expected value"),
        (r#"{"Failed": "the GPU is on fire"}"#, "unknown variant"),
        (r#"{"Reserve": ["device", 1000000]}"#, "out of turn"),
        (&report(1, 1, ""), "file 1"),
    ] {
        forge(json).problem(422, "invalid_report", &[why]);
    }
    // One that is well formed can mislead only its sender, and is cut to size.
    let finding = &forge(&report(0, u32::MAX, &"x".repeat(100_000))).ok()["findings"][0];
    assert!(finding["message"].as_str().unwrap().len() < 5000 && finding["line"].is_null(), "{finding}");
    assert_eq!(guarded.predict(&["behave"]).ok()["findings"], json!([]));
    guarded.assert_nothing_is_left();
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn other_requests_go_on_and_work_ends_with_its_client_or_its_server() {
    let guarded = Guarded::with(&["--scenario-timeout", "600", "--build-timeout", "600"]);
    guarded.predict(&["behave"]).ok();
    guarded.assert_nothing_is_left();
    let sleeper = guarded.begin(json!({"source": UNRULY, "args": ["sleep"]}));
    eventually("the program runs", || guarded.processes() == 1);
    let builder = guarded.begin(json!({"source": endless_build()}));
    eventually("a compiler runs", || guarded.processes() > 2);
    assert_eq!(guarded.predict(&["behave"]).ok()["stdout"], "started\n");
    guarded.server.create(json!({"len": 4}));
    drop((sleeper, builder));
    guarded.assert_nothing_is_left();

    let _builder = guarded.begin(json!({"source": endless_build()}));
    eventually("a compiler runs", || guarded.processes() > 1);
    kill(guarded.server.pid());
    guarded.assert_nothing_is_left();
}
