// So many allocations in kernels that the emulator has to step over the host's own addresses.
#include <cstdio>

__global__ void work(int *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, *own = new int[n];
    for (int j = 0; j < n; j++) own[j] = j;
    out[i] = own[i % n];
    delete[] own;
}

int main() {
    int *out;
    cudaMalloc(&out, 1024 * sizeof(int));
    for (int round = 0; round < 24; round++) work<<<4, 256>>>(out, 2);
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
    cudaFree(out);
}
