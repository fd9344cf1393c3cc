#include <cstdio>
// SAYS uses `total` before anything has set it

__global__ void rowTotals(const float *table, float *totals, int cols) {
    int r = blockIdx.x * blockDim.x + threadIdx.x;
    float total;
    for (int c = 0; c < cols; c++) total += table[r * cols + c]; // BUG uninitialized_read
    totals[r] = total;
}

int main() {
    float *table, *dTotals, totals[96];
    cudaMallocManaged(&table, 96 * 5 * sizeof(float));
    cudaMalloc(&dTotals, sizeof totals);
    for (int i = 0; i < 96 * 5; i++) table[i] = i % 7;
    rowTotals<<<3, 32>>>(table, dTotals, 5);
    cudaMemcpy(totals, dTotals, sizeof totals, cudaMemcpyDeviceToHost);
    printf("%g\n", totals[40]);
}
