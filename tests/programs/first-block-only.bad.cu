#include <cstdio>
// SAYS leaves out blockIdx.x

__global__ void cubes(int *out) {
    int i = threadIdx.x;
    out[i] = i * i * i; // BUG data_race uninitialized_read
}

int main() {
    int h[128], *d;
    cudaMalloc(&d, sizeof h);
    cubes<<<4, 32>>>(d);
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    printf("%d %d\n", h[3], h[100]);
}
