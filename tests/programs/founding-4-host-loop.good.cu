#include <cstdio>

__global__ void number(int *a) { a[threadIdx.x] = threadIdx.x; }

__global__ void scale(int *a, int factor) { a[threadIdx.x] *= factor; }

int main() {
    const int n = 100;
    int result[n];
    int *dev;
    cudaMalloc(&dev, sizeof(result));
    number<<<1, n>>>(dev);
    scale<<<1, n>>>(dev, 20);
    cudaMemcpy(result, dev, sizeof(result), cudaMemcpyDeviceToHost);
    printf("%d %d\n", result[1], result[n - 1]);
    cudaFree(dev);
}
