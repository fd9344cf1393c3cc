#include <cstdio>
// SAYS The pitch of `heights` counts bytes
__global__ void lift(float *heights, size_t pitch, int width) {
    int x = threadIdx.x, y = blockIdx.x;
    float *row = heights + y * pitch;
    if (x < width) row[x] = 100 * y + x; // BUG out_of_bounds
}

int main() {
    const int width = 24, height = 9;
    float host[height][width], *heights;
    size_t pitch;
    cudaMallocPitch(&heights, &pitch, sizeof host[0], height);
    lift<<<height, 32>>>(heights, pitch, width);
    cudaMemcpy2D(host, sizeof host[0], heights, pitch, sizeof host[0], height, cudaMemcpyDeviceToHost);
    printf("%g %g\n", host[1][2], host[8][23]);
    cudaFree(heights);
}
