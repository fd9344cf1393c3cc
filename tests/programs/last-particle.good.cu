// The kernel writes one member of each struct, which is thousands of separate ranges.
#include <cstdio>

struct Particle { float position, speed; };

__global__ void advance(Particle *all) { all[blockIdx.x * blockDim.x + threadIdx.x].position += 1; }

int main() {
    const int n = 4096;
    Particle *all;
    cudaMallocManaged(&all, n * sizeof(Particle));
    for (int i = 0; i < n; i++) all[i] = {0, 2};
    advance<<<n / 256, 256>>>(all);
    advance<<<n / 256, 256>>>(all);
    cudaDeviceSynchronize();
    printf("%g\n", all[n - 1].position);
    cudaDeviceSynchronize();
    printf("%g %g\n", all[n / 2].position, all[n / 2].speed);
    advance<<<n / 256, 256>>>(all);
    cudaMemset(all, 0, n * sizeof(Particle));
    cudaDeviceSynchronize();
    printf("%g\n", all[0].position);
    cudaFree(all);
}
