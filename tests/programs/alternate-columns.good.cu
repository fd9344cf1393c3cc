// Two streams write alternate elements, and in the broken form they meet only at the far end.
#include <cstdio>

__global__ void fill(int *cells, int parity, int last) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    cells[i == 2047 ? last : 2 * i + parity] = parity;
}

int main() {
    int *cells, end[2];
    cudaMalloc(&cells, 4096 * sizeof(int));
    cudaStream_t even, odd;
    cudaStreamCreate(&even);
    cudaStreamCreate(&odd);
    fill<<<8, 256, 0, even>>>(cells, 0, 4094);
    fill<<<8, 256, 0, odd>>>(cells, 1, 4095);
    cudaMemcpy(end, cells + 4093, sizeof end, cudaMemcpyDeviceToHost);
    printf("%d %d\n", end[0], end[1]);
    cudaFree(cells);
}
