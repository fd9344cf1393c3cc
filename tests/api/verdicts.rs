//! A program's report says when a check was left out, and its runtime ends and prints as the real one does.

use serde_json::{Value, json};

use crate::support::reports::column;
use crate::support::{Server, nvcc};

fn start(flags: &[&str]) -> Server {
    Server::with(&[&["--allow-programs", "--nvcc", &nvcc(), "--scenario-timeout", "60"], flags].concat())
}

fn predict(server: &Server, source: &str, options: &[&str]) -> Value {
    server.post("/programs?predict=true", json!({"source": source, "options": options})).ok()
}

#[track_caller]
fn assert_partial(report: &Value, words: &[&str]) {
    let notes = report["notes"].to_string();
    assert!(report["checked"] == "part" && words.iter().all(|word| notes.contains(word)), "{notes}");
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn code_for_another_architecture_is_checked_or_named() {
    let server = start(&[]);
    let program = |condition: &str| {
        format!(
            "#define ADA 890\n__global__ void k(int *a) {{\n#if {condition}\n a[threadIdx.x + 1] = 1;\n#endif\n}}\n\
             int main() {{ int *a; cudaMalloc(&a, 4); k<<<1, 1>>>(a); cudaFree(a); }}"
        )
    };
    let newer = program("__CUDA_ARCH__ >= ADA");
    assert_partial(&predict(&server, &newer, &[]), &["Line 4 of main.cu", "-arch=sm_NN"]);
    assert_partial(&predict(&server, &program("__CUDA_ARCH__ == 900"), &[]), &["Line 4 of main.cu"]);
    assert_eq!(column(&predict(&server, &newer, &["-arch=sm_89"]), "findings", "line"), [4]);
    assert_eq!(column(&predict(&server, &program("__CUDA_ARCH__ >= 800"), &[]), "findings", "line"), [4]);
    for (source, options) in [(&newer, &["-arch=sm_75"][..]), (&program("__CUDA_ARCH__ < 600"), &[])] {
        let report = predict(&server, source, options);
        assert_eq!((&report["checked"], &report["findings"]), (&json!("all"), &json!([])), "{options:?}");
    }
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_check_that_is_not_made_is_named() {
    let server = start(&[]);
    let pipelined = "#include <cuda_pipeline.h>
        __global__ void k(int *a) {
            __shared__ int s[32];
            __pipeline_memcpy_async(&s[threadIdx.x], &a[threadIdx.x], 4);
            __pipeline_commit();
            __syncthreads();
            a[threadIdx.x] = s[31 - threadIdx.x];
        }
        int main() { int *a; cudaMalloc(&a, 128); cudaMemset(a, 0, 128); k<<<1, 32>>>(a); cudaFree(a); }";
    assert_partial(&predict(&server, pipelined, &["-arch=sm_75"]), &["`k`", "asynchronous copies"]);
    assert_eq!(column(&predict(&server, pipelined, &[]), "findings", "line"), [7]);
    assert_partial(&predict(&server, "int main() {}", &[]), &["no CUDA call"]);
    let refused = "#include <cstdio>
        __global__ void k(int *a) { *a = 1; }
        int main() { int *a; cudaMallocManaged(&a, 4); k<<<1, 2048>>>(a); cudaDeviceSynchronize(); printf(\"%d\", *a); }";
    let report = predict(&server, refused, &[]);
    assert_eq!(column(&report, "findings", "kind"), ["invalid_launch"]);
    assert_partial(&report, &["undefined values in `a`", "line 3"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn no_number_of_warnings_hides_an_error() {
    let warnings =
        String::from_iter((0..70).map(|n| format!("int *p{n}; cudaMalloc(&p{n}, 16); cudaMemset(p{n}, 1, 16);\n")));
    let source = format!("__global__ void k(int *a) {{ a[5] = 1; }}\nint main() {{\n{warnings}k<<<1, 1>>>(p0); }}");
    let report = predict(&start(&[]), &source, &[]);
    assert!(column(&report, "findings", "kind").contains(&json!("out_of_bounds")));
    assert_partial(&report, &["first 64 warnings"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_copied_pointer_is_named_by_what_it_points_to() {
    let source = "// It runs on a virtual machine.
        struct Shape { virtual int sides() { return 3; } };
        struct Label { const char *text; };
        __global__ void k(Label *label, char *first) { *first = label->text[0]; }
        int main() {
            Label own{\"abc\"}, *label;
            cudaMalloc(&label, 16);
            cudaMemcpy(label, &own, sizeof own, cudaMemcpyHostToDevice);
            k<<<1, 1>>>(label, (char *)(label + 1));
            return Shape().sides();
        }";
    let messages = column(&predict(&start(&[]), source, &[]), "findings", "message");
    assert!(
        matches!(&messages[..], [only] if only.as_str().unwrap().starts_with("This copies a pointer")),
        "{messages:?}"
    );
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn output_and_endings_are_the_real_runtimes() {
    let server = start(&[]);
    // On the back end under test, so that a GPU holds these to the real thing, and the emulator too.
    let both = |source: &str| [server.post("/programs", json!({"source": source})).ok(), predict(&server, source, &[])];
    for report in both(
        "#include <cstdio>
        __global__ void k() { printf(\"Hello from block %3d, thread %3d\\n\", blockIdx.x, threadIdx.x); }
        int main() { k<<<16, 256>>>(); cudaDeviceSynchronize(); }",
    ) {
        assert_eq!(report["stdout"].as_str().unwrap().lines().count(), 4096);
    }
    for report in both(
        "#include <cassert>
        __global__ void k(int n) { assert(n > 1); }
        int main() { k<<<1, 1>>>(1); return cudaDeviceSynchronize() != cudaErrorAssert; }",
    ) {
        assert_eq!((&report["stdout"], &report["exit_code"]), (&json!(""), &json!(0)));
        assert!(
            report["stderr"].as_str().unwrap().ends_with("thread: [0,0,0] Assertion `n > 1` failed.\n"),
            "{report}"
        );
    }
    for report in both(
        "#include <cstdio>
        #include <stdexcept>
        struct Log { ~Log() { puts(\"destructor\"); } };
        void check(cudaError_t e) { if (e != cudaSuccess) throw std::runtime_error(cudaGetErrorString(e)); }
        int main() { Log log; check(cudaSetDevice(99)); }",
    ) {
        assert_eq!((&report["stdout"], &report["signal"]), (&json!(""), &json!("SIGABRT")));
        assert!(report["stderr"].as_str().unwrap().contains("what():  invalid device ordinal"), "{report}");
        assert!(report["notes"].to_string().contains("line 4"), "{report}");
    }
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_launch_that_does_not_finish_has_its_edges_checked_and_stops_at_the_same_place() {
    let server = start(&["--emulator-instructions", "30000"]);
    let source = "__global__ void k(int *a, int n) {
            int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y;
            a[y * n + x + (x == n - 1 && y == 99 ? n * n : 0)] = 1;
        }
        int main() { int *a; cudaMalloc(&a, 1024 * 1024 * 4); k<<<dim3(32, 1024), 32>>>(a, 1024); cudaFree(a); }";
    let [first, second] = [(); 2].map(|()| predict(&server, source, &[]));
    assert_partial(&first, &["--emulator-instructions", "of its 32768 blocks", "A smaller size would finish"]);
    assert_eq!((column(&first, "findings", "block"), &first["notes"]), (vec![json!([31, 99, 0])], &second["notes"]));
    let huge = "__global__ void k(int *a) { if (blockIdx.x == gridDim.x - 1) a[1] = 1; }
        int main() { int *a; cudaMalloc(&a, 4); k<<<1 << 30, 32>>>(a); }";
    assert_eq!(column(&predict(&server, huge, &[]), "findings", "block"), [json!([(1 << 30) - 1, 0, 0])]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn other_threads_outlive_a_main_that_exits_as_a_thread() {
    let source = r#"#include <cstdio>
        #include <thread>
        int main() {
            cudaFree(nullptr);
            std::thread([main = pthread_self()] { pthread_join(main, nullptr); puts("worker"); }).detach();
            pthread_exit(nullptr);
        }"#;
    let report = predict(&start(&[]), source, &[]);
    assert_eq!((&report["stdout"], &report["exit_code"]), (&json!("worker\n"), &json!(0)));
    assert_partial(&report, &["pthread_exit"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn an_undefined_copy_is_a_finding_only_if_every_path_uses_it() {
    let server = start(&[]);
    let program = |then: &str| {
        format!(
            "__global__ void k(int *a) {{ if (threadIdx.x < 2) a[threadIdx.x] = 1; }}
             int main() {{ int *a, h[4], sum = 0, odd = 0; cudaMalloc(&a, 16); k<<<1, 4>>>(a); cudaMemcpy(h, a, 16, cudaMemcpyDefault);
             for (int i = 0; i < 4; i++) {{ int copy = h[i]; {then} }} return sum + odd > 9; }}"
        )
    };
    let guarded = predict(&server, &program("if (i < 2) sum += copy;"), &[]);
    assert_partial(&guarded, &["line 3", "depends on a branch"]);
    assert_eq!(guarded["findings"], json!([]));
    let used = predict(&server, &program("if (i % 2) odd++; sum += copy;"), &[]);
    assert_eq!(column(&used, "findings", "kind"), ["uninitialized_read"]);
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_pointer_to_a_watched_member_function_is_not_taken_for_virtual() {
    let source = "#include <condition_variable>
        #include <iostream>
        #include <thread>
        template <typename Member> int is_odd(Member member) { return *(char *)&member & 1; }
        int main() {
            using namespace std;
            cout << is_odd(&thread::join) << is_odd(&condition_variable::notify_one) << is_odd(&condition_variable::notify_all)
                 << is_odd(&ostream::write) << is_odd(&istream::read) << is_odd(&istream::readsome) << is_odd(&streambuf::sgetn);
        }";
    assert_eq!(predict(&start(&[]), source, &[])["stdout"], "0000000");
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_result_that_thrust_fetches_is_checked_for_being_defined() {
    let source = "#include <thrust/device_ptr.h>
        #include <thrust/extrema.h>
        #include <thrust/reduce.h>
        int main(int, char **argv) {
            int *a, n = 5000;
            cudaMalloc(&a, n * sizeof(int));
            cudaMemset(a, 0, (n - (*argv[1] != 'a')) * sizeof(int));
            thrust::device_ptr<int> p(a);
            int sum = *argv[1] != 'e' ? thrust::reduce(p, p + n) : 0;
            int last = *argv[1] != 's' ? p[n - 1] : 0;
            int most = *thrust::max_element(p, p + n - 1);
            cudaFree(a);
            return sum + last + most;
        }";
    let server = start(&[]);
    for (case, lines) in [("all written", &[][..]), ("sum", &[9]), ("element", &[10])] {
        let report = server.post("/programs?predict=true", json!({"source": source, "args": [case]})).ok();
        assert_eq!(column(&report, "findings", "line"), lines, "{case}: {report}");
        assert!(column(&report, "findings", "kind").iter().all(|kind| kind == "uninitialized_read"), "{report}");
        assert_eq!(report["checked"], "all");
    }
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_host_overrun_is_found_beside_a_matrix_and_before_a_member() {
    let source = "struct Point { int x; };
        int main() {
            int table[5][7] = {}, x[2] = {}; static int totals[4]; static Point points[4]; cudaFree(nullptr);
            for (int i = 0; i < 5; i++) totals[i] += table[i][0];
            for (int i = 0; i <= 4; i++) points[i].x = 0;
            return x[0];
        }";
    let report = crate::programs::start().post("/programs?predict=true", json!({"source": source})).ok();
    assert_eq!(column(&report, "findings", "line"), [4, 5], "{report}");
}
