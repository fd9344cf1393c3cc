// A reset ends registrations, limits and the heap. It keeps memory from a pool, and __managed__ variables.
#include <cstdio>
#include <cstdlib>

__managed__ int rounds;
__device__ int fresh = 7;

__global__ void viaHeap(int *out) {
    int *block = (int *)malloc(5 << 20);
    *block = fresh++;
    *out = *block;
}

int main() {
    int *page = (int *)calloc(4096, 1), *pooled, *mapped;
    cudaMallocAsync(&pooled, sizeof(int), 0);
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    for (int round = 0; round < 2; round++) {
        size_t stack;
        cudaDeviceGetLimit(&stack, cudaLimitStackSize);
        cudaDeviceSetLimit(cudaLimitStackSize, 2048);
        int limited = cudaDeviceSetLimit(cudaLimitMallocHeapSize, 9 << 20);
        int registered = cudaHostRegister(page, 4096, cudaHostRegisterMapped);
        cudaHostGetDevicePointer(&mapped, page, 0);
        viaHeap<<<1, 1>>>(mapped);
        cudaDeviceSynchronize();
        printf("%zu %d %d %d %d\n", stack, limited, registered, *page, rounds++);
        cudaDeviceReset();
    }
    cudaStreamDestroy(stream); // BUG use_after_free
    puts(cudaGetErrorName(cudaFree(pooled)));
    free(page);
}
