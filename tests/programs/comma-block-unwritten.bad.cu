#include <cstdio>
// SAYS `(a, b)`, which in C++ is just `b`
__global__ void products(int *table) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    table[y * 12 + x] = x * y;
}

int main() {
    int host[12][12], *table;
    cudaMalloc(&table, sizeof host);
    dim3 grid(3, 3);
    dim3 block = (4, 4);
    products<<<grid, block>>>(table); // BUG incomplete_launch
    cudaMemcpy(host, table, sizeof host, cudaMemcpyDeviceToHost);
    printf("%d\n", host[11][11]);
    cudaFree(table);
}
