#include "sums.h"

extern __device__ int total;
__device__ void add_to_total(int value);
__device__ void swap_ends(int *values, int len, int i);

__global__ void add_all(const int *values, int len) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < len) add_to_total(values[i]);
}

__global__ void swap_all(int *values, int len) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < len / 2) swap_ends(values, len, i);
}

int sum(const int *values, int len) {
    int result = 0;
    cudaMemcpyToSymbol(total, &result, sizeof result);
    add_all<<<len / 64 + 1, 64>>>(values, len);
    cudaMemcpyFromSymbol(&result, total, sizeof result);
    return result;
}

void reverse(int *values, int len) { swap_all<<<len / 128 + 1, 64>>>(values, len); }
