#include <cstdio>

__device__ int offset;

__global__ void shift(int *v) { v[threadIdx.x] = threadIdx.x + offset; }

int main() {
    int start = 1000, out[4];
    int *dev;
    cudaMalloc(&dev, sizeof(out));
    cudaMemcpyToSymbol("offset", &start, sizeof(int)); // BUG invalid_argument
    shift<<<1, 4>>>(dev);
    cudaMemcpy(out, dev, sizeof(out), cudaMemcpyDeviceToHost);
    printf("%d %d\n", out[0], out[3]);
    cudaFree(dev);
}
