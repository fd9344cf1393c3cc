#include <cstdio>
#include <vector>

constexpr int COLS = 128, TY = 4, PASSES = 2, ROWS = TY * PASSES;

__device__ void fetch(float *to, const float *from) {
    unsigned address = (unsigned)__cvta_generic_to_shared(to);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(from) : "memory");
}
__device__ void landed() { asm volatile("cp.async.wait_all;" ::: "memory"); }

__global__ void addBias(const float *in, const float *bias, float *out) {
    __shared__ float sBias[COLS], sIn[TY][COLS];
    int x = threadIdx.x, y = threadIdx.y;
    if (y == 0) fetch(&sBias[x], &bias[x]);
    __syncthreads();
    for (int pass = 0; pass < PASSES; pass++) {
        int at = (pass * TY + y) * COLS + x;
        fetch(&sIn[y][x], &in[at]);
        landed();
        out[at] = sIn[y][x] + sBias[x]; // BUG data_race
    }
}

int main() {
    std::vector<float> in(ROWS * COLS), bias(COLS), out(ROWS * COLS);
    for (int i = 0; i < ROWS * COLS; i++) in[i] = i;
    for (int i = 0; i < COLS; i++) bias[i] = 1000 + i;
    float *dIn, *dBias, *dOut;
    cudaMalloc(&dIn, in.size() * sizeof(float));
    cudaMalloc(&dBias, bias.size() * sizeof(float));
    cudaMalloc(&dOut, out.size() * sizeof(float));
    cudaMemcpy(dIn, in.data(), in.size() * sizeof(float), cudaMemcpyHostToDevice);
    cudaMemcpy(dBias, bias.data(), bias.size() * sizeof(float), cudaMemcpyHostToDevice);
    addBias<<<1, dim3(COLS, TY)>>>(dIn, dBias, dOut);
    cudaMemcpy(out.data(), dOut, out.size() * sizeof(float), cudaMemcpyDeviceToHost);
    printf("%.0f %.0f %.0f\n", out[0], out[3 * COLS + 5], out.back());
    cudaFree(dIn);
    cudaFree(dBias);
    cudaFree(dOut);
}
