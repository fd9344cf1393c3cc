// Each of these failures is handled, in a way of its own.
#include <cstdio>

float *tryToAllocate() {
    float *huge = nullptr;
    cudaMalloc(&huge, 1ull << 50);
    return huge;
}

int main() {
    int failed = 0, sum = 0, bits = -1;
    failed |= cudaSetDevice(99);
    sum += cudaSetDevice(99);
    bits &= cudaSetDevice(99);
    double number = cudaSetDevice(99);
    long shifted = (long)cudaSetDevice(99) << 1;
    printf("%d %d %d %g %ld\n", failed, sum, bits, number, shifted);
    if (tryToAllocate() == nullptr) puts("too large");
    cudaDeviceProp properties;
    int ratio;
    cudaGetDeviceProperties(&properties, 0);
    cudaDeviceGetAttribute(&ratio, cudaDevAttrSingleToDoublePrecisionPerfRatio, 0);
    printf("%d %d %d\n", ratio, properties.maxTexture1D, properties.maxTexture2D[1]);
}
