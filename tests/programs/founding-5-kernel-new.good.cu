#include <cstdio>

struct Series {
    int *values;
    __device__ Series() : values(new int[10]) {}
    __device__ ~Series() { delete[] values; }
};

__global__ void create(Series **slot) { *slot = new Series; }

__global__ void fill(Series **slot) { (*slot)->values[threadIdx.x] = 2 * threadIdx.x; }

__global__ void gather(Series **slot, int *out) { out[threadIdx.x] = (*slot)->values[threadIdx.x]; }

__global__ void destroy(Series **slot) { delete *slot; }

int main() {
    Series **slot;
    cudaMalloc(&slot, sizeof(Series *));
    create<<<1, 1>>>(slot);
    fill<<<1, 10>>>(slot);
    int values[10];
    int *staging;
    cudaMalloc(&staging, sizeof(values));
    gather<<<1, 10>>>(slot, staging);
    cudaError_t err = cudaMemcpy(values, staging, sizeof(values), cudaMemcpyDeviceToHost);
    printf("%s\n%d %d\n", cudaGetErrorString(err), values[1], values[9]);
    cudaFree(staging);
    destroy<<<1, 1>>>(slot);
    cudaDeviceSynchronize();
    cudaFree(slot);
}
