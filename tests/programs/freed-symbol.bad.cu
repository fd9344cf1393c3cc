#include <cstdio>
// SAYS Use `table` here

__device__ double *lookup;

int main() {
    double *table;
    cudaMalloc(&table, 16);
    cudaMemcpyToSymbol(lookup, &table, sizeof table);
    printf("%s\n", cudaGetErrorName(cudaFree(lookup))); // BUG host_access_to_device_memory
}
