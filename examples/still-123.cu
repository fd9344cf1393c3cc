#include <cstdio>

__global__ void store(int *p) { *p = 555; }

int main() {
    int number = 123;
    int *p = &number;
    cudaMallocManaged(&p, sizeof(int));
    store<<<1, 1>>>(p);
    cudaDeviceSynchronize();
    printf("%d\n", number);
    cudaFree(p);
}
