//! `gpumem run` on programs: one, a folder of them, and each format.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cli::{Ran, run, url};
use crate::support::reports::column;
use crate::support::{Server, command, nvcc, on_gpu};

const FOUNDING: &str = include_str!("../programs/founding-1-managed-local.bad.cu");
const FIXED: &str = include_str!("../programs/founding-1-managed-local.good.cu");
const DOUBLE_FREE: &str = "int main() {
    int *p;
    cudaMalloc(&p, 4);
    cudaFree(p);
    cudaFree(p);
}
";
const BAD_SCENARIO: &str = "steps:\n- {op: alloc, name: a, space: device, len: 1}\n- {op: read, from: a}\n";

/// The current folder of the commands under test.
pub struct Folder(TempDir);

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            folder.write(name, text);
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, bytes)).unwrap();
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = command();
        command.current_dir(&self.0).env("GPUMEM_NVCC", nvcc()).arg("run").args(line.split(' '));
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        run(&mut self.command(line), "")
    }

    /// On a server, which keeps what it has compiled.
    pub fn run_on(&self, server: &Server, line: &str) -> Ran {
        run(self.command(line).env("GPUMEM_URL", url(server)), "")
    }
}

pub fn start() -> Server {
    Server::with(&["--allow-programs", "--nvcc", &nvcc()])
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts
        .iter()
        .fold(text, |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no `{part}` next:\n{text}")).1);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn output_comes_first_then_the_diagnosis_then_the_evidence() {
    let ran = Folder::with(&[("main.cu", FOUNDING)]).run("main.cu").gave(1, &[]);
    assert!(ran.out.starts_with("123\n\nerror[pointer_repointed]: "), "{}", ran.out);
    let evidence = if on_gpu() { "observed on a GPU\n" } else { "emulated, not run on a GPU\n" };
    let line = "8 |     cudaMallocManaged(&p, sizeof(int));";
    assert_in_order(&ran.out, &["--> main.cu:8:5", line, "= fix: ", "\nmain.cu: 1 error; exit code 0; ", evidence]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_program_gets_its_headers_sources_data_input_options_and_arguments() {
    let main = r#"#include <cstdio>
#include <near.h>
int linked();
int main(int argc, char **argv) {
    int typed = 0, stored = 0;
    scanf("%d", &typed);
    fscanf(fopen("data/in.txt", "r"), "%d", &stored);
    printf("%d %d %d %d %d %d %s é\033[2J\n", NEAR, FAR, linked(), N, typed, stored, argv[argc - 1]);
    fprintf(stderr, "done\n");
    return 7 + cudaFree(0);
}"#;
    let folder = Folder::with(&[
        ("hw/inc/near.h", "#include \"../../common/far.h\"\n#define NEAR 1"),
        ("lib/linked.cu", "int linked() { return 3; }"),
        ("data/in.txt", "6"),
    ]);
    folder.write("hw/main.cu", Vec::from_iter(format!("\u{feff}{main}").encode_utf16().flat_map(u16::to_le_bytes)));
    folder.write("common/far.h", b"// caf\xe9\r\n#define FAR 2\r\n");
    let line = "hw/main.cu --with lib/linked.cu --with data/in.txt --nvcc-option -DN=4 --nvcc-option -Ihw/inc --stdin - --any-exit-code -- --last";
    let ran = run(&mut folder.command(line), "5").gave(0, &[]);
    let parts = ["1 2 3 4 5 6 --last é\\u001b[2J\n", "standard error:\ndone\n", "hw/main.cu: no findings; exit code 7"];
    assert_in_order(&ran.out, &parts);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_finding_in_a_header_is_shown_under_the_users_name_for_it() {
    let header = "#include <cstdio>\ninline void drop(int *p) {\n    cudaFree(p);\n    cudaFree(p);\n}";
    let main = "#include \"../drop.h\"\nint main() {\n    int *p;\n    cudaMalloc(&p, 4);\n    drop(p);\n}";
    let ran = Folder::with(&[("a/b/main.cu", main), ("a/drop.h", header)]).run("a/b/main.cu").gave(1, &[]);
    assert_in_order(&ran.out, &["error[double_free]", "--> a/drop.h:4:5", "3 |     cudaFree", "4 |     cudaFree"]);
    assert_eq!(ran.out.matches("a/drop.h:4:5").count(), 1, "{}", ran.out);
    assert_in_order(&ran.out, &["stack: drop at a/drop.h:4", "main at a/b/main.cu:5"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_compile_error_is_shown_on_its_line_with_its_fix() {
    let source = "int limit = 3;\n__global__ void k(int *p) { *p = limit; }\nint main() {}\n";
    let ran = run(&mut Folder::with(&[]).command("-"), source).gave(4, &[]);
    assert_in_order(&ran.err, &["--> <stdin>:2:", "2 | __global__", "= note: ", "= fix: ", "<stdin> does not compile"]);
    assert_eq!(ran.out, "");
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn output_is_held_to_what_is_expected() {
    let (server, folder) = (start(), Folder::with(&[("a.cu", FIXED), ("right", "555 \r\n\r\n"), ("wrong", "556\n")]));
    folder.run_on(&server, "a.cu --expect right").gave(0, &["output as expected"]);
    let difference = r#"line 1 of the output differs: expected "556", but found "555""#;
    folder.run_on(&server, "a.cu --expect wrong").gave(1, &[difference]);
    let ran = folder.run_on(&server, "a.cu --expect wrong --json");
    assert!(ran.err.contains(difference), "{}", ran.err);
    assert_eq!(ran.json(1)["stdout"], "555\n");
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_crash_fails_and_a_part_checked_program_is_inconclusive() {
    let ipc = "#include <cstdio>\nint main() { cudaIpcCloseMemHandle(0); puts(\"made\"); }";
    let abort = "#include <cstdlib>\nint main() { cudaFree(0); abort(); }";
    let (server, folder) = (start(), Folder::with(&[("ipc.cu", ipc), ("abort.cu", abort), ("other", "other")]));
    folder.run_on(&server, "ipc.cu").gave(3, &["note: ", "cudaIpcCloseMemHandle", "only partly checked"]);
    folder.run_on(&server, "ipc.cu --predict --expect other").gave(3, &["warning[unexpected_output]", "not judged"]);
    let log = folder.run_on(&server, "ipc.cu --format sarif").json(3);
    assert_eq!(column(&log["runs"][0], "results", "ruleId"), ["partly_checked"]);
    assert!(log["runs"][0]["results"][0]["message"]["text"].as_str().unwrap().contains("cudaIpcCloseMemHandle"));
    folder.run_on(&server, "abort.cu").gave(1, &["ended by SIGABRT"]);
    let log = folder.run_on(&server, "abort.cu --format sarif").json(1);
    assert_eq!(column(&log["runs"][0], "results", "level"), ["error"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_folder_is_graded_in_order_in_each_format() {
    let folder = Folder::with(&[
        ("class/ann lee/try (1).cu", DOUBLE_FREE),
        ("class/bo/main.cu", "int main() { oops }"),
        ("class/cy/all.cu", "#include \"part.cu\"\nint main() { puts(TEXT); cudaFree(0); }"),
        ("class/cy/part.cu", "#include <cstdio>\nconst char *TEXT = \"555\";"),
        ("class/.old/main.cu", DOUBLE_FREE),
        ("class/notes.txt", ""),
        ("answer", "555"),
    ]);
    let server = start();
    let text = folder.run_on(&server, "class missing.cu --expect answer --jobs 3").gave(1, &[]).out;
    let (sections, table) = text.split_once("\nfile ").unwrap();
    let parts =
        ["==> class/ann lee/try (1).cu", "error[double_free]", "==> class/bo", "oops", "==> class/cy", "    555\n"];
    assert_in_order(sections, &[&parts[..], &["cannot read missing.cu"]].concat());
    let rows = ["failed", "double_free", "differs", "not run", "does not compile", "passed", "as expected", "not run"];
    assert_in_order(table, &[&rows[..], &["1 of 4 passed"]].concat());

    let list = folder.run_on(&server, "class --expect answer --json").json(1);
    assert_eq!(column(&list, "files", "file"), ["class/ann lee/try (1).cu", "class/bo/main.cu", "class/cy/all.cu"]);
    assert_eq!(column(&list, "files", "result"), ["failed", "not_run", "passed"]);
    assert_eq!(column(&list, "files", "matches_expected"), [json!(false), Value::Null, json!(true)]);
    assert_eq!(list["files"][0]["report"]["findings"][0]["line"], 5);
    assert_eq!(list["files"][1]["messages"][0]["line"], 1);

    let log = folder.run_on(&server, "./class --format sarif").json(1);
    let (run, result) = (&log["runs"][0], &log["runs"][0]["results"][0]);
    assert_eq!((&log["version"], &run["invocations"][0]["executionSuccessful"]), (&json!("2.1.0"), &json!(false)));
    assert_eq!(run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"], "double_free");
    let at =
        |line| json!({"artifactLocation": {"uri": "class/ann%20lee/try%20%281%29.cu"}, "region": {"startLine": line}});
    assert_eq!(column(result, "locations", "physicalLocation"), [at(5)]);
    assert!(column(result, "relatedLocations", "physicalLocation").contains(&at(4)), "{result}");
    assert_eq!(run["results"][1]["ruleId"], "compiler");
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_program_that_exits_non_zero_has_failed() {
    let source = "int main(int argc, char **) { if (argc == 1) cudaFree(0); return 5; }";
    let (server, folder) = (start(), Folder::with(&[("a.cu", source)]));
    folder.run_on(&server, "a.cu").gave(1, &["--any-exit-code", "no findings; exit code 5"]);
    folder.run_on(&server, "a.cu --any-exit-code").gave(0, &["exit code 5"]);
    folder.run_on(&server, "a.cu -- before-any-call").gave(1, &["exit code 5"]);
    assert_eq!(column(&folder.run_on(&server, ". --json").json(1), "files", "result"), ["failed"]);
    let log = folder.run_on(&server, "a.cu --format sarif").json(1);
    assert_eq!(column(&log["runs"][0], "results", "ruleId"), ["failed_run"]);
}

#[test]
fn scenarios_and_experiments_mix_and_one_that_cannot_run_stops_no_other() {
    let folder = Folder::with(&[("bad.yaml", BAD_SCENARIO), ("double-free/notes.txt", ""), ("-x.yaml", BAD_SCENARIO)]);
    let ran = folder.run("missing.yaml double-free double-free/ bad.yaml").gave(1, &[]);
    let parts = ["cannot read missing.yaml", "error[double_free]", "no .cu program in double-free/", "--> bad.yaml:3"];
    assert_in_order(&ran.out, &[&parts[..], &["1 of 4 passed"]].concat());
    let list = folder.run("double-free missing.yaml --json").json(4);
    assert_eq!(column(&list, "files", "result"), ["passed", "not_run"]);
    let log = folder.run("bad.yaml --format sarif").json(1);
    assert_eq!(log["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"], 3);
    folder.run("-- -x.yaml").gave(1, &["--> -x.yaml:3"]);
}

#[test]
fn wrong_usage_and_refusals_name_their_cause() {
    let folder = Folder::with(&[("a.cu", FIXED), ("bad.yaml", BAD_SCENARIO), ("blob.h", "\x01\0\0\0")]);
    folder.run("bad.yaml --expect a.cu").gave(2, &["--expect is only for CUDA programs"]);
    folder.run("a.cu --cuda").gave(2, &["--cuda takes one scenario"]);
    folder.run("- --stdin -").gave(2, &["only once"]);
    folder.run("double-free --format sarif").gave(2, &["sarif"]);
    folder.run("a.cu --jobs 0").gave(2, &["--jobs"]);
    folder.run("a.cu --with blob.h").gave(4, &["cannot read blob.h", "binary"]);
    folder.run("a.cu --expect missing").gave(4, &["cannot read missing"]);
    folder.run("a.cu --nvcc /no/such/nvcc").gave(4, &["/no/such/nvcc"]);
    let server = Server::start();
    folder.run_on(&server, "a.cu").gave(4, &["--allow-programs"]);
    folder.run_on(&server, "a.cu --fetch-toolkit").gave(2, &["--fetch-toolkit"]);
}
