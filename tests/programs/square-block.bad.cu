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
    dim3 grid(1, 1), block(SIDE, SIDE); // BUG invalid_launch
    identity<<<grid, block>>>(dev); // BUG invalid_launch
    cudaMemcpy(matrix, dev, sizeof(matrix), cudaMemcpyDeviceToHost);
    int trace = 0;
    for (int i = 0; i < SIDE; i++) trace += matrix[i * SIDE + i];
    printf("trace %d\n", trace);
    cudaFree(dev);
}
