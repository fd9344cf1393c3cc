#include <cstdio>
// SAYS Use a grid of 4
__global__ void square(float *values, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] *= values[i];
}

__global__ void shift(float *values, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) values[i] += 1;
}

int main() {
    const int n = 900;
    float host[n], *values, last;
    for (int i = 0; i < n; i++) host[i] = i % 10;
    cudaMalloc(&values, sizeof host);
    cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice);
    square<<<n / 256, 256>>>(values, n); // BUG incomplete_launch
    shift<<<(n + 255) / 256, 256>>>(values, n);
    cudaMemcpy(&last, values + n - 1, sizeof last, cudaMemcpyDeviceToHost);
    printf("%g\n", last);
    cudaFree(values);
}
