// A refused launch that is tried again excuses nothing.
#include <cstdio>

__global__ void count(int *total) {
    atomicAdd(total, 1); // BUG uninitialized_read
}

int main() {
    int *total, seen;
    cudaMalloc(&total, sizeof(int));
    for (int threads = 2048;; threads /= 2) {
        count<<<1, threads>>>(total);
        if (cudaGetLastError() == cudaSuccess) break;
    }
    cudaMemcpy(&seen, total, sizeof seen, cudaMemcpyDeviceToHost);
    printf("%d\n", seen);
    cudaFree(total);
}
