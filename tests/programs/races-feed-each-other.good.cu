#include <cstdio>
__global__ void walk(int *left, int *right) {
    int i = threadIdx.x;
    for (int step = 0; step < 3; step++) {
        int j = atomicAdd(&left[i & 7], 1);
        i = atomicAdd(&right[j & 7], 1);
    }
}

int main() {
    int host[16], *counts;
    cudaMalloc(&counts, sizeof host);
    cudaMemset(counts, 0, sizeof host);
    walk<<<1, 64>>>(counts, counts + 8);
    cudaMemcpy(host, counts, sizeof host, cudaMemcpyDeviceToHost);
    int total = 0;
    for (int count : host) total += count;
    printf("%d\n", total);
    cudaFree(counts);
}
