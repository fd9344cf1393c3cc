#include <cstdio>
// SAYS This copies to the device, over what `negate` wrote
__global__ void negate(int *values) { values[threadIdx.x] = -values[threadIdx.x]; }

int main() {
    int host[4] = {1, 2, 3, 4}, *values;
    cudaMalloc(&values, sizeof host);
    cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice);
    negate<<<1, 4>>>(values);
    cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice); // BUG unused_result
    printf("%d\n", host[3]);
    cudaFree(values);
}
