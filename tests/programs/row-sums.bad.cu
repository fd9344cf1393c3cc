#include <iostream>
using namespace std;

__global__ void sumRows(const int *table, int *sums, int cols) {
    int total = 0;
    for (int c = 0; c < cols; c++) total += table[threadIdx.x * cols + c];
    sums[threadIdx.x] = total;
}

int main() {
    const int rows = 4, cols = 5;
    int **table = new int *[rows];
    for (int r = 0; r < rows; r++) table[r] = new int[cols]; // BUG out_of_bounds
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < cols; c++) table[r][c] = 10 * r + c;

    int *d_table, *d_sums, sums[rows];
    cudaMalloc(&d_table, rows * cols * sizeof(int));
    cudaMalloc(&d_sums, rows * sizeof(int));
    cudaMemcpy(d_table, table[0], rows * cols * sizeof(int), cudaMemcpyHostToDevice); // BUG out_of_bounds
    sumRows<<<1, rows>>>(d_table, d_sums, cols);
    cudaMemcpy(sums, d_sums, rows * sizeof(int), cudaMemcpyDeviceToHost);
    for (int r = 0; r < rows; r++) cout << sums[r] << (r + 1 < rows ? " " : "\n");

    cudaFree(d_table);
    cudaFree(d_sums);
    for (int r = 0; r < rows; r++) delete[] table[r];
    delete[] table;
    return 0;
}
// SAYS allocates each row by itself
