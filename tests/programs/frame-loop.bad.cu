#include <cstdio>

__global__ void shade(int *pixels, int frame) { pixels[threadIdx.x] = frame * 100 + threadIdx.x; }

int main() {
    int image[64];
    int *pixels = nullptr;
    for (int frame = 0; frame < 3; frame++) {
        cudaMalloc(&pixels, sizeof(image)); // BUG leak
        shade<<<1, 64>>>(pixels, frame);
        cudaMemcpy(image, pixels, sizeof(image), cudaMemcpyDeviceToHost);
        printf("frame %d ends in %d\n", frame, image[63]);
    }
    cudaFree(pixels);
}
