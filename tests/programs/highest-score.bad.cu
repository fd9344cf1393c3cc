#include <cstdio>
// SAYS atomicMax

__global__ void highest(const int *scores, int *best) {
    int mine = scores[blockIdx.x * blockDim.x + threadIdx.x];
    if (mine > *best) *best = mine; // BUG data_race
}

int main() {
    int *scores, *best;
    cudaMallocManaged(&scores, 256 * sizeof(int));
    cudaMallocManaged(&best, sizeof(int));
    for (int i = 0; i < 256; i++) scores[i] = i * 37 % 251;
    *best = 0;
    highest<<<4, 64>>>(scores, best);
    cudaDeviceSynchronize();
    printf("%d\n", *best);
}
