#include <cstdio>
#include <cstring>

int main() {
    char name[] = "kernel", *d;
    cudaMalloc(&d, sizeof name);
    cudaMemcpy(d, name, sizeof name, cudaMemcpyHostToDevice);
    size_t len = strlen(name);
    printf("%zu\n", len);
    cudaFree(d);
}
