#include <cstdio>

__global__ void mark(int *v) { v[threadIdx.x] = blockDim.x; }

int main() {
    // Prefer a second GPU that few machines have.
    if (cudaSetDevice(63) != cudaSuccess) {
        printf("device: %s\n", cudaGetErrorName(cudaGetLastError()));
        cudaSetDevice(0);
    }

    int *work = nullptr;
    size_t bytes = (size_t)1 << 42;
    while (cudaMalloc(&work, bytes) == cudaErrorMemoryAllocation) {
        cudaGetLastError();
        bytes >>= 28;
    }
    printf("got %zu bytes\n", bytes);

    int threads = 4096;
    for (;; threads /= 2) {
        mark<<<1, threads>>>(work);
        if (cudaGetLastError() == cudaSuccess) break;
    }
    int first;
    cudaError_t status = cudaMemcpy(&first, work, sizeof(first), cudaMemcpyDeviceToHost);
    if (status != cudaSuccess) return 1;
    printf("ran with %d threads\n", first);
    cudaFree(work);
}
