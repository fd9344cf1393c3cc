#include <cstdio>
#include <vector>
#include <cuda_fp16.h>

const int BLOCKS = 128, THREADS = 128, PAIRS = BLOCKS * THREADS * 16;

__global__ void dot(const half2 *u, const half2 *v, float *perBlock, int pairs) {
    __shared__ float part[THREADS];
    half2 acc = __float2half2_rn(0.0f);
    int first = threadIdx.x + blockDim.x + blockIdx.x; // BUG unread_input
    for (int i = first; i < pairs; i += blockDim.x * gridDim.x) acc = __hfma2(u[i], v[i], acc);
    part[threadIdx.x] = __low2float(acc) + __high2float(acc);
    __syncthreads();
    if (threadIdx.x == 0) {
        float total = 0;
        for (int t = 0; t < THREADS; t++) total += part[t];
        perBlock[blockIdx.x] = total;
    }
}

int main() {
    std::vector<half2> u(PAIRS), v(PAIRS);
    for (int i = 0; i < PAIRS; i++) {
        u[i] = __floats2half2_rn(i / 1024 % 4, 1.0f);
        v[i] = __floats2half2_rn(2.0f, i % 2);
    }
    half2 *du, *dv;
    float *dPerBlock, perBlock[BLOCKS];
    cudaMalloc(&du, PAIRS * sizeof(half2));
    cudaMalloc(&dv, PAIRS * sizeof(half2));
    cudaMalloc(&dPerBlock, sizeof(perBlock));
    cudaMemcpy(du, u.data(), PAIRS * sizeof(half2), cudaMemcpyHostToDevice);
    cudaMemcpy(dv, v.data(), PAIRS * sizeof(half2), cudaMemcpyHostToDevice);
    dot<<<BLOCKS, THREADS>>>(du, dv, dPerBlock, PAIRS);
    cudaMemcpy(perBlock, dPerBlock, sizeof(perBlock), cudaMemcpyDeviceToHost);
    double total = 0;
    for (float p : perBlock) total += p;
    printf("%.0f\n", total);
    cudaFree(du);
    cudaFree(dv);
    cudaFree(dPerBlock);
    return 0;
}
// SAYS adds blockIdx.x with no factor
