#include <cstdio>

__global__ void triple(const int *in, int *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = 3 * in[i];
}

int main() {
    const int n = 100;
    int h[n], *dIn, *dOut;
    for (int i = 0; i < n; i++) h[i] = i;
    cudaMalloc(&dIn, sizeof h);
    cudaMalloc(&dOut, sizeof h);
    cudaMemcpy(dIn, h, sizeof h, cudaMemcpyHostToDevice);
    triple<<<(n + 31) / 32, 32>>>(dIn, dOut, n);
    cudaMemcpy(h, dOut, sizeof h, cudaMemcpyDeviceToHost);
    printf("%d %d\n", h[1], h[n - 1]);
}
