#include <cstdio>

__global__ void mix(double *cells, int rounds) {
    double own[60];
#pragma unroll
    for (int i = 0; i < 60; i++) own[i] = cells[i * 1024 + threadIdx.x];
    for (int round = 0; round < rounds; round++) {
#pragma unroll
        for (int i = 0; i < 60; i++) own[i] = own[i] * own[(i + 7) % 60] + 1;
    }
#pragma unroll
    for (int i = 0; i < 60; i++) cells[i * 1024 + threadIdx.x] = own[i];
}

int main() {
    double *cells;
    cudaMalloc(&cells, 60 * 1024 * sizeof(double));
    cudaMemset(cells, 0, 60 * 1024 * sizeof(double));
    cudaFuncAttributes attributes;
    cudaFuncGetAttributes(&attributes, mix);
    mix<<<1, attributes.maxThreadsPerBlock>>>(cells, 1);
    puts(cudaGetErrorName(cudaGetLastError()));
    double first;
    cudaMemcpy(&first, cells, sizeof first, cudaMemcpyDeviceToHost);
    cudaFree(cells);
}
