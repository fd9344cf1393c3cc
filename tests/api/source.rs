//! Users' own kernels. These need NVRTC: `GPUMEM_TEST_NVRTC` names it, and on a GPU host the toolkit's is used.

use serde_json::{Value, json};

use crate::scenarios::{blame, yaml};
use crate::support::reports::{column, reads};
use crate::support::{Client, Reply, Server, command, h100, on_gpu, require_gpu};

pub fn server(flags: &[&str]) -> Server {
    let nvrtc = std::env::var("GPUMEM_TEST_NVRTC").ok().map(|path| format!("--nvrtc={path}"));
    Server::with(&[flags, &["--allow-kernel-source"], &Vec::from_iter(nvrtc.as_deref())].concat())
}

pub fn text(source: &str, steps: &str) -> String {
    format!("source: {}\n{}", json!(source), yaml(steps))
}

pub fn send(client: &Client, source: &str, steps: &str) -> Reply {
    client.send("POST", "/scenarios", text(source, steps))
}

pub const A: &str = "alloc name: a, space: managed, dtype: f32, len: 4";

const FOUNDING: &str = r#"
#include <cuda_runtime.h>
#include <stdint.h>
__device__ double *c;
__global__ void store(int32_t *p) { *p = 555; }
__global__ void times_c(double *a, int n) { if (threadIdx.x < n) a[threadIdx.x] *= c[threadIdx.x]; }
extern "C" __global__ void number(int *a, size_t n) { for (int i = 0; i < n; ++i) a[i] = i; }
template <class T> __global__ void scale(T *a, T by) { a[threadIdx.x] *= by; }
class Doubles {
  public:
    int *values;
    __device__ Doubles() : values(new int[10]) { for (int i = 0; i < 10; ++i) values[i] = 2 * i; }
};
__global__ void make(Doubles **slot) { *slot = new Doubles(); }
__global__ void unpack(int *out, const Doubles *object) { out[threadIdx.x] = object->values[threadIdx.x]; }
"#;

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn the_founding_cases_give_the_same_values_from_source() {
    let server = server(&[]);
    let array = |name: &str, space: &str, dtype: &str, len: u32| {
        format!("alloc name: {name}, space: {space}, dtype: {dtype}, len: {len}")
    };
    let (number, pointer) = (array("number", "host", "i32", 1), array("p", "managed", "i32", 1));
    let doubles = format!(
        "{}; {}; {}; write to: h, fill: 2; copy to: c, from: h; write to: h, fill: 1; copy to: a, from: h",
        array("h", "host", "f64", 2),
        array("a", "device", "f64", 2),
        array("c", "device", "f64", 2)
    );
    let multiply = "launch kernel: times_c, block: 8, args: [a, 2]; copy to: h, from: a; read from: h";
    let ones = format!(
        "{}; write to: h, fill: 1; let name: caller; let name: own, value: caller; {}; copy to: own, from: h",
        array("h", "host", "i32", 25),
        array("own", "device", "i32", 25)
    );
    let numbering = "launch kernel: number, args: [caller, 25]; copy to: h, from: caller; read from: h";
    let hundred = format!(
        "{}; {}; launch kernel: iota, buffer: d",
        array("h", "host", "i32", 100),
        array("d", "device", "i32", 100)
    );
    let object = format!(
        "{}; {}; launch kernel: make, args: [slot]; sync",
        array("slot", "managed", "ptr", 1),
        array("h", "host", "i32", 10)
    );
    let steps_of = |step: i32, count: i32| json!([(0..count).map(|i| i * step).collect::<Value>()]);
    for (steps, findings, outcome, values) in [
        (
            format!(
                "{number}; write to: number, fill: 123; let name: p, value: number; {pointer}; launch kernel: store, args: [p]; sync; read from: number"
            ),
            "pointer_repointed@3",
            "ok",
            json!([[123]]),
        ),
        (
            format!(
                "{pointer}; write to: p, fill: 123; read from: p; launch kernel: store, args: [p]; sync; read from: p"
            ),
            "",
            "ok",
            json!([[123], [555]]),
        ),
        (
            format!(
                "{number}; let name: p, value: number; write to: p, fill: 123; {pointer}; launch kernel: store, args: [p]; sync; read from: number"
            ),
            "pointer_repointed@3",
            "ok",
            json!([[123]]),
        ),
        (format!("{doubles}; {multiply}"), "null_pointer@7", "cuda_error", json!([[1.0, 1.0]])),
        (format!("{doubles}; bind symbol: c, value: c; {multiply}"), "", "ok", json!([[2.0, 2.0]])),
        (format!("{ones}; {numbering}"), "pointer_repointed@4", "cuda_error", json!([vec![1; 25]])),
        (format!("{ones}; let name: caller, value: own; {numbering}"), "", "ok", steps_of(1, 25)),
        (format!("{hundred}; write to: d, fill: 0"), "host_access_to_device_memory@3", "host_crash", json!([])),
        (
            format!(
                "{hundred}; launch kernel: 'scale<int>', block: 100, args: [d, 20]; copy to: h, from: d; read from: h"
            ),
            "",
            "ok",
            steps_of(20, 100),
        ),
        (format!("{object}; copy to: h, from: '*slot', len: 2"), "heap_pointer_in_copy@4", "cuda_error", json!([])),
        (
            format!(
                "{object}; {}; launch kernel: unpack, block: 10, args: [d, '*slot']; copy to: h, from: d; read from: h",
                array("d", "device", "i32", 10)
            ),
            "",
            "ok",
            steps_of(2, 10),
        ),
    ] {
        let report = h100::run(&server, &text(FOUNDING, &steps));
        assert_eq!(blame(&report), findings, "{steps}");
        if on_gpu() {
            assert_eq!(
                (&report["outcome"], reads(&report), &report["matches_model"]),
                (&json!(outcome), values, &json!(true)),
                "{steps}\n{report}"
            );
        }
    }
}

const KITCHEN_SINK: &str = r#"
#include <stdio.h>
__constant__ float weights[2];
namespace demo {
__global__ void blend(float *out, float offset, bool loud) {
    extern __shared__ float staged[];
    __shared__ float fixed[64];
    int i = threadIdx.y + 2 * blockIdx.z, unused;
    staged[i] = fixed[i] = weights[threadIdx.y];
    __syncthreads();
    out[i] = staged[i ^ 1] + fixed[i ^ 1] * GAIN + offset;
    if (loud && i == 3) printf("thread %d\n", i);
}
}"#;

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_kernel_gets_its_dimensions_constants_and_options_and_reports_back() {
    let server = server(&[]);
    let steps = format!(
        "{A}; write to: a, values: [1, 2]; copy to: weights, from: a; launch kernel: 'demo::blend', grid: [1, 1, 2], block: [1, 2], shared_bytes: 50000, args: [a, {{dtype: float, value: 0.5}}, true]; sync; read from: a"
    );
    let scenario = format!("options: [-DGAIN=10]\n{}", text(KITCHEN_SINK, &steps));
    let [first, second] = [(); 2].map(|()| server.send("POST", "/scenarios", &scenario).ok());
    assert_eq!(
        (&first["source"]["cached"], &second["source"]["cached"], blame(&first).as_str()),
        (&json!(false), &json!(true), "")
    );
    let resources = &first["source"]["kernels"]["demo::blend"];
    assert!(
        resources["registers"].as_u64() > Some(0)
            && resources["shared_bytes"] == 256
            && resources["spill_store_bytes"] == 0,
        "{resources}"
    );
    assert_eq!(
        (&first["source"]["warnings"][0]["line"], &first["source"]["warnings"][0]["column"]),
        (&json!(8), &json!(43))
    );
    assert_eq!((reads(&first), &first["output"]), (json!([[22.5, 11.5, 22.5, 11.5]]), &json!("thread 3\n")), "{first}");
    let program = server.send("POST", "/scenarios/cuda", &scenario).text();
    assert!(program.contains("demo::blend<<<dim3(1, 1, 2), dim3(1, 2, 1), 50000>>>(a, 0.5f, 1);"), "{program}");
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn other_findings_still_apply_and_none_is_invented() {
    let server = server(&[]);
    let source =
        "__global__ void twice(float *out, const float *in) { if (in) out[threadIdx.x] = 2 * in[threadIdx.x]; }";
    let start = format!("{A}; alloc name: b, space: managed, dtype: f32, len: 4; write to: b, fill: 1");
    let halves = "stream name: s; stream name: t; launch kernel: twice, stream: s, args: [a, b]; launch kernel: twice, stream: t, args: [a+8, b]";
    for (steps, findings) in [
        (
            "launch kernel: twice, args: [a, null]; launch kernel: twice, block: 4, args: [a, b]; read from: b; sync; read from: a",
            "",
        ),
        (halves, ""),
        ("launch kernel: twice, block: 4, args: [a, b]; read from: a", "missing_sync@4"),
        ("launch kernel: twice, block: [32, 33], args: [a, b]", "invalid_launch@3"),
        ("alloc name: c, space: device, dtype: f64, len: 4; launch kernel: twice, args: [c, b]", "type_mismatch@4"),
    ] {
        let report = h100::run(&server, &text(source, &format!("{start}; {steps}")));
        assert_eq!(blame(&report), findings, "{steps}");
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_variable_cannot_be_freed() {
    let server = server(&[]);
    let source = "__device__ float fixed[4]; __constant__ float table[4]; __managed__ float shared[4];";
    for name in ["fixed", "table", "shared"] {
        let report = h100::run(
            &server,
            &text(source, &format!("{A}; write to: a, fill: 1; free pointer: {name}; copy to: {name}, from: a")),
        );
        assert_eq!(blame(&report), "invalid_free@2");
        assert_eq!(column(&report, "steps", "status")[2..], ["CUDA_ERROR_INVALID_VALUE", "ok"]);
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn shared_memory_is_limited_and_opting_in_is_noted() {
    let server = server(&[]);
    let source = "__global__ void k(float *a) { __shared__ float own[64]; own[threadIdx.x] = 1; __syncthreads(); *a = own[blockIdx.x]; }";
    // The kernel's own 256 bytes count too.
    for (bytes, findings, opts_in) in [
        (48 * 1024 - 256, "", false),
        (48 * 1024 - 255, "", true),
        (227 * 1024 - 255, "invalid_launch@1", false),
        (1_000_000, "invalid_launch@1", false),
    ] {
        let steps = format!("{A}; launch kernel: k, shared_bytes: {bytes}, args: [a]; sync");
        let report = h100::run(&server, &text(source, &steps));
        assert_eq!((blame(&report).as_str(), report["notes"].to_string().contains("opts in")), (findings, opts_in));
        assert_eq!(report["outcome"], if findings.is_empty() { "ok" } else { "cuda_error" }, "{bytes}");
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn ordinary_device_code_just_works() {
    let server = server(&[]);
    let source = "\u{feff}#include <cmath>\r\n#include <cfloat>\r\nenum class Mode : unsigned char { Loud = 200 };\r\n__managed__ float root;\r\n\
                  __global__ void k(Mode mode) { if (mode == Mode::Loud && M_PI < FLT_MAX) root = std::sqrt(root); }";
    let report = send(
        &server,
        source,
        "write to: root, dtype: f32, fill: 9; launch kernel: k, args: [200]; sync; read from: root, dtype: f32",
    )
    .ok();
    assert_eq!((blame(&report).as_str(), reads(&report)), ("", json!([[3.0]])), "{report}");
    send(&server, "int main() { return 0; }", "sync").problem(422, "compile_error", &["host code", "line 1"]);
}

#[test]
fn source_is_refused_without_the_flag_or_the_compiler() {
    send(&Server::start(), "", "sync").problem(403, "source_not_allowed", &["--allow-kernel-source"]);
    send(&Server::with(&["--allow-kernel-source", "--nvrtc", "/nowhere"]), "", "sync").problem(
        409,
        "unsupported",
        &["pip install", "--nvrtc"],
    );
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn bad_source_and_arguments_are_refused_with_their_place() {
    let server = server(&[]);
    send(&server, "__global__ void k(int *a) {\n  a[0] = oops;\n}", "sync").problem(
        422,
        "compile_error",
        &["line 2, column 10", "oops"],
    );
    let source = "__global__ void scale(float *a, float by) { *a *= by; }";
    for (launch, words) in [
        ("kernel: scale, args: [a, {dtype: f64, value: 2}]", &["`steps[1].args[1]`", "f32", "f64"][..]),
        ("kernel: scale, args: [a]", &["`steps[1].args`", "takes 2"]),
        ("kernel: scale, args: [2, 2]", &["`steps[1].args[0]`", "a pointer"]),
        ("kernel: scale, args: [a, [2]]", &["`steps[1].args[1]`", "a list of fields"]),
        ("kernel: scal, args: [a, 2]", &["`steps[1].kernel`", "`scal`"]),
        ("kernel: 'k)>;'", &["`steps[1].kernel`", "C++ name"]),
    ] {
        send(&server, source, &format!("{A}; launch {launch}")).problem(422, "invalid_value", words);
    }
    let scenario = json!({"source": source, "options": ["--pre-include=/etc/hostname"], "steps": []});
    server.post("/scenarios", scenario).problem(422, "invalid_value", &["`options[0]`", "not allowed"]);
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_source_over_a_limit_is_told_the_limit_the_amount_and_the_culprit() {
    let server = server(&[]);
    let uses_tile = "tile[threadIdx.x] = *a; __syncthreads(); *a = tile[threadIdx.y];";
    for (source, kernel, words) in [
        (
            "// __constant__ table\n__constant__ float table[16385];\n__global__ void k(float *a) { *a = table[1]; }"
                .into(),
            "k",
            &["line 2, column 20", "65540 bytes", "65536 (64 KiB)", "`table` takes 65540"][..],
        ),
        (
            "static __constant__ float low[8000];\nnamespace n { __constant__ float high[9000]; }\n\
             __global__ void k(float *a) { *a = low[threadIdx.x] + n::high[threadIdx.x]; }"
                .into(),
            "k",
            &["line 2,", "68000 bytes", "`high` takes 36000, `low` takes 32000"],
        ),
        (
            format!(
                "__global__ void small(float *a) {{ __shared__ float tile[8]; {uses_tile} }}\n\
                 template <class T> __global__ void big(T *a) {{\n  __shared__ T tile[12289]; {uses_tile} }}"
            ),
            "big<float>",
            &["line 3, column 16", "`big<float>`", "49156 bytes", "49152 (48 KiB): `tile` takes 49156;"],
        ),
        (
            format!("__shared__ float tile[20000];\nextern \"C\" __global__ void f(float *a) {{ {uses_tile} }}"),
            "f",
            &["line 1,", "kernel `f`", "`tile` takes 80000"],
        ),
        (
            "struct Big { float v[9000]; };\n__global__ void k(Big big, float *a) { *a = big.v[threadIdx.x]; }".into(),
            "k",
            &["line 2,", "parameters of kernel `k` take 36008 bytes, over the limit of "],
        ),
        (
            "\n__device__ float f(float);\ntemplate <class T> __global__ void k(T *a) { *a = f(*a); }".into(),
            "k<float>",
            &["line 2,", "Unresolved extern function 'f'"],
        ),
        ("__global__ void k(float *a) { asm(\"bogus;\"); }".into(), "k", &["bogus"]),
        ("__global__ void k(float *a) { *a = 1;".into(), "k", &["expected a"]),
    ] {
        let reply = send(&server, &source, &format!("{A}; launch kernel: '{kernel}', args: [a]"));
        reply.problem(422, "compile_error", words);
        for chatter in ["ptxas", "info", "_Z", "__gpumem", "__nv", "_INTERNAL"] {
            assert!(!reply.text().contains(chatter), "{}", reply.text());
        }
    }
    let at_the_limits = format!(
        "__constant__ float table[16384];\n\
         __global__ void k(float *a) {{ __shared__ float tile[12288]; {uses_tile} *a += table[1]; }}"
    );
    assert_eq!(send(&server, &at_the_limits, "sync").ok()["source"]["warnings"], json!([]));
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn warnings_name_the_users_kernel_and_its_line() {
    let server = server(&[]);
    let source = "\n__global__ void deep(float *a) {\n  float big[200000];\n  for (int i = 0; i < 200000; ++i) big[i] = a[i];\n  \
                  *a = big[threadIdx.x];\n}\n__global__ void __launch_bounds__(1024, 64) bounded(float *a) { *a = 1; }";
    let report = send(&server, source, "sync").ok();
    let warnings = &report["source"]["warnings"];
    for (index, line, words) in [(0, 2, "`deep` comes to 800000 bytes, over the limit of 524288"), (1, 7, " bounded ")]
    {
        assert!(warnings[index]["message"].as_str().unwrap().contains(words), "{warnings}");
        assert_eq!(warnings[index]["line"], line);
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text(source, "sync")).unwrap();
    let printed = command().arg("run").arg(file.path()).args(["--url", &server.address]).output().unwrap().stdout;
    let shown = " (source):2:17\n  |\n2 | __global__ void deep(float *a) {\n  |                 ^^^^\n";
    assert!(String::from_utf8_lossy(&printed).contains(shown), "{}", printed.escape_ascii());
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn compile_errors_are_data_and_are_shown_on_their_line() {
    let server = server(&[]);
    let source = "__global__ void k(int *a) {\n  a[0] = oops;\n}";
    let problem: Value = serde_json::from_str(&send(&server, source, "sync").text()).unwrap();
    let expected = json!([{
        "file": "source.cu", "line": 2, "column": 10, "severity": "error",
        "message": "identifier \"oops\" is undefined", "text": "  a[0] = oops;"
    }]);
    assert_eq!(problem["messages"], expected);

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text(source, "sync")).unwrap();
    let output = command().arg("run").arg(file.path()).args(["--url", &server.address]).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(printed.starts_with("error[compiler]: identifier"), "{printed}");
    assert!(printed.contains(" (source):2:10\n  |\n2 |   a[0] = oops;\n  |          ^^^^\n"), "{printed}");
    assert_eq!(output.status.code(), Some(4));
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn the_compiler_cannot_be_made_to_show_a_file() {
    let server = server(&[]);
    let canary = std::env::temp_dir().join(format!("gpumem_canary_{}", server.pid()));
    std::fs::write(&canary, "int tweet = yellow_bird_sings;\n").unwrap();
    let path = canary.display();
    for source in [
        format!("#include \"{path}\""),
        format!("#include <{path}>"),
        format!("#define TEXT(x) #x\n#include TEXT({path})"),
        // With one of the toolkit's headers, their folders can be read.
        format!("#include <cuda_fp16.h>\n#include \"{path}\""),
        format!("#include <cuda_fp16.h>\n#include <{}{path}>", "../".repeat(20)),
        format!("#line 1 \"{path}\"\nerror here"),
    ] {
        let reply = send(&server, &source, "sync");
        reply.problem(422, "compile_error", &[]);
        assert!(!reply.text().contains("yellow_bird"), "{}", reply.text());
    }
    std::fs::remove_file(canary).unwrap();
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_compile_that_eats_time_or_memory_is_stopped() {
    let (hasty, patient) = (server(&["--compile-timeout", "0.5"]), server(&["--compile-timeout", "120"]));
    let doubling: String = (1..40).map(|n| format!("#define M{n} M{0} M{0}\n", n - 1)).collect();
    send(&hasty, &format!("#define M0\n{doubling}M39"), "sync").problem(422, "over_limit", &["--compile-timeout"]);
    let growing: String = (1..30).map(|n| format!("#define G{n}(x) G{0}(G{0}(x))\n", n - 1)).collect();
    let reply = send(
        &patient,
        &format!("#define G0(x) x##x\n#define CAT(x) G0(x)\n{}G29(a)", growing.replace("G0(G0", "CAT(CAT")),
        "sync",
    );
    assert!(reply.status == 422 && reply.text().contains("memory"), "{}", reply.text());
    send(&hasty, "", "sync").ok();
}

#[test]
#[cfg_attr(not(has_gpu), ignore = "needs a GPU: set GPUMEM_TEST_BACKEND=cuda")]
fn the_guard_catches_an_off_by_one_store_and_the_deadline_a_slow_kernel() {
    require_gpu();
    let server = server(&["--scenario-timeout", "1"]);
    let source = "__global__ void number(int *a, int n) { if (threadIdx.x <= n) a[threadIdx.x] = 1; }";
    // Ten elements leave slack for the pattern to show in. Eight end at the unmapped page.
    for (len, outcome, words) in [(10, "ok", "element 10"), (8, "cuda_error", "element 8")] {
        let steps = format!(
            "alloc name: other, space: device, bytes: 4; alloc name: d, space: device, dtype: i32, len: {len}; launch kernel: number, block: 32, args: [d, {len}]; free pointer: d"
        );
        let unguarded = send(&server, source, &steps).ok();
        assert_eq!((blame(&unguarded).as_str(), &unguarded["outcome"]), ("out_of_bounds@2", &json!("ok")));
        let guarded =
            server.send("POST", "/scenarios", format!("guard_allocations: true\n{}", text(source, &steps))).ok();
        assert_eq!((blame(&guarded).as_str(), &guarded["outcome"]), ("out_of_bounds@2", &json!(outcome)), "{guarded}");
        assert!(
            column(&guarded, "findings", "message")[0].as_str().unwrap().contains(words)
                && guarded["notes"][0].as_str().unwrap().contains("waits")
        );
    }
    let slow = "__global__ void spin() { for (long start = clock64(); clock64() - start < 5000000000;) {} }";
    assert_eq!(send(&server, slow, "launch kernel: spin; sync").ok()["outcome"], "timeout");
    assert_eq!(send(&server, source, "sync").ok()["outcome"], "ok");
}
