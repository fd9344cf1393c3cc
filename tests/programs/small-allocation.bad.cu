#include <cstdio>

__global__ void increment(int *a) { a[threadIdx.x] += 1; }

int main() {
    const int n = 64;
    int h[n] = {}, *d;
    cudaMalloc(&d, n); // BUG out_of_bounds
    cudaMemcpy(d, h, sizeof h, cudaMemcpyHostToDevice);
    increment<<<1, n>>>(d);
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    printf("%d\n", h[n - 1]);
    cudaFree(d);
}
