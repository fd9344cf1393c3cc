#include <cstdio>
// SAYS the value that the atomic returns
__global__ void multiples(int *found, int *count) {
    int number = blockIdx.x * blockDim.x + threadIdx.x;
    if (number % 7 == 0) {
        atomicAdd(count, 1); // BUG data_race
        found[*count - 1] = number; // BUG data_race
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
