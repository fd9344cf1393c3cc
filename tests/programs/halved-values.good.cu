#include <cstdio>

__global__ void halve(float *a, int n) {
    int i = threadIdx.x + blockIdx.x * blockDim.x;
    if (i < n) a[i] = a[i] / 2;
}

int main() {
    const int n = 512;
    float h[n], *d;
    for (int i = 0; i < n; i++) h[i] = 8;
    cudaMalloc(&d, sizeof h);
    cudaMemcpy(d, h, sizeof h, cudaMemcpyHostToDevice);
    halve<<<2, 256>>>(d, n);
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    printf("%g %g\n", h[0], h[n - 1]);
}
