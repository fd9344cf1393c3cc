#include <cstdio>
#include <algorithm>

__global__ void shuffle(int *a) { a[threadIdx.x] = threadIdx.x * 5 % 8; }

int main() {
    int h[8], *d;
    cudaMalloc(&d, sizeof h);
    shuffle<<<1, 8>>>(d);
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    std::sort(h, h + 8);
    printf("%d %d\n", h[1], h[7]);
}
