#include <cstdio>

__global__ void fill(int *v, int start) { v[threadIdx.x] = start + threadIdx.x; }

__global__ void accumulate(int *total, const int *v) { total[threadIdx.x] += v[threadIdx.x]; }

int main() {
    int result[64];
    cudaStream_t work, output;
    cudaStreamCreateWithFlags(&work, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&output, cudaStreamNonBlocking);
    int *total;
    cudaMallocAsync(&total, sizeof(result), work);
    cudaMemsetAsync(total, 0, sizeof(result), work);
    for (int round = 1; round <= 5; round++) {
        int *scratch;
        cudaMallocAsync(&scratch, sizeof(result), work);
        fill<<<1, 64, 0, work>>>(scratch, 100 * round);
        accumulate<<<1, 64, 0, work>>>(total, scratch);
        cudaFreeAsync(scratch, work);
    }
    cudaEvent_t finished;
    cudaEventCreate(&finished);
    cudaEventRecord(finished, work);
    cudaStreamWaitEvent(output, finished);
    cudaMemcpyAsync(result, total, sizeof(result), cudaMemcpyDeviceToHost, output);
    cudaFreeAsync(total, output);
    cudaStreamSynchronize(output);
    printf("%d %d\n", result[0], result[63]);
    cudaEventDestroy(finished);
    cudaStreamDestroy(work);
    cudaStreamDestroy(output);
}
