#include <cstdio>

const int CHUNK = 64, CHUNKS = 4;

__global__ void sum(const int *values, int *total) { atomicAdd(total, values[blockIdx.x * CHUNK + threadIdx.x]); }

int main() {
    int *staging, *values, *total;
    cudaHostAlloc(&staging, CHUNK * sizeof(int), cudaHostAllocDefault);
    cudaMalloc(&values, CHUNKS * CHUNK * sizeof(int));
    cudaMalloc(&total, sizeof(int));
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaMemsetAsync(total, 0, sizeof(int), stream);
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        for (int i = 0; i < CHUNK; i++)
            staging[i] = chunk;
        cudaMemcpyAsync(values + chunk * CHUNK, staging, CHUNK * sizeof(int), cudaMemcpyHostToDevice, stream);
        cudaStreamSynchronize(stream);
    }
    sum<<<CHUNKS, CHUNK, 0, stream>>>(values, total);
    int result;
    cudaMemcpy(&result, total, sizeof(int), cudaMemcpyDeviceToHost);
    printf("%d\n", result);
    cudaStreamDestroy(stream);
    cudaFree(total);
    cudaFree(values);
    cudaFreeHost(staging);
}
