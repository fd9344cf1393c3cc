#include <cstdio>
__global__ void centre(float *values) {
    __shared__ float offset;
    if (threadIdx.x == 0) offset = 2.5f;
    __syncthreads();
    values[threadIdx.x] -= offset;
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
