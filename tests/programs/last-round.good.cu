#include <cstdio>

__global__ void total(const int *values, int n, int *result) {
    __shared__ int sums[64];
    sums[threadIdx.x] = 0;
    for (int start = 0; start < n; start += 64) {
        int i = start + threadIdx.x;
        if (i < n) sums[threadIdx.x] += values[i];
        __syncthreads();
    }
    if (threadIdx.x == 0)
        for (int i = 0; i < 64; i++) *result += sums[i];
}

int main() {
    int h[97] = {1, 2, 3}, *d;
    cudaMalloc(&d, sizeof h);
    cudaMemcpy(d, h, sizeof h, cudaMemcpyHostToDevice);
    total<<<1, 64>>>(d, 96, d + 96);
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    printf("%d\n", h[96]);
    cudaFree(d);
    return 0;
}
