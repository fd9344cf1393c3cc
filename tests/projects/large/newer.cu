// Instructions that the emulator lacks, for sm_80 and up: a.out arithmetic|tiles|index
#include <cuda_bf16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#include <cstdio>
#include <cstring>

using namespace nvcuda;

__global__ void fill(half *ones, int *sums, int last) {
    sums[threadIdx.x == 31 ? last : threadIdx.x] = 0;  // index
    for (int at = threadIdx.x; at < 256; at += 32) ones[at] = 1;
    __syncwarp();
    atomicAdd(sums, __reduce_add_sync(~0u, threadIdx.x) + __bfloat162float(__float2bfloat16(threadIdx.x % 2)));
}

__global__ void square(const half *ones, float *product) {
    __shared__ alignas(32) half tile[256];
    __pipeline_memcpy_async(tile + 8 * threadIdx.x, ones + 8 * threadIdx.x, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::fill_fragment(sum, 0);
    wmma::load_matrix_sync(left, tile, 16);
    wmma::load_matrix_sync(right, ones, 16);
    wmma::mma_sync(sum, left, right, sum);
    wmma::store_matrix_sync(product, sum, 16, wmma::mem_row_major);
}

int main(int, char **arguments) {
    half *ones;
    float *product, corner;
    int *sums, sum;
    cudaMalloc(&ones, 256 * sizeof *ones);
    cudaMalloc(&product, 256 * sizeof *product);
    cudaMalloc(&sums, 32 * sizeof *sums);
    fill<<<1, 32>>>(ones, sums, strcmp(arguments[1], "index") ? 31 : 32);
    cudaMemcpy(&sum, sums, sizeof sum, cudaMemcpyDeviceToHost);
    printf("%d\n", sum);
    if (!strcmp(arguments[1], "tiles")) {
        square<<<1, 32>>>(ones, product);
        cudaMemcpy(&corner, product + 255, sizeof corner, cudaMemcpyDeviceToHost);
        printf("%g\n", corner);
    }
    for (void *array : {(void *)ones, (void *)product, (void *)sums}) cudaFree(array);
}
