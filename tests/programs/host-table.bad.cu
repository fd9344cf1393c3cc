#include <cstdio>
// SAYS element 16 of `weights`, which has 16

float weights[16], spare[16];

__global__ void twice(float *a) { a[threadIdx.x] *= 2; }

int main() {
    float *d;
    for (int i = 0; i <= 16; i++) weights[i] = i; // BUG out_of_bounds
    cudaMalloc(&d, sizeof weights);
    cudaMemcpy(d, weights, sizeof weights, cudaMemcpyHostToDevice);
    twice<<<1, 16>>>(d);
    cudaMemcpy(spare, d, sizeof spare, cudaMemcpyDeviceToHost);
    printf("%g\n", spare[15]);
}
