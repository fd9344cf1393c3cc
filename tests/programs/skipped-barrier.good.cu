#include <cstdio>

__global__ void firstWarp(int *out) {
    if (threadIdx.x >= 32) return;
    out[threadIdx.x] = 1;
    __syncthreads();
    out[threadIdx.x] += out[(threadIdx.x + 1) % 32 + 32];
}

int main() {
    int *out, first;
    cudaMalloc(&out, 64 * sizeof(int));
    cudaMemset(out, 0, 64 * sizeof(int));
    firstWarp<<<1, 64>>>(out);
    cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);
    printf("%d\n", first);
    cudaFree(out);
    return 0;
}
