#include <cstdio>
// SAYS Swap the two arguments

__global__ void rowEnds(const int *table, int *ends, int rows, int cols) {
    int r = threadIdx.x;
    if (r < rows) ends[r] = table[r * cols + cols - 1];
}

int main() {
    const int rows = 4, cols = 6;
    int *table, *ends;
    cudaMallocManaged(&table, rows * cols * sizeof(int));
    cudaMallocManaged(&ends, rows * sizeof(int));
    for (int i = 0; i < rows * cols; i++) table[i] = i;
    rowEnds<<<1, 32>>>(table, ends, cols, rows); // BUG out_of_bounds
    cudaDeviceSynchronize();
    printf("%d %d\n", ends[0], ends[3]);
}
