// nvcc: -arch=sm_90
// Instructions on pairs and vectors, conversions between the 16-bit floats, and stmatrix.
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr int RESULTS = 14;

__global__ void compute(unsigned *out, float4 *sums) {
    __shared__ alignas(16) unsigned tiles[2][128];
    unsigned lane = threadIdx.x, a = lane * 0x9e3779b9, b = a * 0x85ebca6b, c = b >> 3 ^ a;
    float small = (int(lane) - 13) * 11.37f;
    unsigned rows = __cvta_generic_to_shared(&tiles[0][lane * 5 % 32 * 4]);
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(rows), "r"(a), "r"(b), "r"(c), "r"(lane) : "memory");
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0+512], {%1, %2, %3, %4};" ::"r"(rows), "r"(a), "r"(b), "r"(c), "r"(lane) : "memory");
    __syncwarp();
    unsigned results[RESULTS] = {
        __vmaxs2(a, b), __vminu2(a, b), unsigned(__vimax_s32_relu(a, b)), __vimax3_s16x2(a, b, c), __vimin_s16x2_relu(a, b),
        __viaddmin_s16x2(a, b, c), __viaddmax_u16x2(a, b, c),
        __bfloat16_as_ushort(__nv_bfloat16(__float2half(small))), __half_as_ushort(__half(__float2bfloat16(small * 999))),
        unsigned(__bfloat162char_rz(__float2bfloat16(small))), __bfloat162uchar_rz(__float2bfloat16(small * 2)),
        tiles[0][lane * 3], tiles[1][lane * 3], tiles[0][127 - lane] ^ tiles[1][127 - lane]};
    for (int at = 0; at < RESULTS; at++) out[at * 32 + lane] = results[at];
    atomicAdd(sums, make_float4(lane, 1, 2, 3));
    atomicAdd((float2 *)sums + 1, make_float2(10, lane));
}

// The headers make these of a load and a compare-and-swap, whose addresses are written in two ways.
__global__ void add_at_offsets(unsigned *counts) {
    for (int at = 1; at < 3; at++) {
        unsigned seen = counts[at], expected;
        do expected = seen, seen = atomicCAS(counts + at, expected, expected + at);
        while (seen != expected);
    }
}

int main() {
    unsigned *out, all[RESULTS * 32];
    float4 *sums, sum;
    cudaMalloc(&out, sizeof all);
    cudaMalloc(&sums, sizeof sum);
    cudaMemset(sums, 0, sizeof sum);
    compute<<<1, 32>>>(out, sums);
    add_at_offsets<<<2, 64>>>(out);
    cudaMemcpy(all, out, sizeof all, cudaMemcpyDeviceToHost);
    cudaMemcpy(&sum, sums, sizeof sum, cudaMemcpyDeviceToHost);
    for (int at = 0; at < RESULTS; at++) {
        unsigned digest = 0;
        for (int lane = 0; lane < 32; lane++) digest = digest * 31 + all[at * 32 + lane];
        printf("%08x ", digest);
    }
    printf("\n%g %g %g %g\n", sum.x, sum.y, sum.z, sum.w);
    cudaFree(out);
    cudaFree(sums);
}
