#include <cstdio>
#include <cstdlib>

__global__ void countDown(int *v, int from) { v[threadIdx.x] = from - threadIdx.x; }

int main() {
    int *host, *dev;
    cudaMallocHost(&host, 10 * sizeof(int));
    cudaMalloc(&dev, 10 * sizeof(int));
    countDown<<<1, 10>>>(dev, 10);
    cudaMemcpy(host, dev, 10 * sizeof(int), cudaMemcpyDeviceToHost);
    printf("%d %d\n", host[0], host[9]);
    fflush(stdout);
    cudaFree(dev);
    free(host); // BUG invalid_free
    return 0;
}
