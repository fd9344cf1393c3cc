#include <cstdio>
// SAYS divides an integer by zero

__global__ void means(const int *sums, const int *counts, int *out) {
    int g = threadIdx.x;
    out[g] = sums[g] / counts[g]; // BUG division_by_zero
}

int main() {
    int *sums, *counts, *out;
    cudaMallocManaged(&sums, 4 * sizeof(int));
    cudaMallocManaged(&counts, 4 * sizeof(int));
    cudaMallocManaged(&out, 4 * sizeof(int));
    for (int g = 0; g < 4; g++) sums[g] = 12 * g, counts[g] = g;
    means<<<1, 4>>>(sums, counts, out);
    cudaDeviceSynchronize();
    printf("%d %d\n", out[0], out[3]);
}
