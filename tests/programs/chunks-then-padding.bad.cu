#include <cstdio>
// SAYS writes only part of
__global__ void fill(float *values, int first, int n) {
    int i = first + blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] = 1;
}

int main() {
    const int n = 256, padded = n + 8;
    float host[padded], *values, sum = 0;
    cudaMalloc(&values, sizeof host);
    for (int first = 0; first < n; first += 64) fill<<<1, 64>>>(values, first, n);
    cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost);
    for (int i = 0; i < padded; i++) sum += host[i]; // BUG uninitialized_read
    printf("%g\n", sum);
    cudaFree(values);
}
