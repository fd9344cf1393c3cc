//! What `POST /programs` takes and refuses, and the world that a program finds itself in.

use serde_json::json;

use crate::support::{Server, nvcc, on_gpu};

const HELLO: &str = "#include <cstdio>\n// Gr\u{fc}\u{df}e\nint main() { puts(\"hello\"); cudaFree(0); }\n";

fn start() -> Server {
    Server::with(&["--allow-programs", "--nvcc", &nvcc()])
}

#[test]
fn a_refusal_says_what_to_do() {
    let closed = Server::with(&["--allow-kernel-source"]);
    closed.send("POST", "/programs", HELLO).problem(403, "programs_not_allowed", &["--allow-programs"]);
    closed.send("POST", "/scenarios", HELLO).problem(422, "invalid_value", &["C++", "POST /programs"]);
    let labelled = closed.header("content-type", "text/x-c++src");
    labelled.send("POST", "/scenarios", HELLO).problem(415, "unsupported_media_type", &["POST /programs"]);

    let server = Server::with(&["--allow-programs", "--nvcc", "/no/such/nvcc"]);
    server.send("POST", "/programs", HELLO).problem(409, "unsupported", &["/no/such/nvcc"]);
    server.send("POST", "/programs", " \n").problem(422, "invalid_value", &["`source`", "empty"]);
    server.send("POST", "/programs", b"\x7fELF\0\0\xff").problem(400, "unreadable_request", &["not source text"]);
    server.send("POST", "/programs", "{\"source\": ").problem(400, "unreadable_request", &["JSON"]);
    server.send("POST", "/programs", vec![b' '; 9 << 20]).problem(413, "body_too_large", &["for a program"]);
    let latin1 = b"{\"source\": \"int main() {}\", \"stdin\": \"caf\xe9\"}";
    server.send("POST", "/programs", latin1).problem(422, "invalid_value", &["`stdin`", "not UTF-8", "base64"]);
    let picture = server.header("content-type", "image/png");
    picture.send("POST", "/programs", HELLO).problem(415, "unsupported_media_type", &["image/png"]);
    for (body, field) in [
        (json!({"name": "a.cu"}), "`source`"),
        (json!({"source": HELLO, "arg": []}), "`args`"),
        (json!({"source": HELLO, "args": ["a\0b"]}), "`args[0]`"),
        (json!({"source": HELLO, "name": "../a.cu"}), "`name`"),
        (json!({"source": HELLO, "files": {"/a.h": ""}}), "files"),
        (json!({"source": HELLO, "files": {"../a.bin": {"base64": ""}}}), "cannot be a file's name"),
        (json!({"source": HELLO, "files": {"a.bin": {"base64": "?"}}}), "`files.a.bin.base64`: it is not base64"),
        (json!({"source": HELLO, "files": {"a.h": {"base64": "AA=="}}}), "`a.h` is taken for code"),
        (json!({"source": HELLO, "stdin": {"hex": "00"}}), "`stdin`"),
        (json!({"source": HELLO, "stdin": {"base64": 1234}}), "`stdin.base64`"),
        (json!({"source": HELLO, "stdin": [1]}), "base64"),
        (json!({"source": HELLO, "options": ["--run"]}), "`options[0]`"),
    ] {
        server.post("/programs", body).problem(422, "invalid_value", &[field]);
    }
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_program_is_built_once_however_it_is_sent() {
    let server = start();
    let utf16 = Vec::from_iter("\u{feff}".encode_utf16().chain(HELLO.encode_utf16()).flat_map(u16::to_le_bytes));
    let marked = format!("\u{feff}{HELLO}").into_bytes();
    let bodies = [HELLO.into(), utf16, marked, json!({"source": HELLO}).to_string().into_bytes()];
    let client = &server.header("content-type", "text/x-cuda");
    let reports = std::thread::scope(|scope| {
        let requests = bodies.map(|body| scope.spawn(move || client.send("POST", "/programs", body).ok()));
        requests.map(|request| request.join().unwrap())
    });
    assert_eq!(reports.iter().filter(|report| report["compiler"]["cached"] == false).count(), 1);
    for report in reports {
        assert_eq!(report["evidence"], if on_gpu() { "observed" } else { "predicted" });
        assert_eq!(report["matches_model"].as_bool(), on_gpu().then_some(true));
        assert_eq!([&report["stdout"], &report["outcome"], &report["checked"]], ["hello\n", "ok", "all"], "{report}");
        assert_eq!((&report["exit_code"], report.get("signal")), (&json!(0), Some(&json!(null))));
    }
    let metrics = server.get("/metrics").text();
    for counted in [r#"{work="build",outcome="cached"} 3"#, r#"{work="program",outcome="ok"} 4"#] {
        assert!(metrics.contains(counted), "{metrics}");
    }
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_code_page_is_harmless_in_a_comment_and_is_named_in_code() {
    let server = start();
    let latin1 = |text: &str| Vec::from_iter(text.chars().map(|letter| letter as u8));
    assert_eq!(server.send("POST", "/programs", latin1(HELLO)).ok()["stdout"], "hello\n");
    server.send("POST", "/programs", latin1("int\u{a0}main() {}")).problem(422, "compile_error", &["not UTF-8"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_program_has_arguments_input_threads_and_files_of_its_own() {
    let source = r#"
        #include <chrono>
        #include <cstdio>
        #include <cstdlib>
        #include <thread>
        int main(int argc, char **argv) {
            char large[6 << 20], word[20] = "", typed[20] = "";
            large[0] = large[sizeof large - 1] = 1;
            std::thread([] { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }).join();
            if (fscanf(fopen("data/word.txt", "r"), "%19s", word) + scanf("%19s", typed) != 2) return 9;
            printf("%s %s %s %s\n", argv[0], argv[1], word, typed);
            fputs("spoilt", fopen("data/word.txt", "w"));
            fputs("aside\n", stderr);
            atexit([] { printf("bye"); });
            if (argc > 2) abort();
            return 3;
        }"#;
    let (server, files) = (start(), json!({"data/word.txt": "kept"}));
    let run = |args: &[&str]| {
        let program = json!({"source": source, "name": "lab.cu", "files": files, "args": args, "stdin": "typed"});
        let report = server.post("/programs", program).ok();
        json!(["stdout", "stderr", "outcome", "exit_code", "signal"].map(|field| &report[field]))
    };
    assert_eq!(run(&["a b"]), json!(["./lab a b kept typed\nbye", "aside\n", "ok", 3, null]));
    assert_eq!(run(&["c", "abort"]), json!(["./lab c kept typed\n", "aside\n", "host_crash", null, "SIGABRT"]));
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn what_the_compiler_says_about_memory_is_explained() {
    let server = start();
    let reply = server.send("POST", "/programs", "int n;\n__global__ void k(int *a) { *a = n; }\nint main() {}");
    let problem = reply.expect(422);
    let message = &problem["messages"][0];
    assert_eq!((&message["file"], &message["line"]), (&json!("main.cu"), &json!(2)), "{problem}");
    assert!(message["kind"].is_string() && message["fix"].is_string(), "{problem}");
    reply.problem(422, "compile_error", &["main.cu:2", message["explanation"].as_str().unwrap()]);

    let source = "__device__ int total;\nint never_called() { return total; }\nint main() { int unused; }";
    let report = server.send("POST", "/programs", source).ok();
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!((&finding["line"], finding.get("step")), (&json!(2), None));
    assert_eq!(finding["text"], "int never_called() { return total; }");
    let [warning] = &report["compiler"]["warnings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(warning["line"], 3);
}

#[test]
#[cfg_attr(not(has_gpu), ignore = "needs a GPU: set GPUMEM_TEST_BACKEND=cuda")]
fn on_a_gpu_a_program_keeps_to_its_callers_budget() {
    crate::support::require_gpu();
    let server = Server::with(&["--allow-programs", "--nvcc", &nvcc(), "--max-managed-memory", "64MiB"]);
    let source = r#"
        #include <cstdio>
        int main() {
            void *first, *second;
            printf("%d", cudaMallocManaged(&first, 48 << 20));
            printf(" %d", cudaMallocManaged(&second, 48 << 20));
            cudaFree(first);
            printf(" %d", cudaMallocManaged(&second, 48 << 20));
        }"#;
    let report = server.send("POST", "/programs", source).ok();
    assert_eq!([&report["stdout"], &report["outcome"]], ["0 2 0", "cuda_error"], "{report}");
    assert!(report["notes"].to_string().contains("--max-managed-memory"), "{report}");
    crate::support::eventually("its memory is released", || server.used_bytes() == 0);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn many_small_blocks_take_little_memory_to_check() {
    let server = Server::with(&["--allow-programs", "--nvcc", &nvcc(), "--program-memory", "256MiB"]);
    let source = r#"#include <cstdio>
        struct Node { Node *next; int value; };
        int main() {
            Node *list = nullptr;
            for (int i = 0; i < 50000; i++) list = new Node{list, i};
            long sum = 0;
            while (Node *node = list) { sum += node->value; list = node->next; delete node; }
            printf("%ld", sum);
            cudaFree(0);
        }"#;
    let report = server.send("POST", "/programs?predict=true", source).ok();
    assert_eq!([&report["checked"], &report["stdout"]], ["all", "1249975000"], "{report}");
}
