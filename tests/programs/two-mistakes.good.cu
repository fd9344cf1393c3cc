// The first mistake excuses its own array, and no other.
#include <cstdio>

__global__ void ones(int *out) { out[threadIdx.x] = 1; }

int main() {
    int *first, *second, a, b;
    cudaMalloc(&first, 1024 * sizeof(int));
    cudaMalloc(&second, sizeof(int));
    ones<<<1, 1024>>>(first);
    cudaMemset(second, 0, sizeof(int));
    cudaMemcpy(&a, first, sizeof a, cudaMemcpyDeviceToHost);
    cudaMemcpy(&b, second, sizeof b, cudaMemcpyDeviceToHost);
    printf("%d\n", a);
    printf("%d\n", b);
    cudaFree(first);
    cudaFree(second);
}
