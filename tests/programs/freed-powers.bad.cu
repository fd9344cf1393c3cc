#include <cstdio>

__global__ void powers(unsigned *out) { out[threadIdx.x] = 1u << threadIdx.x; }

unsigned *powersOfTwo(int n) {
    unsigned *table;
    cudaMallocManaged(&table, n * sizeof(unsigned));
    powers<<<1, n>>>(table);
    cudaDeviceSynchronize();
    cudaFree(table); // BUG use_after_free
    return table;
}

int main() {
    unsigned *table = powersOfTwo(16);
    printf("%u\n", table[10]); // BUG use_after_free
    return 0;
}
