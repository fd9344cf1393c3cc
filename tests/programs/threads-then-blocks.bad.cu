#include <cstdio>
// SAYS Swap the two

__global__ void count(int *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = i;
}

int main() {
    const int n = 40000, threads = 32, blocks = (n + threads - 1) / threads;
    int *d, last = 0;
    cudaMalloc(&d, n * sizeof(int));
    count<<<threads, blocks>>>(d, n); // BUG invalid_launch
    cudaMemcpy(&last, d + n - 1, sizeof last, cudaMemcpyDeviceToHost);
    printf("%d\n", last);
}
