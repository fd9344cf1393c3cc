#include <cstdio>
// SAYS declare it __shared__
__global__ void centre(float *values) {
    float offset;
    if (threadIdx.x == 0) offset = 2.5f;
    __syncthreads();
    values[threadIdx.x] -= offset; // BUG uninitialized_read
}

int main() {
    float host[4] = {1, 2, 3, 4}, *values;
    cudaMalloc(&values, sizeof host);
    cudaMemcpy(values, host, sizeof host, cudaMemcpyHostToDevice);
    centre<<<1, 4>>>(values);
    cudaMemcpy(host, values, sizeof host, cudaMemcpyDeviceToHost);
    printf("%g %g\n", host[0], host[3]);
    cudaFree(values);
}
