#include <cstdio>

const int PART = 256, PARTS = 3;

struct Batch {
    const int *values;
    long sum;
};

__global__ void scale(int *v, int factor) { v[blockIdx.x * blockDim.x + threadIdx.x] *= factor; }

void CUDART_CB addUp(void *data) {
    Batch *batch = (Batch *)data;
    for (int i = 0; i < PART; i++) batch->sum += batch->values[i];
}

int main() {
    int *host, *dev;
    cudaMallocHost(&host, PARTS * PART * sizeof(int));
    cudaMalloc(&dev, PARTS * PART * sizeof(int));
    for (int i = 0; i < PARTS * PART; i++) host[i] = i;

    cudaStream_t streams[PARTS], last;
    cudaEvent_t done[PARTS], start, stop;
    Batch batches[PARTS];
    cudaStreamCreateWithFlags(&last, cudaStreamNonBlocking);
    cudaEventCreate(&start);
    cudaEventCreate(&stop);
    cudaEventRecord(start, last);
    for (int p = 0; p < PARTS; p++) {
        cudaStreamCreate(&streams[p]);
        cudaEventCreateWithFlags(&done[p], cudaEventDisableTiming);
        batches[p] = {host + p * PART, 0};
        cudaMemcpyAsync(dev + p * PART, host + p * PART, PART * sizeof(int), cudaMemcpyHostToDevice, streams[p]);
        scale<<<2, PART / 2, 0, streams[p]>>>(dev + p * PART, p + 2);
        cudaMemcpyAsync(host + p * PART, dev + p * PART, PART * sizeof(int), cudaMemcpyDeviceToHost, streams[p]);
        cudaLaunchHostFunc(streams[p], addUp, &batches[p]);
        cudaEventRecord(done[p], streams[p]);
        cudaStreamWaitEvent(last, done[p], 0);
    }

    while (cudaStreamQuery(streams[0]) == cudaErrorNotReady) {}
    printf("first %ld\n", batches[0].sum);
    while (cudaEventQuery(done[1]) != cudaSuccess) {}
    printf("second %ld\n", batches[1].sum);

    scale<<<PARTS, PART, 0, last>>>(dev, -1);
    cudaMemcpyAsync(host, dev, PARTS * PART * sizeof(int), cudaMemcpyDeviceToHost, last);
    cudaEventRecord(stop, last);
    cudaEventSynchronize(stop);
    float ms = -1;
    cudaEventElapsedTime(&ms, start, stop);
    printf("third %ld, last value %d, %s\n", batches[2].sum, host[PARTS * PART - 1], ms >= 0 ? "timed" : "not timed");

    for (int p = 0; p < PARTS; p++) {
        cudaEventDestroy(done[p]);
        cudaStreamDestroy(streams[p]);
    }
    cudaEventDestroy(start);
    cudaEventDestroy(stop);
    cudaStreamDestroy(last);
    cudaFree(dev);
    cudaFreeHost(host);
}
