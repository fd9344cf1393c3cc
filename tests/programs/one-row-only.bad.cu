#include <cstdio>
// SAYS Allocate 96 elements for `m.data`

struct Matrix { float *data; };

__global__ void fill(float *cells, int rows, int cols) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < rows * cols) cells[i] = i;
}

int main() {
    const int rows = 8, cols = 12;
    Matrix m;
    cudaMalloc(&m.data, rows * rows * sizeof(float)); // BUG out_of_bounds
    fill<<<2, 64>>>(m.data, rows, cols);
    float corner;
    cudaMemcpy(&corner, m.data + 5, sizeof corner, cudaMemcpyDeviceToHost);
    printf("%g\n", corner);
}
