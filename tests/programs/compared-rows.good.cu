#include <cstdio>
#include <cstring>

__global__ void number(int *row) { row[threadIdx.x] = threadIdx.x; }

struct Row {
    int *cells = nullptr;
    Row() { cudaMalloc(&cells, 48 * sizeof(int)); }
};

int main(int count, char **) {
    int *spare[count + 1], seen[48], wanted[48];
    for (int *&row : spare) cudaMalloc(&row, sizeof seen);
    for (int i = 0; i < 48; i++) wanted[i] = i;
    Row row;
    number<<<1, 48>>>(row.cells);
    cudaMemcpy(seen, row.cells, sizeof seen, cudaMemcpyDeviceToHost);
    puts(memcmp(seen, wanted, sizeof seen) ? "differ" : "same");
}
