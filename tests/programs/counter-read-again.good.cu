#include <cstdio>
__global__ void multiples(int *found, int *count) {
    int number = blockIdx.x * blockDim.x + threadIdx.x;
    if (number % 7 == 0) {
        int slot = atomicAdd(count, 1);
        found[slot] = number;
    }
}

int main() {
    int *found, *count;
    cudaMallocManaged(&found, 192 * sizeof(int));
    cudaMallocManaged(&count, sizeof(int));
    *count = 0;
    multiples<<<3, 64>>>(found, count);
    cudaDeviceSynchronize();
    int sum = 0;
    for (int i = 0; i < *count; i++) sum += found[i];
    printf("%d %d\n", *count, sum);
    cudaFree(found);
    cudaFree(count);
}
