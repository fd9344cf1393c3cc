// Queueing a host function is no wait, though the function itself may read the result.
#include <atomic>
#include <cstdio>

std::atomic<int> seen;

__global__ void answer(int *to) { *to = 42; }

void CUDART_CB look(void *at) { seen = *(int *)at; }

int main() {
    int *result;
    cudaMallocHost(&result, sizeof(int));
    *result = 0;
    answer<<<1, 1>>>(result);
    cudaLaunchHostFunc(0, look, result);
    while (seen == 0) {}
    printf("%d\n", *result);
    cudaDeviceSynchronize();
    cudaFreeHost(result);
}
