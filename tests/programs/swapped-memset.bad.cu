#include <cstdio>

__global__ void tally(int *bins) { atomicAdd(&bins[threadIdx.x % 4], 1); }

int main() {
    int h[4], *bins;
    cudaMalloc(&bins, sizeof h);
    cudaMemset(bins, sizeof h, 0); // BUG short_copy
    tally<<<1, 32>>>(bins);
    cudaMemcpy(h, bins, sizeof h, cudaMemcpyDeviceToHost);
    printf("%d\n", h[3]);
    cudaFree(bins);
}
