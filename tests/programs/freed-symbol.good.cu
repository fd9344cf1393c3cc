#include <cstdio>

__device__ double *lookup;

int main() {
    double *table;
    cudaMalloc(&table, 16);
    cudaMemcpyToSymbol(lookup, &table, sizeof table);
    printf("%s\n", cudaGetErrorName(cudaFree(table)));
}
