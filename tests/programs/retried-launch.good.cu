// A refused launch that is tried again excuses nothing.
#include <cstdio>

__global__ void count(int *total) {
    atomicAdd(total, 1);
}

int main() {
    int *total, seen;
    cudaMalloc(&total, sizeof(int));
    cudaMemset(total, 0, sizeof(int));
    for (int threads = 2048;; threads /= 2) {
        count<<<1, threads>>>(total);
        if (cudaGetLastError() == cudaSuccess) break;
    }
    cudaMemcpy(&seen, total, sizeof seen, cudaMemcpyDeviceToHost);
    printf("%d\n", seen);
    cudaFree(total);
}
