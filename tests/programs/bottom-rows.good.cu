#include <cstdio>

__global__ void invert(int *picture, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) picture[y * width + x] = 255 - picture[y * width + x];
}

int main() {
    const int width = 32, height = 20;
    int *picture;
    cudaMallocManaged(&picture, width * height * sizeof(int));
    for (int i = 0; i < width * height; i++) picture[i] = 5;
    dim3 block(16, 16), grid(width / 16, (height + 15) / 16);
    invert<<<grid, block>>>(picture, width, height);
    cudaDeviceSynchronize();
    printf("%d %d\n", picture[0], picture[width * height - 1]);
    cudaFree(picture);
}
