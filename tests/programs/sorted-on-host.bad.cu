#include <cstdio>
#include <algorithm>
// SAYS `std::sort` runs on the host

__global__ void shuffle(int *a) { a[threadIdx.x] = threadIdx.x * 5 % 8; }

int main() {
    int h[8], *d;
    cudaMalloc(&d, sizeof h);
    shuffle<<<1, 8>>>(d);
    std::sort(d, d + 8); // BUG host_access_to_device_memory
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    printf("%d %d\n", h[1], h[7]);
}
