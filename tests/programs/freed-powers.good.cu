#include <cstdio>

__global__ void powers(unsigned *out) { out[threadIdx.x] = 1u << threadIdx.x; }

unsigned *powersOfTwo(int n) {
    unsigned *table;
    cudaMallocManaged(&table, n * sizeof(unsigned));
    powers<<<1, n>>>(table);
    cudaDeviceSynchronize();
    return table;
}

int main() {
    unsigned *table = powersOfTwo(16);
    printf("%u\n", table[10]);
    cudaFree(table);
    return 0;
}
