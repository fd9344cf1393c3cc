#include <cstdio>
#include <cstring>

int main() {
    char name[] = "kernel", *d;
    cudaMalloc(&d, sizeof name);
    cudaMemcpy(d, name, sizeof name, cudaMemcpyHostToDevice);
    size_t len = strlen(d); // BUG host_access_to_device_memory
    printf("%zu\n", len);
    cudaFree(d);
}
