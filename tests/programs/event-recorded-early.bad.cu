#include <cstdio>
// SAYS recorded too early
__global__ void make(int *values) { values[threadIdx.x] = 3 * threadIdx.x; }
__global__ void use(const int *values, int *halves) { halves[threadIdx.x] = values[threadIdx.x] / 2; }

int main() {
    int *values, *halves, host[64];
    cudaStream_t first, second;
    cudaEvent_t made;
    cudaMalloc(&values, sizeof host);
    cudaMalloc(&halves, sizeof host);
    cudaStreamCreate(&first);
    cudaStreamCreate(&second);
    cudaEventCreate(&made);
    cudaEventRecord(made, first);
    make<<<1, 64, 0, first>>>(values);
    cudaStreamWaitEvent(second, made); // BUG missing_sync
    use<<<1, 64, 0, second>>>(values, halves);
    cudaMemcpy(host, halves, sizeof host, cudaMemcpyDeviceToHost);
    printf("%d\n", host[63]);
    cudaFree(values);
    cudaFree(halves);
}
