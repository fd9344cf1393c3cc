//! Cooperative groups' tiles of several warps, which talk through memory of their own.

use serde_json::{Value, json};

use crate::support::reports::column;
use crate::support::{Server, nvcc};

/// `body` is run by one block of 128 threads, and the first and last of `out` are printed.
fn predict(body: &str) -> Value {
    let source = format!(
        r#"#include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        #include <cooperative_groups/scan.h>
        #include <cstdio>
        #include <cuda_fp16.h>
        namespace cg = cooperative_groups;
        __global__ void kernel(int *out) {{ int mine = threadIdx.x; {body} }}
        int main() {{
            int *out;
            cudaMallocManaged(&out, 128 * sizeof(int));
            kernel<<<1, 128>>>(out);
            cudaDeviceSynchronize();
            printf("%d %d", out[0], out[127]);
        }}"#
    );
    Server::with(&["--allow-programs", "--nvcc", &nvcc()]).send("POST", "/programs?predict=true", source).ok()
}

const TILE: &str = "__shared__ cg::block_tile_memory<128> memory;
    auto tile = cg::tiled_partition<64>(cg::this_thread_block(memory));";

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_large_tiles_collectives_race_with_nothing() {
    let report = predict(&format!(
        "{TILE} int total = 0;
        for (int round = 0; round < 3; round++) total += cg::reduce(tile, mine + round, cg::plus<int>());
        total += cg::inclusive_scan(tile, 1) + tile.shfl(mine, 40) + tile.any(mine == 3);
        out[mine] = total + (int)cg::reduce(tile, __half(1), cg::plus<__half>());"
    ));
    let [first, last] = [3 * 2016 + 192 + 1 + 40 + 1 + 64, 3 * 6112 + 192 + 64 + 104 + 64];
    assert_eq!((&report["findings"], &report["checked"]), (&json!([]), &json!("all")));
    assert_eq!(report["stdout"], format!("{first} {last}"));
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn the_users_own_races_beside_a_collective_are_still_found() {
    let on_its_line = "__shared__ int sums[1]; sums[0] = cg::reduce(tile, mine, cg::plus<int>());
        __syncthreads(); out[mine] = sums[0];";
    let with_its_store = "__shared__ int sums[2]; sums[mine / 64] = 0; tile.sync();
        cg::reduce_store_async(tile, &sums[mine / 64], mine, cg::plus<int>()); out[mine] = sums[1 - mine / 64];";
    for body in [on_its_line, with_its_store] {
        let report = predict(&format!("{TILE} {body}"));
        assert_eq!(column(&report, "findings", "kind"), ["data_race"], "{report}");
        assert_eq!(report["findings"][0]["severity"], "error");
        assert!(report["findings"][0]["race"]["place"].as_str().unwrap().contains("of `sums"), "{report}");
    }
}

#[test]
#[cfg_attr(not(has_nvcc), ignore = "needs nvcc: set GPUMEM_TEST_NVCC")]
fn a_large_tile_needs_no_memory_of_the_users() {
    let report =
        predict("out[mine] = cg::reduce(cg::tiled_partition<64>(cg::this_thread_block()), mine, cg::plus<int>());");
    assert_eq!([&report["checked"], &report["stdout"]], ["all", "2016 6112"], "{report}");
}
