#include <cstdio>

void CUDART_CB produce(void *to) {
    for (int i = 0; i < 16; i++) ((int *)to)[i] = i;
}

int main() {
    int *staging, *onDevice, last;
    staging = new int[16]();
    cudaMalloc(&onDevice, 16 * sizeof(int));
    cudaStream_t stream;
    cudaStreamCreate(&stream);
    cudaLaunchHostFunc(stream, produce, staging);
    cudaMemcpyAsync(onDevice, staging, 16 * sizeof(int), cudaMemcpyHostToDevice, stream); // BUG missing_sync
    cudaMemcpy(&last, onDevice + 15, sizeof last, cudaMemcpyDeviceToHost);
    printf("%d\n", last);
    cudaFree(onDevice);
}
