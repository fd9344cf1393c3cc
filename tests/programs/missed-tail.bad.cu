#include <cstdio>

__global__ void squares(int *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = i * i;
}

int main() {
    const int n = 300;
    int result[n];
    int *dev;
    cudaMalloc(&dev, sizeof(result)); // BUG incomplete_launch
    squares<<<n / 128, 128>>>(dev, n); // BUG incomplete_launch
    cudaMemcpy(result, dev, sizeof(result), cudaMemcpyDeviceToHost); // BUG incomplete_launch
    printf("%d %d\n", result[2], result[n - 1]); // BUG incomplete_launch
    cudaFree(dev);
}
