#include <cstdio>

__global__ void weigh(float *out) {
    __shared__ float s[2];
    int t = threadIdx.x;
    if (t == 0) s[0] = 3;
    __syncthreads();
    float v = s[0] * t;
    for (int d = 16; d > 0; d /= 2) v += __shfl_down_sync(~0u, v, d);
    __syncthreads();
    if (t % 32 == 0) s[t / 32] = v;
    __syncthreads();
    if (t == 0) *out = s[0] + s[1];
}

int main() {
    float *out;
    cudaMallocManaged(&out, sizeof(float));
    weigh<<<1, 64>>>(out);
    cudaDeviceSynchronize();
    printf("%g\n", *out);
}
