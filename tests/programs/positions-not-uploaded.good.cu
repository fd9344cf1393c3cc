#include <cstdio>
__global__ void drift(float *positions, const float *speeds, int steps) {
    for (int step = 0; step < steps; step++) positions[threadIdx.x] += speeds[threadIdx.x];
}

int main() {
    float where[4] = {100, 200, 300, 400}, speed[4] = {1, 2, 3, 4}, *positions, *speeds;
    cudaMalloc(&positions, sizeof where);
    cudaMalloc(&speeds, sizeof speed);
    cudaMemcpy(positions, where, sizeof where, cudaMemcpyHostToDevice);
    cudaMemcpy(speeds, speed, sizeof speed, cudaMemcpyHostToDevice);
    drift<<<1, 4>>>(positions, speeds, 5);
    cudaMemcpy(where, positions, sizeof where, cudaMemcpyDeviceToHost);
    printf("%g\n", where[3]);
    cudaFree(positions);
    cudaFree(speeds);
}
