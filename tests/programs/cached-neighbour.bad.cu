#include <cstdio>

__global__ void rounds(int *cells, const int *steps, int *out) {
    int t = threadIdx.x, sum = 0;
    for (int round = 0; round < 10; round++) {
        sum += __ldg(&cells[(t + 1) % 64]); // BUG data_race
        __syncthreads();
        cells[t] += __ldg(steps) + 1;
        __syncthreads();
    }
    out[t] = sum;
}

int main() {
    int *cells, *out, first;
    cudaMalloc(&cells, 65 * sizeof(int));
    cudaMalloc(&out, 64 * sizeof(int));
    cudaMemset(cells, 0, 65 * sizeof(int));
    rounds<<<1, 64>>>(cells, cells + 64, out);
    cudaMemcpy(&first, out, sizeof first, cudaMemcpyDeviceToHost);
    printf("%d\n", first);
    cudaFree(cells);
    cudaFree(out);
}
