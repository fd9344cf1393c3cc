// One product of square matrices, in each of the ways that people write it. It prints the seconds that each takes.
#include <chrono>
#include <cstdio>
#include <cuda_pipeline.h>
#include <mma.h>
#include <vector>
using namespace nvcuda::wmma;

constexpr int TILE = 16, WIDE = 32;

template <bool IS_ASYNC> __global__ void tiled(const float *a, const float *b, float *c, int n) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        if (IS_ASYNC) {
            __pipeline_memcpy_async(&left[y][x], &a[row * n + start + x], 4);
            __pipeline_memcpy_async(&right[y][x], &b[(start + y) * n + column], 4);
            __pipeline_commit();
            __pipeline_wait_prior(0);
        } else {
            left[y][x] = a[row * n + start + x], right[y][x] = b[(start + y) * n + column];
        }
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

// Four warps, each with one tile of the result.
template <bool IS_SHARED> __global__ void tensor(const half *a, const half *b, float *c, int n) {
    __shared__ __align__(32) half left[WIDE][WIDE], right[WIDE][WIDE];
    int own = threadIdx.x, down = own / 64 * TILE, across = own / 32 % 2 * TILE, y = own / 4, x = own % 4 * 8;
    a += blockIdx.y * WIDE * n, b += blockIdx.x * WIDE;
    fragment<matrix_a, TILE, TILE, TILE, half, row_major> rows;
    fragment<matrix_b, TILE, TILE, TILE, half, row_major> columns;
    fragment<accumulator, TILE, TILE, TILE, float> sum;
    fill_fragment(sum, 0);
    for (int start = 0; start < n; start += WIDE) {
        if (IS_SHARED) {
            __syncthreads();
            *(int4 *)&left[y][x] = *(int4 *)&a[y * n + start + x];
            *(int4 *)&right[y][x] = *(int4 *)&b[(start + y) * n + x];
            __syncthreads();
        }
        for (int k = 0; k < WIDE; k += TILE) {
            load_matrix_sync(rows, IS_SHARED ? &left[down][k] : &a[down * n + start + k], IS_SHARED ? WIDE : n);
            load_matrix_sync(columns, IS_SHARED ? &right[k][across] : &b[(start + k) * n + across], IS_SHARED ? WIDE : n);
            mma_sync(sum, rows, columns, sum);
        }
    }
    store_matrix_sync(c + (blockIdx.y * WIDE + down) * n + blockIdx.x * WIDE + across, sum, n, mem_row_major);
}

template <class T> void measure(const char *name, void (*kernel)(const T *, const T *, float *, int), dim3 block, int side, int n) {
    std::vector<T> factor(n * n);
    for (int at = 0; at < n * n; at++) factor[at] = at % 7 - 3;
    T *a;
    float *c, corner, wanted = 0;
    cudaMalloc(&a, n * n * sizeof *a), cudaMalloc(&c, n * n * sizeof *c);
    cudaMemcpy(a, factor.data(), n * n * sizeof *a, cudaMemcpyHostToDevice);
    double best = 1e9;
    for (int round = 0; round < 5; round++) {
        auto start = std::chrono::steady_clock::now();
        kernel<<<dim3(n / side, n / side), block>>>(a, a, c, n);
        cudaMemcpy(&corner, c, sizeof corner, cudaMemcpyDeviceToHost);
        best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    for (int k = 0; k < n; k++) wanted += float(factor[k]) * float(factor[k * n]);
    printf("%s: %.4f s%s\n", name, best, corner == wanted ? "" : ", and wrong");
    cudaFree(a), cudaFree(c);
}

int main(int count, char **arguments) {
    int n = count > 1 ? atoi(arguments[1]) : 512;
    measure("Tiled", tiled<false>, dim3(TILE, TILE), TILE, n);
    measure("Tiled, with asynchronous copies", tiled<true>, dim3(TILE, TILE), TILE, n);
    measure("Tensor cores, from global memory", tensor<false>, 128, WIDE, n);
    measure("Tensor cores, from shared memory", tensor<true>, 128, WIDE, n);
}
