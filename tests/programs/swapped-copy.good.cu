#include <cstdio>

__global__ void negate(int *v) { v[threadIdx.x] = -v[threadIdx.x]; }

int main() {
    int values[4] = {1, 2, 3, 4};
    int *dev;
    cudaMalloc(&dev, sizeof(values));
    cudaMemcpy(dev, values, sizeof(values), cudaMemcpyHostToDevice);
    negate<<<1, 4>>>(dev);
    cudaMemcpy(values, dev, sizeof(values), cudaMemcpyDeviceToHost);
    printf("%d %d %d %d\n", values[0], values[1], values[2], values[3]);
    cudaFree(dev);
}
