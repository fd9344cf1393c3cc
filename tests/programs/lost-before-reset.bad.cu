#include <cstdio>

int main() {
    float *frame;
    for (int i = 0; i < 3; i++) {
        cudaMalloc(&frame, 1024); // BUG leak
    }
    puts("done");
    cudaDeviceReset();
}
