#include <cstdio>
// SAYS rows are `columns` long, but threads past that go on
__global__ void brighten(int *image, int columns, int rows) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= columns && y >= rows) return;
    image[y * columns + x] += 10; // BUG data_race
}

int main() {
    const int columns = 21, rows = 11;
    int *image;
    cudaMallocManaged(&image, 24 * 16 * sizeof(int));
    for (int i = 0; i < 24 * 16; i++) image[i] = i;
    brighten<<<dim3(3, 2), dim3(8, 8)>>>(image, columns, rows);
    cudaDeviceSynchronize();
    printf("%d %d\n", image[columns], image[columns * rows - 1]);
    cudaFree(image);
}
