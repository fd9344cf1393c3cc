#include <cstdio>

struct Line {
    int slope, intercept;
};

__constant__ Line line;
__constant__ int primes[4] = {2, 3, 5, 7};
__device__ int table[8];
__device__ unsigned launches = 40;
__managed__ int total = 1000;
__managed__ int bonus[8];

__global__ void tabulate() {
    int x = threadIdx.x;
    table[x] += line.slope * x + line.intercept + primes[x % 4] + bonus[x];
    atomicAdd(&total, table[x]);
    if (x == 0) launches++;
}

int main() {
    Line mine = {10, 1};
    int eleven = 11;
    cudaMemcpyToSymbol(line, &mine, sizeof(mine));
    cudaMemcpyToSymbol(primes, &eleven, sizeof(int), 3 * sizeof(int));
    bonus[7] = 500;
    tabulate<<<1, 8>>>();
    cudaDeviceSynchronize();
    printf("total %d\n", total);

    int *address;
    size_t bytes;
    cudaGetSymbolAddress((void **)&address, table);
    cudaGetSymbolSize(&bytes, table);
    cudaMemset(address, 0, bytes / 2);
    total = 0;
    tabulate<<<1, 8>>>();

    int values[8];
    unsigned count;
    cudaMemcpy(values, address, bytes, cudaMemcpyDeviceToHost);
    cudaMemcpyFromSymbolAsync(&count, launches, sizeof(count), 0, cudaMemcpyDeviceToHost, 0);
    cudaDeviceSynchronize();
    printf("%zu bytes: %d %d, total %d, launches %u\n", bytes, values[0], values[7], total, count);
}
