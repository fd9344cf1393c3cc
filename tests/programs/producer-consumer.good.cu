#include <cstdio>

__global__ void produce(int *items) { items[threadIdx.x] = 3 * threadIdx.x; }

__global__ void consume(const int *items, int *out) { out[threadIdx.x] = items[threadIdx.x] + 1; }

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
    cudaStreamWaitEvent(consumer, produced, 0);
    consume<<<1, 128, 0, consumer>>>(items, out);
    cudaDeviceSynchronize();
    cudaMemcpy(result, out, sizeof(result), cudaMemcpyDeviceToHost);
    printf("%d %d\n", result[1], result[127]);
    cudaEventDestroy(produced);
    cudaStreamDestroy(producer);
    cudaStreamDestroy(consumer);
    cudaFree(items);
    cudaFree(out);
}
