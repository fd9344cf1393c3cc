#include <cstdio>

__global__ void store(int *p) { *p = 555; }

int main() {
    int *p;
    cudaMallocManaged(&p, sizeof(int));
    *p = 123;
    store<<<1, 1>>>(p);
    cudaDeviceSynchronize();
    printf("%d\n", *p);
    cudaFree(p);
}
