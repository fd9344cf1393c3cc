#include <cstdio>
// SAYS copy `d` to `h`

__global__ void negate(int *a) { a[threadIdx.x] = -a[threadIdx.x]; }

int main() {
    int h[4] = {1, 2, 3, 4}, *d;
    cudaMalloc(&d, sizeof h);
    cudaMemcpy(d, h, sizeof h, cudaMemcpyHostToDevice);
    negate<<<1, 4>>>(d); // BUG unused_result
    cudaDeviceSynchronize();
    printf("%d\n", h[3]);
}
