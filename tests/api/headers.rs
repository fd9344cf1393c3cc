//! Sources that include the toolkit's headers.

use serde_json::json;

use crate::scenarios::blame;
use crate::source::{A, send, server, text};
use crate::support::Server;
use crate::support::reports::reads;

/// Cooperative groups take seconds to compile, and far longer on a busy machine.
fn patient_server() -> Server {
    server(&["--compile-timeout", "120"])
}

#[test]
#[cfg_attr(not(has_headers), ignore = "needs the toolkit's headers beside GPUMEM_TEST_NVRTC")]
fn halves_are_numbers_with_their_own_dtypes() {
    let server = patient_server();
    let source = "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\nstruct Pair { half2 two; __nv_bfloat16 *to; };\n\
                  __global__ void k(half *h, half by, __nv_bfloat16 plus, Pair pair) {\n\
                    *h = __hmul(by, pair.two.y); *pair.to = __float2bfloat16(__bfloat162float(plus) + 1); }";
    let start = "alloc name: h, space: managed, dtype: f16, len: 1; alloc name: b, space: managed, dtype: bf16, len: 1";
    let steps = format!("{start}; launch kernel: k, args: [h, 1.5, 2, [0, 4, b]]; sync; read from: h; read from: b");
    let report = send(&server, source, &steps).ok();
    assert_eq!((blame(&report).as_str(), &report["source"]["warnings"]), ("", &json!([])));
    assert_eq!(reads(&report), json!([[6.0], [3.0]]));
    let program = server.send("POST", "/scenarios/cuda", text(source, &steps)).text();
    assert!(program.contains("__half(1.5f), __nv_bfloat16(2.0f), ByValue<16>().at<__half>(0,"), "{program}");
    for args in ["[b, 1, 1, [0, 0, b]]", "[h, 1, 1, [0, 0, h]]"] {
        let report = send(&server, source, &format!("{start}; launch kernel: k, args: {args}")).ok();
        assert_eq!(blame(&report), "type_mismatch@2");
    }
}

#[test]
#[cfg_attr(not(has_headers), ignore = "needs the toolkit's headers beside GPUMEM_TEST_NVRTC")]
fn cooperative_groups_work_beside_the_stand_ins_and_the_users_macros() {
    let server = patient_server();
    let stand_ins = "#include <cuda_runtime.h>\n#include <cstdint>\n#include <limits.h>\n";
    let groups = "#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>\n\
                  #include <cooperative_groups/scan.h>\n#include <cooperative_groups/memcpy_async.h>\n";
    let kernel = "namespace cg = cooperative_groups;\n__global__ void k(T *a, uint64_t n) {\n\
                  auto tile = cg::tiled_partition<N>(cg::this_thread_block());\n\
                  a[tile.thread_rank()] = cg::reduce(tile, T(n < INT_MAX), cg::plus<T>()); }";
    for source in [[stand_ins, groups, kernel].concat(), [groups, stand_ins, kernel].concat()] {
        let steps = format!("{A}; launch kernel: k, block: 4, args: [a, 1]; sync; read from: a");
        let scenario = format!("options: [-DT=float, -DN=4]\n{}", text(&source, &steps));
        let report = server.send("POST", "/scenarios", scenario).ok();
        assert_eq!((blame(&report).as_str(), &report["source"]["warnings"]), ("", &json!([])));
        assert_eq!(reads(&report), json!([[4.0, 4.0, 4.0, 4.0]]));
    }
}

#[test]
#[cfg_attr(not(has_headers), ignore = "needs the toolkit's headers beside GPUMEM_TEST_NVRTC")]
fn an_error_inside_a_header_is_put_on_the_users_line() {
    let source = "#include <cooperative_groups.h>\nnamespace cg = cooperative_groups;\n\
                  __global__ void k() { cg::tiled_partition<3>(cg::this_thread_block()).sync(); }";
    let reply = send(&patient_server(), source, "sync");
    reply.problem(422, "compile_error", &["line 3,", "in cooperative_groups"]);
    assert!(!reply.text().contains("/include"), "{}", reply.text());
}

#[test]
#[cfg_attr(not(has_nvrtc), ignore = "needs NVRTC: set GPUMEM_TEST_NVRTC")]
fn a_missing_header_of_the_toolkit_says_what_to_install() {
    let server = server(&[]);
    let reply = send(&server, "#include <cooperative_groups/absent.h>", "sync");
    reply.problem(422, "compile_error", &["line 1", "pip install", "nvidia-cuda-runtime"]);
    send(&server, "#include <vector>", "sync").problem(422, "compile_error", &["line 1", "usual C headers"]);
}
