//! The commands, each with no server and against one.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::reports::column;
use crate::support::{Server, command, eventually, on_gpu};

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub fn run(command: &mut Command, input: &str) -> Ran {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
    let output = command.stdin(file).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ran { code: output.status.code().unwrap(), out, err }
}

pub fn url(server: &Server) -> String {
    format!("http://{}", server.address)
}

/// Gives `test` a way to run a line of arguments with some input: first with no server, then against one.
fn both_ways(test: impl Fn(&dyn Fn(&str, &str) -> Ran)) {
    // A server's settings must not get in a local run's way.
    let stray = [("GPUMEM_LISTEN", "nonsense"), ("GPUMEM_TOKEN", "a b"), ("GPUMEM_TOKEN_FILE", "/no/such/file")];
    test(&|line, input| run(command().args(line.split(' ')).envs(stray), input));
    let server = Server::with(&["--token", "secret"]);
    test(&|line, input| {
        run(command().args(line.split(' ')).args(["--url", &url(&server), "--token", "secret"]), input)
    });
}

impl Ran {
    /// The words are on standard error when the command could not run, and else on standard output.
    #[track_caller]
    pub fn gave(self, code: i32, words: &[&str]) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        let text = if matches!(code, 2 | 4) { &self.err } else { &self.out };
        for word in words {
            assert!(text.contains(word), "no `{word}` in:\n{text}");
        }
        assert!(!self.out.contains(['\x1b', '\u{9b}']) && !self.err.contains(['\x1b', '\u{9b}']), "{text:?}");
        self
    }

    #[track_caller]
    pub fn json(self, code: i32) -> Value {
        serde_json::from_str(&self.gave(code, &[]).out).unwrap()
    }
}

#[test]
fn experiments_are_listed_run_and_exported() {
    both_ways(|gpumem| {
        gpumem("experiments", "").gave(0, &["double-free", "Fresh memory is not zero"]);
        assert!(column(&gpumem("experiments --json", "").json(0), "experiments", "name").len() > 20);
        let evidence = if on_gpu() { "observed" } else { "predicted" };
        gpumem("run managed-is-a-new-allocation", "").gave(0, &[evidence, "[123]", "[555]", "--> broken: step 3"]);
        gpumem("run fresh-memory-is-not-zero --predict", "").gave(0, &["predicted", "[?, ?, ?, ?]"]);
        assert_eq!(gpumem("run double-free --json", "").json(0)["fixed"]["evidence"], evidence);
        let broken = gpumem("run double-free --cuda", "").gave(0, &["int main"]);
        assert_ne!(broken.out, gpumem("run double-free --cuda --fixed", "").gave(0, &["int main"]).out);
        gpumem("run double-fre", "").gave(4, &["the nearest is `double-free`"]);
    });
}

#[test]
fn a_scenario_gives_exact_values_diagnostics_and_an_exit_code() {
    let clean = "steps:
  - {op: alloc, name: a, space: host, dtype: u64, len: 1}
  - {op: write, to: a, values: [18446744073709551615]}
  - {op: read, from: a}";
    let bad = r#"{"steps": [{"op": "alloc", "name": "a", "space": "device", "dtype": "i32", "len": 1},
        {"op": "read", "from": "a", "note": "\u001b[2J\u009b"}]}"#;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bad).unwrap();
    let path = file.path().display();
    both_ways(|gpumem| {
        gpumem("run -", clean).gave(0, &["<stdin>", "[18446744073709551615]"]);
        assert_eq!(gpumem("run - --json", clean).json(0)["steps"][2]["values"][0], u64::MAX);
        let place = format!(" --> {path}:2:9");
        let step = r"step 1: {op: read, from: a, note: \u001b[2J\u009b}";
        let words = ["SIGSEGV", "error[host_access_to_device_memory]: ", &place, step, "= fix: "];
        gpumem(&format!("run {path}"), "").gave(1, &words);
        assert_eq!(gpumem("run - --json", bad).json(1)["outcome"], "host_crash");
        gpumem("run -", r#"{"steps": [{"op": "\u001b[2J"}]}"#).gave(4, &["op"]);
        gpumem("run -", "{source: x, steps: [{op: sync}]}").gave(4, &["--allow-kernel-source"]);
        gpumem("run missing.yaml", "").gave(4, &["cannot read missing.yaml"]);
    });
}

#[test]
fn a_finding_is_shown_on_its_line_where_that_helps() {
    let alloc = "{op: alloc, name: a, space: device, dtype: i32, len: 1}";
    let padding = "x".repeat(100_000);
    for (scenario, shown) in [
        (
            format!("steps:\r\n- {alloc}\r\n- {{op: read, from: a}} # \u{202e}\r\n"),
            " --> <stdin>:3:1\n  |\n3 | - {op: read, from: a} # \\u202e\n  | ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ step 1\n",
        ),
        (
            format!("steps:\n- {alloc}\n- op: read\n  from: a"),
            "3 | - op: read\n  | ^^^^^^^^^^ step 1: {op: read, from: a}\n",
        ),
        (format!("steps: [{alloc}, {{op: read, from: a}}]"), "= step 1: {op: read, from: a}\n"),
        (format!("steps:\n- {alloc}\n- {{op: read, from: a}} # {padding}"), "--> <stdin>:3\n"),
    ] {
        let ran = run(command().args(["run", "-"]), &scenario).gave(1, &[shown]);
        assert!(ran.out.len() < 1000, "{}", ran.out);
    }
}

#[test]
fn benchmarks_print_save_and_report_wrong_data() {
    both_ways(|gpumem| {
        let folder = tempfile::tempdir().unwrap();
        let saved = |name: &str| std::fs::read_to_string(folder.path().join("new").join(name)).unwrap();
        let line = format!("bench stream -o len=65536 -o rounds=4 --save {}/new", folder.path().display());
        gpumem(&line, "").gave(0, &["GB/s", "median"]);
        assert!(saved("stream.svg").contains("<svg") && saved("stream.csv").lines().count() == 6);
        assert_eq!(serde_json::from_str::<Value>(&saved("stream.json")).unwrap()["options"]["len"], 65536);
        let first = saved("stream.json");
        assert!(gpumem(&line, "").gave(0, &[]).err.contains("kept as stream.1.json, stream.1.csv, stream.1.svg"));
        let second = saved("stream.json");
        gpumem(&line, "").gave(0, &[]);
        assert!([&saved("stream.1.json"), &saved("stream.2.json")] == [&first, &second] && first != second);
        let job = gpumem("bench memtest -o bytes=1MiB -o seconds=0.1 -o planted_errors=2 --json", "").json(1);
        assert_eq!(job["result"]["memtest"]["error_count"], 2);
        gpumem("bench transfer -o bytes=64KiB", "").gave(if on_gpu() { 0 } else { 3 }, &["transfer"]);
        gpumem("bench stream -o rounds=0", "").gave(4, &["outside the limits"]);
        gpumem("bench -o byts=1", "").gave(4, &["the nearest is `bytes`"]);
        let all = gpumem("bench -o bytes=1MiB -o len=65536 -o rounds=4 -o seconds=0.1 --json", "").json(0);
        assert_eq!(column(&all, "jobs", "state"), ["done"; 8]);
    });
}

#[test]
fn check_exits_with_its_verdict() {
    both_ways(|gpumem| {
        let ran = gpumem("check --json", "");
        // Other tests share the GPU, so there any verdict may come.
        let code = if on_gpu() { ran.code } else { 3 };
        let results = column(&ran.json(code), "jobs", "result");
        let has = |verdict: &str| results.iter().any(|result| result["verdict"] == verdict);
        assert!(has(["pass", "fail", "", "inconclusive", ""][code as usize]), "{results:?}");
        assert!(gpumem("check", "").out.contains("verdict: "));
    });
    let hidden = run(command().args(["check", "--backend", "cuda"]).env("CUDA_VISIBLE_DEVICES", ""), "");
    hidden.gave(3, &["verdict: inconclusive"]);
}

#[test]
fn ctrl_c_cancels_a_remote_job() {
    let server = Server::start();
    let arguments = ["bench", "memtest", "-o", "bytes=1MiB", "-o", "seconds=60", "--url", &url(&server)];
    let mut child = command().args(arguments).stderr(Stdio::null()).spawn().unwrap();
    let states = || column(&server.get("/jobs").ok(), "jobs", "state");
    eventually("the job runs", || states() == ["running"]);
    Command::new("sh").arg("-c").arg(format!("kill -INT {}", child.id())).status().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(states(), ["cancelled"]);
}

#[test]
fn wrong_usage_is_2_and_being_unable_to_run_is_4() {
    let gpumem = |line: &str| run(command().args(line.split(' ')).env("CUDA_VISIBLE_DEVICES", ""), "");
    gpumem("completions bash").gave(0, &["--predict", "memtest"]);
    gpumem("bench strem").gave(2, &["stream"]);
    gpumem("bench -o bytes").gave(2, &["NAME=VALUE"]);
    gpumem("experiments --backend cuda").gave(4, &["did not start"]);
    let mut server = Server::with(&["--token", "secret"]);
    let address = server.address.clone();
    gpumem(&format!("check --url ftp://{address}")).gave(2, &["expected a URL"]);
    gpumem(&format!("bench --url {address} --url {address}")).gave(2, &["only `check` takes many"]);
    gpumem(&format!("check --url {address} --device 1")).gave(2, &["--device"]);
    gpumem(&format!("check --url {address}")).gave(4, &["--token"]);
    run(command().arg("experiments").env("GPUMEM_URL", &address).env("GPUMEM_TOKEN", "secret"), "").gave(0, &[]);
    server.stop();
    gpumem(&format!("experiments --url {address}")).gave(4, &[]);
}
