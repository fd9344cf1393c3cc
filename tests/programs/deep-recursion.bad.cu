#include <cstdio>

__device__ __noinline__ int walk(const int *values, int i, int n) {
    if (i >= n) return 0;
    int rest = walk(values, i + 1, n); // BUG out_of_bounds
    return rest > values[i] ? rest - values[i] : values[i] + walk(values, n, n) + 3 * rest;
}

__global__ void start(int *values, int n) { values[0] = walk(values, 0, n); }

int main() {
    int *values;
    cudaMallocManaged(&values, 100 * sizeof(int));
    for (int i = 0; i < 100; i++) values[i] = i % 7;
    start<<<1, 1>>>(values, 100);
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
    cudaFree(values);
}
