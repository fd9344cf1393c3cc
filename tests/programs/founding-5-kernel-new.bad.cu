#include <cstdio>

struct Series {
    int *values;
    __device__ Series() : values(new int[10]) {}
    __device__ ~Series() { delete[] values; }
};

__global__ void create(Series **slot) { *slot = new Series; }

__global__ void fill(Series **slot) { (*slot)->values[threadIdx.x] = 2 * threadIdx.x; }

__global__ void destroy(Series **slot) { delete *slot; }

int main() {
    Series **slot;
    cudaMalloc(&slot, sizeof(Series *));
    create<<<1, 1>>>(slot);
    fill<<<1, 10>>>(slot);
    Series *series;
    cudaMemcpy(&series, slot, sizeof(series), cudaMemcpyDeviceToHost);
    int *values = nullptr;
    cudaError_t err = cudaMemcpy(&values, series, sizeof(values), cudaMemcpyDeviceToHost); // BUG heap_pointer_in_copy
    printf("%s\n", cudaGetErrorString(err));
    destroy<<<1, 1>>>(slot);
    cudaDeviceSynchronize();
    cudaFree(slot);
}
