#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void addInto(int *to, const int *from) { to[threadIdx.x] += from[threadIdx.x]; }

int main() {
    const int n = 1024;
    cudaSetDeviceFlags(cudaDeviceMapHost);
    int *mapped, *mappedOnDevice;
    cudaHostAlloc(&mapped, n * sizeof(int), cudaHostAllocMapped | cudaHostAllocPortable);
    cudaHostGetDevicePointer(&mappedOnDevice, mapped, 0);

    int *page = (int *)aligned_alloc(4096, n * sizeof(int)), *pageOnDevice;
    for (int i = 0; i < n; i++) {
        mapped[i] = i;
        page[i] = 1000;
    }
    cudaHostRegister(page, n * sizeof(int), cudaHostRegisterMapped);
    cudaHostGetDevicePointer(&pageOnDevice, page, 0);
    addInto<<<1, n>>>(pageOnDevice, mappedOnDevice);
    cudaDeviceSynchronize();
    printf("%d %d\n", page[0], page[n - 1]);

    std::vector<int> copy(n);
    int *dev;
    cudaMalloc(&dev, n * sizeof(int));
    cudaHostRegister(copy.data(), n * sizeof(int), cudaHostRegisterDefault);
    cudaMemcpyAsync(dev, page, n * sizeof(int), cudaMemcpyHostToDevice);
    addInto<<<1, n>>>(dev, mapped);
    cudaMemcpyAsync(copy.data(), dev, n * sizeof(int), cudaMemcpyDeviceToHost);
    cudaStreamSynchronize(0);
    cudaHostUnregister(copy.data());
    printf("%d %d\n", copy[1], copy[n - 1]);

    cudaHostUnregister(page);
    free(page);
    cudaFree(dev);
    cudaFreeHost(mapped);
}
