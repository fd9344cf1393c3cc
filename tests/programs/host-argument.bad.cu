#include <stdio.h>

__global__ void add(const int *a, const int *b, int *c) {
    int i = threadIdx.x;
    c[i] = a[i] + b[i]; // BUG device_access_to_host_memory
}

int main() {
    int a[3] = {1, 2, 3}, b[3] = {10, 20, 30}, c[3] = {0, 0, 0};
    int *d_a, *d_b, *d_c;
    cudaMalloc(&d_a, sizeof(a));
    cudaMalloc(&d_b, sizeof(b));
    cudaMalloc(&d_c, sizeof(c));
    cudaMemcpy(d_a, a, sizeof(a), cudaMemcpyHostToDevice);
    cudaMemcpy(d_b, b, sizeof(b), cudaMemcpyHostToDevice);
    add<<<1, 3>>>(d_a, b, d_c); // BUG device_access_to_host_memory
    cudaMemcpy(c, d_c, sizeof(c), cudaMemcpyDeviceToHost);
    printf("%d %d %d\n", c[0], c[1], c[2]);
    cudaFree(d_a);
    cudaFree(d_b);
    cudaFree(d_c);
    return 0;
}
