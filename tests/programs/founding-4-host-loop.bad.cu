#include <cstdio>

__global__ void number(int *a) { a[threadIdx.x] = threadIdx.x; }

int main() {
    const int n = 100;
    int result[n];
    int *dev;
    cudaMalloc(&dev, sizeof(result));
    number<<<1, n>>>(dev);
    cudaDeviceSynchronize();
    for (int i = 0; i < n; i++)
        dev[i] *= 20; // BUG host_access_to_device_memory
    cudaMemcpy(result, dev, sizeof(result), cudaMemcpyDeviceToHost);
    printf("%d %d\n", result[1], result[n - 1]);
    cudaFree(dev);
}
