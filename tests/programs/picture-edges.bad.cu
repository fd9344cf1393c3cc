#include <cstdio>
// SAYS Test each coordinate

__global__ void shade(int *picture, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    picture[y * width + x] = x + 100 * y; // BUG out_of_bounds
}

int main() {
    const int width = 10, height = 7;
    int h[width * height], *d;
    cudaMalloc(&d, sizeof h);
    shade<<<dim3(3, 2), dim3(4, 4)>>>(d, width, height);
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    printf("%d %d\n", h[width], h[width * height - 1]);
}
