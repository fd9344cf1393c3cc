#include <cstdio>

const int SIDE = 48;

__global__ void identity(int *matrix) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    matrix[y * SIDE + x] = x == y;
}

int main() {
    static int matrix[SIDE * SIDE];
    int *dev;
    cudaMalloc(&dev, sizeof(matrix));
    cudaMemset(dev, 0, sizeof(matrix));
    dim3 grid(SIDE / 16, SIDE / 16), block(16, 16);
    identity<<<grid, block>>>(dev);
    cudaMemcpy(matrix, dev, sizeof(matrix), cudaMemcpyDeviceToHost);
    int trace = 0;
    for (int i = 0; i < SIDE; i++) trace += matrix[i * SIDE + i];
    printf("trace %d\n", trace);
    cudaFree(dev);
}
