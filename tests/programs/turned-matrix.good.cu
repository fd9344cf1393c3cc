#include <cstdio>

__global__ void transpose(const float *in, float *out, int rows, int cols) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (r < rows && c < cols) out[c * rows + r] = in[r * cols + c];
}

int main() {
    int rows = 48, cols = 20;
    float *a, *b;
    cudaMallocManaged(&a, rows * cols * sizeof(float));
    cudaMallocManaged(&b, rows * cols * sizeof(float));
    for (int i = 0; i < rows * cols; i++) a[i] = i;
    transpose<<<dim3(2, 3), dim3(16, 16)>>>(a, b, rows, cols);
    cudaDeviceSynchronize();
    printf("%g %g\n", b[1], b[rows * cols - 1]);
}
