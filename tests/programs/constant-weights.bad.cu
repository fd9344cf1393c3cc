#include <cstdio>

__constant__ int weights[3];

__global__ void blur(const int *in, int *out) {
    int i = threadIdx.x;
    out[i] = weights[0] * in[i] + weights[1] * in[i + 1] + weights[2] * in[i + 2];
}

int main() {
    int mask[3] = {1, 2, 1}, in[6] = {0, 1, 4, 9, 16, 25}, out[4];
    int *dIn, *dOut;
    cudaMalloc(&dIn, sizeof(in));
    cudaMalloc(&dOut, sizeof(out));
    cudaMemcpy(dIn, in, sizeof(in), cudaMemcpyHostToDevice);
    cudaMemcpy(weights, mask, sizeof(mask), cudaMemcpyHostToDevice); // BUG host_access_to_device_memory
    blur<<<1, 4>>>(dIn, dOut);
    cudaMemcpy(out, dOut, sizeof(out), cudaMemcpyDeviceToHost);
    printf("%d %d %d %d\n", out[0], out[1], out[2], out[3]);
    cudaFree(dIn);
    cudaFree(dOut);
}
