#include <cstdio>
// SAYS every copy and kernel must use that pitch
__global__ void shade(int *image, size_t pitch, int width) {
    int x = threadIdx.x, y = blockIdx.x;
    int *row = image + y * width;
    if (x < width) row[x] = x * y;
}

int main() {
    const int width = 10, height = 6;
    int host[height][width], *image;
    size_t pitch;
    cudaMallocPitch(&image, &pitch, sizeof host[0], height);
    shade<<<height, 32>>>(image, pitch, width);
    cudaMemcpy2D(host, sizeof host[0], image, pitch, sizeof host[0], height, cudaMemcpyDeviceToHost);
    printf("%d\n", host[5][9]); // BUG uninitialized_read
    cudaFree(image);
}
