#include <cstdio>

__global__ void work(float *cells) {
    for (int i = 0; i < 2000; i++) cells[threadIdx.x] = cells[threadIdx.x] * 0.5f + 1;
}

int main() {
    float *cells, elapsed = -1;
    cudaMalloc(&cells, 32 * sizeof(float));
    cudaMemset(cells, 0, 32 * sizeof(float));
    cudaEvent_t start, stop;
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    cudaEventRecord(start);
    work<<<1, 32>>>(cells);
    cudaEventRecord(stop);
    while (cudaEventElapsedTime(&elapsed, start, stop) == cudaErrorNotReady) {}
    printf("%s, %s\n", elapsed < 0 ? "no time" : "a time", cudaGetErrorName(cudaGetLastError()));
    cudaFree(cells);
}
