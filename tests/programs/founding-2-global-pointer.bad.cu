#include <cstdio>

__device__ double *factors;

__global__ void multiply(double *a, int n) {
    int i = threadIdx.x;
    if (i < n) a[i] *= factors[i];
}

int main() {
    const int n = 2;
    double a[n] = {1, 1}, c[n] = {2, 2};
    double *devA;
    cudaMalloc(&devA, sizeof(a));
    cudaMemcpy(devA, a, sizeof(a), cudaMemcpyHostToDevice);
    cudaMalloc((void **)&factors, sizeof(c)); // BUG null_pointer
    cudaMemcpy(factors, c, sizeof(c), cudaMemcpyHostToDevice); // BUG null_pointer
    multiply<<<1, 8>>>(devA, n);
    cudaMemcpy(a, devA, sizeof(a), cudaMemcpyDeviceToHost);
    printf("%g %g\n", a[0], a[1]);
    cudaFree(devA);
}
