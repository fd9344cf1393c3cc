//! Verified patches: that they mend the test programs, that tempting edits are refused, and `gpumem run --patch`.
//! Every diff is applied by `patch` itself.

use std::process::Command;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::cli::run;
use crate::cli_programs::{Folder, start};
use crate::programs::{self, for_each, names_ending, text_of};
use crate::support::reports::column;
use crate::support::{Client, Server, nvcc};

const WITH_PATCHES: &str = "/programs?predict=true&patch=true";

/// Two mistakes, each a warning or an error that leaves the rest of the run checked.
const TWO_MISTAKES: &str = r#"#include <cstdio>
__global__ void set(int *p) { *p = 7; }
int main() {
    int *answer, *pinned;
    cudaMallocManaged(&answer, sizeof(int));
    set<<<1, 1>>>(answer);
    printf("%d\n", *answer);
    cudaMallocHost(&pinned, sizeof(int));
    cudaFree(pinned);
}
"#;

#[track_caller]
fn apply_in(folder: &Folder, diff: &str) {
    let mut patch = Command::new("patch");
    run(patch.current_dir(folder.path("")).args(["-p1", "--fuzz=0", "--batch", "-i", diff]), "").gave(0, &[]);
}

#[track_caller]
fn patched(name: &str, source: &str, diff: &Value) -> String {
    let folder = Folder::with(&[(name, source), ("fix.diff", diff.as_str().expect("there is a patch"))]);
    apply_in(&folder, "fix.diff");
    String::from_utf8(folder.read(name)).unwrap()
}

fn report(client: &Client, source: &str) -> Value {
    client.post(WITH_PATCHES, json!({"source": source})).ok()
}

fn added_lines(diff: &Value) -> Vec<&str> {
    let lines = diff.as_str().unwrap_or_default().lines().filter(|line| !line.starts_with("+++"));
    lines.filter_map(|line| line.strip_prefix('+')).map(str::trim).collect()
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn half_of_the_broken_programs_get_a_patch_and_then_print_what_their_twins_print() {
    let has_patch = Mutex::new(Vec::new());
    for_each(&programs::start(), names_ending(".bad.cu"), |trial| {
        let source = text_of(trial.name);
        let broken = trial.post(WITH_PATCHES, source)?;
        let unpatched = column(&broken, "findings", "patch").iter().filter(|patch| patch.is_null()).count();
        has_patch.lock().unwrap().push(broken["patch"].is_string() && unpatched == 0);
        let diff = broken.get("patch")?;
        let mended = trial.post("/programs?predict=true", &patched(trial.name, source, diff))?;
        trial.field(&mended, "checked", "all");
        trial.require(mended["findings"].as_array()?.len() <= unpatched, || {
            format!("{diff} leaves {}", mended["findings"])
        });
        // A program that keeps a mistake is not counted as patched.
        if unpatched == 0 {
            let twin = trial.post("/programs?predict=true", text_of(&trial.name.replace(".bad.", ".good.")))?;
            trial.field(&mended, "stdout", twin["stdout"].clone());
        }
        Some(())
    });
    let all = has_patch.into_inner().unwrap();
    let count = all.iter().filter(|&&has| has).count();
    println!("{count} of {} broken programs get a patch", all.len());
    assert!(2 * count >= all.len() || std::env::var_os("GPUMEM_TEST_PROGRAM").is_some());
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn each_patch_stands_alone_and_comes_only_if_it_is_asked_for() {
    let server = start();
    let plain = server.post("/programs?predict=true", json!({"source": TWO_MISTAKES})).ok();
    assert_eq!((plain.get("patch"), column(&plain, "findings", "patch")), (None, vec![Value::Null; 2]));
    assert_eq!(plain["hints"], json!([]));

    let source = TWO_MISTAKES.replace('\n', "\r\n");
    let both = report(&server, &source);
    let patches = column(&both, "findings", "patch");
    assert_eq!(
        Vec::from_iter(patches.iter().map(added_lines)),
        [["cudaDeviceSynchronize();"], ["cudaFreeHost(pinned);"]]
    );
    let waited = source.replace("    printf", "    cudaDeviceSynchronize();\r\n    printf");
    let freed = |source: &str| source.replace("cudaFree(", "cudaFreeHost(");
    let results = [&patches[0], &patches[1], &both["patch"]].map(|diff| patched("main.cu", &source, diff));
    assert_eq!(results, [waited.clone(), freed(&source), freed(&waited)]);

    let silenced = server.post(WITH_PATCHES, json!({"source": source, "ignore": ["missing_sync"]})).ok();
    assert_eq!(added_lines(&silenced["patch"]), ["cudaFreeHost(pinned);"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn an_edit_that_only_ends_its_finding_is_refused() {
    let program = |rest: &str| {
        format!(
            "#include <cstdlib>\n__global__ void set(int *p) {{ *p = 7; }}\nint main() {{\n int *p, *q;\n \
             cudaMallocManaged(&p, 4);\n *p = 0;\n set<<<1, 1>>>(p);\n int seen = *p;\n cudaDeviceSynchronize();\n {rest}\n}}\n"
        )
    };
    let server = start();
    assert_eq!(added_lines(&report(&server, &program("return seen != 7;"))["patch"]), ["cudaDeviceSynchronize();"]);
    for (why, rest) in [
        ("a finding of another sort appears", "cudaMallocHost(&q, 4); if (seen) cudaFree(q); else cudaFreeHost(q);"),
        ("the exit code changes", "return seen;"),
        ("it still fails its own test", "return seen != 8;"),
        ("it crashes", "if (seen) abort();"),
        ("a check lapses", "if (seen) system(\"true\");"),
        ("a call fails", "if (seen && cudaSetDevice(99) == cudaSuccess) return 1;"),
    ] {
        let report = report(&server, &program(rest));
        assert_eq!(column(&report, "findings", "kind"), ["missing_sync"], "{why}");
        assert_eq!((report.get("patch"), report["findings"][0].get("patch")), (None, None), "{why}");
    }
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_bound_that_would_keep_every_thread_from_its_line_is_refused() {
    let program = |first: u32, threads: u32| {
        format!(
            "__global__ void mark(int *a, int first, int n) {{\n int i = first + threadIdx.x;\n if (i == first) a[0] = 0;\n \
             if (i <= n)\n  a[i] = 1;\n}}\n\
             int main() {{ int *a; cudaMalloc(&a, 64 * sizeof(int)); mark<<<1, {threads}>>>(a, {first}, 64); cudaFree(a); }}\n"
        )
    };
    let server = start();
    assert_eq!(added_lines(&report(&server, &program(0, 128))["patch"]), ["if (i < n)"]);
    let report = report(&server, &program(64, 1));
    assert_eq!((column(&report, "findings", "kind"), report.get("patch")), (vec![json!("out_of_bounds")], None));
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_size_is_mended_in_every_call_that_has_it() {
    let source = "#include <cstdio>
__global__ void add(const float *a, const float *b, float *c) { c[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x]; }
int main() {
    const int n = 64;
    float in[n], out[n] = {}, *a, *b, *c;
    for (int i = 0; i < n; i++) in[i] = i;
    cudaMalloc(&a, sizeof in), cudaMalloc(&b, sizeof in), cudaMalloc(&c, sizeof in);
    cudaMemcpy(a, in, n, cudaMemcpyHostToDevice);
    cudaMemcpy(b, in, n, cudaMemcpyHostToDevice);
    add<<<1, n>>>(a, b, c);
    cudaMemcpy(out, c, n, cudaMemcpyDeviceToHost);
    printf(\"%g\", out[n - 1]);
}
";
    let mended = patched("main.cu", source, &report(&start(), source)["patch"]);
    assert_eq!(mended, source.replace(", n, cuda", ", n * sizeof(float), cuda"));
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_mistake_that_needs_two_barriers_gets_both_in_one_patch() {
    let source = text_of("rank-scores.bad.cu").replace("__syncthreads();", "");
    assert_eq!(added_lines(&report(&start(), &source)["findings"][0]["patch"]), ["__syncthreads();"; 2]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn the_search_shows_in_the_progress_and_its_time_limit_leaves_the_report_standing() {
    let server = Server::with(&["--allow-programs", "--nvcc", &nvcc(), "--patch-timeout", "2"]);
    // Only the patched program sleeps.
    let source = TWO_MISTAKES
        .replace("printf(\"%d\\n\", *answer)", "sleep(*answer == 7 ? 50 : 0)")
        .replace("cstdio", "unistd.h");
    let reply = server.post(&format!("{WITH_PATCHES}&progress=true"), json!({"source": source})).text();
    assert!(reply.contains(r#"{"progress":{"stage":"patching"}}"#), "{reply}");
    let report = reply.lines().last().unwrap().parse::<Value>().unwrap()["report"].take();
    assert_eq!(column(&report, "findings", "patch"), [Value::Null, Value::Null]);
    assert!(report["notes"].to_string().contains("(--patch-timeout)"), "{report}");
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn the_command_writes_one_diff_for_the_files_as_they_lie() {
    let main = "#include \"../common/show.h\"\nint main() { show(); }\n";
    let header = |free: &str| {
        let rest =
            format!("\r\ninline void show() {{\r\n\tint *h;\r\n\tcudaMallocHost(&h, 4);\r\n\t{free}(h); }} // caf");
        [b"\xef\xbb\xbf// \xfcber", rest.as_bytes(), b"\xe9"].concat()
    };
    let (server, folder) = (start(), Folder::with(&[("ann lee/main.cu", main), ("bob.cu", TWO_MISTAKES)]));
    folder.write("common/show.h", header("cudaFree"));
    let mut command = folder.command("--predict --patch fix.diff");
    command.env("GPUMEM_URL", crate::cli::url(&server)).arg("./ann lee/main.cu").arg(folder.path("bob.cu"));
    let ran = run(&mut command, "").gave(1, &["verified patch: common/show.h", "+    cudaDeviceSynchronize();"]);
    assert!(ran.err.contains("fix.diff changes 2 files"), "{}", ran.err);
    assert_eq!((folder.read("common/show.h"), folder.read("bob.cu")), (header("cudaFree"), TWO_MISTAKES.into()));

    apply_in(&folder, "fix.diff");
    assert_eq!(folder.read("common/show.h"), header("cudaFreeHost"));
    folder.run_on(&server, "--predict --patch fix.diff bob.cu").gave(0, &["7\n", "no findings"]);
    assert_eq!(folder.read("fix.diff"), b"");

    folder.write("outside.cu", TWO_MISTAKES);
    let mut command = folder.command("--predict --patch fix.diff ../outside.cu");
    command.env("GPUMEM_URL", crate::cli::url(&server)).current_dir(folder.path("common"));
    run(&mut command, "").gave(1, &["verified patch", "../outside.cu is outside the current folder"]);
    assert_eq!(folder.read("common/fix.diff"), b"");
}

#[test]
fn the_diff_takes_the_place_of_nothing_but_an_earlier_diff() {
    let files = [("a.cu", TWO_MISTAKES), ("notes.txt", "mine"), ("input.diff", "--- a\n")];
    let folder = Folder::with(&files);
    folder.run("--patch a.cu a.cu").gave(4, &["the name of a source"]);
    folder.run("--patch notes.txt a.cu").gave(4, &["is not a diff"]);
    folder.run("--patch input.diff --stdin ./input.diff a.cu").gave(4, &["one of this command's inputs"]);
    folder.run("--patch no/such/fix.diff a.cu").gave(4, &["--patch cannot write no/such/fix.diff"]);
    for (name, text) in files {
        assert_eq!(folder.read(name), text.as_bytes());
    }
}
