// nvcc: -arch=sm_80
#include <cstdio>

__global__ void mark(int *flags) {
#if __CUDA_ARCH__ >= 800
    flags[threadIdx.x] = 2;
#else
    flags[threadIdx.x] = 1;
#endif
}

int main() {
    int *flags, last;
    cudaMalloc(&flags, 32 * sizeof(int));
    mark<<<1, 32>>>(flags);
    cudaMemcpy(&last, flags + 31, sizeof last, cudaMemcpyDeviceToHost);
    printf("%d\n", last);
    cudaFree(flags);
}
