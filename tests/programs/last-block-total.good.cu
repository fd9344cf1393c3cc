#include <cstdio>

__device__ unsigned done;

__global__ void total(volatile int *parts, int *out) {
    if (threadIdx.x != 0) return;
    parts[blockIdx.x] = blockIdx.x + 1;
    __threadfence();
    if (atomicAdd(&done, 1) == gridDim.x - 1) {
        __threadfence();
        int sum = 0;
        for (int b = 0; b < gridDim.x; b++) sum += parts[b];
        *out = sum;
    }
}

int main() {
    int *parts, *out;
    cudaMalloc(&parts, 8 * sizeof(int));
    cudaMallocManaged(&out, sizeof(int));
    total<<<8, 32>>>(parts, out);
    cudaDeviceSynchronize();
    printf("%d\n", *out);
}
