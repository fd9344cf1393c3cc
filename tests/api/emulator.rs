//! Mistakes inside users' kernels. The wrong kernels are only emulated; their correct twins run on the GPU too.

use serde_json::{Value, json};

use crate::scenarios::blame;
use crate::source::{server, text};
use crate::support::reports::{column, reads};
use crate::support::{Client, command, h100, on_gpu};

struct Case {
    launch: &'static str,
    /// It starts on line 3. Its `@` stands for `wrong` or `right`.
    body: &'static str,
    wrong: &'static str,
    right: &'static str,
    /// The kind and the line.
    finding: (&'static str, u32),
    /// The message's first sentence.
    says: &'static str,
}

const CASES: &[Case] = &[
    Case {
        launch: "block: 96",
        body: "if (t @ 64) a[t] = t;",
        wrong: "<=",
        right: "<",
        finding: ("out_of_bounds", 3),
        says: "Thread 64 stores element 64 of `a`, which has 64.",
    },
    Case {
        launch: "block: 64, grid: 100",
        body: "if (blockIdx.x == 99) a[t + @] = t;",
        wrong: "(1ll << 32)",
        right: "0",
        finding: ("out_of_bounds", 3),
        says: "Thread 0 of block 99 stores element 4294967296 of `a`, which has 64.",
    },
    Case {
        launch: "block: 64",
        body: "__shared__ int s[@];\ns[t] = t;\n__syncthreads();\na[t] = s[0];",
        wrong: "32",
        right: "64",
        finding: ("out_of_bounds", 4),
        says: "Thread 32 stores element 32 of `s`, which has 32.",
    },
    Case {
        launch: "block: 64",
        body: "a[t] = table[t % @];",
        wrong: "5",
        right: "4",
        finding: ("out_of_bounds", 3),
        says: "Thread 4 loads element 4 of `table`, which has 4.",
    },
    Case {
        launch: "block: 64",
        body: "int own[8];\nfor (int i = 0; i < 8; ++i) own[i] = i * t;\na[t] = own[(a[t] + t) % @];",
        wrong: "9",
        right: "8",
        finding: ("out_of_bounds", 5),
        says: "Thread 7 loads element 8 of a local array, which has at most 8.",
    },
    Case {
        launch: "block: 64",
        body: "@;\ns[t] = t;\n__syncthreads();\na[t] = s[63 - t];",
        wrong: "extern __shared__ int s[]",
        right: "__shared__ int s[64]",
        finding: ("out_of_bounds", 4),
        says: "`s` is an extern __shared__ array, whose size comes from the launch, and this launch gives it none.",
    },
    Case {
        launch: "block: 1",
        body: "*(int *)((char *)a + @) = 5;",
        wrong: "2",
        right: "4",
        finding: ("misaligned_access", 3),
        says: "Thread 0 stores 4 bytes at byte 2 of `a`, which is not a multiple of 4.",
    },
    Case {
        launch: "block: 1",
        body: "@\n*unset = 5;",
        wrong: "",
        right: "unset = a;",
        finding: ("null_pointer", 4),
        says: "Thread 0 stores through the __device__ pointer `unset`, which is null.",
    },
    Case {
        launch: "block: 1",
        body: "int *p = new int(7);\n@\n",
        wrong: "delete p;\na[0] = *(volatile int *)p;",
        right: "a[0] = *(volatile int *)p;\ndelete p;",
        finding: ("use_after_free", 5),
        says: "Thread 0 loads element 0 of a block from the device heap, which this kernel freed.",
    },
    Case {
        launch: "block: 64",
        body: "__shared__ int s[64];\nif (t < @) s[t] = t;\n__syncthreads();\nif (s[63 - t] > 3) a[t] = 2;",
        wrong: "10",
        right: "64",
        finding: ("uninitialized_read", 6),
        says: "Thread 0 loads element 63 of `s`, which no thread of its block has written.",
    },
    Case {
        launch: "block: 32",
        body: "__shared__ int s[32];\ns[t] = t;\n@\na[t] = s[t ^ 1];",
        wrong: "",
        right: "__syncwarp();",
        finding: ("data_race", 6),
        says: "Thread 0 loads element 1 of `s`, and thread 1 stores it, with nothing to order the two.",
    },
    Case {
        launch: "block: 64",
        body: "__shared__ int s[64];\ns[t] = t;\n@;\na[t] = s[t ^ 32];",
        wrong: "__syncwarp()",
        right: "__syncthreads()",
        finding: ("data_race", 6),
        says: "Thread 0 loads element 32 of `s`, and thread 32 stores it, with nothing to order the two.",
    },
    Case {
        launch: "grid: 4",
        body: "@;",
        wrong: "a[0] += 1",
        right: "atomicAdd(a, 1)",
        finding: ("data_race", 3),
        says: "Thread 0 of block 1 loads element 0 of `a`, and thread 0 of block 0 stores it. Each loads the old value",
    },
    Case {
        launch: "block: 64",
        body: "a[t] = 640 % (t @ a[t]);",
        wrong: "-",
        right: "+",
        finding: ("division_by_zero", 3),
        says: "Thread 1 divides an integer by zero.",
    },
    Case {
        launch: "grid: 3",
        body: "while (atomicCAS(a + 1, 1, 0) != 1) {}\n__threadfence();\na[0] += 1;\n@();\natomicExch(a + 1, 1);",
        wrong: "__threadfence_block",
        right: "__threadfence",
        finding: ("data_race", 5),
        says: "Thread 0 of block 1 loads element 0 of `a`, and thread 0 of block 0 stores it, with nothing to order the two.",
    },
    Case {
        launch: "block: 64",
        body: "if (@ < 10)\n__syncthreads();\na[t] = 2;",
        wrong: "t",
        right: "blockIdx.x",
        finding: ("divergent_barrier", 4),
        says: "Thread 10 skips this barrier, while others of its block wait at it.",
    },
    Case {
        launch: "block: 32",
        body: "unsigned mask = __ballot_sync(~0u, t < 16);\nif (t @ 16) { a[t] = t; __syncwarp(mask); a[t + 32] = 1; }",
        wrong: "<=",
        right: "<",
        finding: ("divergent_barrier", 4),
        says: "Thread 16 makes this call with the mask 0x0000ffff, which leaves out its own lane.",
    },
    Case {
        launch: "block: 64",
        body: "if (t == 0) while (atomicAdd(a, 0) != 2) {}\nif (t == @) atomicExch(a, 2);",
        wrong: "64",
        right: "32",
        finding: ("deadlock", 3),
        says: "Thread 0 waits in this loop for a value that no running thread will ever store.",
    },
    Case {
        launch: "block: 64",
        body: "assert(t < @);",
        wrong: "63",
        right: "64",
        finding: ("assertion_failed", 3),
        says: "Thread 63 finds that `t < 63` is false.",
    },
    Case {
        launch: "block: 1",
        body: "int *p = @;\nasm(\"\" : \"+l\"(p));\n*p = 5;",
        wrong: "table",
        right: "a",
        finding: ("read_only_memory", 5),
        says: "Thread 0 stores element 0 of `table`, which kernels can only read.",
    },
];

fn scenario(body: &str, launch: &str) -> String {
    let source = format!(
        "__constant__ int table[4] = {{1, 2, 3, 4}}; __device__ int *unset;\n\
         __global__ void k(int *a) {{ int t = threadIdx.x;\n{body}\n}}"
    );
    let start = "alloc name: a, space: managed, dtype: i32, len: 64; write to: a, fill: 1";
    text(&source, &format!("{start}; launch kernel: k, {launch}, args: [a]; sync; read from: a"))
}

fn emulate(client: &Client, scenario: &str) -> Value {
    client.send("POST", "/scenarios?predict=true", scenario).ok()
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn each_mistake_is_one_finding_at_its_line() {
    let server = server(&[]);
    for Case { launch, body, wrong, finding: (kind, line), says, .. } in CASES {
        let report = emulate(&server, &scenario(&body.replace('@', wrong), launch));
        let finding = &report["findings"][0];
        assert_eq!((blame(&report), &finding["line"]), (format!("{kind}@2"), &json!(line)), "{body}");
        assert!(finding["message"].as_str().unwrap().starts_with(says), "{finding}");
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn each_correct_twin_has_no_finding_and_a_gpus_values() {
    let server = server(&[]);
    for Case { launch, body, right, .. } in CASES {
        assert_is_sound(&server, &body.replace('@', right), launch);
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn ordinary_kernels_have_no_finding_and_a_gpus_values() {
    let server = server(&[]);
    for body in [
        "int v = t; for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d); a[t] = v + __ballot_sync(~0u, t & 1);",
        "a[t] = __match_any_sync(~0u, t % 5) + __syncthreads_count(t % 3);",
        "struct B { __device__ virtual int f(int x) { return x; } __device__ virtual ~B() {} };
         struct D : B { __device__ int f(int x) { return -x; } };
         B *volatile b = t & 1 ? new D : new B; a[t] = b->f(t); delete b;",
        "struct F { static __device__ __noinline__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); } };
         a[t] = F::fib(t % 8);",
        "a[t] = 1000 * sinf(t * 1e6f) + pow(2.0, t % 5 * 1.0) + 100 * sin(1e22 * t);",
        "__shared__ int s[64]; s[t] = t; __syncthreads();
         for (int d = 1; d < 64; d *= 2) { int v = t >= d ? s[t - d] : 0; __syncthreads(); s[t] += v; __syncthreads(); }
         a[t] = s[t];",
        "__shared__ int bins[4]; if (t < 4) bins[t] = 0; __syncthreads();
         atomicAdd(bins + t * t % 4, 1); __syncthreads(); a[t] = bins[t % 4];",
        "struct F { static __device__ __noinline__ int swap(int *p, int a, int b) { return atomicCAS(p, a, b); } };
         int old = *a, seen; do { seen = old; old = F::swap(a, seen, max(seen, t)); } while (old != seen);",
        "#define GUARD(i) \\\n if (i >= 40) return\n__shared__ int s[64];\nGUARD(t);\ns[t] = t; __syncthreads();\na[t] = s[t ^ 1];",
        "if (t < 16) { int4 v = ((int4 *)a)[t]; ((int4 *)a)[t] = make_int4(v.w + t, v.z, v.y - t, 7); }",
    ] {
        assert_is_sound(&server, body, "block: 64");
    }
    let last_block_sums = "a[1 + blockIdx.x] = blockIdx.x; __threadfence();
        if (atomicInc((unsigned *)a, 9) == 4) { a[9] = a[1] + a[2] + a[3] + a[4]; *a = 0; }";
    assert_is_sound(&server, last_block_sums, "grid: 4");
}

#[track_caller]
fn assert_is_sound(client: &Client, body: &str, launch: &str) {
    let scenario = scenario(body, launch);
    let report = h100::run(client, &scenario);
    assert_eq!((blame(&report).as_str(), &report["checked"]), ("", &json!("all")), "{body}");
    assert!(reads(&emulate(client, &scenario))[0].as_array().unwrap().iter().all(Value::is_number), "{body}");
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn printf_formats_as_c_does() {
    let body = r#"printf("%d|%-4s|%5.2e|%lld|%#x|%c%%\n", -t - 1, "hi", 3.0, 1ll << 40, 255, 'z');"#;
    let report = h100::run(&server(&[]), &scenario(body, "block: 1"));
    assert_eq!(report["output"], "-1|hi  |3.00e+00|1099511627776|0xff|z%\n");
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn an_endless_loop_is_a_timeout_at_its_line_with_the_findings_so_far() {
    let body = "a[64] = 1;\nfor (unsigned i = 0; i != a[1]; i += 2) *(volatile int *)a = i;";
    let report = emulate(&server(&["--emulator-instructions", "100000"]), &scenario(body, "block: 1"));
    assert_eq!(blame(&report), "out_of_bounds@2 timeout@2");
    assert_eq!(column(&report, "findings", "line"), [3, 4]);
    assert_ne!(report["checked"], "all");
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn what_is_unsupported_is_neither_a_mistake_nor_a_success() {
    let server = server(&[]);
    let scenario = scenario(r#"asm("vadd.s32.s32.s32 %0, %1.b1, %1;" : "=r"(a[0]) : "r"(t));"#, "block: 1");
    let report = emulate(&server, &scenario);
    assert_eq!((blame(&report).as_str(), &reads(&report)[0][0]), ("", &Value::Null));
    assert!(report["notes"].to_string().contains("line 3 of the source uses"), "{report}");

    if !on_gpu() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, scenario).unwrap();
        let output = command().arg("run").arg(file.path()).args(["--url", &server.address]).output().unwrap();
        assert_eq!(output.status.code(), Some(3));
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn an_unsupported_kernel_overtakes_only_an_upload_that_it_is_known_to_use() {
    let server = server(&[]);
    let source = r#"__global__ void k(int *a) { asm("vadd.s32.s32.s32 %0, %1.b1, %1;" : "=r"(a[0]) : "r"(a[0])); }"#;
    for (destination, blamed, is_uncertain) in [("d+8", "", false), ("d", "missing_sync@7", true)] {
        let steps = format!(
            "alloc name: h, space: host, dtype: i32, len: 2; alloc name: d, space: device, dtype: i32, len: 4; \
             stream name: s, blocking: false; write to: h, fill: 3; memset to: d, value: 0; sync; \
             copy to: {destination}, from: h; launch kernel: k, args: [d], stream: s; sync"
        );
        let report = emulate(&server, &text(source, &steps));
        let found = (blame(&report), report["steps"][8]["uncertain"].is_string());
        assert_eq!(found, (blamed.into(), is_uncertain), "{report}");
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn what_one_launch_alone_cannot_show_is_not_claimed() {
    let server = server(&[]);
    let source = "__global__ void poll(volatile int *a) { while (*a == 0) {} }
        __global__ void race(int *a) { *a = threadIdx.x; }
        __global__ void decide(int *a) { if (*a >= 0) a[100] = 1; }
        __global__ void point(int **p, int *a) { p[threadIdx.x + 1024 * blockIdx.x] = threadIdx.x % 2 ? 0 : a; }";
    let start = "alloc name: a, space: managed, dtype: i32, len: 4; write to: a, fill: 0";
    let pointers = "alloc name: p, space: managed, dtype: ptr, len: 2048";
    for (steps, checked, absent) in [
        ("launch kernel: poll, args: [a]; write to: a, fill: 1; sync".into(), "part", "deadlock"),
        ("launch kernel: race, block: 64, args: [a]; launch kernel: decide, args: [a]".into(), "part", "out_of_bounds"),
        (
            format!(
                "{pointers}; launch kernel: point, grid: 2, block: 1024, args: [p, a]; sync; read from: '*(p+16000)', dtype: i32, len: 1"
            ),
            "all",
            "type_mismatch",
        ),
    ] {
        let report = emulate(&server, &text(source, &format!("{start}; {steps}")));
        assert!(report["checked"] == checked && !blame(&report).contains(absent), "{report}");
    }
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn an_argument_that_could_reach_the_runners_memory_is_withheld() {
    let steps = "alloc name: h, space: pinned, dtype: i32, len: 4; free pointer: h; launch kernel: k, args: [h]";
    let report = emulate(&server(&[]), &text("__global__ void k(int *a) { *a = 1; }", steps));
    assert_eq!((blame(&report).as_str(), &report["steps"][2]["status"]), ("use_after_free@2", &json!("not_run")));
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn memory_does_not_grow_with_the_barriers_passed() {
    let body = "__shared__ volatile int s[64]; s[t] = t; int sum = 0;
        for (int i = 0; i < 100000; ++i) { __syncthreads(); for (int k = 0; k < 16; ++k) sum += s[t ^ k & 1]; }
        a[t] = sum;";
    let report = emulate(&server(&["--scenario-timeout", "300"]), &scenario(body, "block: 2"));
    assert_eq!((&report["checked"], &reads(&report)[0][0]), (&json!("all"), &json!(800_000)), "{}", report["notes"]);
}
