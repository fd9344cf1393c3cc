#include <cstdio>

__global__ void smooth(const float *in, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > 0 && i < n - 1) out[i] = (in[i - 1] + in[i + 1]) / 2;
}

int main() {
    const int n = 256;
    float *heat, *next;
    cudaMallocManaged(&heat, n * sizeof(float));
    cudaMallocManaged(&next, n * sizeof(float));
    for (int i = 0; i < n; i++) heat[i] = next[i] = i * i;
    smooth<<<4, 64>>>(heat, next, n);
    cudaDeviceSynchronize();
    printf("%g\n", next[64]);
}
