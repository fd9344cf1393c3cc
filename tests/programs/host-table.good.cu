#include <cstdio>

float weights[16], spare[16];

__global__ void twice(float *a) { a[threadIdx.x] *= 2; }

int main() {
    float *d;
    for (int i = 0; i < 16; i++) weights[i] = i;
    cudaMalloc(&d, sizeof weights);
    cudaMemcpy(d, weights, sizeof weights, cudaMemcpyHostToDevice);
    twice<<<1, 16>>>(d);
    cudaMemcpy(spare, d, sizeof spare, cudaMemcpyDeviceToHost);
    printf("%g\n", spare[15]);
}
