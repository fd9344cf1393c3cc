#include <cstdio>

__global__ void twice(float *x) { x[threadIdx.x] *= 2; }

int main() {
    const int n = 16;
    float x[n];
    for (int i = 0; i < n; i++) x[i] = i;
    float *dev;
    cudaMalloc(&dev, n * sizeof(float));
    cudaMemcpy(dev, x, n, cudaMemcpyHostToDevice); // BUG short_copy
    twice<<<1, n>>>(dev);
    cudaMemcpy(x, dev, n * sizeof(float), cudaMemcpyDeviceToHost);
    printf("%g %g\n", x[1], x[n - 1]);
    cudaFree(dev);
}
