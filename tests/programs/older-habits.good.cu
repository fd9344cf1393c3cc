// Calls that CUDA 13 removed, and ways of checking that look at no call's result.
#include <cstdio>
#include <cstdlib>

__device__ int counter = 5;

__global__ void twice(int *a) { *a *= 2; counter++; }

int main() {
    int *huge = NULL;
    cudaMalloc(&huge, (size_t)1 << 40);
    if (!huge) puts("too large");
    cudaSetDevice(30);
    cudaSetDevice(31);
    if (cudaGetLastError() != cudaSuccess) puts("no such device");

    int *a;
    cudaMallocManaged(&a, sizeof(int));
    *a = 21;
    cudaMemAdvise(a, sizeof(int), cudaMemAdviseSetPreferredLocation, 0);
    cudaMemPrefetchAsync(a, sizeof(int), 0);
    twice<<<1, 1>>>(a);
    cudaMemPrefetchAsync(a, sizeof(int), cudaCpuDeviceId, NULL);
    cudaThreadSynchronize();
    printf("%d\n", *a);

    cudaThreadExit();
    int *seen = (int *)reallocarray(malloc(4), 2, sizeof(int));
    cudaMemcpyFromSymbol(&seen[1], counter, sizeof(int));
    printf("%d after a reset\n", seen[1]);
    free(seen);
}
