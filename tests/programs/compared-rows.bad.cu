#include <cstdio>
#include <cstring>

__global__ void number(int *row) { row[threadIdx.x] = threadIdx.x; }

struct Row {
    int *cells = nullptr;
    Row() {
        int *cells;
        cudaMalloc(&cells, 48 * sizeof(int)); // BUG pointer_repointed
    }
};

int main() {
    int *d_row, seen[48], wanted[48];
    cudaMalloc(&d_row, sizeof seen);
    for (int i = 0; i < 48; i++) wanted[i] = i;
    number<<<1, 32>>>(d_row); // BUG incomplete_launch
    cudaMemcpy(seen, d_row, sizeof seen, cudaMemcpyDeviceToHost);
    puts(memcmp(seen, wanted, sizeof seen) ? "differ" : "same");
    Row row;
    number<<<1, 48>>>(row.cells);
    cudaDeviceSynchronize();
}
