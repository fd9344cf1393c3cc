// Fetches a whole buffer of which a kernel wrote only part, and never uses the rest as it came.
#include <cstdio>
#include <sstream>
#include <vector>

__global__ void number(int *a) { a[threadIdx.x] = threadIdx.x; }

int main() {
    int *d, h[64];
    cudaMalloc(&d, sizeof h);
    number<<<1, 8>>>(d);
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);

    std::vector<int> kept(64);
    for (int i = 0; i < 64; i++) kept[i] = h[i];
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    sscanf("0", "%d", &h[20]);
    std::istringstream("9") >> h[21];
    printf("%d %d %d\n", kept[7], h[20], h[21]);

    const int FAR = 0x3f3f3f3f;
    cudaMemset(d, FAR, sizeof h);
    cudaMemcpy(h, d, sizeof h, cudaMemcpyDeviceToHost);
    printf("%d\n", h[63] == FAR);
    cudaFree(d);
}
