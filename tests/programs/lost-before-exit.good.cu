#include <cstdio>
#include <cstdlib>

int main() {
    float *frame;
    for (int i = 0; i < 3; i++) {
        cudaMalloc(&frame, 1024);
        if (i < 2) cudaFree(frame);
    }
    puts("done");
    exit(EXIT_SUCCESS);
}
