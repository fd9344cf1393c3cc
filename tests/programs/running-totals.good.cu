#include <cstdio>

__global__ void scan(int *values) {
    __shared__ int s[64];
    int t = threadIdx.x;
    s[t] = values[t];
    __syncthreads();
    for (int gap = 1; gap < blockDim.x; gap *= 2) {
        int before = t >= gap ? s[t - gap] : 0;
        __syncthreads();
        s[t] += before;
        __syncthreads();
    }
    values[t] = s[t];
}

int main() {
    int *values;
    cudaMallocManaged(&values, 64 * sizeof(int));
    for (int i = 0; i < 64; i++) values[i] = i;
    scan<<<1, 64>>>(values);
    cudaDeviceSynchronize();
    printf("%d %d\n", values[10], values[63]);
}
