#include <cstdio>

__global__ void produce(int *items) { items[threadIdx.x] = 3 * threadIdx.x; } // BUG missing_sync

__global__ void consume(const int *items, int *out) { out[threadIdx.x] = items[threadIdx.x] + 1; } // BUG missing_sync

int main() {
    int result[128];
    int *items, *out;
    cudaMalloc(&items, sizeof(result));
    cudaMalloc(&out, sizeof(result));
    cudaStream_t producer, consumer;
    cudaStreamCreate(&producer);
    cudaStreamCreate(&consumer);
    cudaEvent_t produced;
    cudaEventCreateWithFlags(&produced, cudaEventDisableTiming);
    produce<<<1, 128, 0, producer>>>(items);
    cudaEventRecord(produced, producer);
    consume<<<1, 128, 0, consumer>>>(items, out); // BUG missing_sync
    cudaDeviceSynchronize();
    cudaMemcpy(result, out, sizeof(result), cudaMemcpyDeviceToHost);
    printf("%d %d\n", result[1], result[127]);
    cudaEventDestroy(produced);
    cudaStreamDestroy(producer);
    cudaStreamDestroy(consumer);
    cudaFree(items);
    cudaFree(out);
}
