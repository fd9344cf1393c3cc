// Only the thread whose atomic shows that it came last may reset the counter.
#include <cstdio>

__global__ void count(unsigned *arrived, unsigned *tickets) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
    unsigned ticket = atomicAdd(arrived, 1);
    tickets[i] = ticket;
    if (ticket == threads - 1) *arrived = 0;
}

int main() {
    unsigned *arrived;
    cudaMallocManaged(&arrived, 257 * sizeof(unsigned));
    *arrived = 0;
    count<<<4, 64>>>(arrived, arrived + 1);
    cudaDeviceSynchronize();
    printf("%u\n", *arrived);
    cudaFree(arrived);
}
