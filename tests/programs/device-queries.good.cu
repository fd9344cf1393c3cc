#include <cstdio>

const int WORDS = 15000;

__global__ void mirror(int *out) {
    extern __shared__ int tile[];
    for (int i = threadIdx.x; i < WORDS; i += blockDim.x) tile[i] = i;
    __syncthreads();
    out[threadIdx.x] = tile[WORDS - 1 - threadIdx.x];
}

__global__ void borrow(int *out, size_t bytes) {
    char *block = (char *)malloc(bytes);
    *out = block != nullptr;
    free(block);
}

const char *kindOf(const void *pointer) {
    cudaPointerAttributes attributes;
    cudaPointerGetAttributes(&attributes, pointer);
    switch (attributes.type) {
    case cudaMemoryTypeHost: return "pinned";
    case cudaMemoryTypeDevice: return "device";
    case cudaMemoryTypeManaged: return "managed";
    default: return "unregistered";
    }
}

int main() {
    int device, optIn;
    cudaDeviceProp properties;
    cudaGetDevice(&device);
    cudaGetDeviceProperties(&properties, device);
    cudaDeviceGetAttribute(&optIn, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    printf("warp %d, block %d, shared %zu\n", properties.warpSize, properties.maxThreadsPerBlock, properties.sharedMemPerBlock);

    size_t heap, freeBytes, totalBytes;
    cudaDeviceSetLimit(cudaLimitMallocHeapSize, 32 << 20);
    cudaDeviceGetLimit(&heap, cudaLimitMallocHeapSize);
    cudaMemGetInfo(&freeBytes, &totalBytes);
    printf("heap %zu MiB, %s\n", heap >> 20, freeBytes > 0 && freeBytes <= totalBytes ? "some memory is free" : "full");

    int local = 0, *dev, *pinned, *managed;
    cudaMalloc(&dev, 256 * sizeof(int));
    cudaMallocHost(&pinned, sizeof(int));
    cudaMallocManaged(&managed, sizeof(int));
    printf("%s %s %s %s\n", kindOf(&local), kindOf(dev + 5), kindOf(pinned), kindOf(managed));

    const int bytes = WORDS * sizeof(int);
    if (optIn < bytes) return 1;
    cudaFuncSetAttribute(mirror, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
    cudaFuncAttributes function;
    cudaFuncGetAttributes(&function, mirror);
    int resident, grid, block;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, mirror, 256, bytes);
    cudaOccupancyMaxPotentialBlockSize(&grid, &block, mirror);
    bool fits = resident >= 1 && grid >= 1 && block % 32 == 0 && block <= function.maxThreadsPerBlock;
    printf("dynamic %d, %s\n", function.maxDynamicSharedSizeBytes, fits ? "fits" : "does not fit");

    mirror<<<1, 256, bytes>>>(dev);
    borrow<<<1, 1>>>(managed, 12 << 20);
    cudaMemcpy(pinned, dev + 255, sizeof(int), cudaMemcpyDeviceToHost);
    cudaDeviceSynchronize();
    printf("%d %d\n", *pinned, *managed);
    cudaFree(dev);
    cudaFreeHost(pinned);
    cudaFree(managed);
}
